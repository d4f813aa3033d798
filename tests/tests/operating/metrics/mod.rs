//! Metrics, probes and the slow-request line tell what has happened to a node.

mod alone;
mod together;

use std::io::{Read, Write};
use std::net::TcpStream;

use bobbin_tests::{Node, wait_for};

use crate::monitoring::scrape::{Sample, Scrape};

type Labels<'a> = &'a [(&'a str, &'a str)];

/// Over the series of `bobbin_<name>` that have these labels. `None` if there is none.
fn sum_in(scrape: &Scrape, name: &str, labels: Labels) -> Option<f64> {
    let has = |sample: &Sample, (label, value): &(&str, &str)| sample.labels.get(*label).is_some_and(|it| it == value);
    let named = scrape.0.iter().filter(|sample| sample.name.strip_prefix("bobbin_") == Some(name));
    let chosen = named.filter(|sample| labels.iter().all(|label| has(sample, label)));
    chosen.map(|sample| sample.value).reduce(|sum, value| sum + value)
}

#[track_caller]
fn sum(node: &Node, name: &str, labels: Labels) -> f64 {
    sum_in(&Scrape::of(node), name, labels).unwrap_or_else(|| panic!("no {name} with {labels:?}"))
}

#[track_caller]
fn await_sum(node: &Node, name: &str, labels: Labels, wanted: f64) {
    let what = format!("{name} with {labels:?} to be {wanted}");
    wait_for(&what, || sum_in(&Scrape::of(node), name, labels).filter(|sum| *sum == wanted));
}

#[track_caller]
fn stage_seconds(node: &Node, api: &str, stage: &str) -> f64 {
    sum(node, "request_stage_seconds_sum", &[("api", api), ("stage", stage)])
}

/// The status and the body.
fn probe(node: &Node, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(node.admin_address()).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    format!("{} {}", head.split(' ').nth(1).unwrap(), body.trim_end())
}
