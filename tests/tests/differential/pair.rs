//! Sends one request to both brokers, and compares their answers.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::thread::sleep;
use std::time::Duration;

use bobbin_client::ClientError;
use bobbin_protocol::{Reader, Request, Str, Uuid, Writer};
use bobbin_tests::records::now_ms;
use bobbin_tests::unique_name;

use crate::broker::Broker;
use crate::normalise::{Context, normalise};
use crate::value::{Difference, Value, compare};

pub struct Pair {
    pub bobbin: Broker,
    pub kafka: Broker,
    /// Kafka's topics as of the last change: each one's id and count of partitions.
    pub topics: BTreeMap<Str, (Uuid, i32)>,
    /// Kafka's id and Bobbin's for every topic of this sequence, deleted ones too.
    pub topic_ids: Vec<(Uuid, Uuid)>,
    /// Whether the brokers may compress batches themselves in this sequence.
    pub recompresses: bool,
    pub has_transactions: bool,
    /// When each request of this sequence began. No two share a millisecond.
    step_starts_ms: Vec<i64>,
}

/// A request and its two answers, not yet compared.
pub struct Exchange {
    pub request: String,
    pub version: i16,
    pub bobbin: Value,
    pub kafka: Value,
}

impl Pair {
    pub fn new(bobbin: Broker, kafka: Broker) -> Pair {
        let (topics, topic_ids, step_starts_ms) = Default::default();
        Pair { bobbin, kafka, topics, topic_ids, recompresses: false, has_transactions: false, step_starts_ms }
    }

    pub fn start_sequence(&mut self, recompresses: bool, has_transactions: bool) {
        self.bobbin.reset();
        self.kafka.reset();
        let ids = [(); 2].map(|()| unique_name("diff-transaction"));
        self.bobbin.start_producers(ids.to_vec());
        self.kafka.start_producers(ids.to_vec());
        self.topic_ids.clear();
        self.step_starts_ms.clear();
        (self.recompresses, self.has_transactions) = (recompresses, has_transactions);
        self.settle();
    }

    /// Waits for Kafka to act on a change, which Bobbin does before it answers, and pairs the ids of new topics.
    pub fn settle(&mut self) {
        self.kafka.settle();
        self.topics = self.kafka.topics();
        for (name, (ours, _)) in self.bobbin.topics() {
            if let Some(&(theirs, _)) = self.topics.get(&name)
                && self.topic_ids.iter().all(|known| known.0 != theirs && known.1 != ours)
            {
                self.topic_ids.push((theirs, ours));
            }
        }
    }

    /// `request` holds Kafka's topic ids, and Bobbin gets its own in their place.
    pub fn send<R: Request<Response: Debug> + Debug>(&mut self, request: &R, version: i16) -> Exchange {
        self.send_with(request, version, |broker, request| Ok(Value::of(&broker.connection.call(request, version)?)))
    }

    /// For a request that takes more than one call, or an answer that takes more than its `Debug` form.
    pub fn send_with<R: Request + Debug>(
        &mut self,
        request: &R,
        version: i16,
        call: impl Fn(&mut Broker, &R) -> Result<Value, ClientError>,
    ) -> Exchange {
        sleep(Duration::from_millis(1));
        self.step_starts_ms.push(now_ms());
        let answer = |broker: &mut Broker, request: &R| match call(broker, request) {
            Ok(answer) => answer,
            Err(error) if error.is_closed() => {
                broker.reconnect();
                Value::atom("a closed connection")
            }
            Err(error) => panic!("{error}, after version {version} of {request:?}"),
        };
        let (ours, theirs) = (as_sent(request, version, &self.topic_ids), as_sent(request, version, &[]));
        let (bobbin, kafka) = (answer(&mut self.bobbin, &ours), answer(&mut self.kafka, &theirs));
        Exchange { request: Value::of(&theirs).to_string(), version, bobbin, kafka }
    }

    pub fn differences(&self, exchange: &mut Exchange) -> Vec<Difference> {
        let (theirs, ours): (Vec<_>, Vec<_>) = self.topic_ids.iter().copied().unzip();
        let context = |broker, topic_ids| Context {
            broker,
            topic_ids,
            step_starts_ms: &self.step_starts_ms,
            recompresses: self.recompresses,
        };
        normalise(&mut exchange.bobbin, &context(&self.bobbin, &ours[..]));
        normalise(&mut exchange.kafka, &context(&self.kafka, &theirs[..]));
        let mut found = Vec::new();
        compare("", &exchange.bobbin, &exchange.kafka, &mut found);
        found
    }
}

/// The request without the fields that `version` lacks, and with the second of each pair of ids for the first.
fn as_sent<R: Request>(request: &R, version: i16, ids: &[(Uuid, Uuid)]) -> R {
    let (mut writer, mut parts) = (Writer::default(), Vec::new());
    request.encode(&mut writer, version);
    writer.drain_into(&mut parts);
    let mut bytes = parts.concat();
    for (Uuid(from), Uuid(to)) in ids {
        while let Some(at) = bytes.windows(from.len()).position(|window| window == from) {
            bytes[at..][..to.len()].copy_from_slice(to);
        }
    }
    R::decode(&mut Reader::new(bytes.into()), version).expect("a request reads back")
}
