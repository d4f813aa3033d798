use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::{ErrorCode, Str};

use super::coordinator::{HOLD, MAX_HELD_REQUESTS};
use super::transaction::{LAST_EPOCH, Transaction};
use super::*;
use crate::outbox::{Machine, Mark, Now, Ticket};

const ID: &str = "payments";
const TIMEOUT: Duration = Duration::from_secs(60);
const INCLUDED: Option<Answer> = Some(Answer::Included { missing: Vec::new() });

/// A coordinator with its log. Producer ids come at once, and markers when the test says.
struct Rig {
    coordinator: Coordinator,
    now: Now,
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    answers: BTreeMap<Ticket, Answer>,
    endings: Vec<Ending>,
    last_ticket: Ticket,
    next_id: Option<i64>,
}

impl Rig {
    fn new() -> Rig {
        Rig {
            coordinator: Coordinator::new(Config::default()),
            now: Now { monotonic: Duration::ZERO, wall_clock_ms: 1_000_000 },
            log: Vec::new(),
            answers: BTreeMap::new(),
            endings: Vec::new(),
            last_ticket: Ticket(0),
            next_id: Some(100),
        }
    }

    /// With producer 7 at `epoch`, and a transaction open on partition 0.
    fn open_at(epoch: i16) -> Rig {
        let mut rig = Rig::new();
        rig.coordinator.restore(rig.now, ID, Transaction::empty(who(7, epoch), None, 60_000, rig.now.wall_clock_ms));
        assert_eq!(rig.add(who(7, epoch), 0), INCLUDED);
        rig
    }

    fn settle(&mut self) {
        while let work @ [_, ..] = &self.coordinator.drain_work().collect::<Vec<_>>()[..] {
            for work in work {
                match (work, self.next_id) {
                    (Work::Markers(held), _) => {
                        assert!(held.after > Mark(0) || self.coordinator.outbox().written() == Mark(0));
                        self.endings.push(held.reply.clone());
                    }
                    (Work::ProducerId, Some(id)) => {
                        self.next_id = Some(id + 1);
                        self.coordinator.take_producer_id(self.now, id);
                    }
                    (Work::ProducerId, None) => {}
                }
            }
        }
        let outbox = self.coordinator.outbox();
        outbox.drain_records(|record| self.log.push((record.key.to_vec(), record.value.map(<[u8]>::to_vec))));
        for (ticket, held) in outbox.drain_answers() {
            assert!(self.answers.insert(ticket, held.reply).is_none(), "a request is answered once");
        }
    }

    /// `None` if the request is held.
    fn ask(&mut self, request: Request) -> Option<Answer> {
        self.last_ticket.0 += 1;
        self.coordinator.submit(self.now, self.last_ticket, ID, request);
        self.last_answer()
    }

    fn last_answer(&mut self) -> Option<Answer> {
        self.settle();
        self.answers.get(&self.last_ticket).cloned()
    }

    fn init(&mut self, current: Option<ProducerRef>) -> Option<Answer> {
        self.ask(Request::Init { timeout_ms: 60_000, current })
    }

    fn add(&mut self, producer: ProducerRef, index: i32) -> Option<Answer> {
        self.ask(Request::Add { producer, partitions: partitions(&[index]), is_v2: true })
    }

    fn end(&mut self, producer: ProducerRef, is_commit: bool, is_v2: bool) -> Option<Answer> {
        self.ask(Request::End { producer, is_commit, is_v2 })
    }

    /// Gives the producer and the outcome that the markers carry.
    fn write_markers(&mut self) -> (ProducerRef, bool) {
        let [ending] = &std::mem::take(&mut self.endings)[..] else { panic!("one transaction should be ending") };
        self.coordinator.markers_written(self.now, &ending.id);
        self.settle();
        (ending.producer, ending.is_commit)
    }

    fn pass(&mut self, time: Duration) {
        self.now.monotonic += time;
        self.now.wall_clock_ms += time.as_millis() as i64;
        self.coordinator.expire(self.now);
        assert!(self.coordinator.deadline().is_none_or(|at| at > self.now.monotonic));
        self.settle();
    }

    fn reload(&mut self) {
        let mut replay = Replay::default();
        self.log.iter().for_each(|(key, value)| replay.apply(Some(key), value.as_deref()).unwrap());
        self.coordinator = replay.finish(Config::default(), self.now);
        self.endings.clear();
        self.settle();
    }

    fn state(&self) -> Option<&'static str> {
        self.coordinator.describe(ID).reply.map(|it| it.state)
    }
}

fn who(id: i64, epoch: i16) -> ProducerRef {
    ProducerRef { id, epoch }
}

fn is(id: i64, epoch: i16) -> Option<Answer> {
    Some(Answer::Producer(who(id, epoch)))
}

fn refused(code: ErrorCode) -> Option<Answer> {
    Some(Answer::Refused(code))
}

fn partitions(indexes: &[i32]) -> Vec<(Str, i32)> {
    indexes.iter().map(|&index| (Str::from("orders"), index)).collect()
}

#[test]
fn the_next_transaction_is_held_until_the_markers_are_written() {
    let mut rig = Rig::open_at(0);
    assert_eq!(rig.end(who(7, 0), true, true), is(7, 1));
    assert_eq!(rig.add(who(7, 1), 1), None);
    assert_eq!(rig.write_markers(), (who(7, 1), true));
    assert_eq!(rig.last_answer(), INCLUDED);
    assert_eq!(rig.coordinator.describe(ID).reply.unwrap().partitions, partitions(&[1]));
}

#[test]
fn holding_is_bounded_in_time_and_in_number() {
    let mut rig = Rig::open_at(0);
    rig.end(who(7, 0), true, true);
    (0..MAX_HELD_REQUESTS).for_each(|_| assert_eq!(rig.add(who(7, 1), 1), None));
    assert_eq!(rig.add(who(7, 1), 1), refused(ErrorCode::CONCURRENT_TRANSACTIONS));
    rig.pass(HOLD);
    let turned_away = rig.answers.values().filter(|it| **it == Answer::Refused(ErrorCode::CONCURRENT_TRANSACTIONS));
    assert_eq!(turned_away.count(), MAX_HELD_REQUESTS + 1);
}

#[test]
fn a_new_producer_aborts_the_old_ones_transaction_and_fences_it() {
    let mut rig = Rig::open_at(0);
    assert_eq!(rig.init(None), None);
    assert_eq!(rig.write_markers(), (who(7, 1), false));
    assert_eq!(rig.last_answer(), is(7, 2));
    assert_eq!(rig.end(who(7, 0), false, true), refused(ErrorCode::PRODUCER_FENCED));
    assert_eq!(rig.init(Some(who(7, 0))), refused(ErrorCode::PRODUCER_FENCED));
    rig.add(who(7, 2), 0);
    assert_eq!(rig.init(Some(who(7, 0))), refused(ErrorCode::PRODUCER_FENCED));
    assert_eq!(rig.state(), Some("Ongoing"));
}

/// KIP-360.
#[test]
fn a_producer_that_renews_its_own_epoch_may_repeat_the_request() {
    let mut rig = Rig::new();
    assert_eq!(rig.init(None), is(100, 0));
    assert_eq!(rig.init(Some(who(100, 0))), is(100, 1));
    assert_eq!(rig.init(Some(who(100, 0))), is(100, 1));
}

#[test]
fn a_timeout_counts_from_the_first_partition_and_across_a_reload() {
    let mut rig = Rig::open_at(0);
    rig.pass(TIMEOUT / 2);
    rig.add(who(7, 0), 1);
    rig.reload();
    rig.pass(TIMEOUT / 2 - Duration::from_millis(1));
    assert_eq!(rig.state(), Some("Ongoing"));
    rig.pass(Duration::from_millis(1));
    assert_eq!(rig.write_markers(), (who(7, 1), false));
    assert_eq!(rig.end(who(7, 0), true, false), refused(ErrorCode::PRODUCER_FENCED));
}

#[test]
fn a_clock_that_was_ahead_does_not_put_off_a_timeout() {
    let mut rig = Rig::open_at(0);
    rig.now.wall_clock_ms -= 900_000;
    rig.reload();
    rig.pass(TIMEOUT);
    assert_eq!(rig.state(), Some("PrepareAbort"));
}

#[test]
fn a_reload_sends_the_markers_again_and_still_knows_a_repeated_end() {
    for is_v2 in [false, true] {
        let mut rig = Rig::open_at(3);
        let answer = rig.end(who(7, 3), true, is_v2);
        let endings = rig.endings.clone();
        rig.reload();
        assert_eq!(rig.endings, endings);
        rig.write_markers();
        rig.reload();
        assert_eq!(rig.end(who(7, 3), true, is_v2), answer);
        assert_eq!(rig.end(who(7, 3), false, is_v2), refused(ErrorCode::INVALID_TXN_STATE));
    }
}

/// KIP-890.
#[test]
fn the_last_epoch_ends_under_the_old_id_and_hands_over_a_new_one() {
    let mut rig = Rig::open_at(LAST_EPOCH);
    assert_eq!(rig.end(who(7, LAST_EPOCH), true, true), is(100, 0));
    rig.reload();
    assert_eq!(rig.write_markers(), (who(7, i16::MAX), true));
    rig.reload();
    assert_eq!(rig.end(who(7, LAST_EPOCH), true, true), is(100, 0));
    assert_eq!(rig.add(who(100, 0), 0), INCLUDED);
}

#[test]
fn the_last_epoch_can_be_fenced_renewed_or_time_out() {
    let mut fenced = Rig::open_at(LAST_EPOCH);
    fenced.init(None);
    assert_eq!(fenced.write_markers(), (who(7, i16::MAX), false));
    assert_eq!(fenced.last_answer(), is(100, 1));

    let mut renewed = Rig::open_at(LAST_EPOCH);
    renewed.end(who(7, LAST_EPOCH), true, false);
    renewed.write_markers();
    assert_eq!(renewed.init(Some(who(7, LAST_EPOCH))), is(100, 0));
    assert_eq!(renewed.init(Some(who(7, LAST_EPOCH))), is(100, 0));

    let mut late = Rig::open_at(LAST_EPOCH);
    late.pass(TIMEOUT);
    late.pass(HOLD);
    assert_eq!(late.write_markers(), (who(7, i16::MAX), false));
    assert_eq!(late.init(Some(who(7, LAST_EPOCH))), is(100, 0));
}

#[test]
fn without_producer_ids_a_request_is_sent_away_and_leaves_nothing_behind() {
    let mut rig = Rig { next_id: None, ..Rig::new() };
    assert_eq!(rig.init(None), None);
    rig.pass(HOLD);
    assert_eq!(rig.last_answer(), refused(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    assert_eq!(rig.coordinator.deadline(), None);
}

#[test]
fn ids_that_wait_together_each_get_a_producer_id() {
    let mut rig = Rig::new();
    for n in 0..3 {
        rig.coordinator.submit(rig.now, Ticket(n), &n.to_string(), Request::Init { timeout_ms: 1, current: None });
    }
    rig.settle();
    assert_eq!(rig.answers.into_values().map(Some).collect::<Vec<_>>(), [is(100, 0), is(101, 0), is(102, 0)]);
}

#[test]
fn an_idle_id_is_forgotten_for_good() {
    let mut rig = Rig::new();
    rig.init(None);
    rig.pass(Duration::from_millis(Config::default().id_expiration_ms as u64));
    rig.reload();
    assert_eq!((rig.state(), rig.coordinator.deadline()), (None, None));
    assert_eq!(rig.add(who(100, 0), 0), refused(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
}

#[test]
fn a_transaction_that_outgrows_its_record_is_refused_and_can_still_end() {
    let mut rig = Rig::open_at(LAST_EPOCH);
    rig.coordinator.set_config(Config { max_record_bytes: 200, ..Config::default() });
    let refusal = (1..100).map(|index| rig.add(who(7, LAST_EPOCH), index)).find(|answer| *answer != INCLUDED);
    assert_eq!(refusal.flatten(), refused(ErrorCode::UNKNOWN_SERVER_ERROR));
    assert_eq!(rig.end(who(7, LAST_EPOCH), false, true), is(100, 0));
    assert!(rig.log.iter().all(|(key, value)| key.len() + value.as_ref().unwrap().len() <= 200));
}

#[test]
fn no_damaged_record_causes_a_panic() {
    let mut rig = Rig::open_at(LAST_EPOCH);
    rig.end(who(7, LAST_EPOCH), true, true);
    let (key, value) = rig.log.pop().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut loaded = 0;
    for _ in 0..5_000 {
        let mut value = value.clone().unwrap();
        let at = random.usize(..value.len());
        value[at] = random.u8(..);
        let mut replay = Replay::default();
        loaded += usize::from(replay.apply(Some(&key), Some(&value)).is_ok());
        rig.coordinator = replay.finish(Config::default(), rig.now);
        rig.init(None);
    }
    assert!((1..5_000).contains(&loaded));
}
