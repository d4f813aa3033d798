//! Many connections to one partition: idle beside a busy one, all parked in a fetch, and all producing.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bytes::Bytes;

use super::calls;
use super::figures::{Figures, Growth, Quantity};
use super::trial::{Cost, Trial};
use crate::admin::{Node, Topic};
use crate::compare::{Broker, PATIENCE, wait_until};

const IDLE: Duration = Duration::from_secs(3);
/// The busy client's connections, which count among the size.
const BUSY: u32 = 2;
const ROUND_TRIPS: u32 = 500;
/// By every connection, so that some wait while others are answered.
const PRODUCES_IN_FLIGHT: u32 = 3;

pub fn run(trial: &Trial, figures: &mut Figures) -> Result<()> {
    calls::allow_connections(trial.size)?;
    let broker = &mut trial.start(&[])?;
    let (mut busy, trips) = (Busy::new(broker)?, trial.repeats(ROUND_TRIPS));
    busy.round_trips(broker, trips)?;
    let (bare_bytes, mut crowd) = (broker.memory_bytes()?, Vec::new());
    let memory_of_each = |broker: &Broker| -> Result<u64> {
        Ok(broker.memory_bytes()?.saturating_sub(bare_bytes) / u64::from(trial.size))
    };

    let connect =
        |broker: &mut Broker| (BUSY..trial.size).try_for_each(|_| calls::connect(broker).map(|it| crowd.push(it)));
    figures.cost("Connect them all", Growth::Linear, Cost::of(broker, connect)?);
    figures.bytes("Memory of each, idle", Growth::Flat, memory_of_each(broker)?);
    figures.add("Idle", Growth::Linear, Quantity::ShareOfCore, trial.idle_share(broker, IDLE)?);
    let name = |when| format!("{trips} produces and fetches by one, {when}");
    figures.cost(&name("among the idle"), Growth::Flat, busy.round_trips(broker, trips)?);

    let park = Cost::of(broker, |broker| busy.park(broker, &mut crowd))?;
    figures.cost("Park them all in a fetch", Growth::Linear, park);
    figures.bytes("Memory of each, parked", Growth::Flat, memory_of_each(broker)?);
    figures.cost("Wake them all with one record", Growth::Linear, Cost::of(broker, |_| busy.wake(&mut crowd))?);
    let produce = Cost::median_of(broker, |_| busy.produce_with(&mut crowd))?;
    figures.cost(&format!("All produce {PRODUCES_IN_FLIGHT} batches"), Growth::Linear, produce);
    figures.bytes("Memory of each, afterwards", Growth::Flat, memory_of_each(broker)?);
    figures.cost(&name("afterwards"), Growth::Flat, busy.round_trips(broker, trips)?);

    let close = Cost::of(broker, |broker| {
        drop(crowd);
        let open = || broker.counters()?.sum("bobbin_connections").context("the broker counts no connections");
        wait_until("the connections to close", PATIENCE, || Ok(open()? <= f64::from(BUSY)))
    })?;
    figures.cost("Close them all", Growth::Linear, close);
    Ok(())
}

/// The one client that is always at work, and the partition that all use.
struct Busy {
    producer: Node,
    consumer: Node,
    topic: Topic,
    batch: Bytes,
    end: i64,
}

impl Busy {
    fn new(broker: &Broker) -> Result<Self> {
        let (topic, mut builder) =
            (calls::create_topic(broker, "crowded", 1, &[])?, BatchBuilder::new(Compression::None));
        builder.push(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64, None, Some(&[0; 100]), &[]);
        let (producer, consumer) = (calls::connect(broker)?, calls::connect(broker)?);
        Ok(Self { producer, consumer, topic, batch: builder.finish(), end: 0 })
    }

    /// Each is a fetch that waits, and the produce that ends its wait.
    fn round_trips(&mut self, broker: &mut Broker, count: u32) -> Result<Cost> {
        let mut trip = || {
            calls::send_fetch(&mut self.consumer, &self.topic, self.end)?;
            let offset = self.produce()?;
            calls::fetched(&mut self.consumer, offset)
        };
        Cost::median_of(broker, |_| (0..count).try_for_each(|_| trip()))
    }

    fn produce(&mut self) -> Result<i64> {
        calls::send_produce(&mut self.producer, &self.topic, self.batch.clone())?;
        let offset = calls::produced(&mut self.producer)?;
        ensure!(offset == self.end, "a record got offset {offset}, and {} is right", self.end);
        self.end += 1;
        Ok(offset)
    }

    /// Returns once the broker has read every fetch. They are all as long as the first.
    fn park(&self, broker: &Broker, crowd: &mut [Node]) -> Result<()> {
        let received = || broker.counters()?.sum("bobbin_received_bytes_total").context("the broker counts no bytes");
        let (before, count) = (received()?, crowd.len() as f64);
        let (first, rest) = crowd.split_first_mut().context("there is no connection")?;
        calls::send_fetch(first, &self.topic, self.end)?;
        wait_until("a fetch to be read", PATIENCE, || Ok(received()? > before))?;
        let after = before + (received()? - before) * count;
        rest.iter_mut().try_for_each(|node| calls::send_fetch(node, &self.topic, self.end))?;
        wait_until("all fetches to be read", PATIENCE, || Ok(received()? >= after))
    }

    fn wake(&mut self, crowd: &mut [Node]) -> Result<()> {
        let offset = self.produce()?;
        crowd.iter_mut().try_for_each(|node| calls::fetched(node, offset))
    }

    fn produce_with(&mut self, crowd: &mut [Node]) -> Result<()> {
        for _ in 0..PRODUCES_IN_FLIGHT {
            crowd.iter_mut().try_for_each(|node| calls::send_produce(node, &self.topic, self.batch.clone()))?;
        }
        for _ in 0..PRODUCES_IN_FLIGHT {
            crowd.iter_mut().try_for_each(|node| calls::produced(node).map(|_| self.end += 1))?;
        }
        Ok(())
    }
}
