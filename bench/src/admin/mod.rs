//! Blocking calls to a cluster: making and deleting topics, and finding out who serves them.

mod node;
mod transactional;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bobbin_client::Security;
use bobbin_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use bobbin_protocol::messages::delete_topics_request::{DeleteTopicState, DeleteTopicsRequest};
use bobbin_protocol::messages::describe_quorum_request::{DescribeQuorumRequest, TopicData};
use bobbin_protocol::messages::init_producer_id_request::InitProducerIdRequest;
use bobbin_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use bobbin_protocol::messages::metadata_request::{MetadataRequest, MetadataRequestTopic};
use bobbin_protocol::messages::metadata_response::MetadataResponse;
use bobbin_protocol::{ErrorCode, Request, Str, Uuid};

pub use node::{CLIENT_ID, Node};
pub use transactional::TransactionalProducer;

/// Kafka can take a minute to open thousands of partitions.
const SERVED_WITHIN: Duration = Duration::from_secs(180);
/// For what should be there already.
const ANSWERED_WITHIN: Duration = Duration::from_secs(10);
/// Under the connection's own limit, so that the broker's answer comes first.
const REQUEST_TIMEOUT_MS: i32 = 25_000;
/// What ListOffsets takes in place of a time.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

pub struct Admin {
    bootstrap: String,
    security: Security,
    /// By address. One that fails is dropped, and made again when it is next needed.
    nodes: HashMap<String, Node>,
}

/// A topic, as the cluster served it at one moment.
#[derive(Clone, Debug)]
pub struct Topic {
    pub name: Str,
    pub id: Uuid,
    /// In the order of their indexes, and never none.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub struct Partition {
    /// Its `host:port`.
    pub leader: String,
    pub leader_epoch: i32,
    pub end_offset: i64,
}

/// The error of making a topic whose name is taken.
#[derive(Debug)]
pub struct TopicExists;

impl std::fmt::Display for TopicExists {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it exists already")
    }
}

impl Admin {
    /// In plain text.
    pub fn connect(bootstrap: &str) -> Result<Admin> {
        Admin::connect_secure(bootstrap, Security::default())
    }

    /// `bootstrap` is one or more `host:port`, with commas between them. The first that answers is used.
    pub fn connect_secure(bootstrap: &str, security: Security) -> Result<Admin> {
        let mut failure = anyhow!("the bootstrap address is empty; give host:port");
        for address in bootstrap.split(',').map(str::trim).filter(|address| !address.is_empty()) {
            match Node::connect(address, &security) {
                Ok(node) => {
                    let nodes = HashMap::from([(address.to_owned(), node)]);
                    return Ok(Admin { bootstrap: address.to_owned(), security, nodes });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// A connection of the caller's own to one of the cluster's brokers.
    pub fn open(&self, address: &str) -> Result<Node> {
        Node::connect(address, &self.security)
    }

    /// A `replication_factor` of -1 leaves it to the cluster.
    pub fn create_topic(
        &mut self,
        name: &str,
        partitions: u32,
        replication_factor: i16,
        configs: &[(String, String)],
    ) -> Result<()> {
        let config = |(name, value): &(String, String)| CreatableTopicConfig {
            name: Str::copy_from(name),
            value: Some(Str::copy_from(value)),
        };
        let topic = CreatableTopic {
            name: Str::copy_from(name),
            num_partitions: partitions.try_into()?,
            replication_factor,
            configs: configs.iter().map(config).collect(),
            ..Default::default()
        };
        let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: REQUEST_TIMEOUT_MS, ..Default::default() };
        // A change of controller loses the answer, and the topic may have been made.
        let mut was_cut_off = false;
        let created = loop {
            let response = self.call_controller(&request);
            match response.and_then(|mut response| response.topics.pop().context("the answer names no topic")) {
                Ok(result) if result.error_code == ErrorCode::REQUEST_TIMED_OUT && !was_cut_off => was_cut_off = true,
                Ok(result) if result.error_code == ErrorCode::TOPIC_ALREADY_EXISTS => {
                    break if was_cut_off { Ok(()) } else { Err(anyhow!(TopicExists)) };
                }
                result => break result.and_then(|it| accepted(it.error_code, it.error_message.as_deref())),
            }
        };
        created.with_context(|| format!("cannot create topic {name}"))
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest {
            topics: vec![DeleteTopicState { name: Some(Str::copy_from(name)), ..Default::default() }],
            topic_names: vec![Str::copy_from(name)],
            timeout_ms: REQUEST_TIMEOUT_MS,
        };
        let deleted = self.call_controller(&request).and_then(|response| {
            let result = response.responses.first().context("the answer names no topic")?;
            accepted(result.error_code, result.error_message.as_deref())
        });
        deleted.with_context(|| format!("cannot delete topic {name}"))
    }

    /// Returns once the leader of every partition answers ListOffsets for it.
    pub fn wait_until_served(&mut self, topic: &str) -> Result<()> {
        retry(SERVED_WITHIN, || self.try_describe(topic))
            .map(drop)
            .with_context(|| format!("topic {topic} is not served"))
    }

    /// A topic that should be served by now.
    pub fn describe(&mut self, topic: &str) -> Result<Topic> {
        retry(ANSWERED_WITHIN, || self.try_describe(topic)).with_context(|| format!("topic {topic} is not served"))
    }

    /// The first offset and the end offset of each partition, in order.
    pub fn offsets(&mut self, topic: &str) -> Result<Vec<Range<i64>>> {
        let topic = self.describe(topic)?;
        let starts = self.list_offsets(&topic, EARLIEST)?;
        Ok(starts.into_iter().zip(topic.partitions).map(|(start, partition)| start..partition.end_offset).collect())
    }

    /// The address of a partition's leader, as the bootstrap broker has it now.
    pub fn leader_of(&mut self, topic: &str, index: i32) -> Result<String> {
        let metadata = self.metadata(Some(topic))?;
        let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
        let partition = partitions.find(|partition| partition.partition_index == index);
        partition.and_then(|partition| address_of(&metadata, partition.leader_id)).context("it has no leader")
    }

    /// The id of the node that leads the metadata quorum. Metadata's controller id may be any broker.
    pub fn active_controller(&mut self) -> Result<i32> {
        let topic = TopicData { topic_name: "__cluster_metadata".into(), partitions: vec![Default::default()] };
        let (request, address) = (DescribeQuorumRequest { topics: vec![topic] }, self.bootstrap.clone());
        let leader = retry(ANSWERED_WITHIN, || {
            let response = self.call(&address, &request)?;
            accepted(response.error_code, None)?;
            let quorum = response.topics.iter().flat_map(|topic| &topic.partitions).next();
            let quorum = quorum.context("the answer is empty")?;
            accepted(quorum.error_code, None).map(|()| quorum.leader_id)
        });
        leader.context("cannot find the active controller")
    }

    /// An id and an epoch for an idempotent producer. A broker that has just started may have none to give yet.
    pub fn init_producer(&mut self) -> Result<(i64, i16)> {
        let request =
            InitProducerIdRequest { transactional_id: None, transaction_timeout_ms: i32::MAX, ..Default::default() };
        let address = self.bootstrap.clone();
        let identity = retry(ANSWERED_WITHIN, || {
            let response = self.call(&address, &request)?;
            accepted(response.error_code, None).map(|()| (response.producer_id, response.producer_epoch))
        });
        identity.context("cannot get a producer id")
    }

    fn try_describe(&mut self, name: &str) -> Result<Topic> {
        let metadata = self.metadata(Some(name))?;
        let found = metadata.topics.first().context("the answer names no topic")?;
        accepted(found.error_code, None)?;
        ensure!(!found.partitions.is_empty(), "it has no partitions");
        let mut listed: Vec<_> = found.partitions.iter().collect();
        listed.sort_by_key(|partition| partition.partition_index);
        let partitions = listed.iter().zip(0..).map(|(partition, index)| {
            let leader = address_of(&metadata, partition.leader_id).filter(|_| partition.partition_index == index);
            let leader = leader.with_context(|| format!("partition {index} has no leader"))?;
            Ok(Partition { leader, leader_epoch: partition.leader_epoch, end_offset: 0 })
        });
        let partitions = partitions.collect::<Result<_>>()?;
        let mut topic = Topic { name: Str::copy_from(name), id: found.topic_id, partitions };
        let ends = self.list_offsets(&topic, LATEST)?;
        topic.partitions.iter_mut().zip(ends).for_each(|(partition, end)| partition.end_offset = end);
        Ok(topic)
    }

    fn list_offsets(&mut self, topic: &Topic, timestamp: i64) -> Result<Vec<i64>> {
        let mut offsets = vec![-1; topic.partitions.len()];
        for (leader, indexes) in topic.by_leader(|_| true) {
            let ask = |partition_index| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
            let asked =
                ListOffsetsTopic { name: topic.name.clone(), partitions: indexes.into_iter().map(ask).collect() };
            let request = ListOffsetsRequest {
                replica_id: -1,
                topics: vec![asked],
                timeout_ms: REQUEST_TIMEOUT_MS,
                ..Default::default()
            };
            for answer in self.call(leader, &request)?.topics.into_iter().flat_map(|topic| topic.partitions) {
                let index = answer.partition_index;
                accepted(answer.error_code, None).with_context(|| format!("partition {index}"))?;
                *offsets.get_mut(index as usize).context("the answer names an unknown partition")? = answer.offset;
            }
        }
        ensure!(offsets.iter().all(|&offset| offset >= 0), "a partition has no offset");
        Ok(offsets)
    }

    fn metadata(&mut self, topic: Option<&str>) -> Result<MetadataResponse> {
        let topic = topic.map(|name| MetadataRequestTopic { name: Some(Str::copy_from(name)), ..Default::default() });
        let request = MetadataRequest {
            topics: Some(topic.into_iter().collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        self.call(&self.bootstrap.clone(), &request)
    }

    /// A cluster that runs on ZooKeeper changes topics only through its controller.
    fn call_controller<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        // Asked twice, as the broker may have closed a connection that was idle for the length of a run.
        let metadata = self.metadata(None).or_else(|_| self.metadata(None))?;
        let controller = address_of(&metadata, metadata.controller_id).unwrap_or_else(|| self.bootstrap.clone());
        if controller != self.bootstrap {
            self.nodes.remove(&controller);
        }
        self.call(&controller, request)
    }

    fn call<R: Request>(&mut self, address: &str, request: &R) -> Result<R::Response> {
        let mut node = self.nodes.remove(address).map_or_else(|| self.open(address), Ok)?;
        let response = node.call(request)?;
        self.nodes.insert(address.to_owned(), node);
        Ok(response)
    }
}

impl Topic {
    /// The indexes of the partitions that are `wanted`, rising, under the address of their leader.
    pub fn by_leader(&self, wanted: impl Fn(usize) -> bool) -> BTreeMap<&str, Vec<i32>> {
        let mut leaders = BTreeMap::<_, Vec<_>>::new();
        for (index, partition) in self.partitions.iter().enumerate().filter(|&(index, _)| wanted(index)) {
            leaders.entry(partition.leader.as_str()).or_default().push(index as i32);
        }
        leaders
    }
}

fn address_of(metadata: &MetadataResponse, node_id: i32) -> Option<String> {
    let broker = metadata.brokers.iter().find(|broker| broker.node_id == node_id)?;
    Some(address(&broker.host, broker.port))
}

fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

fn accepted(code: ErrorCode, message: Option<&str>) -> Result<()> {
    match message.filter(|message| !message.is_empty()) {
        _ if !code.is_error() => Ok(()),
        Some(message) => bail!("{code}: {}", message.escape_debug()),
        None => bail!("{code}"),
    }
}

/// Each pause is a twentieth of the wait so far, so a caller that times the wait is off by no more than that.
fn retry<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < patience && !crate::interrupt::requested() => {
                thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(200)));
            }
            result => return result,
        }
    }
}
