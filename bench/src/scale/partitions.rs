//! Many partitions on one node, from their creation to their deletion.

use std::time::Duration;

use anyhow::{Result, ensure};
use bobbin_client::Connection;
use bobbin_protocol::messages::FetchRequest;

use super::bystander::watch;
use super::figures::Growth::{Faster, Flat, Linear};
use super::figures::{Figures, Quantity};
use super::layout::{self, Layout, Place, connect};
use super::trial::{Cost, Trial};
use crate::compare::{Broker, Wire};

/// Enough for fetch sessions over 200,000 partitions.
const SETTINGS: &[(&str, &str)] = &[("memory.bytes", "2147483648")];
const WIDE_TOPICS: u32 = 10;
/// One session holds at most 32,768 partitions.
const CONSUMERS: usize = 10;
/// Of an operation that is too quick to be timed alone.
const REPEATS: u32 = 20;
/// In each partition, by the time that it is read.
const RECORDS: i64 = 2;
const IDLE_SPAN: Duration = Duration::from_secs(3);

/// Ten wide topics, all the way to the disk and back.
pub fn wide(trial: &Trial, figures: &mut Figures) -> Result<()> {
    let mut layout = Layout::new("wide", trial.size, trial.size / WIDE_TOPICS);
    let mut broker = trial.start(SETTINGS)?;
    serve(trial, &mut broker, &mut layout, figures)?;
    restart(&mut broker, &layout, figures)?;
    figures.add("Idle", Flat, Quantity::ShareOfCore, trial.idle_share(&mut broker, IDLE_SPAN)?);
    figures.count("Open files", Linear, broker.open_files()?);
    let address = broker.bootstrap().to_owned();
    watch(&mut broker, &address, (figures, "Delete all"), |broker| {
        layout.delete(&address)?;
        broker.wait_until_empty()
    })
}

/// A topic for each partition. Storage knows no topics, so this ends before the first checkpoint.
pub fn narrow(trial: &Trial, figures: &mut Figures) -> Result<()> {
    let mut layout = Layout::new("narrow", trial.size, 1);
    let mut broker = trial.start(SETTINGS)?;
    serve(trial, &mut broker, &mut layout, figures)?;
    let address = broker.bootstrap().to_owned();
    watch(&mut broker, &address, (figures, "Delete all"), |_| layout.delete(&address))
}

fn serve(trial: &Trial, broker: &mut Broker, layout: &mut Layout, figures: &mut Figures) -> Result<()> {
    let address = broker.bootstrap().to_owned();
    watch(broker, &address, (figures, "Create all"), |_| layout.create(&address, 1))?;
    figures.bytes("Memory once created", Linear, broker.memory_bytes()?);
    figures.add("Idle once created", Flat, Quantity::ShareOfCore, trial.idle_share(broker, IDLE_SPAN)?);
    small_changes(broker, &address, figures)?;
    // Not judged: at the usual size it reuses memory that the creation freed, and at the large one touches new pages.
    figures.cost("First write to each", Faster, Cost::of(broker, |_| layout.write_each(&address))?);
    watch(broker, &address, (figures, "Write a record to each"), |_| layout.write_each(&address))?;
    read_all(broker, &address, &layout.places(), figures)?;
    figures.cost("Scrape /metrics", Linear, Cost::median_of(broker, |broker| broker.page("/metrics").map(drop))?);
    figures.cost("Console overview", Linear, Cost::median_of(broker, |broker| broker.page("/").map(drop))?);
    figures.bytes("Memory once used", Linear, broker.memory_bytes()?);
    Ok(())
}

/// What concerns one topic should not pay for the others.
fn small_changes(broker: &mut Broker, address: &str, figures: &mut Figures) -> Result<()> {
    let mut flat = |name, work: &mut dyn FnMut(u32) -> Result<()>| {
        let mut numbers = 0..;
        let cost = Cost::median_of(broker, |_| numbers.by_ref().take(REPEATS as usize).try_for_each(&mut *work))?;
        figures.cost(name, Flat, cost.each(REPEATS));
        anyhow::Ok(())
    };
    let extra = |number| Layout::new(&format!("extra-{number}"), 1, 1);
    let (mut wire, mut connection, places) = (Wire::connect(address)?, connect(address)?, extra(0).places());
    flat("Create one more topic", &mut |number| extra(number).create(address, 1))?;
    flat("Alter one topic", &mut |number| {
        wire.set_topic_config(&places[0].0, "segment.jitter.ms", &number.to_string())
    })?;
    flat("Produce to one partition", &mut |number| {
        ensure!(layout::write(&mut connection, &places, number)?.is_empty(), "a record was refused");
        Ok(())
    })?;
    flat("Delete one topic", &mut |number| extra(number).delete(address))
}

fn read_all(broker: &mut Broker, address: &str, places: &[Place], figures: &mut Figures) -> Result<()> {
    let mut connection = connect(address)?;
    let metadata = Cost::median_of(broker, |_| layout::metadata(&mut connection, None).map(drop))?;
    figures.cost("Metadata for all", Linear, metadata);
    let mut consumers = Vec::new();
    let open = Cost::median_of(broker, |_| {
        consumers.clear();
        for share in places.chunks(places.len().div_ceil(CONSUMERS)) {
            consumers.push(Consumer::open(address, share)?);
        }
        Ok(())
    })?;
    figures.cost("Open fetch sessions over all", Linear, open);
    let again = Cost::median_of(broker, |_| consumers.iter_mut().try_for_each(Consumer::fetch_again))?;
    figures.cost("Fetch again in them", Linear, again);
    Ok(())
}

/// The kill comes before the first checkpoint, so the start after it makes every partition's folder.
fn restart(broker: &mut Broker, layout: &Layout, figures: &mut Figures) -> Result<()> {
    let start_and_read = |broker: &mut Broker| {
        broker.start()?;
        layout.check_each(broker.bootstrap())
    };
    broker.kill();
    figures.cost("Start after kill -9 and read all", Linear, Cost::of(broker, start_and_read)?);
    figures.time("Stop", Linear, broker.stop()?);
    figures.cost("Start and read all", Linear, Cost::of(broker, start_and_read)?);
    figures.bytes("Memory after that", Linear, broker.memory_bytes()?);
    Ok(())
}

/// A fetch session at the end of its partitions.
struct Consumer {
    connection: Connection,
    next: FetchRequest,
}

impl Consumer {
    fn open(address: &str, places: &[Place]) -> Result<Self> {
        let mut connection = connect(address)?;
        let request = FetchRequest { session_epoch: 0, ..layout::fetch_request(places, RECORDS) };
        let response = layout::fetch(&mut connection, &request)?;
        let answers = response.responses.iter().flat_map(|topic| &topic.partitions);
        ensure!(
            answers.filter(|answer| answer.high_watermark == RECORDS).count() == places.len(),
            "a fetch lacks partitions"
        );
        ensure!(response.session_id != 0, "the broker gave no fetch session");
        Ok(Self {
            connection,
            next: FetchRequest { session_id: response.session_id, session_epoch: 0, ..Default::default() },
        })
    }

    fn fetch_again(&mut self) -> Result<()> {
        self.next.session_epoch += 1;
        ensure!(layout::fetch(&mut self.connection, &self.next)?.responses.is_empty(), "a fetch repeats old news");
        Ok(())
    }
}
