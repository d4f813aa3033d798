//! What the clients, the nemesis and the checks of one run share.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_protocol::{ErrorCode, NodeId, PartitionId};
use bobbin_shard::sim::SimCluster;
use bobbin_shard::{Partition, waiting};
use bobbin_storage::env::{Env, Priority, Runtime, Signal};
use bobbin_storage::sim::{Process, Sim};
use fastrand::Rng;

use crate::budget::Budget;
use crate::groups::Ownership;
use crate::history::History;
use crate::shape::Shape;
use crate::transactions::{Outcomes, Owner};

pub struct World {
    pub sim: Sim,
    pub shape: Shape,
    pub cluster: SimCluster,
    /// Runs the clients and the ends of faults. Nothing befalls it.
    pub outsiders: Process,
    pub history: History,
    pub budget: Budget,
    /// Faults and admin work have ended.
    pub is_calm: Cell<bool>,
    /// The node that last acknowledged a batch or a step of a transaction.
    pub acknowledger: Cell<Option<NodeId>>,
    pub acknowledged: Signal,
    /// How many faults there have been.
    strikes: Cell<u64>,
    struck: Signal,
    /// Each client's latest trouble. `None` once it has done a whole piece of work in the calm.
    clients: RefCell<BTreeMap<String, Option<String>>>,
    pub producer_ids: RefCell<BTreeSet<i64>>,
    pub outcomes: Outcomes,
    /// Every transactional id so far.
    pub owners: RefCell<Vec<Rc<Owner>>>,
    pub ownership: Ownership,
    last_serial: Cell<u64>,
    env: Env,
    rng: RefCell<Rng>,
    newest_image: RefCell<Arc<Image>>,
}

impl World {
    pub fn new(seed: u64) -> Rc<World> {
        let mut rng = Rng::with_seed(seed);
        let (sim, shape) = (Sim::new(rng.u64(..)), Shape::draw(&mut rng));
        let settings = shape.settings();
        let settings: Vec<_> = settings.iter().map(|(key, value)| (*key, value.as_str())).collect();
        let outsiders = sim.named_process(&sim.disk(), "clients");
        Rc::new(World {
            cluster: SimCluster::new(&sim, shape.layout.clone(), shape.shard_count, &settings),
            history: History::default(),
            budget: Budget::default(),
            is_calm: Cell::default(),
            acknowledger: Cell::default(),
            acknowledged: Signal::default(),
            strikes: Cell::default(),
            struck: Signal::default(),
            clients: RefCell::default(),
            producer_ids: RefCell::default(),
            outcomes: Outcomes::default(),
            owners: RefCell::default(),
            ownership: Ownership::default(),
            last_serial: Cell::default(),
            env: outsiders.env(),
            rng: rng.into(),
            newest_image: RefCell::default(),
            outsiders,
            shape,
            sim,
        })
    }

    pub fn rng(&self) -> Rng {
        self.rng.borrow_mut().fork()
    }

    pub fn one_in(&self, count: u32) -> bool {
        self.rng().u32(..count) == 0
    }

    pub fn pick<T>(&self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng().choice(choices.into_iter().collect::<Vec<_>>())
    }

    /// Tells one client from all others.
    pub fn serial(&self) -> u64 {
        self.last_serial.update(|last| last + 1);
        self.last_serial.get()
    }

    pub fn up_to(&self, most: Duration) -> Duration {
        Duration::from_micros(self.rng().u64(..=most.as_micros() as u64))
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.outsiders.spawn(Priority::Foreground, Box::pin(task));
    }

    pub async fn sleep(&self, duration: Duration) {
        self.outsiders.sleep(duration).await;
    }

    pub async fn sleep_up_to(&self, most: Duration) {
        self.sleep(self.up_to(most)).await;
    }

    /// Ends early at a fault, so that each fault meets requests in flight.
    pub async fn idle_up_to(&self, most: Duration) {
        let strikes = self.strikes.get();
        self.within(self.up_to(most), self.struck.until(|| (self.strikes.get() > strikes).then_some(()))).await;
    }

    pub fn announce_acknowledgement(&self, node: NodeId) {
        self.acknowledger.set(Some(node));
        self.acknowledged.notify();
    }

    pub fn announce_strike(&self) {
        self.strikes.update(|count| count + 1);
        self.struck.notify();
    }

    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        waiting::within(&self.env, limit, work).await
    }

    pub fn note(&self, event: impl Display) {
        self.history.note(self.sim.now(), event);
    }

    /// The cluster has not recovered until this client has reported a success.
    pub fn expect(&self, client: &str) {
        self.clients.borrow_mut().insert(client.to_owned(), Some("no answer".to_owned()));
    }

    /// Records how a client's latest attempt went. The cluster has not recovered until each has succeeded in the calm.
    pub fn report<T>(&self, client: &str, outcome: &Result<T, ErrorCode>) {
        let mut clients = self.clients.borrow_mut();
        let trouble = clients.entry(client.to_owned()).or_insert_with(|| Some("no answer".to_owned()));
        match outcome {
            Ok(_) if self.is_calm.get() => *trouble = None,
            Ok(_) => *trouble = Some("no answer".to_owned()),
            Err(code) => trouble.iter_mut().for_each(|trouble| *trouble = code.to_string()),
        }
    }

    pub fn check_clients(&self) -> Result<(), String> {
        let describe = |(client, trouble): (&String, &Option<_>)| Some(format!("{client} gets {}", trouble.as_ref()?));
        let troubles: Vec<_> = self.clients.borrow().iter().filter_map(describe).collect();
        if troubles.is_empty() { Ok(()) } else { Err(troubles.join(", ")) }
    }

    pub fn brokers(&self) -> impl Iterator<Item = NodeId> {
        self.shape.layout.brokers.iter().copied().map(NodeId)
    }

    /// What some broker would tell a client. It may be far behind.
    pub fn some_image(&self) -> Option<Arc<Image>> {
        let node = self.pick(self.brokers().filter_map(|id| self.cluster.machine(id).serving()))?;
        Some(node.shards[0].metadata.image())
    }

    /// The latest image that any broker has been seen with. Clients have no such view.
    pub fn newest_image(&self) -> Arc<Image> {
        let mut newest = self.newest_image.borrow_mut();
        for node in self.cluster.machines.iter().filter_map(|machine| machine.running()) {
            // Replicas act on an image before their node routes by it.
            for shard in &node.shards {
                let image = shard.partitions.image();
                if image.version > newest.version {
                    *newest = image;
                }
            }
        }
        newest.clone()
    }

    /// A node's copy of a partition, if that is open and sound.
    pub fn replica(&self, node: NodeId, id: PartitionId) -> Option<Rc<Partition>> {
        let node = self.cluster.machine(node).running()?;
        node.shards.iter().find_map(|shard| shard.partitions.get(id)).filter(|replica| replica.health().is_ok())
    }
}
