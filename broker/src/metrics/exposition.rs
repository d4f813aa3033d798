//! Writes snapshots in the OpenMetrics text format.

use std::fmt;
use std::sync::Mutex;

use bobbin_storage::Latencies;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::Snapshot;
use super::scrape::{Scrape, Value};
use super::table;

const MICROSECONDS_PER_SECOND: f64 = 1e6;

pub fn render(snapshots: Vec<Snapshot>) -> String {
    let mut registry = Registry::with_prefix("bobbin");
    registry.register_collector(Box::new(Page(Mutex::new(Scrape::new(snapshots)))));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("writing to a string cannot fail");
    page
}

/// A collector must be `Sync`, which a snapshot's cells are not.
#[derive(Debug)]
struct Page(Mutex<Scrape>);

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let scrape = self.0.lock().map_err(|_| fmt::Error)?;
        for metric in table::metrics() {
            let mut family = encoder.encode_descriptor(metric.name, metric.help, None, metric.kind)?;
            for (values, value) in (metric.read)(&scrape).0 {
                debug_assert_eq!(values.len(), metric.labels.len(), "the labels of {}", metric.name);
                let labels: Vec<_> = metric.labels.iter().copied().zip(values).collect();
                match labels.is_empty() {
                    true => encode(&mut family, metric.kind, value)?,
                    false => encode(&mut family.encode_family(&labels)?, metric.kind, value)?,
                }
            }
        }
        Ok(())
    }
}

fn encode(encoder: &mut MetricEncoder, kind: MetricType, value: Value) -> fmt::Result {
    match (kind, value) {
        (_, Value::Latencies(latencies)) => encode_histogram(encoder, &latencies),
        (MetricType::Counter, Value::Count(count)) => encoder.encode_counter::<NoLabelSet, _, u64>(&count, None),
        (MetricType::Counter, Value::Real(real)) => encoder.encode_counter::<NoLabelSet, _, f64>(&real, None),
        // The encoder would fail the whole page over a larger one.
        (_, Value::Count(count)) => encoder.encode_gauge(&i64::try_from(count).unwrap_or(i64::MAX)),
        (_, Value::Real(real)) => encoder.encode_gauge(&real),
    }
}

fn encode_histogram(encoder: &mut MetricEncoder, latencies: &Latencies) -> fmt::Result {
    let seconds = |microseconds: u64| microseconds as f64 / MICROSECONDS_PER_SECOND;
    let bounds = Latencies::BOUNDS_US.into_iter().map(seconds).chain([f64::INFINITY]);
    let buckets: Vec<_> = bounds.zip(latencies.buckets).collect();
    encoder.encode_histogram::<NoLabelSet>(seconds(latencies.sum_us), latencies.count(), &buckets, None)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use bobbin_protocol::{ApiKey, ErrorCode, ShardId};
    use bobbin_shard::groups::lag::{Report, TopicLag};

    use super::*;
    use crate::metrics::{Timing, Waits};

    fn assert_lines(page: &str, lines: &[&str]) {
        lines.iter().for_each(|line| assert!(page.lines().any(|found| found == *line), "no {line} in:\n{page}"));
    }

    #[test]
    fn requests_are_merged_and_the_rest_is_by_shard() {
        let shards = [0, 1].map(|id| Snapshot { shard: ShardId(id), ..Snapshot::default() });
        let answer = |shard: usize, api, took| {
            let timing = Timing::new(api, Duration::ZERO, Duration::ZERO, took, Waits::None);
            shards[shard].counters.requests.answered(&timing, &[ErrorCode::PRODUCER_FENCED]);
        };
        answer(0, ApiKey::END_TXN, Duration::from_micros(100));
        answer(1, ApiKey::END_TXN, Duration::from_secs(100));
        answer(1, ApiKey(-7), Duration::ZERO);
        shards[1].counters.connections_opened.add(3);
        shards[1].counters.connections_closed.add(1);
        let page = render(shards.into());
        let lines = [
            r#"bobbin_requests_total{api="EndTxn"} 2"#,
            r#"bobbin_request_errors_total{api="EndTxn",error="PRODUCER_FENCED"} 2"#,
            r#"bobbin_request_duration_seconds_sum{api="EndTxn"} 100.0001"#,
            r#"bobbin_request_duration_seconds_bucket{le="0.0001",api="EndTxn"} 1"#,
            r#"bobbin_request_duration_seconds_bucket{le="60.0",api="EndTxn"} 1"#,
            r#"bobbin_request_duration_seconds_bucket{le="+Inf",api="EndTxn"} 2"#,
            r#"bobbin_request_stage_seconds_sum{api="EndTxn",stage="work"} 100.0001"#,
            r#"bobbin_connections{shard="0"} 0"#,
            r#"bobbin_connections{shard="1"} 2"#,
            "bobbin_transaction_errors_total 2",
            "bobbin_active_controller 0",
        ];
        assert_lines(&page, &lines);
        assert_eq!(page.matches("bobbin_requests_total{").count(), 1);
    }

    #[test]
    fn no_name_or_number_from_a_client_breaks_the_page() {
        let lag = TopicLag { group: "a\"} 1\n\\".into(), topic: "t".into(), records: u64::MAX, ..TopicLag::default() };
        let lag = Arc::new(Report { topics: vec![lag], ..Report::default() });
        let line = r#"bobbin_group_lag_records{group="a\"} 1\n\\",topic="t"} 9223372036854775807"#;
        assert_lines(&render(vec![Snapshot { lag, ..Snapshot::default() }]), &[line]);
    }
}
