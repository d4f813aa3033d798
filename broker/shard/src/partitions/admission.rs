//! Lets clients' batches into a partition in the order that they arrived.
//!
//! Nearly every batch is checked and appended on the spot. One that must wait for room in storage, or that would
//! hold the core for long, joins the partition's backlog, and so does every batch behind it. The backlog is bounded by
//! the credits that its requests hold.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{self, BatchHeader, Compression, Rules, Valid};
use bobbin_settings::{CompressionType, TopicSettings};
use bobbin_storage::Appended;
use bobbin_storage::env::Priority;
use bytes::Bytes;
use futures_channel::oneshot;

use super::{Partition, PartitionError};
use crate::Shard;
use crate::transactions::Permit;

/// On the spot, a batch may decompress to this many times its size, up to the second figure. So the time that a request
/// takes from other clients is in proportion to its bytes, however many compression bombs it holds.
const PROMPT_INFLATION: usize = 64;
const PROMPT_DECOMPRESSED_MAX_BYTES: usize = 8 << 20;

pub(crate) type Outcome = Result<Appended, PartitionError>;

/// What a batch's treatment takes from the request that brought it.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// Of the Produce request.
    pub version: i16,
    /// How many faulty records a refusal may name.
    pub max_record_errors: usize,
    /// `acks=-1`.
    pub wait_for_all: bool,
}

pub(crate) enum Admission {
    Decided(Outcome),
    Queued(oneshot::Receiver<Outcome>),
}

impl Admission {
    /// Hands the outcome to `receiver`, whose client may have gone.
    pub async fn forward(self, receiver: oneshot::Sender<Outcome>) {
        let _ = receiver.send(self.outcome().await);
    }

    pub async fn outcome(self) -> Outcome {
        match self {
            Admission::Decided(outcome) => outcome,
            Admission::Queued(outcome) => outcome.await.unwrap_or(Err(PartitionError::NotLeader)),
        }
    }
}

/// While it is not empty, a task is working through it.
#[derive(Default)]
pub(super) struct Backlog(RefCell<VecDeque<Waiting>>);

struct Waiting {
    records: Bytes,
    origin: Origin,
    permit: Option<Rc<Permit>>,
    outcome: oneshot::Sender<Outcome>,
}

/// Validates and appends a batch, now or after those before it. A transactional one needs a `permit`.
pub(crate) fn admit(
    shard: &Rc<Shard>,
    partition: &Rc<Partition>,
    records: Bytes,
    origin: Origin,
    permit: Option<Rc<Permit>>,
) -> Admission {
    if let Err(error) = check(partition, origin) {
        return Admission::Decided(Err(error));
    }
    let rules = rules(&partition.settings());
    let first = partition.backlog.0.borrow().is_empty();
    let mut is_slow = needs_recompression(&records, &rules);
    if first && !is_slow && shard.partitions.started_store().has_room() {
        let max_decompressed_bytes = (records.len() * PROMPT_INFLATION).min(PROMPT_DECOMPRESSED_MAX_BYTES);
        match validate(shard, records.clone(), &Rules { max_decompressed_bytes, ..rules }, origin) {
            Err(error) if error.code() == ErrorCode::MESSAGE_TOO_LARGE => is_slow = true,
            valid => {
                return Admission::Decided(valid.and_then(|valid| append(shard, partition, &valid, permit.as_deref())));
            }
        }
    }
    let (outcome, receiver) = oneshot::channel();
    partition.backlog.0.borrow_mut().push_back(Waiting { records, origin, permit, outcome });
    if first {
        let priority = if is_slow { Priority::Background } else { Priority::Foreground };
        shard.env.runtime.spawn(priority, Box::pin(drain(shard.clone(), partition.clone())));
    }
    Admission::Queued(receiver)
}

async fn drain(shard: Rc<Shard>, partition: Rc<Partition>) {
    loop {
        shard.partitions.started_store().room().await;
        let next = partition.backlog.0.borrow_mut().pop_front().expect("the task ends with the backlog");
        let valid = validate(&shard, next.records, &rules(&partition.settings()), next.origin);
        // The client may have gone, and its batch counts all the same.
        let _ = next.outcome.send(valid.and_then(|valid| {
            check(&partition, next.origin)?;
            append(&shard, &partition, &valid, next.permit.as_deref())
        }));
        if partition.backlog.0.borrow().is_empty() {
            return;
        }
        shard.env.runtime.yield_now().await;
    }
}

fn append(shard: &Shard, partition: &Partition, valid: &Valid, permit: Option<&Permit>) -> Outcome {
    if valid.header.is_transactional() {
        // Its request named no transactional id.
        let permit =
            permit.ok_or(PartitionError::Transaction(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, None))?;
        permit.check_batch(valid.header.base_sequence)?;
    }
    let appended = partition.append(&valid.bytes)?;
    if !appended.repeat {
        partition.produced.add(valid.bytes.len());
        shard.partitions.note_produced((appended.end_offset - appended.base_offset) as u64, valid.bytes.len());
    }
    Ok(appended)
}

fn check(partition: &Partition, origin: Origin) -> Result<(), PartitionError> {
    if origin.wait_for_all && !partition.has_min_in_sync() {
        return Err(PartitionError::NotEnoughReplicas);
    }
    Ok(partition.log().check_disk_room()?)
}

fn validate(shard: &Shard, records: Bytes, rules: &Rules, origin: Origin) -> Result<Valid, PartitionError> {
    match batch::validate(records, rules, origin.version, shard.env.runtime.wall_clock_ms()) {
        Ok(valid) => Ok(valid),
        Err(mut rejection) => {
            rejection.record_errors.truncate(origin.max_record_errors);
            rejection.record_errors.shrink_to_fit();
            Err(PartitionError::Rejected(Box::new(rejection)))
        }
    }
}

fn needs_recompression(records: &[u8], rules: &Rules) -> bool {
    rules
        .compression
        .is_some_and(|wanted| BatchHeader::parse(records).is_ok_and(|header| header.compression() != wanted))
}

fn rules(settings: &TopicSettings) -> Rules {
    Rules {
        max_batch_bytes: settings.max_message_bytes as _,
        require_keys: settings.cleanup_policy.compact,
        log_append_time: settings.log_append_time,
        timestamp_before_max_ms: settings.message_timestamp_before_max_ms,
        timestamp_after_max_ms: settings.message_timestamp_after_max_ms,
        compression: match settings.compression_type {
            CompressionType::Producer => None,
            CompressionType::Uncompressed => Some(Compression::None),
            CompressionType::Gzip => Some(Compression::Gzip),
            CompressionType::Snappy => Some(Compression::Snappy),
            CompressionType::Lz4 => Some(Compression::Lz4),
            CompressionType::Zstd => Some(Compression::Zstd),
        },
        gzip_level: settings.compression_gzip_level,
        lz4_level: settings.compression_lz4_level,
        zstd_level: settings.compression_zstd_level,
        max_record_bytes: settings.max_decompressed_message_bytes as usize,
        ..Rules::default()
    }
}
