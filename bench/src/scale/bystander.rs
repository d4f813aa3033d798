//! A client that only watches whether the shard keeps answering while it does something large.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bobbin_client::Connection;

use super::figures::{Figures, Growth, Quantity};
use super::layout::{connect, metadata};
use super::trial::Cost;
use crate::compare::Broker;

const PAUSE: Duration = Duration::from_millis(10);

/// Three figures: the cost of `work`, and the longest that the node at `address` kept another client waiting.
pub fn watch(
    broker: &mut Broker,
    address: &str,
    (figures, name): (&mut Figures, &str),
    work: impl FnOnce(&mut Broker) -> Result<()>,
) -> Result<()> {
    let (connection, is_done) = (connect(address)?, AtomicBool::new(false));
    let (cost, longest) = thread::scope(|scope| {
        let bystander = scope.spawn(|| longest_wait(connection, &is_done));
        let cost = Cost::of(broker, work);
        is_done.store(true, Ordering::Relaxed);
        (cost, bystander.join().expect("a measurement does not panic"))
    });
    figures.cost(name, Growth::Linear, cost?);
    figures.add(&format!("{name}, longest pause"), Growth::Linear, Quantity::PauseSeconds, longest?.as_secs_f64());
    Ok(())
}

fn longest_wait(mut connection: Connection, is_done: &AtomicBool) -> Result<Duration> {
    let mut longest = Duration::ZERO;
    while !is_done.load(Ordering::Relaxed) {
        let start = Instant::now();
        metadata(&mut connection, Some(&[]))?;
        longest = longest.max(start.elapsed());
        thread::sleep(PAUSE);
    }
    Ok(longest)
}
