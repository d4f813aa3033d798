//! How fast one producer can commit transactions, each straight after the last.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{run_without_load, titled};
use crate::admin::{Admin, TransactionalProducer};
use crate::compare::bench::Bench;
use crate::compare::broker::Broker;
use crate::compare::claims::versus;
use crate::compare::subject::Subject::{self, Bobbin, BobbinCluster};
use crate::report::model::Metric::TransactionsPerSecond;
use crate::report::model::Target::AtLeast;
use crate::report::model::{Row, Run};

const PARTITIONS: u32 = 4;
const VALUE: [u8; 100] = [b'x'; 100];
const SPAN: Duration = Duration::from_secs(5);
/// Before the measured span.
const LEAD_IN: Duration = Duration::from_millis(500);
/// At 50 a second, one producer would take minutes to show a JVM's compiler these paths.
const REHEARSING_PRODUCERS: usize = 32;
const REHEARSAL_SPANS: u32 = 6;

pub fn transactions(bench: &mut Bench) -> Result<Vec<Row>> {
    Ok(vec![
        row(bench, "transactions", "Transactions", Bobbin, Subject::KAFKA),
        row(bench, "transactions-replicated", "Transactions, three nodes", BobbinCluster, Subject::KAFKA_CLUSTERS),
    ])
}

fn row(bench: &mut Bench, id: &str, title: &str, ours: Subject, theirs: [Subject; 2]) -> Row {
    let about = "One producer commits transactions back to back, each with one record for each of four partitions.";
    let claims = vec![versus(title, TransactionsPerSecond, ours, &theirs, Some(AtLeast(10.0)))];
    let (mut row, span) = (Row { claims, ..titled(id, title, about) }, bench.seconds(SPAN));
    bench.rehearse(&mut row, &theirs, |broker| run(broker, REHEARSING_PRODUCERS, span * REHEARSAL_SPANS));
    bench.interleave(row, &[&[ours][..], &theirs].concat(), |broker| run(broker, 1, span))
}

fn run(broker: &mut Broker, producers: usize, span: Duration) -> Result<Run> {
    let topics: Vec<_> = (0..producers).map(|_| format!("bench-{:08x}", fastrand::u32(..))).collect();
    topics.iter().try_for_each(|topic| broker.create_topic(topic, PARTITIONS, &[]))?;
    run_without_load(broker, |broker| {
        let bootstrap = broker.bootstrap();
        let rate: Result<f64> = thread::scope(|scope| {
            let running: Vec<_> =
                topics.iter().map(|topic| scope.spawn(move || rate(bootstrap, topic, span))).collect();
            running.into_iter().map(|producer| producer.join().expect("a producer does not panic")).sum()
        });
        Ok([(TransactionsPerSecond, rate?)])
    })
}

/// The transactions that one producer commits in a second.
fn rate(bootstrap: &str, topic: &str, span: Duration) -> Result<f64> {
    let mut producer = TransactionalProducer::new(&mut Admin::connect(bootstrap)?, topic)?;
    let mut committed = 0;
    let mut transact_for = |span: Duration| {
        let (start, before) = (Instant::now(), committed);
        while start.elapsed() < span {
            // Every earlier transaction has left a record and a marker.
            let (offsets, expected) = (producer.transact(&VALUE)?, [2 * committed; PARTITIONS as usize]);
            ensure!(offsets == expected, "THE RECORD CHECK FAILED: offsets {offsets:?} came for {expected:?}");
            committed += 1;
        }
        Ok((committed - before) as f64 / start.elapsed().as_secs_f64())
    };
    transact_for(LEAD_IN)?;
    transact_for(span)
}
