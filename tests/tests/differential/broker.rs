//! One of the two brokers, and what the test asks of it besides the requests that it compares.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use bobbin_client::Connection;
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::create_topics_request::CreatableTopic;
use bobbin_protocol::messages::*;
use bobbin_protocol::{Request, Str, Uuid};
use bobbin_tests::configs::{BROKER, DELETE, SET, TOPIC, alter, describe, shown};
use bobbin_tests::records::now_ms;
use bobbin_tests::transactions::{NO_PRODUCER, Protocol, TestProducer};
use bobbin_tests::{PATIENCE, Router, wait_for};

use crate::requests::configs::{BROKER_SETTINGS, MIN_ISR};
use crate::requests::{GROUPS, OFFSETS_TOPIC};

/// Starts the name of every topic that the test makes, so that it can never delete another's.
const PREFIX: &str = "diff-";
/// Its settings change only to mark a place in Kafka's metadata log.
const MARKER_TOPIC: &str = "marker-of-differential-test";
pub const NODE_ID: i32 = 1;
pub const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

pub struct Broker {
    pub address: SocketAddr,
    pub connection: Connection,
    pub cluster_id: Option<Str>,
    pub log_dir: Str,
    /// Those of the present sequence, and the producer that holds each.
    pub transactional_ids: Vec<Str>,
    pub producers: Vec<ProducerRef>,
    last_mark: i64,
}

impl Broker {
    /// Returns once groups and producer ids are served.
    pub fn prepare(address: SocketAddr) -> Broker {
        let connection = connect(address);
        let mut broker = Broker {
            address,
            connection,
            cluster_id: None,
            log_dir: Str::default(),
            transactional_ids: Vec::new(),
            producers: Vec::new(),
            last_mark: now_ms(),
        };
        let marker = CreatableTopic {
            name: MARKER_TOPIC.into(),
            num_partitions: 1,
            replication_factor: 1,
            ..Default::default()
        };
        broker.ask(&CreateTopicsRequest { topics: vec![marker], ..Default::default() }, 7);
        wait_for("the group coordinator", || {
            broker.ask(&FindCoordinatorRequest { key: GROUPS[0].into(), ..Default::default() }, 3);
            broker.topics().contains_key(OFFSETS_TOPIC).then_some(())
        });
        broker.await_groups();
        let init = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        wait_for("producer ids", || (!broker.ask(&init, 4).error_code.is_error()).then_some(()));
        alter(&mut broker.connection, (BROKER, ""), &[(SET, MIN_ISR.0, MIN_ISR.1)]);
        broker.cluster_id = broker.ask(&MetadataRequest::default(), 12).cluster_id;
        let log_dirs = describe(&mut broker.connection, (BROKER, &NODE_ID.to_string()), "log.dirs");
        broker.log_dir = log_dirs.and_then(|setting| setting.value).expect("log.dirs");
        broker
    }

    pub fn reconnect(&mut self) {
        self.connection = connect(self.address);
    }

    pub fn ask<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.connection.call(request, version).unwrap_or_else(|error| panic!("{}: {error}", R::KEY))
    }

    /// Each topic's id and count of partitions.
    pub fn topics(&mut self) -> BTreeMap<Str, (Uuid, i32)> {
        let topics = self.ask(&MetadataRequest { topics: None, ..Default::default() }, 12).topics.into_iter();
        topics.map(|topic| (topic.name.unwrap_or_default(), (topic.topic_id, topic.partitions.len() as i32))).collect()
    }

    /// Starts a producer for each id, which aborts whatever the id has open.
    pub fn start_producers(&mut self, ids: Vec<Str>) {
        let start = |id: &Str| {
            let mut producer = TestProducer::new(Router(self.address), Protocol::Older);
            producer.id = id.clone();
            producer.try_init(NO_PRODUCER, 4).expect("InitProducerId")
        };
        self.producers = ids.iter().map(start).collect();
        self.transactional_ids = ids;
    }

    /// Returns once no transaction is ending, and notes each one's epoch.
    pub fn await_markers(&mut self) {
        let request = DescribeTransactionsRequest { transactional_ids: self.transactional_ids.clone() };
        let states = wait_for("markers", || {
            let states = self.ask(&request, 0).transaction_states;
            states.iter().all(|state| !state.transaction_state.starts_with("Prepare")).then_some(states)
        });
        self.producers = states.iter().map(|it| ProducerRef { id: it.producer_id, epoch: it.producer_epoch }).collect();
    }

    /// Undoes all that a sequence may have done.
    pub fn reset(&mut self) {
        self.start_producers(self.transactional_ids.clone());
        let topic_names = self.topics().into_keys().filter(|name| name.starts_with(PREFIX)).collect();
        self.ask(&DeleteTopicsRequest { topic_names, timeout_ms: TIMEOUT_MS, ..Default::default() }, 5);
        self.ask(&DeleteGroupsRequest { groups_names: GROUPS.map(Str::from).into() }, 2);
        let unset: Vec<_> = BROKER_SETTINGS.iter().map(|&(name, _)| (DELETE, name, "")).collect();
        for name in ["", &NODE_ID.to_string()] {
            alter(&mut self.connection, (BROKER, name), &unset);
        }
    }

    /// Returns once every change that Kafka's controller has answered is in effect on its broker.
    ///
    /// The broker applies changes in order, but shows each before it has acted on it. So it is done with a mark, and
    /// with all before it, only when it shows the next.
    pub fn settle(&mut self) {
        self.mark();
        self.mark();
        self.await_groups();
    }

    fn mark(&mut self) {
        self.last_mark += 1;
        let (resource, key, value) = ((TOPIC, MARKER_TOPIC), "retention.bytes", self.last_mark.to_string());
        alter(&mut self.connection, resource, &[(SET, key, &value)]);
        shown(&mut self.connection, resource, key, &value);
    }

    /// A fetch of stable offsets queues behind the coordinator's writes, such as those for a deleted topic.
    fn await_groups(&mut self) {
        for group in GROUPS {
            let request = OffsetFetchRequest { group_id: group.into(), require_stable: true, ..Default::default() };
            wait_for("a group to load", || (!self.ask(&request, 7).error_code.is_error()).then_some(()));
        }
    }
}

fn connect(address: SocketAddr) -> Connection {
    Connection::connect_timeout(address, PATIENCE).unwrap_or_else(|error| panic!("{error}"))
}
