//! What lies between a commit and the high watermark, by the account of the partition's leader.
//!
//! The delay is the age of the first batch that waits. So it goes on growing for a consumer that has stopped, and is
//! short for one that has only just been given a record after a quiet hour.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{LeaderEpoch, Offset, PartitionId, ShardId};
use bobbin_storage::Glance;
use bobbin_storage::env::Priority;
use futures_channel::oneshot;
use rkyv::{Archive, Deserialize, Serialize};

use crate::pace::Pace;
use crate::waiting::within;
use crate::{Partition, Route, Shard};

/// In one message.
pub(super) const MAX_QUESTIONS: usize = 512;
/// After this, the answers so far go back, so that a slow disk is not taken for a dead node.
const ANSWER_WITHIN: Duration = Duration::from_millis(500);
/// For one question. With [`ANSWER_WITHIN`], it is less than the silence that a survey bears.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);
/// For all who ask together: at most 200 small reads a second on a shard.
const DISK_PAUSE: Duration = Duration::from_millis(5);
/// For one question. The next survey goes on from there, through however much has been aborted.
const MAX_GLANCES: usize = 4;
/// In each of two generations, of about 3 MiB when full.
const MAX_FINDINGS: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub(super) struct Question {
    pub partition: PartitionId,
    pub epoch: LeaderEpoch,
    pub committed: Offset,
}

#[derive(Clone, Copy, Debug, Default, Archive, Serialize, Deserialize)]
pub(super) struct Behind {
    pub records: u64,
    pub delay_ms: u64,
}

/// What it took the disk to find, so that a commit that stands still costs one read and not one for each scrape.
#[derive(Default)]
pub(super) struct Findings {
    young: RefCell<BTreeMap<Question, Glance>>,
    old: RefCell<BTreeMap<Question, Glance>>,
    next_read_at: Cell<Duration>,
    /// Answers that nobody waits for any more. No read starts while there is one, so none pile up on a disk that hangs.
    overdue: Cell<usize>,
}

impl Findings {
    fn recall(&self, question: Question) -> Option<Glance> {
        let young = self.young.borrow().get(&question).copied();
        young.or_else(|| {
            let old = self.old.borrow_mut().remove(&question);
            old.inspect(|glance| self.keep(question, *glance))
        })
    }

    fn keep(&self, question: Question, glance: Glance) {
        if self.young.borrow().len() >= MAX_FINDINGS {
            self.old.replace(self.young.take());
        }
        self.young.borrow_mut().insert(question, glance);
    }

    async fn turn_at_disk(&self, shard: &Shard) {
        let turn = self.next_read_at.get().max(shard.env.runtime.now());
        self.next_read_at.set(turn + DISK_PAUSE);
        shard.env.runtime.sleep_until(turn).await;
    }
}

/// Has shard `to` of this node answer the first questions, or all. `None` is for a partition that it cannot speak for.
pub(super) async fn ask(shard: &Shard, to: ShardId, questions: Vec<Question>) -> Vec<Option<Behind>> {
    let in_background = move |owner: Rc<Shard>| async move {
        let ((sender, receiver), runtime) = (oneshot::channel(), owner.env.runtime.clone());
        let answering = async move { drop(sender.send(answer_in_time(&owner, questions).await)) };
        runtime.spawn(Priority::Background, Box::pin(answering));
        receiver.await.unwrap_or_default()
    };
    shard.peers.call(to, in_background).await
}

async fn answer_in_time(shard: &Rc<Shard>, questions: Vec<Question>) -> Vec<Option<Behind>> {
    let (deadline, mut pace) = (shard.env.runtime.now() + ANSWER_WITHIN, Pace::new(shard));
    let mut answers = Vec::with_capacity(questions.len());
    for question in questions {
        answers.push(answer_unless_overdue(shard, question).await);
        pace.spend(1).await;
        if shard.env.runtime.now() >= deadline {
            break;
        }
    }
    answers
}

/// An overdue answer goes on by itself, and leaves what it finds for the next survey.
async fn answer_unless_overdue(shard: &Rc<Shard>, question: Question) -> Option<Behind> {
    let here = shard.clone();
    let mut answering = Box::pin(async move { answer(&here, question).await });
    if let Some(answer) = within(&shard.env, OVERDUE_AFTER, &mut answering).await {
        return answer;
    }
    shard.groups.lag.findings.overdue.update(|count| count + 1);
    let here = shard.clone();
    let finishing = async move {
        answering.await;
        here.groups.lag.findings.overdue.update(|count| count - 1);
    };
    shard.env.runtime.spawn(Priority::Background, Box::pin(finishing));
    None
}

async fn answer(shard: &Shard, question: Question) -> Option<Behind> {
    let route = Route { shard: shard.id, partition: question.partition, epoch: question.epoch };
    let partition = shard.partitions.at(route).ok().filter(|it| it.health().is_ok() && it.knows_high_watermark())?;
    // What retention has removed can no longer be read, and so does not wait.
    let (from, end) = (question.committed.max(partition.log().start_offset()), partition.high_watermark());
    if from >= end {
        return Some(Behind::default());
    }
    let glance = first_waiting(shard, &partition, Question { committed: from, ..question }, end).await?;
    // A consumer that commits the offset after its last record stays short of that record's marker for ever.
    if glance.offset >= end {
        return Some(Behind::default());
    }
    let age_ms = if glance.timestamp < 0 { 0 } else { shard.env.runtime.wall_clock_ms() - glance.timestamp };
    Some(Behind { records: (end - from).unsigned_abs(), delay_ms: age_ms.try_into().unwrap_or(0) })
}

async fn first_waiting(shard: &Shard, partition: &Partition, question: Question, end: Offset) -> Option<Glance> {
    let (findings, log) = (&shard.groups.lag.findings, partition.log());
    let mut found = findings.recall(question);
    let mut is_worth_keeping = found.is_some();
    for _ in 0..MAX_GLANCES {
        let from = match found {
            Some(glance) if glance.has_records || glance.offset >= end => break,
            Some(passed) => passed.offset,
            None => question.committed,
        };
        // A transaction that is open now may be aborted by the next survey.
        let stable = partition.last_stable_offset();
        let glance = match log.glance_cached(from) {
            Some(glance) => glance,
            None if findings.overdue.get() > 0 => return None,
            None => {
                findings.turn_at_disk(shard).await;
                is_worth_keeping = true;
                log.glance(from).await.ok()?
            }
        };
        is_worth_keeping |= found.is_some();
        if is_worth_keeping && (glance.offset < stable || !glance.has_records) {
            findings.keep(question, glance);
        }
        found = Some(glance);
    }
    found
}
