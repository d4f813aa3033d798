//! Sets what differs, after saving what it replaces.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::finding::{Line, Status};
use crate::host::Host;
use crate::knob::Knob;
use crate::saved::Saved;
use crate::settings::Setting;
use crate::survey::{Goal, Scope, Survey};

/// One change can clear the way for another: a NIC keeps its queues for as long as a fixed RSS table names them.
pub const PASSES: usize = 3;

/// Returns a line for each thing that it changed or was refused, and for each that is left to a person.
pub fn apply(host: &dyn Host, goal: &Goal, scope: &Scope) -> Result<Vec<Line>, Error> {
    let (settings, survey) = (scope.settings()?, Survey::new(host, goal, scope)?);
    let mut run = Run { saved: Saved::open(host)?, survey, lines: Vec::new(), places: BTreeMap::new() };
    let saved_earlier = run.saved.originals.keys().cloned().collect();
    for _ in 0..PASSES {
        let changes = settings.iter().map(|setting| run.apply(setting)).sum::<Result<usize, Error>>()?;
        if changes == 0 {
            break;
        }
    }
    forget_untouched(host, &mut run.saved, &saved_earlier)?;
    let others = settings.iter().flat_map(|setting| run.survey.lines(setting));
    run.lines.extend(others.filter(|line| matches!(line.finding.status, Status::Advice | Status::Blocked)));
    Ok(run.lines)
}

struct Run<'a> {
    survey: Survey<'a>,
    saved: Saved<'a>,
    lines: Vec<Line>,
    /// Where in `lines` each knob is.
    places: BTreeMap<Knob, usize>,
}

impl Run<'_> {
    /// Looks afresh, since the settings before this one may have made or removed queues. Returns how many it changed.
    fn apply(&mut self, setting: &'static Setting) -> Result<usize, Error> {
        let mut lines = self.survey.lines(setting);
        lines.retain(|line| line.finding.status == Status::Change);
        if !lines.is_empty() {
            lines.iter().for_each(|line| self.save(line));
            self.saved.store()?;
        }
        Ok(lines.into_iter().map(|line| usize::from(self.set(line))).sum())
    }

    fn save(&mut self, Line { setting, finding }: &Line) {
        let (Some(knob), Some(present)) = (&finding.knob, &finding.present) else { return };
        self.saved.keep(knob.clone(), present.clone(), setting.name);
        for dependent in knob.resets().map(|owner| self.dependents(owner)).unwrap_or_default() {
            if let Ok(value) = dependent.read(self.survey.host) {
                self.saved.keep(dependent, value, setting.name);
            }
        }
    }

    fn dependents(&self, owner: &str) -> Vec<Knob> {
        let files = self.survey.files;
        if let Some(nic) = self.survey.nics.iter().find(|nic| nic.name == owner) {
            return nic.dependents(files);
        }
        let tunables = files.names(&format!("{owner}/iosched")).into_iter().map(|name| format!("iosched/{name}"));
        tunables.chain(["nr_requests".to_owned()]).map(|file| Knob::File(format!("{owner}/{file}"))).collect()
    }

    fn set(&mut self, mut line: Line) -> bool {
        let Some((knob, wanted)) = line.finding.target() else { return false };
        let (knob, outcome) = (knob.clone(), knob.set(self.survey.host, wanted));
        line.finding.status = if outcome.is_ok() { Status::Changed } else { Status::Refused };
        line.finding.note = outcome.as_ref().err().map(ToString::to_string);
        let place = *self.places.entry(knob).or_insert(self.lines.len());
        match self.lines.get_mut(place) {
            Some(earlier) => {
                line.finding.present = earlier.finding.present.take();
                *earlier = line;
            }
            None => self.lines.push(line),
        }
        outcome.is_ok()
    }
}

/// So that `undo` leaves alone what the host refused, whatever someone sets it to later.
fn forget_untouched(host: &dyn Host, saved: &mut Saved, saved_earlier: &BTreeSet<Knob>) -> Result<(), Error> {
    let mut needed = saved_earlier.clone();
    let differing = saved.originals.iter().filter(|(knob, it)| !knob.read(host).is_ok_and(|value| value == it.value));
    needed.extend(differing.map(|(knob, _)| knob.clone()));
    let reset: BTreeSet<_> = needed.iter().filter_map(Knob::resets).collect();
    let is_dependent = |knob: &Knob| knob.owner().is_some_and(|owner| reset.contains(owner));
    saved.originals.retain(|knob, _| needed.contains(knob) || is_dependent(knob));
    saved.store()
}
