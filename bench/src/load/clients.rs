//! Opens the connections of this host's producers and consumers.

use anyhow::{Result, ensure};
use bobbin_protocol::Request;
use bobbin_protocol::messages::fetch_request::FetchRequest;
use bobbin_protocol::messages::produce_request::ProduceRequest;
use mio::{Registry, Token};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::Job;
use super::check::Writers;
use super::clock::Nanos;
use super::consumer::Consumer;
use super::lag::Lag;
use super::link::Link;
use super::producer::{Producer, Route};
use super::request::Envelope;
use super::schedule::Schedule;
use crate::admin::{Admin, Node, Topic};

/// A token is a place in `producers` or, counting on from there, in `consumers`.
pub struct Clients {
    pub producers: Vec<Producer>,
    pub consumers: Vec<Consumer>,
    pub lag: Lag,
    /// Each connection's share of the whole rate, and its phase.
    pacing: Vec<(f64, f64)>,
}

impl Clients {
    pub fn connect(admin: &mut Admin, job: &Job, topics: &[Topic], registry: &Registry) -> Result<Clients> {
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        // If this is refused, the lower limit may still be enough.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);
        let mut clients =
            Clients { producers: Vec::new(), consumers: Vec::new(), lag: Lag::new(topics), pacing: Vec::new() };
        let count = job.workload.producers * topics.len() as u32;
        for number in (0..count).filter(|&number| job.takes(number as usize)) {
            job.check_stop()?;
            clients.add_producer(admin, job, topics, number, registry)?;
        }
        let writers = if job.from_start { Writers::Any } else { Writers::Run { first: job.first_writer, count } };
        let mut first_partition = 0;
        for (place, topic) in topics.iter().enumerate() {
            let offsets: Vec<_> = match job.from_start {
                true => admin.offsets(&topic.name)?.into_iter().map(|range| range.start).collect(),
                false => topic.partitions.iter().map(|partition| partition.end_offset).collect(),
            };
            ensure!(offsets.len() == topic.partitions.len(), "topic {} has just changed its partitions", topic.name);
            let members = job.workload.consumers_per_subscription as usize;
            for member in (0..job.workload.subscriptions).flat_map(|_| 0..members) {
                job.check_stop()?;
                let assigned = |index| index % members == member && job.takes(first_partition + index);
                for (leader, partitions) in topic.by_leader(assigned) {
                    let route = clients.route::<FetchRequest>(admin.open(leader)?, place, partitions, registry)?;
                    clients.consumers.push(Consumer::new(route, topic, &offsets, writers, &mut clients.lag));
                }
            }
            first_partition += topic.partitions.len();
        }
        Ok(clients)
    }

    /// `rate` is that of all hosts together.
    pub fn pace(&mut self, start: Nanos, rate: u64, tick: Nanos) {
        for (producer, &(share, phase)) in self.producers.iter_mut().zip(&self.pacing) {
            producer.follow(Schedule::new(start, rate as f64 * share, phase, tick));
        }
    }

    /// `number` counts the producers of all topics and hosts.
    fn add_producer(
        &mut self,
        admin: &mut Admin,
        job: &Job,
        topics: &[Topic],
        number: u32,
        registry: &Registry,
    ) -> Result<()> {
        let workload = job.workload;
        let (place, rank) = ((number / workload.producers) as usize, (number % workload.producers) as usize);
        let (topic, count) = (&topics[place], f64::from(workload.producers) * topics.len() as f64);
        let identity = if workload.acks == -1 { Some(admin.init_producer()?) } else { None };
        let leaders = topic.by_leader(|_| true);
        let connections = leaders.len() as f64;
        for (order, (leader, partitions)) in leaders.into_iter().enumerate() {
            let share = partitions.len() as f64 / topic.partitions.len() as f64 / count;
            self.pacing.push((share, (order as f64 + f64::from(number) / count) / connections));
            let first_slot = rank * partitions.len() / workload.producers as usize;
            let route = self.route::<ProduceRequest>(admin.open(leader)?, place, partitions, registry)?;
            let envelope =
                Envelope::new(topic, route.version, workload.acks, job.first_writer.wrapping_add(number), identity);
            self.producers.push(Producer::new(route, envelope, workload, first_slot));
        }
        Ok(())
    }

    fn route<R: Request>(&self, node: Node, topic: usize, partitions: Vec<i32>, registry: &Registry) -> Result<Route> {
        let version = node.version::<R>()?;
        let link = Link::new(node, registry, Token(self.producers.len() + self.consumers.len()))?;
        Ok(Route { link, version, topic, partitions })
    }
}
