//! The `uniform` assignor.
//!
//! It settles how many partitions of each pool each member gets, and only then which. In the result, no partition could
//! go to a subscriber that has two fewer than its owner. Where all members want the same topics, no balanced
//! assignment moves fewer partitions.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

use bobbin_protocol::TopicId;

use super::{Assignment, Pool, Subscriber};

/// Evening out one pool can unsettle its neighbours. Only a long chain of overlapping subscriptions needs this many
/// rounds, and the shard's time matters more than its last few moves.
const MAX_ROUNDS: usize = 32;

/// The index comes first, so that a member that gives up its highest gives up some of each topic.
type Partition = (i32, TopicId);

/// One member's part of a pool.
struct Share {
    member: usize,
    /// What it had, and could keep.
    held: Vec<Partition>,
    /// How many it is to have.
    quota: usize,
}

/// A pool while its partitions are counted out.
struct Division {
    shares: Vec<Share>,
    unowned: Vec<Partition>,
}

pub(super) fn assign(subscribers: &[Subscriber], mut pools: Vec<Pool>) -> Vec<Assignment> {
    // Partitions with few candidates go first, and the others fill in around them.
    pools.sort_by_key(|pool| pool.members.len());
    let mut divisions: Vec<_> = pools.iter().map(|pool| Division::as_it_stands(pool, subscribers)).collect();
    let mut loads = vec![0; subscribers.len()];
    divisions.iter().flat_map(|division| &division.shares).for_each(|share| loads[share.member] += share.quota);
    divisions.iter_mut().for_each(|division| division.count_out_unowned(&mut loads));
    for _ in 0..MAX_ROUNDS {
        if divisions.iter_mut().map(|division| division.even_out(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
    let mut assignments = vec![Assignment::new(); subscribers.len()];
    for Share { member, held, .. } in divisions.into_iter().flat_map(Division::deal) {
        for (index, topic) in held {
            assignments[member].entry(topic).or_default().insert(index);
        }
    }
    assignments
}

impl Division {
    /// A partition that several claim stays with the first.
    fn as_it_stands(pool: &Pool, subscribers: &[Subscriber]) -> Division {
        let mut shares: Vec<_> =
            pool.members.iter().map(|&member| Share { member, held: Vec::new(), quota: 0 }).collect();
        let mut unowned = Vec::new();
        for &(topic, count) in &pool.topics {
            let mut is_free = vec![true; count];
            for share in &mut shares {
                let claimed = subscribers[share.member].current.get(&topic).into_iter().flatten();
                let won = claimed.filter(|&&index| is_free.get_mut(index as usize).is_some_and(mem::take));
                share.held.extend(won.map(|&index| (index, topic)));
                share.quota = share.held.len();
            }
            unowned.extend((0..count).filter(|&index| is_free[index]).map(|index| (index as i32, topic)));
        }
        Division { shares, unowned }
    }

    /// Each goes to whoever has the fewest.
    fn count_out_unowned(&mut self, loads: &mut [usize]) {
        let mut lightest: BinaryHeap<_> = self.by_load(loads).map(Reverse).collect();
        for _ in &self.unowned {
            let mut top = lightest.peek_mut().expect("a pool has members");
            let Reverse((load, place)) = &mut *top;
            let share = &mut self.shares[*place];
            *load += 1;
            share.quota += 1;
            loads[share.member] = *load;
        }
    }

    /// Shifts quota from the busiest members to the idlest, and says how much.
    fn even_out(&mut self, loads: &mut [usize]) -> usize {
        let mut takers: BinaryHeap<_> = self.by_load(loads).map(Reverse).collect();
        let mut givers: BinaryHeap<_> = self.by_load(loads).filter(|&(_, at)| self.shares[at].quota > 0).collect();
        let mut shifted = 0;
        while let (Some((most, giver)), Some(Reverse((least, taker)))) = (givers.pop(), takers.pop())
            && most > least + 1
        {
            for (place, load) in [(giver, most - 1), (taker, least + 1)] {
                loads[self.shares[place].member] = load;
            }
            self.shares[giver].quota -= 1;
            self.shares[taker].quota += 1;
            // The lowest load only rises and the highest only falls, so a taker never gives and a giver never takes.
            takers.push(Reverse((least + 1, taker)));
            givers.extend((self.shares[giver].quota > 0).then_some((most - 1, giver)));
            shifted += 1;
        }
        shifted
    }

    /// Each share's place, after the load of its member.
    fn by_load(&self, loads: &[usize]) -> impl Iterator<Item = (usize, usize)> {
        self.shares.iter().map(|share| loads[share.member]).zip(0..)
    }

    /// Gives each share its quota. Dealing in turn spreads a topic over the members, which matters if one is busier.
    fn deal(mut self) -> Vec<Share> {
        for share in self.shares.iter_mut().filter(|share| share.held.len() > share.quota) {
            share.held.sort_unstable();
            self.unowned.extend(share.held.drain(share.quota..));
        }
        self.unowned.sort_unstable_by_key(|&(index, topic)| (topic, index));
        let mut turns: VecDeque<_> = self.shares.iter_mut().filter(|share| share.held.len() < share.quota).collect();
        for partition in self.unowned {
            let share = turns.pop_front().expect("the quotas add up to the partitions");
            share.held.push(partition);
            if share.held.len() < share.quota {
                turns.push_back(share);
            }
        }
        self.shares
    }
}
