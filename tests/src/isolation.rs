//! What a consumer sees of transactions: committed records, markers and stable offsets.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use bobbin_protocol::batch::{BatchHeader, Marker, batches, for_each_record};
use bobbin_protocol::messages::fetch_response::PartitionData;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use bobbin_protocol::messages::{FetchRequest, FetchResponse, OffsetFetchRequest};
use bobbin_protocol::{ErrorCode, Str};
use bytes::Bytes;

use crate::TestTopic;
use crate::records::{FETCH_VERSION, fetch_request};
use crate::router::{Router, To, result};

pub const READ_UNCOMMITTED: i8 = 0;
pub const READ_COMMITTED: i8 = 1;

/// Reads one partition at its leader.
#[derive(Clone, Copy)]
pub struct TestReader<'a> {
    pub router: Router,
    pub topic: &'a TestTopic,
    pub partition: i32,
}

impl TestReader<'_> {
    pub fn request(self, offset: i64, isolation_level: i8) -> FetchRequest {
        FetchRequest { isolation_level, ..fetch_request(self.topic, self.partition, offset) }
    }

    /// The partition's answer, which must be no error.
    #[track_caller]
    pub fn send(self, request: &FetchRequest) -> PartitionData {
        let code = |answer: &FetchResponse| answer.responses[0].partitions[0].error_code;
        let mut answer = self.router.call(To::Leader(&self.topic.name, self.partition), request, FETCH_VERSION, code);
        assert_eq!(code(&answer), ErrorCode::NONE, "fetching {}-{}", self.topic.name, self.partition);
        answer.responses.remove(0).partitions.remove(0)
    }

    #[track_caller]
    pub fn fetch(self, offset: i64, isolation_level: i8) -> PartitionData {
        self.send(&self.request(offset, isolation_level))
    }

    /// The last stable offset and the high watermark.
    pub fn ends(self) -> (i64, i64) {
        let answer = self.fetch(0, READ_COMMITTED);
        (answer.last_stable_offset, answer.high_watermark)
    }

    /// The values that a `read_committed` consumer gets, from offset 0.
    pub fn committed(self) -> Vec<String> {
        self.committed_from(0)
    }

    pub fn committed_from(self, offset: i64) -> Vec<String> {
        self.walk(offset, READ_COMMITTED).iter().flat_map(committed_values).collect()
    }

    /// Every batch from offset 0 to the high watermark.
    pub fn batches(self) -> Vec<(BatchHeader, Bytes)> {
        self.walk(0, READ_UNCOMMITTED).iter().flat_map(batches_in).collect()
    }

    /// Each with its offset.
    pub fn markers(self) -> Vec<(i64, Marker)> {
        let marker =
            |(header, batch): (BatchHeader, Bytes)| Some((header.base_offset.0, Marker::parse(&header, &batch)?));
        self.batches().into_iter().filter_map(marker).collect()
    }

    /// Fetches until there is no more.
    fn walk(self, mut offset: i64, isolation_level: i8) -> Vec<PartitionData> {
        let mut answers = Vec::new();
        loop {
            let answer = self.fetch(offset, isolation_level);
            let Some((last, _)) = batches_in(&answer).pop() else { return answers };
            offset = last.last_offset().0 + 1;
            answers.push(answer);
        }
    }
}

/// Kafka may cut the last batch short: that one is left out.
pub fn batches_in(answer: &PartitionData) -> Vec<(BatchHeader, Bytes)> {
    let bytes = answer.records.clone().unwrap_or_default().into_bytes();
    batches(&bytes).map_while(Result::ok).map(|(header, batch)| (header, bytes.slice_ref(batch))).collect()
}

/// The first offset and the producer id of each aborted transaction that the answer lists, sorted.
pub fn aborted_in(answer: &PartitionData) -> Vec<(i64, i64)> {
    let listed = answer.aborted_transactions.iter().flatten();
    let mut aborted: Vec<_> = listed.map(|aborted| (aborted.first_offset, aborted.producer_id)).collect();
    aborted.sort_unstable();
    aborted
}

/// Filters one answer as clients do: a producer is passed over from a listed first offset to its next abort marker.
pub fn committed_values(answer: &PartitionData) -> Vec<String> {
    let mut listed = aborted_in(answer).into_iter().peekable();
    let (mut aborting, mut values) = (BTreeSet::new(), Vec::new());
    for (header, batch) in batches_in(answer) {
        while let Some((_, producer_id)) = listed.next_if(|(first, _)| *first <= header.last_offset().0) {
            aborting.insert(producer_id);
        }
        if Marker::parse(&header, &batch).is_some_and(|marker| !marker.is_commit) {
            aborting.remove(&header.producer_id);
        }
        if header.is_control() || (header.is_transactional() && aborting.contains(&header.producer_id)) {
            continue;
        }
        let walked = for_each_record(&batch, usize::MAX, |record| {
            values.push(String::from_utf8_lossy(record.value.unwrap_or_default()).into_owned());
            ControlFlow::Continue(())
        });
        walked.expect("a fetched batch's records");
    }
    values
}

/// A group's offset in one partition, or -1.
pub fn group_offset(group: &Str, reader: TestReader, require_stable: bool) -> Result<i64, ErrorCode> {
    let topic = OffsetFetchRequestTopic { name: reader.topic.name.clone(), partition_indexes: vec![reader.partition] };
    let request =
        OffsetFetchRequest { group_id: group.clone(), topics: Some(vec![topic]), require_stable, ..Default::default() };
    let answer = reader.router.call(To::Group(group), &request, 7, |answer| answer.error_code);
    let partition = &result(answer.error_code, &answer)?.topics[0].partitions[0];
    result(partition.error_code, partition.committed_offset)
}
