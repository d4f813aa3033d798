//! What a request does to a transactional id. Nothing here changes anything but the spare producer id.

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::{ErrorCode, Str};

use super::transaction::{Phase, Transaction};
use super::{Answer, Request};

pub(super) enum Verdict {
    Answer(Answer),
    /// Write this state, and answer.
    Change(Transaction, Answer),
    /// Write this state, which aborts another producer's transaction, and ask again.
    Fence(Transaction),
}

pub(super) enum Obstacle {
    Refusal(ErrorCode),
    /// Ask again once the transaction that is ending has its markers.
    Markers,
    /// Ask again with a spare producer id.
    ProducerId,
}

impl From<ErrorCode> for Obstacle {
    fn from(code: ErrorCode) -> Obstacle {
        Obstacle::Refusal(code)
    }
}

pub(super) struct Rules<'a> {
    pub now_ms: i64,
    pub spare_id: &'a mut Option<i64>,
}

impl Rules<'_> {
    pub fn judge(&mut self, known: Option<&Transaction>, request: &Request) -> Result<Verdict, Obstacle> {
        match (known, request) {
            (None, &Request::Init { timeout_ms, .. }) => self.new_producer(None, timeout_ms),
            (None, _) => Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING.into()),
            (Some(known), &Request::Init { timeout_ms, current }) => self.init(known, current, timeout_ms),
            (Some(known), Request::Add { producer, partitions, is_v2 }) => {
                self.add(known, *producer, partitions, *is_v2)
            }
            (Some(known), Request::Verify { producer, partitions }) => verify(known, *producer, partitions),
            (Some(known), &Request::End { producer, is_commit, is_v2: false }) => self.end(known, producer, is_commit),
            (Some(known), &Request::End { producer, is_commit, is_v2: true }) => {
                self.end_v2(known, producer, is_commit)
            }
        }
    }

    /// Ends a transaction under the next epoch, which fences whoever still uses the present one.
    pub fn bump(&mut self, known: &Transaction, is_commit: bool) -> Result<Transaction, Obstacle> {
        let next_producer_id = known.is_exhausted().then(|| self.take_id()).transpose()?;
        Ok(known.ending_with_bump(is_commit, next_producer_id, self.now_ms))
    }

    fn take_id(&mut self) -> Result<i64, Obstacle> {
        self.spare_id.take().ok_or(Obstacle::ProducerId)
    }

    fn new_producer(&mut self, predecessor: Option<ProducerRef>, timeout_ms: i32) -> Result<Verdict, Obstacle> {
        let producer = ProducerRef { id: self.take_id()?, epoch: 0 };
        Ok(self.begin_as(producer, predecessor, timeout_ms))
    }

    fn begin_as(&self, producer: ProducerRef, predecessor: Option<ProducerRef>, timeout_ms: i32) -> Verdict {
        Verdict::Change(Transaction::empty(producer, predecessor, timeout_ms, self.now_ms), Answer::Producer(producer))
    }

    fn init(
        &mut self,
        known: &Transaction,
        current: Option<ProducerRef>,
        timeout_ms: i32,
    ) -> Result<Verdict, Obstacle> {
        let is_latest = current.is_none_or(|current| current == known.producer);
        match known.phase {
            Phase::Ending { .. } => Err(Obstacle::Markers),
            Phase::Ongoing if is_latest => Ok(Verdict::Fence(self.bump(known, false)?)),
            // Kafka aborts the transaction before it refuses. A fenced producer has no business doing that.
            Phase::Ongoing => Err(ErrorCode::PRODUCER_FENCED.into()),
            _ if is_latest && known.is_exhausted() => self.new_producer(current, timeout_ms),
            _ if is_latest => Ok(self.begin_as(known.next_epoch(), current, timeout_ms)),
            _ if current == known.predecessor => Ok(self.begin_as(known.producer, current, timeout_ms)),
            _ => Err(ErrorCode::PRODUCER_FENCED.into()),
        }
    }

    fn add(
        &self,
        known: &Transaction,
        producer: ProducerRef,
        partitions: &[(Str, i32)],
        is_v2: bool,
    ) -> Result<Verdict, Obstacle> {
        check(known.successor(), producer)?;
        let included = Answer::Included { missing: Vec::new() };
        match known.phase {
            Phase::Ending { .. } => Err(Obstacle::Markers),
            Phase::Ongoing if partitions.iter().all(|it| known.partitions.contains(it)) => {
                Ok(Verdict::Answer(included))
            }
            _ => Ok(Verdict::Change(known.adding(partitions, is_v2, self.now_ms), included)),
        }
    }

    fn end(&self, known: &Transaction, producer: ProducerRef, is_commit: bool) -> Result<Verdict, Obstacle> {
        check(known.producer, producer)?;
        if known.phase != Phase::Ongoing {
            return repeat_end(known, is_commit);
        }
        Ok(Verdict::Change(known.ending(is_commit, self.now_ms), Answer::Producer(producer)))
    }

    fn end_v2(&mut self, known: &Transaction, producer: ProducerRef, is_commit: bool) -> Result<Verdict, Obstacle> {
        if matches!(known.phase, Phase::Ending { .. } | Phase::Ended { .. }) && known.predecessor == Some(producer) {
            return repeat_end(known, is_commit);
        }
        check(known.successor(), producer)?;
        match known.phase {
            Phase::Ending { .. } => Err(Obstacle::Markers),
            Phase::Empty | Phase::Ended { .. } if is_commit => Err(ErrorCode::INVALID_TXN_STATE.into()),
            // A client aborts with nothing open when it cannot tell whether its first write arrived.
            _ => {
                let next = self.bump(known, is_commit)?;
                let successor = next.successor();
                Ok(Verdict::Change(next, Answer::Producer(successor)))
            }
        }
    }
}

fn check(expected: ProducerRef, producer: ProducerRef) -> Result<(), ErrorCode> {
    if producer.id != expected.id {
        Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
    } else if producer.epoch != expected.epoch {
        Err(ErrorCode::PRODUCER_FENCED)
    } else {
        Ok(())
    }
}

/// It is never held: its producer adds first, so one that meets an ending is a straggler of that transaction.
fn verify(known: &Transaction, producer: ProducerRef, partitions: &[(Str, i32)]) -> Result<Verdict, Obstacle> {
    check(known.producer, producer)?;
    if matches!(known.phase, Phase::Ending { .. }) {
        return Err(ErrorCode::CONCURRENT_TRANSACTIONS.into());
    }
    let missing = partitions.iter().filter(|it| !known.partitions.contains(it)).cloned().collect();
    Ok(Verdict::Answer(Answer::Included { missing }))
}

/// Answers an EndTxn for a transaction that is no longer open.
fn repeat_end(known: &Transaction, is_commit: bool) -> Result<Verdict, Obstacle> {
    if known.phase == (Phase::Ended { is_commit }) {
        Ok(Verdict::Answer(Answer::Producer(known.producer)))
    } else if known.phase == (Phase::Ending { is_commit }) {
        Err(Obstacle::Markers)
    } else {
        Err(ErrorCode::INVALID_TXN_STATE.into())
    }
}
