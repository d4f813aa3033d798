//! What a record costs when both brokers encrypt.

use anyhow::Result;

use super::titled;
use crate::compare::bench::Bench;
use crate::compare::claims::versus;
use crate::compare::measure::measure;
use crate::compare::subject::Subject::{self, BobbinTls};
use crate::compare::workloads::timed_preset;
use crate::report::model::Metric::{RecordsPerCpuSecond, RecordsPerSecond};
use crate::report::model::Row;
use crate::report::model::Target::AtLeast;

pub fn tls(bench: &mut Bench) -> Result<Vec<Row>> {
    Ok(vec![run(bench, "keyed", 4.0)?, run(bench, "bulk", 2.0)?])
}

fn run(bench: &mut Bench, name: &str, least_ratio: f64) -> Result<Row> {
    let (title, workload) = (format!("TLS, {name}"), timed_preset(bench, name)?);
    let about = format!(
        "The {name} workload at full load, over TLS 1.3 with AES-256-GCM. The generator has as much to encrypt and \
         decrypt as the broker, so it may be what limits the rate."
    );
    let claim = |metric, target| versus(&title, metric, BobbinTls, &Subject::KAFKA_TLS, target);
    let claims = vec![claim(RecordsPerCpuSecond, Some(AtLeast(least_ratio))), claim(RecordsPerSecond, None)];
    let row = Row { claims, workload: Some(workload.clone()), ..titled(&format!("tls-{name}"), &title, &about) };
    Ok(bench.interleave(row, &Subject::TLS, |broker| measure(broker, &workload)))
}
