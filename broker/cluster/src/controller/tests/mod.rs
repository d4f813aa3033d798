//! One test for each rule. Most follow partition 0 of a topic `t`.

mod any_order;
mod capacity;
mod elections;
mod in_sync;
mod nodes;
mod placement;
mod reassign;
mod security;
mod topics;

use std::sync::Arc;

use bobbin_protocol::{LeaderEpoch, Offset, PartitionId, ShardId, Str, Uuid};
use bobbin_settings::Edit;

use super::*;
use crate::record::replay;
use crate::{Election, Failure, InSyncChange, LogEnd, Outcomes, Partition, Place, Reassignment, Replica, Topic};

const ONE: NodeId = NodeId(1);
const UNCLEAN: &str = "unclean.leader.election.enable";

/// A controller, beside the image that its records replay to.
struct Cluster {
    controller: Controller,
    replayed: Image,
    settings: BrokerSettings,
    random: fastrand::Rng,
}

impl Cluster {
    /// Nodes count from 1, and are active.
    fn new(nodes: i32, shard_count: u16) -> Cluster {
        let mut cluster = Cluster {
            controller: Controller::new(Image::default()),
            replayed: Image::default(),
            settings: BrokerSettings::from_pairs(&[]).unwrap(),
            random: fastrand::Rng::with_seed(1),
        };
        cluster.controller.found("cluster").unwrap();
        (1..=nodes).for_each(|id| cluster.start(node(id, shard_count), false));
        cluster
    }

    /// Five nodes of two shards, and `t` on some of them with that `min.insync.replicas`.
    fn with(replicas: &[i32], minimum: i32) -> Cluster {
        let mut cluster = Cluster::new(5, 2);
        cluster.controller.seed_min_insync_replicas(minimum);
        assert_eq!(cluster.request(vec![assigned_topic("t", replicas)], false), [ErrorCode::NONE]);
        cluster
    }

    fn decide<R>(&mut self, decision: impl FnOnce(&mut Controller) -> R) -> R {
        let result = decision(&mut self.controller);
        replay(&mut self.replayed, &self.controller.take_change().into_bytes()).unwrap();
        assert_eq!(self.replayed, *self.controller.image(), "the records say all that the controller did");
        result
    }

    fn ask(&mut self, from: NodeId, command: Command) -> Reply {
        let reply = self.controller.execute(from, command, &self.settings, || self.random.u64(..));
        self.decide(|_| reply)
    }

    fn fail_over(&mut self) {
        self.controller = Controller::new(Image::from_snapshot(0, &self.replayed.to_snapshot()).unwrap());
        self.controller.adopt(&self.settings);
    }

    fn register(&mut self, node: Node, is_lossy: bool) -> u64 {
        let node = Node { run_id: self.random.u64(..), ..node };
        self.decide(|controller| controller.register(node, is_lossy).unwrap())
    }

    fn start(&mut self, node: Node, is_lossy: bool) {
        self.register(node.clone(), is_lossy);
        self.unfence(node.id.0);
    }

    /// Restarts the controller too.
    fn restart(&mut self, id: NodeId, shard_count: u16) {
        self.fail_over();
        self.start(node(id.0, shard_count), false);
    }

    fn fence(&mut self, id: i32) {
        self.decide(|controller| controller.fence(NodeId(id)));
    }

    fn unfence(&mut self, id: i32) {
        self.decide(|controller| controller.unfence(NodeId(id)));
    }

    fn retire(&mut self, id: i32) {
        self.decide(|controller| controller.retire(NodeId(id)));
    }

    fn request(&mut self, topics: Vec<NewTopic>, validate_only: bool) -> Vec<ErrorCode> {
        let Reply::CreateTopics(results) = self.ask(ONE, Command::CreateTopics { topics, validate_only }) else {
            panic!()
        };
        results.into_iter().map(|(_, result)| code(result)).collect()
    }

    fn create(&mut self, name: &str, partitions: i32) -> ErrorCode {
        self.request(vec![new_topic(name, partitions)], false)[0]
    }

    fn create_copies(&mut self, name: &str, partitions: i32, copies: i16) -> Arc<Topic> {
        self.request(vec![NewTopic { replication_factor: Some(copies), ..new_topic(name, partitions) }], false);
        self.topic(name)
    }

    fn grow(&mut self, name: &'static str, count: i32, assignment: Option<&[i32]>) -> ErrorCode {
        let topics = vec![Growth { name: name.into(), count, assignments: assignment.map(|ids| vec![places(ids)]) }];
        let command = Command::CreatePartitions { topics, validate_only: false };
        let Reply::CreatePartitions(results) = self.ask(ONE, command) else { panic!() };
        code(results.unwrap().remove(0).1)
    }

    fn delete(&mut self, topics: &[TopicRef]) -> Vec<ErrorCode> {
        let Reply::DeleteTopics(deletions) = self.ask(ONE, Command::DeleteTopics(topics.to_vec())) else { panic!() };
        deletions.into_iter().map(|deletion| code(deletion.result)).collect()
    }

    fn set(&mut self, owner: ConfigOwner, name: &'static str, value: &str) {
        let edits = vec![(name.into(), Edit::Set(value.to_owned()))];
        let alterations = vec![Alteration { owner, replaces_all: false, edits }];
        let reply = self.ask(ONE, Command::AlterConfigs { alterations, validate_only: false });
        assert_eq!(reply, Reply::AlterConfigs(vec![Ok(())]));
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.replayed.topic(name).unwrap().clone()
    }

    fn id(&self) -> PartitionId {
        PartitionId { topic: self.topic("t").id, index: 0 }
    }

    fn partition(&self) -> Partition {
        self.topic("t").partitions[0].clone()
    }

    fn replica(&self, node: i32) -> Replica {
        *self.partition().replica_on(NodeId(node)).unwrap()
    }

    /// The leader, and those of the partition's sets that are not empty.
    fn state(&self) -> String {
        let Partition { leader, in_sync, eligible, last_eligible, adding, removing, .. } = self.partition();
        let names = ["in sync", "eligible", "last eligible", "adding", "removing"];
        let sets = names.into_iter().zip([in_sync, eligible, last_eligible, adding, removing]);
        let leader = leader.map_or("no leader".to_owned(), |node| format!("leader {node}"));
        sets.filter(|(_, set)| !set.is_empty())
            .fold(leader, |text, (name, set)| format!("{text}, {name} {:?}", sorted(&set)))
    }

    /// What a leader with the latest image would send.
    fn proposal(&self, members: &[i32]) -> InSyncChange {
        let member = |id: &i32| (NodeId(*id), self.replayed.node(NodeId(*id)).map_or(0, |node| node.epoch));
        let Partition { leader_epoch, epoch, .. } = self.partition();
        InSyncChange {
            partition: self.id(),
            leader_epoch,
            partition_epoch: epoch,
            members: members.iter().map(member).collect(),
            lacking: Vec::new(),
        }
    }

    fn propose(&mut self, members: &[i32]) {
        self.ask(self.partition().leader.unwrap(), Command::ChangeInSync(vec![self.proposal(members)]));
    }

    fn fail(&mut self, node: i32, is_damage: bool) {
        let failure = Failure { partition: self.id(), incarnation: self.replica(node).incarnation, is_damage };
        self.ask(NodeId(node), Command::ReportFailures(vec![failure]));
    }

    fn report_end(&mut self, node: i32, last_epoch: i32, end: i64) {
        let (last_epoch, end) = (LeaderEpoch(last_epoch), Offset(end));
        let end = LogEnd { partition: self.id(), partition_epoch: self.partition().epoch, last_epoch, end };
        self.ask(NodeId(node), Command::ReportLogEnds(vec![end]));
    }

    fn elect(&mut self, election: Election) -> ErrorCode {
        only_code(self.ask(ONE, Command::ElectLeaders { election, partitions: Some(vec![("t".into(), vec![0])]) }))
    }

    fn move_to(&mut self, target: Option<Vec<Place>>, allow_replication_factor_change: bool) -> ErrorCode {
        let partitions = vec![("t".into(), vec![Reassignment { index: 0, target }])];
        only_code(self.ask(ONE, Command::Reassign { partitions, allow_replication_factor_change }))
    }

    fn reassign(&mut self, target: &[i32]) -> ErrorCode {
        self.move_to(Some(places(target)), true)
    }

    fn cancel(&mut self) -> ErrorCode {
        self.move_to(None, true)
    }
}

fn node(id: i32, shard_count: u16) -> Node {
    Node { id: NodeId(id), shard_count, ..Node::default() }
}

fn places(ids: &[i32]) -> Vec<Place> {
    ids.iter().map(|id| NodeId(*id).into()).collect()
}

fn sorted(nodes: &[NodeId]) -> Vec<i32> {
    let mut ids: Vec<_> = nodes.iter().map(|node| node.0).collect();
    ids.sort_unstable();
    ids
}

fn new_topic(name: &str, partitions: i32) -> NewTopic {
    NewTopic { name: Str::copy_from(name), partitions: Some(partitions), ..NewTopic::default() }
}

fn assigned_topic(name: &'static str, replicas: &[i32]) -> NewTopic {
    NewTopic { name: name.into(), assignments: vec![(0, places(replicas))], ..NewTopic::default() }
}

fn code<T>(result: Result<T, Refusal>) -> ErrorCode {
    result.map_or_else(|refusal| refusal.code, |_| ErrorCode::NONE)
}

fn outcomes(reply: Reply) -> Outcomes {
    let (Reply::ElectLeaders(outcomes) | Reply::Reassign(outcomes)) = reply else { panic!("{reply:?}") };
    outcomes
}

fn codes(reply: Reply) -> Vec<ErrorCode> {
    outcomes(reply).into_iter().flat_map(|(_, partitions)| partitions).map(|(_, result)| code(result)).collect()
}

fn only_code(reply: Reply) -> ErrorCode {
    let [code] = codes(reply)[..] else { panic!("one partition has one outcome") };
    code
}
