//! Decides which of a connection's partitions the waiting records go to, and so what one request holds.

use crate::workload::{Keys, Rate, Workload};

/// Without keys, the Java client stays with a partition for `batch.size` bytes (KIP-794).
const STICKY_BYTES: usize = 16 << 10;

/// Consecutive records of a connection's schedule that go to one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    /// A position in the connection's list of partitions.
    pub slot: usize,
    pub first_record: u64,
    pub records: u32,
}

pub struct Partitioner {
    random: Option<fastrand::Rng>,
    /// How many records in a row go to one partition.
    stay_records: u32,
    batch_records: u32,
    request_batches: usize,
    slot: usize,
    left_in_stay: u32,
    /// For each partition, the records that the request being planned has for it.
    filled: Vec<u32>,
}

impl Partitioner {
    pub fn new(workload: &Workload, partitions: usize, first_slot: usize) -> Partitioner {
        let batch_records = workload.records_per_batch;
        let request_batches = partitions.min(workload.batches_per_request as usize);
        let full_load = workload.rate == Rate::Full;
        let stay_records = match workload.keys {
            Keys::None if request_batches == 1 => {
                batch_records * (STICKY_BYTES / workload.record_bytes / batch_records as usize).max(1) as u32
            }
            Keys::RoundRobin(_) | Keys::Random(_) if !full_load => 1,
            _ => batch_records,
        };
        Partitioner {
            random: matches!(workload.keys, Keys::Random(_)).then(fastrand::Rng::new),
            stay_records,
            batch_records,
            request_batches,
            slot: first_slot % partitions,
            left_in_stay: stay_records,
            filled: vec![0; partitions],
        }
    }

    /// Plans one request from the `waiting` records, which start at `first_record`, and returns how many it took.
    /// The runs come sorted, so those of one batch are together.
    pub fn plan(&mut self, first_record: u64, waiting: u64, runs: &mut Vec<Run>) -> u64 {
        runs.clear();
        let (mut taken, mut batches) = (0, 0);
        while taken < waiting {
            let filled = self.filled[self.slot];
            if filled == self.batch_records || (filled == 0 && batches == self.request_batches) {
                break;
            }
            let records = u64::from(self.left_in_stay.min(self.batch_records - filled)).min(waiting - taken) as u32;
            runs.push(Run { slot: self.slot, first_record: first_record + taken, records });
            batches += usize::from(filled == 0);
            taken += u64::from(records);
            self.filled[self.slot] += records;
            self.left_in_stay -= records;
            if self.left_in_stay == 0 {
                self.move_on(batches < self.request_batches);
            }
        }
        runs.iter().for_each(|run| self.filled[run.slot] = 0);
        runs.sort_unstable();
        taken
    }

    fn move_on(&mut self, request_has_room: bool) {
        let partitions = self.filled.len();
        self.left_in_stay = self.stay_records;
        self.slot = self.random.as_mut().map_or((self.slot + 1) % partitions, |random| random.usize(..partitions));
        while request_has_room && self.filled[self.slot] == self.batch_records {
            self.slot = (self.slot + 1) % partitions;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::preset;

    fn requests(workload: &Workload, waiting: u64, count: usize) -> Vec<Vec<Run>> {
        let mut partitioner = Partitioner::new(workload, workload.partitions_per_topic as usize, 0);
        let (mut next, mut runs) = (0, Vec::new());
        let mut plan = || {
            next += partitioner.plan(next, waiting, &mut runs);
            runs.clone()
        };
        (0..count).map(|_| plan()).collect()
    }

    #[test]
    fn at_full_load_every_request_has_the_workloads_shape() {
        for name in ["small", "batched", "keyed", "bulk"] {
            let workload = preset(name).unwrap();
            for runs in requests(&workload, u64::MAX, 1_000) {
                assert_eq!(runs.len(), workload.batches_per_request as usize, "{name}");
                assert!(runs.iter().all(|run| run.records == workload.records_per_batch), "{name}");
                assert!(runs.is_sorted_by(|a, b| a.slot < b.slot), "{name}");
            }
        }
    }

    #[test]
    fn records_without_keys_stay_with_a_partition_for_a_batchs_worth() {
        let slots: Vec<_> = requests(&preset("latency-1k").unwrap(), 1, 16).iter().map(|runs| runs[0].slot).collect();
        assert_eq!(slots, [[0; 15].as_slice(), &[1]].concat());
    }

    #[test]
    fn keyed_records_that_piled_up_share_batches() {
        let workload = Workload { keys: Keys::RoundRobin(100), ..preset("latency-1k").unwrap() };
        let runs = &requests(&workload, 8, 1)[0];
        let plan: Vec<_> = runs.iter().map(|run| (run.slot, run.first_record)).collect();
        assert_eq!(plan, [(0, 0), (0, 6), (1, 1), (1, 7), (2, 2), (3, 3), (4, 4), (5, 5)]);
    }
}
