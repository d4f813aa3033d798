//! What was measured, and on what: the machine, the subjects and the workloads.

use std::time::Duration;

use maud::{Markup, html};

use super::badge;
use crate::report::metric::{Unit, digits};
use crate::report::model::Report;
use crate::report::wording::{counted, grouped, row_name};
use crate::workload::{Keys, Payload, Rate, Workload};

pub fn limits(report: &Report) -> Markup {
    html! {
        @if !report.host.limits.is_empty() {
            aside {
                h2 { "The machine's limits" }
                p.faint { "Measured with no broker in the way." }
                dl { @for limit in &report.host.limits {
                    dt { (limit.name) }
                    dd { (digits(limit.value)) " " (limit.unit) }
                } }
            }
        }
    }
}

pub fn sections(report: &Report) -> Markup {
    html! {
        @if !report.host.facts.is_empty() {
            section { h2 { "Host" } (pairs(&report.host.facts)) }
        }
        @if !report.subjects.is_empty() {
            section { h2 { "Versions and settings" } (subjects(report)) }
        }
        @if report.rows.iter().any(|row| row.workload.is_some()) {
            section { h2 { "Workloads" } (workloads(report)) }
        }
    }
}

fn pairs(pairs: &[(String, String)]) -> Markup {
    html! { table.pairs { @for (name, value) in pairs { tr { th { (name) } td { (value) } } } } }
}

fn subjects(report: &Report) -> Markup {
    html! {
        div.scroll { table.subjects {
            thead { tr { th { "Subject" } th { "Version" } th { "Settings" } } }
            @for subject in &report.subjects {
                tr {
                    td { (badge(report, &subject.id)) small { (subject.id) } }
                    td { (subject.version) }
                    td { (settings(&subject.settings)) }
                }
            }
        } }
    }
}

fn settings(settings: &[(String, String)]) -> Markup {
    html! { @for (name, value) in settings { div { code { (name) "=" (value) } } } }
}

fn workloads(report: &Report) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for name in ["Row", "Topics", "Clients", "Records", "Requests", "Rate"] { th { (name) } } } }
            @for row in &report.rows {
                @if let Some(workload) = &row.workload {
                    tr {
                        td { (row_name(row)) small { (workload.name) } }
                        td { (topics(workload)) }
                        td { (clients(workload)) }
                        td { (records(workload)) }
                        td { (requests(workload)) }
                        td { (rate(workload)) }
                    }
                }
            }
        } }
    }
}

fn topics(workload: &Workload) -> Markup {
    html! {
        (workload.topics) " × " (counted(workload.partitions_per_topic, "partition"))
        @if workload.replication_factor > 0 { small { (counted(workload.replication_factor, "replica")) } }
        (settings(&workload.topic_configs))
    }
}

fn clients(workload: &Workload) -> Markup {
    html! {
        (counted(workload.producers, "producer")) " a topic"
        small { (counted(workload.subscriptions, "subscription")) " × " (counted(workload.consumers_per_subscription, "consumer")) }
    }
}

fn records(workload: &Workload) -> Markup {
    let payload = match &workload.payload {
        Payload::Random => "random".to_owned(),
        Payload::PartlyRandom { share, .. } => format!("{} random", Unit::Share.show(*share)),
        Payload::File(path) => format!("from {}", path.display()),
    };
    let keys = match workload.keys {
        Keys::None => "no keys".to_owned(),
        Keys::RoundRobin(keys) => format!("{} in turn", counted(keys, "key")),
        Keys::Random(keys) => format!("{} at random", counted(keys, "key")),
    };
    html! { (grouped(workload.record_bytes as u64)) " B, " (payload) small { (keys) } }
}

fn requests(workload: &Workload) -> Markup {
    html! {
        @if workload.rate != Rate::Full { "up to " }
        (counted(workload.records_per_batch, "record")) " a batch"
        small {
            (workload.batches_per_request) " a request, " (workload.in_flight) " in flight, acks="
            @if workload.acks == -1 { "all" } @else { (workload.acks) }
        }
    }
}

fn rate(workload: &Workload) -> Markup {
    let time = |duration: Duration| Unit::Seconds.show(duration.as_secs_f64());
    html! {
        @match workload.rate {
            Rate::Fixed(rate) => { (grouped(rate)) " records/s" }
            Rate::Full => { "full load" }
            Rate::Sustained { p99 } => { "the highest with a p99 within " (time(p99)) }
        }
        small { (time(workload.duration)) @if !workload.warm_up.is_zero() { ", after " (time(workload.warm_up)) " of warm-up" } }
        @if !workload.tick.is_zero() { small { "due together every " (time(workload.tick)) } }
        @if workload.backlog_bytes > 0 { small { "a backlog of " (Unit::Bytes.show(workload.backlog_bytes as f64)) } }
    }
}
