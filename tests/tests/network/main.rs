//! A real broker's sockets: zero-copy sends, busy polling, connections that move or stall, and what a request costs.

mod busy_poll;
mod costs;
mod crowds;
mod migration;
mod tuning;
mod zero_copy;

use bobbin_protocol::{Writer, frame};
use bobbin_tests::TestTopic;
use bobbin_tests::records::{PRODUCE_VERSION, produce_request};
use bytes::Bytes;

/// A value that shows both where it belongs and any byte out of place.
fn value(offset: i64, size_bytes: usize) -> Vec<u8> {
    let mut value = vec![0; size_bytes];
    fastrand::Rng::with_seed(offset as u64).fill(&mut value);
    value
}

/// A Produce request to partition 0 for each batch, as the bytes of one write.
fn burst(topic: &TestTopic, batches: impl Iterator<Item = Bytes>) -> Bytes {
    let mut writer = Writer::default();
    for (correlation_id, batch) in (0..).zip(batches) {
        frame::write_request(&mut writer, correlation_id, None, PRODUCE_VERSION, &produce_request(topic, 0, batch));
    }
    writer.into_bytes()
}
