//! Members of both protocols come, go and lose replies, while the coordinator crashes in the middle of its writes.

use fastrand::Rng;

use super::clients::{Client, Kind};
use super::*;

const SEATS: usize = 5;
const ROUND_MS: u64 = 1000;
const SUBSCRIPTIONS: [&[&str]; 5] = [&["t"], &["t"], &["t", "u"], &["u", "tv"], &[]];
/// Long enough for a rebalance to wait out a dead member, and for what follows.
const CALM_ROUNDS: u64 = (REBALANCE_MS + 4 * SESSION_MS) / ROUND_MS;

struct World {
    seed: u64,
    rng: Rng,
    rig: Rig,
    clients: [Option<Client>; SEATS],
    is_calm: bool,
    /// The log up to here is committed.
    committed: usize,
}

/// How often the runs reached what they are meant to test.
#[derive(Debug, Default)]
struct Coverage {
    upgrades: usize,
    downgrades: usize,
    crashes: usize,
}

/// Commits what the last event wrote, or crashes with only some of it in the log.
fn crashes(rig: &mut Rig, rng: &mut Rng, committed: &mut usize) -> bool {
    let mut has_crashed = false;
    // A load writes too, and may be cut short in its turn.
    while rig.log.len() > *committed && rng.u8(..8) == 0 {
        rig.log.truncate(rng.usize(*committed..=rig.log.len()));
        if rng.bool() {
            rig.log = log::compacted(&rig.log, rng.usize(..=*committed), rng.bool());
        }
        (*committed, has_crashed) = (rig.log.len(), true);
        rig.answers.clear();
        rig.reload();
    }
    *committed = rig.log.len();
    has_crashed
}

impl World {
    fn new(seed: u64) -> World {
        let mut rng = Rng::with_seed(seed);
        let (assignment_interval_ms, may_downgrade) = (rng.i32(0..3) * 1000, rng.u8(..5) > 0);
        let mut consumer = ConsumerConfig { assignment_interval_ms, may_downgrade, ..config().consumer };
        rng.shuffle(&mut consumer.assignors);
        let rig = Rig::new(Config { consumer, ..config() });
        World { seed, rng, rig, clients: Default::default(), is_calm: false, committed: 0 }
    }

    fn round(&mut self, coverage: &mut Coverage) {
        for seat in 0..SEATS {
            let before = self.rig.listed();
            self.turn(seat, coverage);
            let moved =
                |from, to| before.starts_with(from) && !before.ends_with("Empty") && self.rig.listed().starts_with(to);
            coverage.upgrades += usize::from(moved("classic", "consumer"));
            coverage.downgrades += usize::from(moved("consumer", "classic"));
        }
        self.rig.pass(ROUND_MS);
        self.clients.iter_mut().flatten().for_each(|client| client.watch_clock(self.rig.elapsed));
        self.after_event(false, coverage);
    }

    fn turn(&mut self, seat: usize, coverage: &mut Coverage) {
        if !self.is_calm && self.rng.u8(..12) == 0 {
            self.disturb(seat);
            return self.after_event(false, coverage);
        }
        let World { rng, rig, clients, is_calm, committed, .. } = self;
        let Some(client) = clients[seat].as_mut().filter(|_| *is_calm || rng.u8(..4) > 0) else { return };
        if *is_calm || rng.bool() {
            client.finish_revoking();
        }
        let mut has_crashed = false;
        client.act(rig, |rig| {
            has_crashed = !*is_calm && crashes(rig, rng, committed);
            *is_calm || (!has_crashed && rng.u8(..8) > 0)
        });
        self.after_event(has_crashed, coverage);
    }

    fn disturb(&mut self, seat: usize) {
        let topics = SUBSCRIPTIONS[self.rng.usize(..SUBSCRIPTIONS.len())];
        match (self.clients[seat].take(), self.rng.u8(..10)) {
            (None, _) => {
                let kind = [Kind::New, Kind::Cooperative, Kind::Eager][self.rng.usize(..3)];
                let instance_id = (seat < 2).then(|| format!("i{seat}").into());
                self.clients[seat] = Some(Client::new(kind, self.rig.ticket().0, instance_id, topics));
            }
            (Some(client), 0..5) => client.leave(&mut self.rig),
            (Some(_killed), 5..7) => {}
            (Some(mut client), 7..9) => {
                client.subscribe(topics);
                self.clients[seat] = Some(client);
            }
            (client, _) => {
                self.clients[seat] = client;
                self.change_topics();
            }
        }
    }

    fn change_topics(&mut self) {
        let topics = match self.rng.bool() {
            true => Topics { named: &[("t", 1), ("u", 2), ("tv", 3)], ..self.rig.topics },
            false => Topics { partition_count: self.rig.topics.partition_count + 1, ..self.rig.topics },
        };
        self.rig.set_topics(topics);
        self.clients.iter_mut().flatten().for_each(Client::call_for_rebalance);
    }

    fn after_event(&mut self, has_crashed: bool, coverage: &mut Coverage) {
        if has_crashed || (!self.is_calm && crashes(&mut self.rig, &mut self.rng, &mut self.committed)) {
            self.clients.iter_mut().flatten().for_each(Client::lose_connection);
            coverage.crashes += 1;
        }
        self.clients.iter_mut().flatten().for_each(|client| client.collect(&self.rig));
        self.rig.answers.clear();
        let owned = self.clients.iter().flatten().flat_map(|client| &client.owned);
        let is_exclusive = owned.clone().count() == BTreeSet::from_iter(owned).len();
        assert!(is_exclusive, "seed {}: a partition is owned twice: {:?}", self.seed, self.clients);
    }

    /// Whatever replies it has missed, a member can commit what it reads.
    fn commit(&mut self) {
        for client in self.clients.iter().flatten().filter(|client| client.kind == Kind::New) {
            if let Some(&partition) = client.owned.first() {
                assert_eq!(self.rig.commit_as(&client.id, client.epoch, partition), OK, "seed {}", self.seed);
            }
        }
        self.committed = self.rig.log.len();
    }

    fn assert_settled(&self) {
        let (seed, clients) = (self.seed, self.clients.iter().flatten());
        let names =
            clients.clone().flat_map(|client| client.topics).filter(|name| self.rig.topics.by_name(name).is_some());
        let indexes = 0..self.rig.topics.partition_count as i32;
        let wanted: Share = names.flat_map(|&name| indexes.clone().map(move |index| (name, index))).collect();
        let read = clients.clone().flat_map(|it| it.owned.iter().filter(|(name, _)| it.topics.contains(name)));
        assert_eq!(read.copied().collect::<Share>(), wanted, "seed {seed}: {}, {:?}", self.rig.listed(), self.clients);
        let listed = self.rig.listed();
        if clients.clone().any(|client| client.kind == Kind::New) {
            assert_eq!(listed, "consumer Stable", "seed {seed}");
        } else if clients.count() == 0 {
            assert!(listed.ends_with("Empty"), "seed {seed}: {listed}");
        } else if self.rig.config.consumer.may_downgrade {
            assert_eq!(listed, "classic Stable", "seed {seed}");
        }
    }
}

#[test]
fn no_partition_is_ever_owned_twice_and_the_group_settles() {
    let mut coverage = Coverage::default();
    for seed in 0..100 {
        let mut world = World::new(seed);
        for _ in 0..world.rng.u32(30..200) {
            world.round(&mut coverage);
            if world.rng.u8(..8) == 0 {
                world.commit();
            }
        }
        world.is_calm = true;
        (0..CALM_ROUNDS).for_each(|_| world.round(&mut coverage));
        world.assert_settled();

        world.rig.reload();
        let written = world.rig.log.len();
        (0..3).for_each(|_| world.round(&mut coverage));
        assert_eq!(world.rig.log.len(), written, "seed {seed}: a settled group writes nothing");
        world.assert_settled();
    }
    assert!(coverage.upgrades > 100 && coverage.downgrades > 100 && coverage.crashes > 500, "{coverage:?}");
}
