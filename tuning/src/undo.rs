//! Puts back what `apply` saved.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::apply::PASSES;
use crate::finding::{Finding, Line, Status, Subject};
use crate::host::Host;
use crate::knob::{Knob, is_missing};
use crate::saved::{Original, Saved};
use crate::settings::Setting;
use crate::survey::{Scope, online_cpus};

/// Returns a line for each thing that it restored or was refused. What was refused stays saved, for another try.
pub fn undo(host: &dyn Host, scope: &Scope) -> Result<Vec<Line>, Error> {
    let settings = scope.settings()?;
    online_cpus(host.files())?;
    let mut saved = Saved::open(host)?;
    scope.check_interfaces(host.files().names("sys/class/net"))?;
    let is_in_scope = |knob: &Knob| {
        scope.interfaces.is_empty() || knob.nic().is_none_or(|nic| scope.interfaces.iter().any(|name| name == nic))
    };
    // Of the settings that touched a knob, the last is the knob's own.
    let setting_of =
        |original: &Original| settings.iter().rev().find(|it| original.settings.contains(it.name)).copied();
    let chosen = saved.originals.iter().filter(|(knob, _)| is_in_scope(knob));
    let chosen: Vec<_> =
        chosen.filter_map(|(knob, it)| Some((knob.clone(), it.value.clone(), setting_of(it)?))).collect();

    let lines = restore(host, &chosen);
    let refused: Vec<_> = lines.iter().filter(|(_, it)| it.finding.status == Status::Refused).map(|it| it.0).collect();
    // Until a NIC has its old queues again, or a disk its scheduler, what belongs to them cannot be back for good.
    let unfinished: BTreeSet<_> = refused.iter().filter_map(|knob| knob.resets()).collect();
    saved.originals.retain(|knob, original| {
        if is_in_scope(knob) && !refused.contains(&knob) && knob.owner().is_none_or(|it| !unfinished.contains(it)) {
            original.settings.retain(|name| settings.iter().all(|setting| setting.name != name));
        }
        !original.settings.is_empty()
    });
    saved.store()?;
    let mut lines: Vec<_> = lines.into_values().collect();
    lines.sort_by_cached_key(|Line { setting, finding: Finding { subject, .. } }| {
        (settings.iter().position(|it| it.name == setting.name), subject.name.clone(), subject.index)
    });
    Ok(lines)
}

fn restore(host: &dyn Host, chosen: &[(Knob, String, &'static Setting)]) -> BTreeMap<Knob, Line> {
    let mut lines = BTreeMap::<Knob, Line>::new();
    for _ in 0..PASSES {
        let mut has_restored = false;
        for (knob, value, setting) in chosen {
            let Some(mut finding) = restore_one(host, knob, value) else {
                // Restoring another knob has brought this one back too, or taken it away.
                if lines.get(knob).is_some_and(|earlier| earlier.finding.status == Status::Refused) {
                    lines.remove(knob);
                }
                continue;
            };
            has_restored |= finding.status == Status::Restored;
            if let Some(earlier) = lines.remove(knob) {
                finding.present = earlier.finding.present;
            }
            lines.insert(knob.clone(), Line { setting, finding });
        }
        if !has_restored {
            break;
        }
    }
    lines
}

/// Nothing if it has that value, or has gone with its queue or its device.
fn restore_one(host: &dyn Host, knob: &Knob, value: &str) -> Option<Finding> {
    let present = match knob.read(host) {
        Ok(present) if present == value => return None,
        Err(error) if is_missing(&error) => return None,
        present => present.ok(),
    };
    let finding = Finding { subject: subject(knob), ..Finding::compared(knob.clone(), value.to_owned(), present) };
    Some(match knob.set(host, value) {
        Ok(()) => Finding { status: Status::Restored, ..finding }.noting("As it was before apply"),
        Err(error) => Finding { status: Status::Refused, ..finding }.noting(&error.to_string()),
    })
}

/// From the parts of a path that tell one device from another.
fn subject(knob: &Knob) -> Subject {
    let (name, index) = match knob {
        Knob::Ethtool { nic, .. } | Knob::Rss { nic } => (nic.clone(), None),
        Knob::Interrupt { name, .. } => (name.clone(), None),
        Knob::Mask(path) | Knob::File(path) => match path.split('/').collect::<Vec<_>>()[..] {
            ["sys", "class", "net", nic, "queues", queue, _] => {
                let (side, index) = queue.split_once('-').unwrap_or_default();
                (format!("{nic} {side}"), index.parse().ok())
            }
            ["sys", "block", disk, .., file] if file != "scheduler" => (format!("{disk} {file}"), None),
            ["sys", "class", "net", device, _] | ["sys", "block", device, ..] => (device.to_owned(), None),
            [.., cpu, "cpuidle", state, _] => (format!("disable {state} on cpu"), cpu_number(cpu)),
            [.., cpu, "cpufreq", _] => ("cpu".to_owned(), cpu_number(cpu)),
            _ => (String::new(), None),
        },
        Knob::Irqbalance => (String::new(), None),
    };
    Subject { name, index }
}

fn cpu_number(folder: &str) -> Option<usize> {
    folder.strip_prefix("cpu")?.parse().ok()
}
