//! Who runs on which CPU.

use anyhow::{Result, ensure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub broker: usize,
    pub load: usize,
    /// For a second shard. With only two CPUs it is the load's.
    pub second: usize,
    pub all: Vec<usize>,
}

impl Placement {
    /// A disk with one queue finishes writes on one CPU. If that were the load's, each would wait behind the load.
    /// `chosen` holds the user's own choice, if any: the broker's CPU, the load's, and that of a second shard.
    pub fn choose(all: Vec<usize>, near_disk: &[usize], chosen: &[usize]) -> Result<Self> {
        for (index, cpu) in chosen.iter().enumerate() {
            ensure!(all.contains(cpu), "--cpus names CPU {cpu}, but this process may use only {all:?}");
            ensure!(!chosen[..index].contains(cpu), "--cpus names CPU {cpu} twice");
        }
        ensure!(chosen.len() <= 3, "--cpus takes at most three CPUs: the broker's, the load's and a second shard's");
        ensure!(all.len() >= 2, "this needs two CPUs: one for the broker, and one for the load");
        let mut rest: Vec<_> = all.iter().copied().filter(|cpu| !chosen.contains(cpu)).collect();
        rest.sort_by_key(|cpu| !near_disk.contains(cpu));
        let order = [chosen, &rest].concat();
        Ok(Self { broker: order[0], load: order[1], second: *order.get(2).unwrap_or(&order[1]), all })
    }

    pub fn for_broker(&self, cores: usize) -> Vec<usize> {
        [self.broker, self.second][..cores].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(all: &[usize], near_disk: &[usize], chosen: &[usize]) -> Result<[usize; 3]> {
        Placement::choose(all.to_vec(), near_disk, chosen).map(|at| [at.broker, at.load, at.second])
    }

    #[test]
    fn the_broker_gets_the_disks_cpu() {
        assert_eq!(choose(&[0, 1], &[1], &[]).unwrap(), [1, 0, 0]);
        assert_eq!(choose(&[2, 3, 4], &[4], &[]).unwrap(), [4, 2, 3]);
        assert_eq!(choose(&[2, 3], &[0], &[]).unwrap(), [2, 3, 3]);
    }

    #[test]
    fn the_user_may_choose_but_only_what_is_there() {
        assert_eq!(choose(&[0, 1, 2, 3], &[1], &[3, 2]).unwrap(), [3, 2, 1]);
        assert!(choose(&[0, 1], &[], &[0, 0]).is_err());
        assert!(choose(&[0, 1], &[], &[0, 7]).is_err());
        assert!(choose(&[0, 1, 2, 3], &[], &[0, 1, 2, 3]).is_err());
        assert!(choose(&[0], &[], &[]).is_err());
    }
}
