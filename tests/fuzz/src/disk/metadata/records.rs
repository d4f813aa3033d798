//! A coordinator's log as a folder, with a file for each key and each value. Their batches' checksums come before
//! these parsers, so every edit is a forgery.

use std::time::Duration;

use bobbin_coordinator::{Machine, Now};

use crate::disk::folder::Folder;

pub const ENDINGS: &[&str] = &[".key", ".value"];

/// A timer that is still due after so many calls at one moment would keep a core busy.
const EXPIRIES_MAX: usize = 100;

#[derive(Default)]
pub struct Records {
    pub folder: Folder,
    /// For each record, the producer whose transaction it is in.
    producers: Vec<Option<i64>>,
}

pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub producer: Option<i64>,
}

impl Records {
    pub fn take_from(&mut self, machine: &mut impl Machine) {
        machine.outbox().drain_records(|record| {
            let number = self.producers.len();
            self.folder.add(format!("/{number}.key"), record.key.to_vec());
            record.value.into_iter().for_each(|value| self.folder.add(format!("/{number}.value"), value.to_vec()));
            self.producers.push(record.transaction.map(|producer| producer.id));
        });
    }

    /// As `edited` has them.
    pub fn iter<'a>(&self, edited: &'a Folder) -> impl Iterator<Item = Record<'a>> {
        let part = |number, ending| edited.get(format!("/{number}.{ending}")).map(|bytes| &bytes[..]);
        let record =
            move |(number, &producer)| Record { key: part(number, "key"), value: part(number, "value"), producer };
        self.producers.iter().enumerate().map(record)
    }
}

pub fn at(seconds: u64) -> Now {
    Now { monotonic: Duration::from_secs(seconds), wall_clock_ms: 1_800_000_000_000 + 1000 * seconds as i64 }
}

pub fn expire(machine: &mut impl Machine, now: Now) {
    for _ in 0..EXPIRIES_MAX {
        if machine.deadline().is_none_or(|deadline| deadline > now.monotonic) {
            return;
        }
        machine.expire(now);
    }
    panic!("a timer stays due");
}
