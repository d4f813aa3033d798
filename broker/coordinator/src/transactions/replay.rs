//! Rebuilds a transaction coordinator from its log.

use std::collections::BTreeMap;

use bobbin_protocol::Str;

use super::transaction::Transaction;
use super::{Config, Coordinator, record};
use crate::outbox::Now;
use crate::records::RecordError;

/// Takes a partition's records in order. Only the last for each id counts, so compaction changes nothing.
#[derive(Default)]
pub struct Replay {
    transactions: BTreeMap<Str, Transaction>,
}

impl Replay {
    /// Applies one record. After an error, nothing has changed.
    pub fn apply(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), RecordError> {
        let id = record::parse_key(key.unwrap_or_default())?;
        match value.map(record::parse_value).transpose()? {
            Some(transaction) => self.transactions.insert(id, transaction),
            None => self.transactions.remove(&id),
        };
        Ok(())
    }

    /// The coordinator starts with work: the markers of every transaction that was ending.
    pub fn finish(self, config: Config, now: Now) -> Coordinator {
        let mut coordinator = Coordinator::new(config);
        for (id, transaction) in self.transactions {
            coordinator.restore(now, &id, transaction);
        }
        coordinator
    }
}
