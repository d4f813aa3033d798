//! The assignors' promises, over random groups. A failure names its seed.

use bobbin_protocol::Uuid;
use fastrand::Rng;

use super::*;

const SEEDS: u64 = 500;

#[derive(Clone, Default)]
struct Member {
    id: String,
    instance_id: Option<String>,
    topics: BTreeSet<TopicId>,
    current: Assignment,
}

#[derive(Clone, Default)]
struct Group {
    members: Vec<Member>,
    counts: BTreeMap<TopicId, usize>,
}

fn topic(number: usize) -> TopicId {
    TopicId(Uuid((number as u128 + 1).to_be_bytes()))
}

fn size(assignment: &Assignment) -> usize {
    assignment.values().map(BTreeSet::len).sum()
}

fn partitions(assignment: &Assignment) -> impl Iterator<Item = (TopicId, i32)> {
    assignment.iter().flat_map(|(topic, indexes)| indexes.iter().map(|index| (*topic, *index)))
}

impl Group {
    /// All members subscribe to all topics.
    fn alike(members: usize, counts: &[usize]) -> Group {
        let counts: BTreeMap<_, _> = counts.iter().enumerate().map(|(at, count)| (topic(at), *count)).collect();
        let topics: BTreeSet<_> = counts.keys().copied().collect();
        let member = |number| Member { id: format!("m{number:04}"), topics: topics.clone(), ..Member::default() };
        Group { members: (0..members).map(member).collect(), counts }
    }

    /// Its partitions are owned at random, and some by nobody.
    fn random_alike(rng: &mut Rng) -> Group {
        let counts: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.usize(1..30)).collect();
        let mut group = Group::alike(rng.usize(1..10), &counts);
        let owners = rng.usize(1..=group.members.len() + 2);
        for (topic, count) in &group.counts {
            for index in 0..*count as i32 {
                if let Some(owner) = group.members.get_mut(rng.usize(..owners)) {
                    owner.current.entry(*topic).or_default().insert(index);
                }
            }
        }
        group
    }

    /// Subscriptions differ, and members claim what is gone, unwanted or another's.
    fn random(rng: &mut Rng) -> Group {
        let mut group = Group::random_alike(rng);
        for member in &mut group.members {
            member.topics.retain(|_| rng.u8(..3) > 0);
            member.topics.insert(topic(rng.usize(..8)));
            member.current.entry(topic(rng.usize(..8))).or_default().extend([rng.i32(-2..40), rng.i32(..)]);
            member.instance_id = rng.bool().then(|| format!("i{}", rng.u64(..)));
        }
        group
    }

    fn assign(&self, assignor: Assignor) -> Vec<Assignment> {
        let subscribers = self.members.iter().map(|member| Subscriber {
            member_id: &member.id,
            instance_id: member.instance_id.as_deref(),
            topics: member.topics.clone(),
            current: &member.current,
        });
        assignor.assign(&subscribers.collect::<Vec<_>>(), &self.counts)
    }

    /// Takes a new assignment, and says how many partitions left a member for it.
    fn rebalance(&mut self, assignor: Assignor) -> usize {
        let assignments = self.assign(assignor);
        let take = |(member, next): (&mut Member, Assignment)| {
            let is_lost = |(topic, index): &(TopicId, i32)| !next.get(topic).is_some_and(|set| set.contains(index));
            let lost = partitions(&member.current).filter(is_lost).count();
            member.current = next;
            lost
        };
        self.members.iter_mut().zip(assignments).map(take).sum()
    }

    fn loads(&self) -> Vec<usize> {
        self.members.iter().map(|member| size(&member.current)).collect()
    }

    /// Each member's indexes of one topic.
    fn layout(&self, number: usize) -> Vec<Vec<i32>> {
        let indexes = |member: &Member| member.current.get(&topic(number)).into_iter().flatten().copied().collect();
        self.members.iter().map(indexes).collect()
    }
}

fn for_each_seed(check: impl Fn(&mut Rng, u64)) {
    (0..SEEDS).for_each(|seed| check(&mut Rng::with_seed(seed), seed));
}

#[test]
fn every_subscribed_partition_gets_exactly_one_of_its_subscribers() {
    for assignor in [Assignor::Uniform, Assignor::Range] {
        assert!(Group::default().assign(assignor).is_empty());
        for_each_seed(|rng, seed| {
            let mut group = Group::random(rng);
            group.rebalance(assignor);
            for Member { topics, current, .. } in &group.members {
                assert!(current.iter().all(|(topic, set)| topics.contains(topic) && !set.is_empty()), "seed {seed}");
            }
            let mut given: Vec<_> = group.members.iter().flat_map(|member| partitions(&member.current)).collect();
            given.sort();
            let wanted = group.counts.iter().filter(|(id, _)| group.members.iter().any(|it| it.topics.contains(id)));
            let wanted: Vec<_> = wanted.flat_map(|(id, count)| (0..*count as i32).map(|index| (*id, index))).collect();
            assert_eq!(given, wanted, "{assignor:?}, seed {seed}");
        });
    }
}

#[test]
fn an_assignment_is_left_alone_if_nothing_has_changed() {
    for assignor in [Assignor::Uniform, Assignor::Range] {
        for_each_seed(|rng, seed| {
            let mut group = Group::random(rng);
            group.rebalance(assignor);
            rng.shuffle(&mut group.members);
            assert_eq!(group.rebalance(assignor), 0, "{assignor:?}, seed {seed}");
        });
    }
}

#[test]
fn uniform_leaves_no_partition_that_a_less_busy_subscriber_could_take() {
    for_each_seed(|rng, seed| {
        let mut group = Group::random(rng);
        group.rebalance(Assignor::Uniform);
        for (owner, other) in group.members.iter().flat_map(|owner| group.members.iter().map(move |it| (owner, it))) {
            let could_take = owner.current.keys().any(|topic| other.topics.contains(topic));
            assert!(!could_take || size(&owner.current) <= size(&other.current) + 1, "seed {seed}");
        }
    });
}

#[test]
fn uniform_balances_equal_subscriptions_with_the_fewest_moves() {
    for_each_seed(|rng, seed| {
        let mut group = Group::random_alike(rng);
        let (total, members) = (group.counts.values().sum::<usize>(), group.members.len());
        let quotas: Vec<_> = (0..members).map(|rank| (total + rank) / members).collect();
        let mut before = group.loads();
        before.sort();
        let fewest: usize = before.iter().zip(&quotas).map(|(load, quota)| load.saturating_sub(*quota)).sum();
        assert_eq!(group.rebalance(Assignor::Uniform), fewest, "seed {seed}");
        let mut after = group.loads();
        after.sort();
        assert_eq!(after, quotas, "seed {seed}");
    });
}

#[test]
fn uniform_spreads_each_topic_over_the_members() {
    let mut group = Group::alike(2, &[4, 4]);
    let newcomer = group.members.pop().unwrap();
    group.rebalance(Assignor::Uniform);
    group.members.push(newcomer);
    group.rebalance(Assignor::Uniform);
    assert_eq!([group.layout(0), group.layout(1)], [[[0, 1], [2, 3]]; 2]);
}

#[test]
fn uniform_moves_only_what_a_large_group_must_when_one_member_comes_or_goes() {
    let mut group = Group::alike(1000, &[500; 40]);
    group.rebalance(Assignor::Uniform);
    let leaver = group.members.remove(123);
    assert_eq!(group.rebalance(Assignor::Uniform), 0);
    group.members.push(Member { current: Assignment::new(), ..leaver });
    assert_eq!(group.rebalance(Assignor::Uniform), 20);
    assert_eq!(group.loads(), [20; 1000]);
}

#[test]
fn range_gives_runs_in_order_with_static_members_first_and_the_longer_runs_first() {
    let mut group = Group::alike(4, &[6, 2]);
    group.members[2].instance_id = Some("z".to_owned());
    group.members[3].instance_id = Some("y".to_owned());
    group.rebalance(Assignor::Range);
    assert_eq!(group.layout(0), [vec![4], vec![5], vec![2, 3], vec![0, 1]]);
    assert_eq!(group.layout(1), [vec![], vec![], vec![1], vec![0]]);
}

#[test]
fn range_co_partitions_topics_with_equal_counts_and_subscribers() {
    for_each_seed(|rng, seed| {
        let mut group = Group::random(rng);
        group.counts.insert(topic(9), group.counts[&topic(0)]);
        for member in group.members.iter_mut().filter(|member| member.topics.contains(&topic(0))) {
            member.topics.insert(topic(9));
        }
        group.rebalance(Assignor::Range);
        assert_eq!(group.layout(0), group.layout(9), "seed {seed}");
    });
}

#[test]
fn range_gives_a_static_member_its_partitions_under_any_member_id() {
    for_each_seed(|rng, seed| {
        let mut group = Group::random(rng);
        group.rebalance(Assignor::Range);
        for member in group.members.iter_mut().filter(|member| member.instance_id.is_some()) {
            member.id = rng.u64(..).to_string();
        }
        assert_eq!(group.rebalance(Assignor::Range), 0, "seed {seed}");
    });
}
