//! The stored layout of each record. A change to one of these structs needs a new [`Tag`](crate::codec::Tag).

use bobbin_protocol::{LeaderEpoch, NodeId, ShardId, Str, TopicId, Uuid};
use rkyv::{Archive, Deserialize, Serialize};

use crate::{Configs, Endpoint, FormatError, Node, Partition, Replica, Standing, Topic};

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct FoundV1 {
    pub cluster_id: String,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct NodeV1 {
    id: i32,
    epoch: u64,
    folder_id: [u8; 16],
    endpoints: Vec<EndpointV1>,
    rack: Option<String>,
    shard_count: u16,
    run_id: u64,
    standing: StandingV1,
}

#[derive(Archive, Serialize, Deserialize)]
struct EndpointV1 {
    listener: String,
    host: String,
    port: u16,
    is_shard_aware: bool,
}

#[derive(Archive, Serialize, Deserialize)]
enum StandingV1 {
    Fenced,
    Active,
    Leaving,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct RemoveNodeV1 {
    pub id: i32,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct OriginV1 {
    pub origin: u64,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct NodeEpochV1 {
    pub last: u64,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct TopicV1 {
    id: [u8; 16],
    name: String,
    partitions: Vec<PartitionV1>,
    configs: Vec<ConfigV1>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct ConfigV1 {
    key: String,
    value: String,
}

/// Replaces all of a topic's settings.
#[derive(Archive, Serialize, Deserialize)]
pub(super) struct TopicConfigsV1 {
    pub topic: [u8; 16],
    pub configs: Vec<ConfigV1>,
}

/// Replaces all of a node's dynamic settings, or without a node, the defaults of all nodes.
#[derive(Archive, Serialize, Deserialize)]
pub(super) struct NodeConfigsV1 {
    pub node: Option<i32>,
    pub configs: Vec<ConfigV1>,
}

/// Replaces all of a group's settings.
#[derive(Archive, Serialize, Deserialize)]
pub(super) struct GroupConfigsV1 {
    pub group: String,
    pub configs: Vec<ConfigV1>,
}

/// Replaces some of a topic's partitions, or adds the next ones.
#[derive(Archive, Serialize, Deserialize)]
pub(super) struct PartitionsV1 {
    pub topic: [u8; 16],
    pub partitions: Vec<PartitionV1>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct PartitionV1 {
    index: u32,
    leader: Option<i32>,
    leader_epoch: i32,
    epoch: u32,
    replicas: Vec<ReplicaV1>,
    in_sync: Vec<i32>,
    eligible: Vec<i32>,
    last_eligible: Vec<i32>,
    adding: Vec<i32>,
    removing: Vec<i32>,
}

#[derive(Archive, Serialize, Deserialize)]
struct ReplicaV1 {
    node: i32,
    shard: u16,
    incarnation: u64,
    has_failed: bool,
    is_damaged: bool,
    is_repaired: bool,
}

/// How many partitions a coordinators' topic was made with.
#[derive(Archive, Serialize, Deserialize)]
pub(super) struct FirstCountV1 {
    pub topic: [u8; 16],
    pub count: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct RemoveTopicV1 {
    pub id: [u8; 16],
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct ProducerIdsV1 {
    pub next: i64,
}

impl NodeV1 {
    pub fn new(node: &Node) -> NodeV1 {
        let endpoint =
            |Endpoint { listener, host, port, is_shard_aware }| EndpointV1 { listener, host, port, is_shard_aware };
        NodeV1 {
            id: node.id.0,
            epoch: node.epoch,
            folder_id: node.folder_id.0,
            endpoints: node.endpoints.iter().cloned().map(endpoint).collect(),
            rack: node.rack.clone(),
            shard_count: node.shard_count,
            run_id: node.run_id,
            standing: match node.standing {
                Standing::Fenced => StandingV1::Fenced,
                Standing::Active => StandingV1::Active,
                Standing::Leaving => StandingV1::Leaving,
            },
        }
    }

    pub fn into_node(self) -> Node {
        let endpoint =
            |EndpointV1 { listener, host, port, is_shard_aware }| Endpoint { listener, host, port, is_shard_aware };
        Node {
            id: NodeId(self.id),
            epoch: self.epoch,
            folder_id: Uuid(self.folder_id),
            endpoints: self.endpoints.into_iter().map(endpoint).collect(),
            rack: self.rack,
            shard_count: self.shard_count,
            run_id: self.run_id,
            standing: match self.standing {
                StandingV1::Fenced => Standing::Fenced,
                StandingV1::Active => Standing::Active,
                StandingV1::Leaving => Standing::Leaving,
            },
        }
    }
}

impl TopicV1 {
    pub fn new(topic: &Topic) -> TopicV1 {
        TopicV1 {
            id: topic.id.0.0,
            name: topic.name.to_string(),
            partitions: topic.partitions.iter().enumerate().map(PartitionV1::new).collect(),
            configs: ConfigV1::list(&topic.configs),
        }
    }

    pub fn into_topic(self) -> Result<Topic, FormatError> {
        // The name goes into paths.
        crate::check_topic_name(&self.name).map_err(|_| FormatError::Malformed)?;
        if self.partitions.iter().enumerate().any(|(at, partition)| partition.index as usize != at) {
            return Err(FormatError::Inconsistent("a topic's partitions are out of order"));
        }
        Ok(Topic {
            id: TopicId(Uuid(self.id)),
            name: Str::from(self.name),
            partitions: self.partitions.into_iter().map(PartitionV1::into_partition).collect(),
            configs: ConfigV1::into_map(self.configs),
        })
    }
}

impl ConfigV1 {
    pub fn list(configs: &Configs) -> Vec<ConfigV1> {
        configs.clone().into_iter().map(|(key, value)| ConfigV1 { key, value }).collect()
    }

    pub fn into_map(list: Vec<ConfigV1>) -> Configs {
        list.into_iter().map(|config| (config.key, config.value)).collect()
    }
}

impl PartitionsV1 {
    pub fn apply(self, topic: &mut Topic) -> Result<(), FormatError> {
        for changed in self.partitions {
            if changed.index as usize == topic.partitions.len() {
                topic.partitions.push(Partition::default());
            }
            let place = topic.partitions.get_mut(changed.index as usize);
            *place.ok_or(FormatError::Inconsistent("a change to a partition that is not there"))? =
                changed.into_partition();
        }
        Ok(())
    }
}

impl PartitionV1 {
    pub fn new((index, partition): (usize, &Partition)) -> PartitionV1 {
        let ids = |nodes: &[NodeId]| nodes.iter().map(|node| node.0).collect();
        let replica = |&Replica { node, shard, incarnation, has_failed, is_damaged, is_repaired }| ReplicaV1 {
            node: node.0,
            shard: shard.0,
            incarnation,
            has_failed,
            is_damaged,
            is_repaired,
        };
        PartitionV1 {
            index: index as u32,
            leader: partition.leader.map(|node| node.0),
            leader_epoch: partition.leader_epoch.0,
            epoch: partition.epoch,
            replicas: partition.replicas.iter().map(replica).collect(),
            in_sync: ids(&partition.in_sync),
            eligible: ids(&partition.eligible),
            last_eligible: ids(&partition.last_eligible),
            adding: ids(&partition.adding),
            removing: ids(&partition.removing),
        }
    }

    fn into_partition(self) -> Partition {
        let nodes = |ids: Vec<i32>| ids.into_iter().map(NodeId).collect();
        let replica = |ReplicaV1 { node, shard, incarnation, has_failed, is_damaged, is_repaired }| Replica {
            node: NodeId(node),
            shard: ShardId(shard),
            incarnation,
            has_failed,
            is_damaged,
            is_repaired,
        };
        Partition {
            leader: self.leader.map(NodeId),
            leader_epoch: LeaderEpoch(self.leader_epoch),
            epoch: self.epoch,
            replicas: self.replicas.into_iter().map(replica).collect(),
            in_sync: nodes(self.in_sync),
            eligible: nodes(self.eligible),
            last_eligible: nodes(self.last_eligible),
            adding: nodes(self.adding),
            removing: nodes(self.removing),
        }
    }
}
