//! The records of `__transaction_state`.

use std::sync::LazyLock;

use bobbin_coordinator::transactions::{Config, Coordinator, Replay, Request, Work};
use bobbin_coordinator::{Machine, Now, Ticket};

use super::records::{self, ENDINGS, Records, at};
use crate::disk::edit::Plan;

/// Each id stops after another number of requests, so that every phase is some id's last.
static WRITTEN: LazyLock<Records> = LazyLock::new(|| {
    let (mut coordinator, mut records) = (Coordinator::new(Config::default()), Records::default());
    for (count, id) in (1..).zip(["empty", "open", "ended", "ending"]) {
        for step in 0..count.min(3) {
            request(&mut coordinator, at(0), id, step, count % 2 == 0);
            if (count, step) != (4, 2) {
                work(&mut coordinator, at(0));
            }
        }
    }
    records.take_from(&mut coordinator);
    records
});

pub fn run(plan: &Plan) {
    let (edited, mut replay) = (plan.apply(&WRITTEN.folder, ENDINGS), Replay::default());
    WRITTEN.iter(&edited).for_each(|record| _ = replay.apply(record.key, record.value));
    let mut coordinator = replay.finish(Config::default(), at(1));
    for (round, seconds) in (0..).zip([1, 2, 3, 1000, 1_000_000]) {
        records::expire(&mut coordinator, at(seconds));
        for summary in coordinator.list().reply {
            request(
                &mut coordinator,
                at(seconds),
                &summary.id,
                plan.sequel / 2 % 3 + round,
                plan.sequel.is_multiple_of(2),
            );
        }
        work(&mut coordinator, at(seconds));
    }
    let mut replay = Replay::default();
    coordinator.outbox().drain_records(|record| replay.apply(Some(record.key), record.value).unwrap());
}

fn request(coordinator: &mut Coordinator, now: Now, id: &str, step: u8, is_v2: bool) {
    let request = match (step % 3, coordinator.describe(id).reply.map(|it| it.producer)) {
        (1, Some(producer)) => Request::Add { producer, partitions: vec![("t".into(), 0), ("u".into(), 1)], is_v2 },
        (2, Some(producer)) => Request::End { producer, is_commit: true, is_v2 },
        (_, current) => Request::Init { timeout_ms: 60_000, current },
    };
    coordinator.submit(now, Ticket(0), id, request);
}

fn work(coordinator: &mut Coordinator, now: Now) {
    for work in coordinator.drain_work() {
        match work {
            Work::ProducerId => {
                let unused = coordinator.outbox().written().0.cast_signed();
                coordinator.take_producer_id(now, unused);
            }
            Work::Markers(ending) => coordinator.markers_written(now, &ending.reply.id),
        }
    }
}
