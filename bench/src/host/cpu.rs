//! Which CPUs there are, who runs on them, and where their time goes.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// The unit of /proc/stat, which Linux fixes whatever the kernel's own tick is.
const TICK: Duration = Duration::from_millis(10);

/// The CPUs that the calling thread may run on.
pub fn allowed() -> Result<Vec<usize>> {
    let set = sched_getaffinity(Pid::from_raw(0)).context("cannot read this thread's CPU affinity")?;
    Ok((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect())
}

pub fn set_of(cpus: &[usize]) -> Result<CpuSet> {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        set.set(cpu).with_context(|| format!("there is no CPU {cpu}"))?;
    }
    Ok(set)
}

pub fn pin_this_thread(cpus: &[usize]) -> Result<()> {
    sched_setaffinity(Pid::from_raw(0), &set_of(cpus)?).with_context(|| format!("cannot run on CPUs {cpus:?}"))
}

/// The kernel's account of some CPUs at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Ticks {
    at: Instant,
    cpus: u32,
    idle: u64,
    stolen: u64,
}

impl Ticks {
    pub fn now(cpus: &[usize]) -> Result<Self> {
        let stat = fs::read_to_string("/proc/stat").context("cannot read /proc/stat")?;
        Self::parse(&stat, cpus, Instant::now()).with_context(|| format!("/proc/stat has no times for CPUs {cpus:?}"))
    }

    fn parse(stat: &str, cpus: &[usize], at: Instant) -> Option<Self> {
        let mut sum = Self { at, cpus: 0, idle: 0, stolen: 0 };
        for cpu in cpus {
            let name = format!("cpu{cpu} ");
            let line = stat.lines().find_map(|line| line.strip_prefix(&name))?;
            let fields: Vec<u64> = line.split_whitespace().map_while(|field| field.parse().ok()).collect();
            let [_, _, _, idle, waiting, _, _, stolen, ..] = fields[..] else { return None };
            sum = Self { at, cpus: sum.cpus + 1, idle: sum.idle + idle + waiting, stolen: sum.stolen + stolen };
        }
        Some(sum)
    }

    /// The time that was neither idle nor stolen. The kernel times idleness exactly but only samples the rest, so this
    /// is truer than the sum of the busy columns.
    pub fn busy_since(&self, earlier: &Self) -> Duration {
        let away = (self.idle + self.stolen).saturating_sub(earlier.idle + earlier.stolen);
        self.span_since(earlier).saturating_sub(TICK.mul_f64(away as f64))
    }

    /// The share of the time that the hypervisor gave to someone else.
    pub fn steal_share_since(&self, earlier: &Self) -> f64 {
        let stolen = TICK.mul_f64(self.stolen.saturating_sub(earlier.stolen) as f64);
        stolen.div_duration_f64(self.span_since(earlier).max(TICK)).min(1.0)
    }

    fn span_since(&self, earlier: &Self) -> Duration {
        self.at.duration_since(earlier.at) * self.cpus
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_time_is_what_idleness_and_steal_leave() {
        let start = Instant::now();
        let before = "cpu  9 9 9 9 9 9 9 9\ncpu1 5 0 5 100 10 0 0 2 0 0\ncpu10 0 0 0 0 0 0 0 0\n";
        let after = "cpu  9 9 9 9 9 9 9 9\ncpu1 6 0 6 140 20 0 0 22 0 0\ncpu10 0 0 0 999 0 0 0 0\n";
        let before = Ticks::parse(before, &[1], start).unwrap();
        let after = Ticks::parse(after, &[1], start + Duration::from_secs(2)).unwrap();
        assert_eq!(after.busy_since(&before).as_millis(), 1300);
        assert!((after.steal_share_since(&before) - 0.1).abs() < 1e-6);
    }

    #[test]
    fn a_missing_cpu_or_a_short_line_gives_nothing() {
        assert!(Ticks::parse("cpu0 1 2 3 4 5 6 7 8\n", &[1], Instant::now()).is_none());
        assert!(Ticks::parse("cpu0 1 2 3\n", &[0], Instant::now()).is_none());
    }
}
