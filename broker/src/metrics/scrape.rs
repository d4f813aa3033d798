//! Adds the shards' snapshots up, on the admin thread, into the series that have labels of their own.

use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_cluster::{Partition, Standing};
use bobbin_protocol::{ApiKey, ErrorCode, NodeId};
use bobbin_shard::groups::lag::{self, TopicLag};
use bobbin_shard::transactions::Outcomes;
use bobbin_shard::{Census, FollowerLag, Hottest};
use bobbin_storage::Latencies;
use bobbin_storage::env::Space;

use super::requests::{Tally, fails_transaction};
use super::snapshot::NodeView;
use super::{Dropped, Snapshot, Stage, denials};

/// All of one metric's samples, each with the values of its labels.
pub(super) struct Series(pub Vec<(Vec<String>, Value)>);

pub(super) enum Value {
    Count(u64),
    Real(f64),
    Latencies(Box<Latencies>),
}

impl From<u64> for Value {
    fn from(count: u64) -> Value {
        Value::Count(count)
    }
}

impl From<Duration> for Value {
    fn from(time: Duration) -> Value {
        Value::Real(time.as_secs_f64())
    }
}

impl From<Latencies> for Value {
    fn from(latencies: Latencies) -> Value {
        Value::Latencies(latencies.into())
    }
}

impl<L: ToString, V: Into<Value>, const N: usize> FromIterator<([L; N], V)> for Series {
    fn from_iter<I: IntoIterator<Item = ([L; N], V)>>(samples: I) -> Series {
        let sample = |(labels, value): ([L; N], V)| (labels.iter().map(L::to_string).collect(), value.into());
        Series(samples.into_iter().map(sample).collect())
    }
}

#[derive(Debug)]
pub(super) struct Scrape {
    pub shards: Vec<Snapshot>,
    pub node: NodeView,
    pub lag: lag::Report,
    apis: BTreeMap<ApiKey, Tally>,
}

impl Scrape {
    pub fn new(shards: Vec<Snapshot>) -> Scrape {
        let mut apis = BTreeMap::<_, Tally>::new();
        for shard in &shards {
            shard.counters.requests.for_each(|api, tally| apis.entry(api).or_default().merge(tally));
        }
        let node = shards.first().map(|first| first.node.clone()).unwrap_or_default();
        Scrape { lag: lag::Report::merge(shards.iter().map(|shard| &*shard.lag)), node, apis, shards }
    }

    pub fn identity(&self) -> Series {
        let NodeView { id, image, .. } = &self.node;
        [([&id.to_string(), image.cluster_id.as_str(), env!("CARGO_PKG_VERSION")], 1)].into_iter().collect()
    }

    pub fn brokers(&self, is_counted: fn(Standing) -> bool) -> u64 {
        self.node.image.nodes().filter(|node| is_counted(node.standing)).count() as u64
    }

    /// Of the whole cluster.
    pub fn partitions(&self, is_counted: fn(&Partition) -> bool) -> u64 {
        self.node.image.topics().flat_map(|topic| &topic.partitions).filter(|it| is_counted(it)).count() as u64
    }

    pub fn by_api<V: Into<Value>>(&self, read: fn(&Tally) -> V) -> Series {
        self.apis.iter().map(|(api, tally)| ([api], read(tally))).collect()
    }

    pub fn stages(&self) -> Series {
        let of_api = self.apis.iter().flat_map(|(api, tally)| {
            let stages = Stage::before_answer(*api).iter().chain(&[Stage::Send]);
            stages.map(|stage| ([api.name(), stage.name()], tally.stages[*stage as usize]))
        });
        of_api.collect()
    }

    pub fn errors(&self) -> Series {
        self.each_error().map(|(api, error, count)| ([api.to_string(), error.to_string()], count)).collect()
    }

    pub fn transaction_errors(&self) -> u64 {
        self.each_error().filter(|(api, error, _)| fails_transaction(*api, *error)).map(|(.., count)| count).sum()
    }

    pub fn transactions(&self) -> Series {
        let sum = |read: fn(Outcomes) -> u64| self.shards.iter().map(|shard| read(shard.transactions)).sum::<u64>();
        Series::from_iter([
            (["committed"], sum(|it| it.committed)),
            (["aborted"], sum(|it| it.aborted)),
            (["timed_out"], sum(|it| it.timed_out)),
        ])
    }

    pub fn dropped_connections(&self) -> Series {
        let sum = |why| self.shards.iter().map(|it| it.counters.connections_dropped[why as usize].get()).sum::<u64>();
        Dropped::ALL.into_iter().map(|(why, name): (Dropped, _)| ([name], sum(why))).collect()
    }

    pub fn failed_logins(&self) -> Series {
        denials::failed_logins().map(|(mechanism, count)| ([mechanism], count)).collect()
    }

    pub fn by_follower(&self, read: fn(FollowerLag) -> u64) -> Series {
        let mut lags = BTreeMap::<NodeId, FollowerLag>::new();
        for (node, lag) in self.shards.iter().flat_map(|shard| &shard.census.lags) {
            lags.entry(*node).or_default().merge(*lag);
        }
        lags.into_iter().map(|(node, lag)| ([node], read(lag))).collect()
    }

    /// Each shard measures a disk at times of its own. The least room that one of them has found counts.
    pub fn by_dir(&self, read: fn(Space) -> u64) -> Series {
        let mut dirs = BTreeMap::<_, u64>::new();
        for (dir, space) in self.shards.iter().flat_map(|shard| &shard.disks) {
            let least = dirs.entry(dir.to_string_lossy()).or_insert(u64::MAX);
            *least = read(*space).min(*least);
        }
        dirs.into_iter().map(|(dir, bytes)| ([dir], bytes)).collect()
    }

    pub fn hottest(&self) -> Series {
        let of = |direction: &'static str, read: fn(&Census) -> &Hottest| {
            let mut all = Hottest::default();
            for hot in self.shards.iter().flat_map(|shard| &read(&shard.census).0) {
                all.consider(&hot.topic, hot.index, hot.bytes_per_second);
            }
            all.0.into_iter().map(move |hot| {
                let labels = [hot.topic.to_string(), hot.index.to_string(), direction.to_owned()];
                (labels, hot.bytes_per_second.ceil() as u64)
            })
        };
        of("in", |census| &census.hottest_in).chain(of("out", |census| &census.hottest_out)).collect()
    }

    pub fn by_group_and_topic<V: Into<Value>>(&self, read: fn(&TopicLag) -> V) -> Series {
        self.lag.topics.iter().map(|lag| ([&lag.group, &lag.topic], read(lag))).collect()
    }

    fn each_error(&self) -> impl Iterator<Item = (ApiKey, ErrorCode, u64)> {
        let apis = self.apis.iter();
        apis.flat_map(|(api, tally)| tally.errors.iter().map(|(code, count)| (*api, ErrorCode(*code), *count)))
    }
}
