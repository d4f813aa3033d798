//! What the tuner says about one setting of one thing.

use std::{fmt, io};

use serde::Serialize;

use crate::host::Host;
use crate::knob::{Knob, is_missing};
use crate::settings::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// `apply` would set it.
    Change,
    /// Worth a look, but the tuner cannot set it, or cannot read it.
    Advice,
    /// A broker cannot start until a person has seen to it.
    Blocked,
    /// The host has no such setting, or does not show it.
    Absent,
    Changed,
    Restored,
    Refused,
}

/// A device, or one of a series such as CPUs or queues. It is empty for a setting of the whole host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub name: String,
    pub index: Option<usize>,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.index.map_or(Ok(()), |index| write!(f, " {index}"))
    }
}

/// A [`Finding`] with the setting that it is about.
pub struct Line {
    pub setting: &'static Setting,
    pub finding: Finding,
}

impl Line {
    /// The reason for the wanted value, unless there is something more particular to say.
    pub fn why(&self) -> &str {
        self.finding.note.as_deref().unwrap_or(self.setting.why)
    }
}

pub struct Finding {
    pub status: Status,
    pub subject: Subject,
    /// After a change, the value before it.
    pub present: Option<String>,
    pub wanted: Option<String>,
    pub(crate) note: Option<String>,
    /// Only if the tuner may set it.
    pub(crate) knob: Option<Knob>,
}

impl Finding {
    /// Reads a knob. `want` is given its value, and returns that if it is good enough.
    pub(crate) fn read(host: &dyn Host, knob: Knob, want: impl FnOnce(&str) -> String) -> Finding {
        match knob.read(host) {
            Ok(present) => Finding::compared(knob, want(&present), Some(present)),
            Err(error) => Finding::unreadable(&error),
        }
    }

    pub(crate) fn compared(knob: Knob, wanted: String, present: Option<String>) -> Finding {
        let status = if present.as_ref() == Some(&wanted) { Status::Ok } else { Status::Change };
        Finding { status, subject: Subject::default(), present, wanted: Some(wanted), note: None, knob: Some(knob) }
    }

    /// About something that the tuner does not set.
    pub(crate) fn seen(status: Status, present: &str, wanted: &str) -> Finding {
        let (present, wanted) = (Some(present.to_owned()), Some(wanted.to_owned()));
        Finding { status, subject: Subject::default(), present, wanted, note: None, knob: None }
    }

    pub(crate) fn remark(status: Status, note: &str) -> Finding {
        Finding { present: None, wanted: None, ..Finding::seen(status, "", "") }.noting(note)
    }

    pub(crate) fn unreadable(error: &io::Error) -> Finding {
        match is_missing(error) {
            true => Finding::remark(Status::Absent, "This host has no such setting"),
            false => Finding::remark(Status::Advice, &format!("Cannot read it: {error}")),
        }
    }

    pub(crate) fn noting(self, note: &str) -> Finding {
        Finding { note: Some(note.to_owned()), ..self }
    }

    pub(crate) fn of(self, name: &str) -> Finding {
        Finding { subject: Subject { name: name.to_owned(), index: None }, ..self }
    }

    pub(crate) fn of_nth(self, series: &str, index: usize) -> Finding {
        Finding { subject: Subject { name: series.to_owned(), index: Some(index) }, ..self }
    }

    /// The knob and its wanted value.
    pub(crate) fn target(&self) -> Option<(&Knob, &str)> {
        self.knob.as_ref().zip(self.wanted.as_deref())
    }
}
