//! The values that `apply` has replaced. Each is in the file before its knob is touched, so a killed run can be undone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::io;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::host::{Files, Host};
use crate::knob::Knob;

/// A boot empties it, just as it resets every setting.
const FOLDER: &str = "run/bobbin-tune";

#[derive(Clone, Serialize, Deserialize)]
pub struct Original {
    pub value: String,
    /// Those whose change replaced it, or may have reset it. It is kept until each of them is undone.
    pub settings: BTreeSet<String>,
}

pub struct Saved<'a> {
    files: &'a Files,
    name: String,
    pub originals: BTreeMap<Knob, Original>,
    _lock: File,
}

impl<'a> Saved<'a> {
    /// Keeps other runs out until it is dropped.
    pub fn open(host: &'a dyn Host) -> Result<Saved<'a>, Error> {
        let (files, failed) = (host.files(), |source| Error::Save { path: FOLDER.to_owned(), source });
        let lock = files.make_folder(FOLDER).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Busy,
            TryLockError::Error(source) => failed(source),
        })?;
        let name = format!("{}.json", host.identity().map_err(failed)?);
        let path = format!("{FOLDER}/{name}");
        let originals = load(files, &path).map_err(|source| Error::Damaged { path, source })?;
        Ok(Saved { files, name, originals: originals.into_iter().collect(), _lock: lock })
    }

    /// The first value seen is the one to go back to.
    pub fn keep(&mut self, knob: Knob, value: String, setting: &str) {
        let original = self.originals.entry(knob).or_insert(Original { value, settings: BTreeSet::new() });
        original.settings.insert(setting.to_owned());
    }

    pub fn store(&self) -> Result<(), Error> {
        let text = serde_json::to_string(&Vec::from_iter(&self.originals)).expect("text and lists have a JSON form");
        let stored = self.files.replace(FOLDER, &self.name, Some(&*text).filter(|_| !self.originals.is_empty()));
        stored.map_err(|source| Error::Save { path: FOLDER.to_owned(), source })
    }
}

fn load(files: &Files, path: &str) -> io::Result<Vec<(Knob, Original)>> {
    match files.read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        text => Ok(serde_json::from_str(&text?)?),
    }
}
