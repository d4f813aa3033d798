//! Which member works on which partition, as the members themselves see it.
//!
//! A member that has been put out of its group works on until it hears of that, so two may own a partition for a
//! while. That is a failure only if both then turn out to be members still.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use bobbin_cluster::Image;
use bobbin_protocol::{LeaderEpoch, Str};

use super::Partitions;

#[derive(Default)]
pub struct Ownership {
    seats: RefCell<BTreeMap<usize, Seat>>,
    disputes: RefCell<Vec<Dispute>>,
    dispute_count: Cell<u64>,
}

struct Seat {
    topics: Vec<Str>,
    owned: Partitions,
    /// No lower than that of the coordinator which last assigned to it.
    epoch: LeaderEpoch,
}

struct Dispute {
    number: u64,
    partition: (Str, i32),
    seats: [usize; 2],
    is_confirmed: [bool; 2],
    /// An older coordinator may not know of either assignment.
    epoch: LeaderEpoch,
}

/// The moment that a heartbeat is sent.
#[derive(Clone, Copy)]
pub struct Moment(u64);

impl Ownership {
    pub fn sit(&self, seat: usize, topics: &[Str]) {
        let new = Seat { topics: topics.to_vec(), owned: Partitions::new(), epoch: LeaderEpoch::UNKNOWN };
        self.seats.borrow_mut().insert(seat, new);
    }

    pub fn owned(&self, seat: usize) -> Partitions {
        self.seats.borrow()[&seat].owned.clone()
    }

    /// Adds to what a member owns.
    pub fn take(&self, seat: usize, partitions: &Partitions, epoch: LeaderEpoch) {
        let mut seats = self.seats.borrow_mut();
        for (other, theirs) in seats.iter().filter(|(other, _)| **other != seat) {
            if let Some(partition) = theirs.owned.intersection(partitions).next() {
                self.disputes.borrow_mut().push(Dispute {
                    number: self.dispute_count.replace(self.dispute_count.get() + 1),
                    partition: partition.clone(),
                    seats: [*other, seat],
                    is_confirmed: [false; 2],
                    epoch: epoch.max(theirs.epoch),
                });
            }
        }
        let mine = seats.get_mut(&seat).expect("a member has a seat");
        mine.owned.extend(partitions.iter().cloned());
        mine.epoch = mine.epoch.max(epoch);
    }

    /// Revokes the rest.
    pub fn keep(&self, seat: usize, partitions: &Partitions) {
        self.seats.borrow_mut().entry(seat).and_modify(|mine| mine.owned.retain(|it| partitions.contains(it)));
    }

    /// The member's later heartbeats say nothing about what it has owned so far.
    pub fn lose_all(&self, seat: usize) {
        self.keep(seat, &Partitions::new());
        let is_open = |it: &Dispute| (0..2).any(|side| it.seats[side] == seat && !it.is_confirmed[side]);
        self.disputes.borrow_mut().retain(|dispute| !is_open(dispute));
    }

    pub fn now(&self) -> Moment {
        Moment(self.dispute_count.get())
    }

    /// A coordinator of at least `epoch` has taken a heartbeat as a member's.
    pub fn confirm(&self, seat: usize, sent: Moment, epoch: LeaderEpoch) {
        for dispute in self.disputes.borrow_mut().iter_mut().filter(|it| it.number < sent.0 && it.epoch <= epoch) {
            let Dispute { partition: (topic, index), seats, is_confirmed, .. } = dispute;
            (0..2).for_each(|side| is_confirmed[side] |= seats[side] == seat);
            assert!(*is_confirmed != [true; 2], "owned twice: the members in seats {seats:?} had {topic}-{index}");
        }
    }

    pub fn check_whole(&self, image: &Image) -> Result<(), String> {
        let seats = self.seats.borrow();
        for name in seats.values().flat_map(|seat| &seat.topics) {
            for index in 0..image.topic(name).map_or(0, |topic| topic.partitions.len() as i32) {
                let owners: Vec<_> = seats.values().filter(|it| it.owned.contains(&(name.clone(), index))).collect();
                match owners[..] {
                    [owner] if owner.topics.contains(name) => {}
                    [_] => return Err(format!("the owner of {name}-{index} does not read that topic")),
                    _ => return Err(format!("{name}-{index} has {} owners", owners.len())),
                }
            }
        }
        Ok(())
    }
}
