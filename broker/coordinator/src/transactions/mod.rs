//! The transactions whose records go to one partition of `__transaction_state` (KIP-98, KIP-360, KIP-890).
//!
//! ```text
//!  Empty ──add──▶ Ongoing ──end, fence or timeout──▶ Ending ──markers written──▶ Ended ──add──▶ Ongoing ...
//! ```
//!
//! The record that enters `Ending` decides the outcome. Markers go out only once it is committed, and whoever loads it
//! sends them again.
//!
//! Read `rules.rs` for what each request does, then [`Coordinator`] for what waits and when.

mod coordinator;
mod record;
mod replay;
mod rules;
#[cfg(test)]
mod tests;
mod transaction;

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::{ErrorCode, Str};

use crate::outbox::Held;
pub use coordinator::Coordinator;
pub use replay::Replay;
pub use transaction::STATE_NAMES;

/// Limits on transactions. The defaults are Kafka's.
#[derive(Clone, Debug)]
pub struct Config {
    /// `transaction.max.timeout.ms`.
    pub max_timeout_ms: i32,
    /// `transactional.id.expiration.ms`.
    pub id_expiration_ms: i64,
    /// The most that a record's key and value may hold together and still fit in a batch.
    pub max_record_bytes: usize,
}

impl Default for Config {
    fn default() -> Config {
        Config { max_timeout_ms: 900_000, id_expiration_ms: 7 * 24 * 3_600_000, max_record_bytes: 1 << 20 }
    }
}

/// What can be asked for a transactional id. A partition is a topic's name and an index.
#[derive(Clone, Debug)]
pub enum Request {
    /// InitProducerId. A producer that is recovering from an error says who it has been (KIP-360).
    Init { timeout_ms: i32, current: Option<ProducerRef> },
    /// AddPartitionsToTxn, AddOffsetsToTxn, or a first write in version 2.
    Add { producer: ProducerRef, partitions: Vec<(Str, i32)>, is_v2: bool },
    /// A first write in the older protocol.
    Verify { producer: ProducerRef, partitions: Vec<(Str, i32)> },
    /// EndTxn.
    End { producer: ProducerRef, is_commit: bool, is_v2: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// To `Init` and `End`: who the producer is from now on.
    Producer(ProducerRef),
    /// To `Add` and `Verify`: the partitions are in the transaction, but for these.
    Included { missing: Vec<(Str, i32)> },
    /// With the code of the newest request version.
    Refused(ErrorCode),
}

/// What a coordinator needs done.
#[derive(Debug)]
pub enum Work {
    /// Get an unused producer id, and pass it to [`Coordinator::take_producer_id`].
    ProducerId,
    /// Once the decision is committed, write its markers and call [`Coordinator::markers_written`].
    Markers(Held<Ending>),
}

/// A decided transaction, which each of its partitions must hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub id: Str,
    pub producer: ProducerRef,
    pub is_commit: bool,
    /// Whether it was aborted after its time had run out. The log does not keep this.
    pub is_timed_out: bool,
    /// Whether the epoch is one above that of the transaction's records.
    pub is_v2: bool,
    pub partitions: Vec<(Str, i32)>,
}

/// A line of ListTransactions.
#[derive(Clone, Debug)]
pub struct Summary {
    pub id: Str,
    pub producer_id: i64,
    pub state: &'static str,
    pub start_ms: i64,
}

/// What DescribeTransactions shows. The partitions are in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub producer: ProducerRef,
    pub state: &'static str,
    pub timeout_ms: i32,
    pub start_ms: i64,
    pub partitions: Vec<(Str, i32)>,
}
