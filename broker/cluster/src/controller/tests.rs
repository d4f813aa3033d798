use bobbin_protocol::{LeaderEpoch, ShardId};

use super::*;
use crate::record::replay;

const ONE: NodeId = NodeId(1);
const DEFAULTS: TopicDefaults = TopicDefaults { partitions: 2, replication_factor: 1 };

/// A controller, beside the image that its records replay to.
struct Cluster {
    controller: Controller,
    replayed: Image,
    random: u64,
}

impl Cluster {
    fn new(nodes: i32, shard_count: u16) -> Cluster {
        let controller = Controller::new(Image::default());
        let mut cluster = Cluster { controller, replayed: Image::default(), random: 0 };
        (1..=nodes).for_each(|id| cluster.restart(NodeId(id), shard_count));
        cluster
    }

    fn commit(&mut self) {
        replay(&mut self.replayed, &self.controller.take_change().into_bytes()).unwrap();
        assert_eq!(self.replayed, self.controller.image, "the records say all that the controller did");
    }

    fn restart(&mut self, id: NodeId, shard_count: u16) {
        self.controller = Controller::new(self.replayed.clone());
        self.controller.found("cluster").unwrap();
        self.controller.register(Node { id, shard_count, ..Node::default() });
        self.commit();
    }

    fn request(&mut self, topics: Vec<NewTopic>, validate_only: bool) -> Vec<ErrorCode> {
        let random = || {
            self.random += 1;
            self.random
        };
        let results = self.controller.create_topics(topics, DEFAULTS, validate_only, random);
        self.commit();
        results.into_iter().map(|(_, result)| code(result)).collect()
    }

    fn create(&mut self, name: &str, partitions: i32) -> ErrorCode {
        self.request(vec![new_topic(name, partitions)], false)[0]
    }

    fn delete(&mut self, topics: &[TopicRef]) -> Vec<ErrorCode> {
        let deletions = self.controller.delete_topics(topics.to_vec());
        self.commit();
        deletions.into_iter().map(|deletion| code(deletion.result)).collect()
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.replayed.topic(name).unwrap().clone()
    }

    fn assert_even(&self, shard_count: u16) {
        let gap = |topics: &[&Arc<Topic>]| {
            let mut counts = vec![0; usize::from(shard_count)];
            let partitions = topics.iter().flat_map(|topic| &topic.partitions);
            partitions.for_each(|partition| counts[partition.replicas[0].shard.index()] += 1);
            counts.iter().max().unwrap() - counts.iter().min().unwrap()
        };
        let topics: Vec<_> = self.replayed.topics().collect();
        assert!(gap(&topics) <= 1);
        assert!(topics.chunks(1).all(|topic| gap(topic) <= 1));
    }
}

fn new_topic(name: &str, partitions: i32) -> NewTopic {
    NewTopic { name: Str::copy_from(name), partitions: Some(partitions), ..NewTopic::default() }
}

fn code<T>(result: Result<T, Refusal>) -> ErrorCode {
    result.map_or_else(|refusal| refusal.code, |_| ErrorCode::NONE)
}

#[test]
fn a_cluster_keeps_the_id_that_it_was_founded_with() {
    let mut cluster = Cluster::new(1, 1);
    assert_eq!(code(cluster.controller.found("another")), ErrorCode::INCONSISTENT_CLUSTER_ID);
    assert!(cluster.controller.take_change().is_empty());
}

#[test]
fn replicas_stay_even_over_shards_whatever_their_count() {
    let mut cluster = Cluster::new(1, 4);
    for (n, partitions) in [1, 1, 1, 7, 3, 50, 1, 2, 13].into_iter().enumerate() {
        assert_eq!(cluster.create(&format!("t{n}"), partitions), ErrorCode::NONE);
        cluster.assert_even(4);
    }
    for shard_count in [7, 1, 3, 3] {
        cluster.restart(ONE, shard_count);
        cluster.assert_even(shard_count);
        cluster.create(&format!("after{}", cluster.random), 2);
        cluster.assert_even(shard_count);
    }
}

#[test]
fn a_new_topic_fills_the_shard_that_a_deleted_one_left() {
    let mut cluster = Cluster::new(1, 3);
    ["a", "b", "c"].iter().for_each(|name| assert_eq!(cluster.create(name, 1), ErrorCode::NONE));
    cluster.delete(&[TopicRef::Name("b".into())]);
    cluster.create("d", 1);
    assert_eq!(cluster.topic("d").partitions[0].replicas[0].shard, ShardId(1));
}

#[test]
fn a_restart_raises_the_epochs_of_only_what_the_node_leads() {
    let mut cluster = Cluster::new(2, 2);
    cluster.create("t", 4);
    let before = cluster.topic("t");
    cluster.restart(ONE, 2);
    for (before, after) in before.partitions.iter().zip(&cluster.topic("t").partitions) {
        assert_eq!(after.leader_epoch, LeaderEpoch(i32::from(after.leader == Some(ONE))));
        assert_eq!(after.replicas, before.replicas);
    }
    assert_eq!(cluster.replayed.node(ONE).unwrap().epoch, 2);
}

#[test]
fn copies_go_to_different_nodes_and_each_leads_its_share() {
    let mut cluster = Cluster::new(3, 1);
    cluster.request(vec![NewTopic { replication_factor: Some(2), ..new_topic("t", 3) }], false);
    let nodes = |partition: &Partition| partition.replicas.iter().map(|replica| replica.node.0).collect::<Vec<_>>();
    assert_eq!(cluster.topic("t").partitions.iter().map(nodes).collect::<Vec<_>>(), [[1, 2], [2, 3], [3, 1]]);
}

#[test]
fn assigned_partitions_must_all_have_as_many_copies() {
    let assignments = vec![(0, vec![ONE.into()]), (1, vec![ONE.into(), NodeId(2).into()])];
    let topic = NewTopic { name: "t".into(), assignments, ..NewTopic::default() };
    assert_eq!(Cluster::new(2, 1).request(vec![topic], false), [ErrorCode::INVALID_REPLICA_ASSIGNMENT]);
}

#[test]
fn a_request_for_too_many_partitions_is_refused_whole() {
    let mut cluster = Cluster::new(1, 2);
    assert_eq!(cluster.create("huge", i32::MAX), ErrorCode::POLICY_VIOLATION);
    let with_negative = vec![new_topic("a", i32::MAX), new_topic("b", -i32::MAX)];
    assert_eq!(cluster.request(with_negative, false), [ErrorCode::POLICY_VIOLATION; 2]);
    assert_eq!(cluster.replayed.topics().len(), 0);
    assert_eq!(cluster.create("large", 10_000), ErrorCode::NONE);
}

#[test]
fn thousands_of_topics_fit_in_one_request() {
    let mut cluster = Cluster::new(1, 4);
    let topics = (0..3000).map(|n| new_topic(&format!("topic.{n}"), 1)).collect();
    assert_eq!(cluster.request(topics, false), [ErrorCode::NONE; 3000]);
    cluster.assert_even(4);
}

#[test]
fn validating_changes_nothing() {
    let mut cluster = Cluster::new(1, 1);
    assert_eq!(cluster.request(vec![new_topic("t", 1)], true), [ErrorCode::NONE]);
    assert_eq!(cluster.replayed.topics().len(), 0);
}

#[test]
fn a_name_collides_only_while_the_other_topic_exists() {
    let mut cluster = Cluster::new(1, 1);
    cluster.create("a.b", 1);
    cluster.restart(ONE, 1);
    assert_eq!(cluster.create("a_b", 1), ErrorCode::INVALID_TOPIC_EXCEPTION);
    cluster.delete(&[TopicRef::Name("a.b".into())]);
    assert_eq!(cluster.create("a_b", 1), ErrorCode::NONE);
}

#[test]
fn a_topic_mentioned_twice_is_not_deleted() {
    let mut cluster = Cluster::new(1, 1);
    cluster.create("t", 1);
    let (name, id) = (TopicRef::Name("t".into()), TopicRef::Id(cluster.topic("t").id));
    for twice in [[name.clone(), name.clone()], [id.clone(), id.clone()], [name, id.clone()]] {
        assert_eq!(cluster.delete(&twice), [ErrorCode::INVALID_REQUEST]);
    }
    assert_eq!(cluster.delete(&[id]), [ErrorCode::NONE]);
}

#[test]
fn an_unchanged_topic_keeps_its_arc() {
    let mut cluster = Cluster::new(1, 1);
    cluster.create("old", 1);
    let before = cluster.topic("old");
    cluster.create("new", 1);
    assert!(Arc::ptr_eq(&before, &cluster.topic("old")));
}

#[test]
fn producer_ids_are_not_given_again_after_a_restart() {
    let mut cluster = Cluster::new(1, 1);
    assert_eq!(cluster.controller.allocate_producer_ids(), 0..1000);
    cluster.commit();
    cluster.restart(ONE, 1);
    assert_eq!(cluster.controller.allocate_producer_ids(), 1000..2000);
}

fn grow(cluster: &mut Cluster, name: &'static str, count: i32, assignments: Option<Vec<Vec<NodeId>>>) -> ErrorCode {
    let places = |nodes: Vec<NodeId>| nodes.into_iter().map(crate::Place::from).collect();
    let assignments = assignments.map(|given| given.into_iter().map(places).collect());
    let growth = Growth { name: name.into(), count, assignments };
    let (_, result) = cluster.controller.create_partitions(vec![growth], false).unwrap().remove(0);
    cluster.commit();
    code(result)
}

#[test]
fn added_partitions_keep_their_topic_even_over_shards_and_move_no_other() {
    let mut cluster = Cluster::new(1, 4);
    cluster.create("other", 3);
    cluster.create("t", 1);
    for count in [2, 3, 4, 9, 10, 31] {
        let before = cluster.topic("t");
        assert_eq!(grow(&mut cluster, "t", count, None), ErrorCode::NONE);
        assert_eq!(cluster.topic("t").partitions.len(), count as usize);
        assert!(cluster.topic("t").partitions.starts_with(&before.partitions));
        cluster.assert_even(4);
    }
}

#[test]
fn added_partitions_have_as_many_replicas_as_the_first() {
    let mut cluster = Cluster::new(3, 2);
    cluster.request(vec![NewTopic { replication_factor: Some(2), ..new_topic("t", 1) }], false);
    assert_eq!(grow(&mut cluster, "t", 2, Some(vec![vec![ONE]])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(grow(&mut cluster, "t", 2, Some(vec![vec![NodeId(3), ONE]])), ErrorCode::NONE);
    assert_eq!(cluster.topic("t").partitions[1].leader, Some(NodeId(3)));
    assert_eq!(grow(&mut cluster, "t", 5, None), ErrorCode::NONE);
    assert!(cluster.topic("t").partitions.iter().all(|partition| partition.replicas.len() == 2));
}

#[test]
fn groups_hash_over_the_partitions_that_the_offsets_topic_was_made_with() {
    let mut cluster = Cluster::new(1, 2);
    cluster.create(OFFSETS_TOPIC, 3);
    for count in [5, 8] {
        assert_eq!(grow(&mut cluster, OFFSETS_TOPIC, count, None), ErrorCode::NONE);
        assert_eq!(cluster.replayed.group_partition_count(), 3);
    }
    cluster.delete(&[TopicRef::Name(OFFSETS_TOPIC.into())]);
    cluster.create(OFFSETS_TOPIC, 6);
    assert_eq!(cluster.replayed.group_partition_count(), 6);
}
