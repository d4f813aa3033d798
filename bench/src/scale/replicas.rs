//! Many replicas on three nodes, through the death of one and its return.

use std::time::Duration;

use anyhow::Result;

use super::bystander::watch;
use super::figures::Growth::{Flat, Linear};
use super::figures::{Figures, Quantity};
use super::layout::{self, Layout, connect};
use super::trial::Trial;
use crate::compare::{Broker, RECOVERY_PATIENCE, wait_until};

const SETTINGS: &[(&str, &str)] = &[("memory.bytes", "1073741824")];
const NODES: usize = 3;
const TOPIC_WIDTH: u32 = 12;
const IDLE_SPAN: Duration = Duration::from_secs(2);

pub fn run(trial: &Trial, figures: &mut Figures) -> Result<()> {
    let mut layout = Layout::new("replicated", trial.size / NODES as u32 + 1, TOPIC_WIDTH);
    let mut broker = trial.start_cluster(SETTINGS)?;
    // An election would take the same time at both sizes, and hide the rest.
    let controller = broker.admin()?.active_controller()? as usize - 1;
    let address = broker.addresses().nth(controller).unwrap_or(broker.bootstrap()).to_owned();
    watch(&mut broker, &address, (figures, "Create all, with their folders"), |broker| {
        layout.create(&address, NODES as i16)?;
        wait_for_folders(broker, &layout)
    })?;
    figures.add("Idle", Flat, Quantity::ShareOfCore, trial.idle_share(&mut broker, IDLE_SPAN)?);

    // Before any write, so that its return is all catching up. `partitions` measures the replay of a journal.
    broker.kill_node((controller + 1) % NODES);
    watch(&mut broker, &address, (figures, "Fail over and write to each"), |_| {
        wait_until_in_sync(&layout, &address, NODES - 1)?;
        layout.write_each(&address)
    })?;
    watch(&mut broker, &address, (figures, "Rejoin until all are in sync"), |broker| {
        broker.revive()?;
        wait_until_in_sync(&layout, &address, NODES)
    })?;
    watch(&mut broker, &address, (figures, "Write a record to each"), |_| layout.write_each(&address))?;
    figures.bytes("Memory", Linear, broker.memory_bytes()?);
    layout.check_each(&address)
}

fn wait_for_folders(broker: &Broker, layout: &Layout) -> Result<()> {
    let (places, roots): (_, Vec<_>) = (layout.places(), broker.data_dirs().collect());
    let folders =
        places.iter().flat_map(|(topic, index)| roots.iter().map(move |root| root.join(format!("{topic}-{index}"))));
    let mut waiting = folders.peekable();
    wait_until("a folder for each replica", RECOVERY_PATIENCE, || {
        while waiting.next_if(|folder| folder.is_dir()).is_some() {}
        Ok(waiting.peek().is_none())
    })
}

/// Asks about one topic at a time, so as not to slow the nodes.
fn wait_until_in_sync(layout: &Layout, address: &str, count: usize) -> Result<()> {
    let (mut connection, mut waiting) = (connect(address)?, &layout.names[..]);
    wait_until(&format!("{count} replicas of each partition to be in sync"), RECOVERY_PATIENCE, || {
        while let Some((first, rest)) = waiting.split_at_checked(1) {
            let metadata = layout::metadata(&mut connection, Some(first))?;
            let partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
            if partitions.filter(|partition| partition.isr_nodes.len() == count).count() < TOPIC_WIDTH as usize {
                return Ok(false);
            }
            waiting = rest;
        }
        Ok(true)
    })
}
