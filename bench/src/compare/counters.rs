//! Reads Bobbin's /metrics.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_PAGE_BYTES: u64 = 256 << 20;

/// The pages of some nodes at one moment.
#[derive(Default)]
pub struct Counters(String);

impl Counters {
    pub fn fetch<'a>(addresses: impl Iterator<Item = &'a str>) -> Result<Self> {
        addresses.map(|address| page(address, "/metrics")).collect::<Result<_>>().map(Self)
    }

    /// Over all nodes, shards or other labels. `None` if the broker has no such metric.
    pub fn sum(&self, name: &str) -> Option<f64> {
        let samples = self.0.lines().filter_map(|line| line.strip_prefix(name));
        let samples = samples.filter(|rest| rest.starts_with(['{', ' ']));
        samples.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).reduce(|sum, value| sum + value)
    }
}

pub fn page(address: &str, path: &str) -> Result<String> {
    get(address, path).with_context(|| format!("cannot read http://{address}{path}"))
}

fn get(address: &str, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    // An answer to HTTP/1.0 is never in chunks, and ends with the connection.
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut page = String::new();
    stream.take(LARGEST_PAGE_BYTES).read_to_string(&mut page)?;
    ensure!(page.split(' ').nth(1) == Some("200"), "the answer is {:?}", page.lines().next().unwrap_or(""));
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_summed_over_its_labels() {
        let page =
            Counters("# HELP a 9\na{shard=\"0\"} 2\na{shard=\"1\"} 3\na_total{shard=\"0\"} 7\nb 1.5\n".to_owned());
        assert_eq!([page.sum("a"), page.sum("b"), page.sum("c")], [Some(5.0), Some(1.5), None]);
    }
}
