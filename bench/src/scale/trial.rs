//! One part at one size: its brokers, and the timing of what it asks of them.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Arguments;
use crate::compare::{Broker, Site};

const REPEATS: usize = 3;

pub struct Trial<'a> {
    /// How many of what the part counts.
    pub size: u32,
    site: &'a Site,
    bobbin: Option<&'a Path>,
    /// `--size`, up to 1.
    share: f64,
}

impl<'a> Trial<'a> {
    pub fn new(site: &'a Site, arguments: &'a Arguments, size: u32) -> Self {
        Self { size, site, bobbin: arguments.bobbin.as_deref(), share: arguments.size.min(1.0) }
    }

    /// One shard on an empty folder. It is killed and its folder removed when it is dropped.
    pub fn start(&self, settings: &[(&str, &str)]) -> Result<Broker> {
        self.site.start_node(self.bobbin, settings)
    }

    /// Three such nodes, which share one CPU.
    pub fn start_cluster(&self, settings: &[(&str, &str)]) -> Result<Broker> {
        self.site.start_cluster(self.bobbin, settings)
    }

    /// A span to watch something for, which is the same at both sizes and shrinks with `--size`.
    pub fn span(&self, full: Duration) -> Duration {
        full.mul_f64(self.share)
    }

    /// How often to do something, likewise.
    pub fn repeats(&self, full: u32) -> u32 {
        (f64::from(full) * self.share).ceil() as u32
    }

    /// The share of a core that the broker takes when left alone for `span(full)`. The first span may hold the end of
    /// the work before it, hence the median.
    pub fn idle_share(&self, broker: &mut Broker, full: Duration) -> Result<f64> {
        let idle = Cost::median_of(broker, |_| {
            thread::sleep(self.span(full));
            Ok(())
        })?;
        Ok(idle.cpu.div_duration_f64(idle.time))
    }
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub time: Duration,
    /// The broker's, over all its nodes.
    pub cpu: Duration,
}

impl Cost {
    /// No node may end during `work`. One may start.
    pub fn of(broker: &mut Broker, work: impl FnOnce(&mut Broker) -> Result<()>) -> Result<Self> {
        let (cpu, start) = (broker.cpu_time()?, Instant::now());
        work(broker)?;
        Ok(Self { time: start.elapsed(), cpu: broker.cpu_time()?.saturating_sub(cpu) })
    }

    /// The median time and the median CPU time of three runs.
    pub fn median_of(broker: &mut Broker, mut work: impl FnMut(&mut Broker) -> Result<()>) -> Result<Self> {
        Self::median(|| Self::of(broker, &mut work))
    }

    /// The same, for runs that each need something done first.
    pub fn median(mut run: impl FnMut() -> Result<Self>) -> Result<Self> {
        let runs = (0..REPEATS).map(|_| run()).collect::<Result<Vec<_>>>()?;
        Ok(Self { time: median(runs.iter().map(|run| run.time)), cpu: median(runs.iter().map(|run| run.cpu)) })
    }

    /// Of one among `count` operations.
    pub fn each(self, count: u32) -> Self {
        Self { time: self.time / count, cpu: self.cpu / count }
    }
}

/// Zero if there are none.
pub fn median(spans: impl IntoIterator<Item = Duration>) -> Duration {
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_unstable();
    spans.get(spans.len() / 2).copied().unwrap_or_default()
}
