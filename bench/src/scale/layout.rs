//! Many topics of one width, and the requests that go to all of their partitions.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bobbin_client::Connection;
use bobbin_protocol::batch::{BatchBuilder, Compression, batches, for_each_record, verify_crc};
use bobbin_protocol::messages::create_topics_request::CreatableTopic;
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FetchRequest, FetchResponse, MetadataRequest, MetadataResponse,
    ProduceRequest,
};
use bobbin_protocol::{ErrorCode, Str};
use bytes::Bytes;

use crate::compare::{PATIENCE, wait_until};

/// The most that a broker creates in one request.
const PARTITIONS_PER_REQUEST: usize = 10_000;
const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const CREATE_VERSION: i16 = 7;
const METADATA_VERSION: i16 = 12;
/// The last versions that take names alone.
const DELETE_VERSION: i16 = 5;
const RECORDS_VERSION: i16 = 12;

/// A topic's name, and a partition's index.
pub type Place = (Str, i32);

pub struct Layout {
    pub names: Vec<Str>,
    width: u32,
    /// How many records each partition has acknowledged.
    rounds: u32,
}

impl Layout {
    /// At least `partitions` in all.
    pub fn new(prefix: &str, partitions: u32, width: u32) -> Self {
        let width = width.clamp(1, PARTITIONS_PER_REQUEST as u32);
        let names = (0..partitions.div_ceil(width)).map(|number| format!("{prefix}-{number:07}").into()).collect();
        Self { names, width, rounds: 0 }
    }

    pub fn places(&self) -> Vec<Place> {
        let of_topic = |name: &'_ Str| std::iter::repeat(name.clone()).zip(0..self.width.cast_signed());
        self.names.iter().flat_map(of_topic).collect()
    }

    pub fn create(&self, address: &str, replication_factor: i16) -> Result<()> {
        let (mut connection, num_partitions) = (connect(address)?, self.width.cast_signed());
        let new = |name: &Str| CreatableTopic {
            name: name.clone(),
            num_partitions,
            replication_factor,
            ..Default::default()
        };
        // By replicas, so that a request is as large at the usual size as at the large one.
        let replicas_per_topic = self.width as usize * replication_factor as usize;
        for names in self.names.chunks((PARTITIONS_PER_REQUEST / replicas_per_topic).max(1)) {
            let topics = names.iter().map(new).collect();
            let request = CreateTopicsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() };
            for answer in connection.call(&request, CREATE_VERSION)?.topics {
                ensure!(!answer.error_code.is_error(), "cannot create {}: {}", answer.name, answer.error_code);
            }
        }
        Ok(())
    }

    pub fn delete(&self, address: &str) -> Result<()> {
        let mut connection = connect(address)?;
        for names in self.names.chunks(PARTITIONS_PER_REQUEST) {
            let request = DeleteTopicsRequest { topic_names: names.to_vec(), timeout_ms: TIMEOUT_MS, topics: vec![] };
            for answer in connection.call(&request, DELETE_VERSION)?.responses {
                ensure!(!answer.error_code.is_error(), "cannot delete {:?}: {}", answer.name, answer.error_code);
            }
        }
        Ok(())
    }

    /// Has each partition acknowledge one more record, with `acks=all`.
    pub fn write_each(&mut self, address: &str) -> Result<()> {
        self.at_each_leader(address, "a record in each partition", |leader, places| {
            write(leader, places, self.rounds)
        })?;
        self.rounds += 1;
        Ok(())
    }

    /// Fails unless each partition gives back all that it has acknowledged, and nothing else.
    pub fn check_each(&self, address: &str) -> Result<()> {
        self.at_each_leader(address, "each partition's records", |leader, places| {
            let mut lacking = Vec::new();
            for topic in fetch(leader, &fetch_request(places, 0))?.responses {
                for answer in topic.partitions {
                    let place = (topic.topic.clone(), answer.partition_index);
                    if rounds_in(&place, &answer.records.unwrap_or_default().into_bytes())? != self.rounds {
                        lacking.push(place);
                    }
                }
            }
            Ok(lacking)
        })
    }

    /// `attempt` gives the places that are to be tried again, as a client would after a change of leader.
    fn at_each_leader(
        &self,
        address: &str,
        what: &str,
        attempt: impl Fn(&mut Connection, &[Place]) -> Result<Vec<Place>>,
    ) -> Result<()> {
        let mut waiting = self.places();
        let outcome = wait_until(what, PATIENCE, || {
            let routes = by_leader(&metadata(&mut connect(address)?, None)?, std::mem::take(&mut waiting));
            for (leader, mut places) in routes {
                let Some(leader) = leader else {
                    waiting.append(&mut places);
                    continue;
                };
                let mut leader = connect(&leader)?;
                for some in places.chunks(PARTITIONS_PER_REQUEST) {
                    waiting.extend(attempt(&mut leader, some)?);
                }
            }
            Ok(waiting.is_empty())
        });
        outcome.with_context(|| format!("{} partitions are left", waiting.len()))
    }
}

pub fn connect(address: &str) -> Result<Connection> {
    Ok(Connection::connect_timeout(address, PATIENCE)?)
}

/// `None` asks for all topics.
pub fn metadata(connection: &mut Connection, names: Option<&[Str]>) -> Result<MetadataResponse> {
    let topic = |name: &Str| MetadataRequestTopic { name: Some(name.clone()), ..Default::default() };
    let topics = names.map(|names| names.iter().map(topic).collect());
    let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    Ok(connection.call(&request, METADATA_VERSION)?)
}

fn by_leader(metadata: &MetadataResponse, places: Vec<Place>) -> BTreeMap<Option<String>, Vec<Place>> {
    let topics: BTreeMap<_, _> = metadata.topics.iter().map(|topic| (topic.name.as_deref(), topic)).collect();
    let mut led = BTreeMap::<_, Vec<_>>::new();
    for place in places {
        let partition = topics.get(&Some(&*place.0)).and_then(|topic| topic.partitions.get(place.1 as usize));
        led.entry(partition.map(|partition| partition.leader_id)).or_default().push(place);
    }
    let mut routes = BTreeMap::<_, Vec<_>>::new();
    for (leader, places) in led {
        let broker = metadata.brokers.iter().find(|broker| Some(broker.node_id) == leader);
        routes.entry(broker.map(|broker| format!("{}:{}", broker.host, broker.port))).or_default().extend(places);
    }
    routes
}

/// Gives the places that did not acknowledge their record.
pub fn write(leader: &mut Connection, places: &[Place], round: u32) -> Result<Vec<Place>> {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
    let data =
        |place: &Place| PartitionProduceData { index: place.1, records: Some(batch(place, round, now_ms).into()) };
    let topic_data = by_topic(places, data)
        .map(|(name, partition_data)| TopicProduceData { name, partition_data, ..Default::default() })
        .collect();
    let request = ProduceRequest { acks: -1, timeout_ms: TIMEOUT_MS, topic_data, ..Default::default() };
    let mut refused = Vec::new();
    for topic in leader.call(&request, RECORDS_VERSION)?.responses {
        let failed = topic.partition_responses.iter().filter(|answer| answer.error_code.is_error());
        refused.extend(failed.map(|answer| (topic.name.clone(), answer.index)));
    }
    Ok(refused)
}

/// It opens no session, and does not wait.
pub fn fetch_request(places: &[Place], fetch_offset: i64) -> FetchRequest {
    let wanted = |&(_, partition): &Place| FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes: PARTITION_FETCH_BYTES,
        ..Default::default()
    };
    let topics =
        by_topic(places, wanted).map(|(topic, partitions)| FetchTopic { topic, partitions, ..Default::default() });
    FetchRequest { topics: topics.collect(), ..Default::default() }
}

pub fn fetch(leader: &mut Connection, request: &FetchRequest) -> Result<FetchResponse> {
    let response = leader.call(request, RECORDS_VERSION)?;
    ensure!(response.error_code == ErrorCode::NONE, "a fetch was answered with {}", response.error_code);
    Ok(response)
}

fn by_topic<T>(places: &[Place], each: impl Fn(&Place) -> T) -> impl Iterator<Item = (Str, Vec<T>)> {
    places.chunk_by(|a, b| a.0 == b.0).map(move |run| (run[0].0.clone(), run.iter().map(&each).collect()))
}

fn value((topic, index): &Place, round: u32) -> Vec<u8> {
    format!("{topic}/{index}/{round}").into_bytes()
}

fn batch(place: &Place, round: u32, now_ms: i64) -> Bytes {
    BatchBuilder::new(Compression::None).push(now_ms, None, Some(&value(place, round)), &[]).finish()
}

/// A write that was tried again may be there twice. Any other record out of its order is an error.
fn rounds_in(place: &Place, bytes: &[u8]) -> Result<u32> {
    let mut found = Vec::new();
    for batch in batches(bytes) {
        let (_, batch) = batch?;
        verify_crc(batch)?;
        for_each_record(batch, batch.len(), |record| {
            found.push(record.value.unwrap_or_default().to_vec());
            ControlFlow::Continue(())
        })?;
    }
    found.dedup();
    let is_own = found.iter().zip(0..).all(|(found, round)| *found == value(place, round));
    ensure!(is_own, "{}-{} does not hold the records that it acknowledged", place.0, place.1);
    Ok(found.len() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_must_hold_its_own_records_in_order_and_without_a_gap() {
        let judge = |index, rounds: &[u32]| {
            let bytes: Vec<_> = rounds.iter().flat_map(|&round| batch(&("t".into(), 7), round, 0)).collect();
            rounds_in(&("t".into(), index), &bytes).ok()
        };
        assert_eq!([judge(7, &[]), judge(7, &[0, 1]), judge(7, &[0, 0, 1])], [Some(0), Some(2), Some(2)]);
        assert_eq!([judge(8, &[0]), judge(7, &[1]), judge(7, &[0, 2]), judge(7, &[0, 1, 0])], [None; 4]);
    }
}
