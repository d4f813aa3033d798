//! A short life of three nodes, in which they have cause to send every kind of message.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{
    Acl, AclFilter, Alteration, Command, ConfigOwner, Election, Growth, NewTopic, OFFSETS_TOPIC, Operation, Pattern,
    Permission, QuotaChange, Reassignment, ResourceType, ScramChange, ScramCredential, TRANSACTIONS_TOPIC, TopicRef,
};
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bobbin_protocol::messages::OffsetCommitRequest;
use bobbin_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use bobbin_protocol::{NodeId, Str};
use bobbin_settings::Edit;
use bobbin_shard::produce::{self, Batch, Terms};
use bobbin_shard::sim::{Layout, SimCluster};
use bobbin_shard::{Route, Shard, controller, groups, transactions};
use bobbin_storage::env::Priority;
use bobbin_storage::sim::Sim;

const TOPIC: &str = "events";
const WRITER: &str = "writer";
const MS: Duration = Duration::from_millis(1);
/// For each step. In a sound cluster none takes so long, and a harmed one must not make the day long.
const PATIENCE: Duration = Duration::from_secs(3);

struct Day {
    sim: Sim,
    cluster: SimCluster,
    is_whole: Cell<bool>,
}

/// Says whether every step succeeded.
pub fn run(tamper: impl FnMut(&mut [u8]) + 'static) -> bool {
    let sim = Sim::new(0);
    let settings = [("replica.lag.time.max.ms", "1000"), ("log.retention.ms", "-1")];
    let day = Day { cluster: SimCluster::new(&sim, Layout::combined(3), 1, &settings), sim, is_whole: true.into() };
    day.cluster.network.tamper(tamper);
    day.start_all();
    day.ask(1, create(&[(TRANSACTIONS_TOPIC, [1, 2, 3]), (OFFSETS_TOPIC, [1, 2, 3])]));
    day.ask(2, create(&[(TOPIC, [2, 3, 1])]));
    day.sim.run_for(100 * MS);
    day.produce(2, None);
    day.transact();
    day.measure_lag();
    day.lose_leader_and_disk();
    commands().into_iter().zip([1, 2, 3].into_iter().cycle()).for_each(|(command, node)| day.ask(node, command));
    for node in 1..=3 {
        day.on(node, async |shard| controller::describe_quorum(&shard).await.ok());
    }
    day.cluster.machines.iter().for_each(|machine| machine.shut_down());
    day.sim.run_for(100 * MS);
    day.cluster.machines.iter().for_each(|machine| machine.kill());
    day.is_whole.get()
}

impl Day {
    fn until(&self, is_done: impl Fn() -> bool) {
        let deadline = self.sim.now() + PATIENCE;
        while !is_done() && self.sim.now() < deadline {
            self.sim.run_for(5 * MS);
        }
        self.is_whole.set(self.is_whole.get() && is_done());
    }

    fn start_all(&self) {
        self.cluster.machines.iter().for_each(|machine| machine.start());
        self.until(|| self.cluster.machines.iter().all(|machine| machine.serving().is_some()));
    }

    /// Runs `work` as a client's request to `node`.
    fn on<T: 'static>(&self, node: i32, work: impl AsyncFnOnce(Rc<Shard>) -> Option<T> + 'static) -> Option<T> {
        let outcome = Rc::new(Cell::new(None));
        if let Some(node) = self.cluster.machine(NodeId(node)).serving() {
            let (shard, sink) = (node.shards[0].clone(), outcome.clone());
            let task = async move { sink.set(work(shard).await) };
            node.shards[0].env.runtime.spawn(Priority::Foreground, Box::pin(task));
            self.until(|| Rc::strong_count(&outcome) == 1);
        }
        let outcome = outcome.take();
        self.is_whole.set(self.is_whole.get() && outcome.is_some());
        outcome
    }

    fn ask(&self, node: i32, command: Command) {
        self.on(node, async move |shard| controller::ask(&shard, command, PATIENCE).await.ok());
    }

    fn produce(&self, node: i32, producer: Option<ProducerRef>) {
        self.on(node, async move |shard| {
            let mut builder = BatchBuilder::new(Compression::None);
            if let Some(ProducerRef { id, epoch }) = producer {
                builder.in_transaction(producer).producer(id, epoch, 0);
            }
            let records = builder.push(0, Some(b"key"), Some(b"value"), &[]).finish();
            let route = Route::to_leader(shard.metadata.image().topic(TOPIC)?, 0, shard.node).ok()?;
            let terms = Terms { version: 12, wait_for_all: true, timeout: PATIENCE };
            let writer = producer.map(|_| Str::from(WRITER));
            produce::start(&shard, [Batch { route, records }].into(), terms, writer).await.remove(0).stored.ok()
        });
    }

    fn transact(&self) {
        let submit = |request| {
            self.on(1, async move |shard| match transactions::submit(&shard, WRITER.into(), request).await {
                Answer::Producer(producer) => Some(producer),
                _ => None,
            })
        };
        if let Some(producer) = submit(Request::Init { timeout_ms: 10_000, current: None }) {
            self.produce(2, Some(producer));
            submit(Request::End { producer, is_commit: true, is_v2: true });
        }
    }

    fn measure_lag(&self) {
        self.on(1, async |shard| {
            let partitions = vec![Default::default()];
            let topics = vec![OffsetCommitRequestTopic { name: TOPIC.into(), partitions, ..Default::default() }];
            let request = OffsetCommitRequest { group_id: "readers".into(), topics, ..Default::default() };
            groups::commit_offsets(&shard, request, 9).await;
            Some(groups::lag::report(&shard).await)
        });
    }

    /// Node 2 comes back with a record that no other has, and then node 3 with nothing.
    fn lose_leader_and_disk(&self) {
        let [second, third] = [2, 3].map(|node| self.cluster.machine(NodeId(node)));
        let partition = second.serving().and_then(|node| {
            let (shard, image) = (&node.shards[0], node.shards[0].metadata.image());
            shard.partitions.at(Route::to_leader(image.topic(TOPIC)?, 0, shard.node).ok()?).ok()
        });
        [1, 3].into_iter().for_each(|other| self.cluster.network.cut(second.id, NodeId(other)));
        _ = partition.map(|it| it.append(&BatchBuilder::new(Compression::None).push(0, None, None, &[]).finish()));
        self.sim.run_for(50 * MS);
        second.kill();
        self.cluster.network.heal();
        self.sim.run_for(1000 * MS);
        self.produce(3, None);
        self.start_all();
        self.sim.run_for(300 * MS);
        third.wipe();
        self.sim.run_for(300 * MS);
        self.start_all();
        self.sim.run_for(300 * MS);
    }
}

fn create(topics: &[(&'static str, [i32; 3])]) -> Command {
    let topic = |&(name, nodes): &(&'static str, [i32; 3])| NewTopic {
        name: name.into(),
        assignments: vec![(0, nodes.map(|node| NodeId(node).into()).to_vec())],
        ..NewTopic::default()
    };
    Command::CreateTopics { topics: topics.iter().map(topic).collect(), validate_only: false }
}

fn commands() -> Vec<Command> {
    let acl = Acl {
        resource_type: ResourceType::Topic,
        pattern: Pattern::Prefixed,
        name: TOPIC.into(),
        principal: "User:a".into(),
        host: "127.0.0.0/8".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    };
    let credential =
        ScramCredential { salt: vec![1], stored_key: vec![2; 32], server_key: vec![3; 32], iterations: 4096 };
    let edits = vec![("producer_byte_rate".into(), Some(1000f64.to_bits()))];
    let quota = QuotaChange { entity: [("user".to_owned(), None)].into(), edits };
    let edits = vec![("segment.ms".into(), Edit::Set("1000".into()))];
    let alteration = Alteration { owner: ConfigOwner::Topic(TOPIC.into()), replaces_all: false, edits };
    let moves = vec![Reassignment { index: 0, target: Some(vec![NodeId(1).into(), NodeId(3).into()]) }];
    let growth = Growth { name: TOPIC.into(), count: 2, assignments: None };
    vec![
        Command::CreateAcls(vec![acl]),
        Command::DeleteAcls(vec![AclFilter::default()]),
        Command::AlterScram(vec![ScramChange { user: "a".into(), mechanism: 1, credential: Some(credential) }]),
        Command::AlterQuotas { changes: vec![quota], validate_only: false },
        Command::AlterConfigs { alterations: vec![alteration], validate_only: false },
        Command::CreatePartitions { topics: vec![growth], validate_only: false },
        Command::ElectLeaders { election: Election::Preferred, partitions: None },
        Command::Reassign { partitions: vec![(TOPIC.into(), moves)], allow_replication_factor_change: true },
        Command::Unregister(NodeId(7)),
        Command::DeleteTopics(vec![TopicRef::Name(TOPIC.into())]),
    ]
}
