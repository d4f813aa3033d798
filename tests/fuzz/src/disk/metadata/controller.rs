//! The snapshot of a cluster of several nodes, and a controller that takes over from it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bobbin_cluster::{
    Acl, AclFilter, Alteration, Command, ConfigOwner, Controller, Election, Failure, Growth, Image, InSyncChange,
    LogEnd, NewTopic, Node, Operation, Pattern, Permission, QuotaChange, Reassignment, ResourceType, ScramChange,
    ScramCredential, ScramMechanism, TopicRef,
};
use bobbin_protocol::{NodeId, Offset, PartitionId};
use bobbin_settings::{BrokerSettings, Edit};
use fastrand::Rng;

use crate::disk::edit::Plan;
use crate::disk::folder::Folder;

const SNAPSHOT: &str = "/snapshot";

pub static SETTINGS: LazyLock<BrokerSettings> =
    LazyLock::new(|| BrokerSettings::from_pairs(&[("log.dirs", "/data")]).unwrap());

static WRITTEN: LazyLock<Folder> = LazyLock::new(|| {
    let (mut controller, mut rng) = (Controller::new(Image::default()), Rng::with_seed(0));
    controller.found("simulated").unwrap();
    (1..=4).for_each(|id| start_node(&mut controller, id, 2));
    for command in additions(3).into_iter().chain([reassignment(Some([4, 2, 1]))]) {
        controller.execute(NodeId(1), command, &SETTINGS, || rng.u64(..));
    }
    controller.fence(NodeId(3));
    let mut folder = Folder::default();
    folder.add(SNAPSHOT, controller.image().to_snapshot());
    let file = folder.0.values_mut().next().unwrap();
    file.landmarks = (0..file.bytes.len()).step_by(32).collect();
    folder
});

/// A snapshot has no checksum of its own, so every edit is a forgery.
pub fn run(plan: &Plan) {
    let folder = plan.apply(&WRITTEN, &[SNAPSHOT]);
    folder.get(SNAPSHOT).and_then(|records| Image::from_snapshot(1, records).ok()).into_iter().for_each(take_over);
}

/// Makes every kind of decision. What comes of them must load again, or the next start would fail.
pub fn take_over(image: Image) {
    let (mut controller, mut rng) = (Controller::new(image), Rng::with_seed(1));
    controller.adopt(&SETTINGS);
    let commands = reports(controller.image()).into_iter();
    for (from, command) in commands.chain(changes().into_iter().chain(additions(2)).map(|it| (NodeId(1), it))) {
        controller.execute(from, command, &SETTINGS, || rng.u64(..));
    }
    controller.retire(NodeId(1));
    controller.fence(NodeId(2));
    (2..=3).for_each(|id| start_node(&mut controller, id, 1));
    controller.balance_leaders();
    controller.execute(NodeId(1), Command::Unregister(NodeId(4)), &SETTINGS, || 0);
    Image::from_snapshot(1, &controller.image().to_snapshot()).unwrap();
}

fn start_node(controller: &mut Controller, id: i32, shard_count: u16) {
    let (rack, run_id) = (Some(format!("rack {}", id % 2)), shard_count.into());
    _ = controller.register(Node { id: NodeId(id), shard_count, rack, run_id, ..Node::default() }, id == 2);
    controller.unfence(NodeId(id));
}

/// What the replicas of each topic's first partition might say.
fn reports(image: &Image) -> Vec<(NodeId, Command)> {
    let mut reports = Vec::new();
    for (topic, state) in image.topics().filter_map(|topic| Some((topic.id, topic.partition(0)?))) {
        let (partition, partition_epoch, leader_epoch) =
            (PartitionId { topic, index: 0 }, state.epoch, state.leader_epoch);
        let members = state.replicas.iter().filter_map(|it| Some((it.node, image.node(it.node)?.epoch))).collect();
        let change = InSyncChange { partition, leader_epoch, partition_epoch, members, lacking: Vec::new() };
        reports.extend(state.leader.map(|leader| (leader, Command::ChangeInSync(vec![change]))));
        let end = LogEnd { partition, partition_epoch, last_epoch: leader_epoch, end: Offset(1) };
        reports.extend(state.replicas.iter().map(|replica| (replica.node, Command::ReportLogEnds(vec![end]))));
        if let [_, .., last] = &state.replicas[..] {
            let failure = Failure { partition, incarnation: last.incarnation, is_damage: true };
            reports.push((last.node, Command::ReportFailures(vec![failure])));
        }
    }
    reports
}

fn reassignment(target: Option<[i32; 3]>) -> Command {
    let target = target.map(|ids| ids.map(|id| NodeId(id).into()).to_vec());
    let partitions = vec![("a".into(), vec![Reassignment { index: 0, target }])];
    Command::Reassign { partitions, allow_replication_factor_change: true }
}

fn setting(owner: ConfigOwner, name: &'static str, value: &str) -> Alteration {
    Alteration { owner, replaces_all: false, edits: vec![(name.into(), Edit::Set(value.to_owned()))] }
}

/// Something of every kind that an image holds.
pub fn additions(replication_factor: i16) -> Vec<Command> {
    let topic = |name: &'static str| NewTopic {
        name: name.into(),
        partitions: Some(2),
        replication_factor: Some(replication_factor),
        configs: vec![("retention.ms".into(), Some("1000".into()))],
        ..NewTopic::default()
    };
    let acl = Acl {
        resource_type: ResourceType::Topic,
        pattern: Pattern::Prefixed,
        name: "a".into(),
        principal: "User:alice".into(),
        host: "10.0.0.1".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    };
    let credential =
        ScramCredential { salt: vec![1; 8], stored_key: vec![2; 32], server_key: vec![3; 32], iterations: 4096 };
    let user =
        ScramChange { user: "alice".into(), mechanism: ScramMechanism::Sha256 as i8, credential: Some(credential) };
    let entity = BTreeMap::from([("user".to_owned(), Some("alice".to_owned()))]);
    let quota = QuotaChange { entity, edits: vec![("producer_byte_rate".into(), Some(1024_f64.to_bits()))] };
    let alterations = vec![
        setting(ConfigOwner::Node(None), "min.insync.replicas", "2"),
        setting(ConfigOwner::Group("g".into()), "consumer.session.timeout.ms", "50000"),
    ];
    vec![
        Command::CreateTopics { topics: vec![topic("a"), topic("b")], validate_only: false },
        Command::AllocateProducerIds,
        Command::CreateAcls(vec![acl]),
        Command::SeedScram(vec![user]),
        Command::AlterQuotas { changes: vec![quota], validate_only: false },
        Command::AlterConfigs { alterations, validate_only: false },
    ]
}

/// To what [`additions`] has made.
pub fn changes() -> Vec<Command> {
    let alterations = vec![setting(ConfigOwner::Topic("a".into()), "unclean.leader.election.enable", "true")];
    let growth = Growth { name: "a".into(), count: 3, assignments: None };
    vec![
        reassignment(None),
        Command::ElectLeaders { election: Election::Preferred, partitions: None },
        Command::CreatePartitions { topics: vec![growth], validate_only: false },
        Command::AlterConfigs { alterations, validate_only: false },
        reassignment(Some([1, 3, 4])),
        Command::DeleteAcls(vec![AclFilter::default()]),
        Command::DeleteTopics(vec![TopicRef::Name("b".into())]),
        Command::AllocateProducerIds,
    ]
}
