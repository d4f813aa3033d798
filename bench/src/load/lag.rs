//! How far this host's consumers are behind what has been acknowledged.
//!
//! It counts offsets rather than records, so it stays right when other hosts write too, and when records are lost.

use crate::admin::Topic;

struct End {
    offset: i64,
    readers: i64,
}

pub struct Lag {
    /// By topic and partition.
    ends: Vec<Vec<End>>,
    /// Wide enough for whatever offsets a broker states.
    records: i128,
}

impl Lag {
    pub fn new(topics: &[Topic]) -> Lag {
        let ends =
            |topic: &Topic| topic.partitions.iter().map(|at| End { offset: at.end_offset, readers: 0 }).collect();
        Lag { ends: topics.iter().map(ends).collect(), records: 0 }
    }

    pub fn add_reader(&mut self, topic: usize, partition: i32, offset: i64) {
        let end = &mut self.ends[topic][partition as usize];
        end.readers += 1;
        self.records += i128::from(end.offset) - i128::from(offset);
    }

    pub fn written(&mut self, topic: usize, partition: i32, end_offset: i64) {
        let end = &mut self.ends[topic][partition as usize];
        if end_offset > end.offset {
            self.records += i128::from(end_offset - end.offset) * i128::from(end.readers);
            end.offset = end_offset;
        }
    }

    pub fn read(&mut self, records: i64) {
        self.records -= i128::from(records);
    }

    pub fn end_offset(&self, topic: usize, partition: i32) -> i64 {
        self.ends[topic][partition as usize].offset
    }

    /// Summed over the subscriptions.
    pub fn records(&self) -> u64 {
        self.records.clamp(0, u64::MAX.into()) as u64
    }
}
