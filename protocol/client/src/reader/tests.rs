use bobbin_protocol::LeaderEpoch;
use bobbin_protocol::batch::{BatchBuilder, Compression, ProducerRef};
use bytes::Bytes;

use super::*;

fn records(count: usize, producer: Option<i64>) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.in_transaction(producer.map(|id| ProducerRef { id, epoch: 0 }));
    for _ in 0..count {
        builder.push(0, None, Some(b"value"), &[]);
    }
    builder.finish()
}

fn marker(id: i64, is_commit: bool) -> Bytes {
    Marker { producer: ProducerRef { id, epoch: 0 }, coordinator_epoch: 0, is_commit }.to_batch(0)
}

fn log(batches: &[(i64, Bytes)]) -> Vec<u8> {
    let stamped = |(offset, batch): &(i64, Bytes)| {
        let mut batch = batch.to_vec();
        batch::stamp(&mut batch, Offset(*offset), LeaderEpoch(0));
        batch
    };
    batches.iter().flat_map(stamped).collect()
}

fn read(cursor: &mut Cursor, log: &[u8], aborted: &[(i64, i64)], most: usize) -> Result<Vec<i64>, BatchError> {
    let aborted = aborted.iter().map(|&(producer_id, first_offset)| AbortedTransaction { producer_id, first_offset });
    let records = Some(Bytes::copy_from_slice(log).into());
    let data = PartitionData { records, aborted_transactions: Some(aborted.collect()), ..Default::default() };
    let mut seen = Vec::new();
    let mut visit = |record: Record<'_>| {
        seen.push(record.offset.0);
        if seen.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    cursor.read(data, usize::MAX, &mut visit).map(|_| seen)
}

#[test]
fn only_the_aborted_transaction_of_a_producer_is_hidden() {
    let log = log(&[
        (0, records(1, Some(7))),
        (1, marker(7, true)),
        (2, records(2, Some(7))),
        (4, records(1, Some(8))),
        (5, marker(7, false)),
        (6, records(1, Some(7))),
        (7, marker(8, true)),
    ]);
    let mut cursor = Cursor { next: Offset(0), until: Some(Offset(8)) };
    assert_eq!(read(&mut cursor, &log, &[(7, 2)], usize::MAX), Ok(vec![0, 4, 6]));
    assert!(cursor.is_finished());
}

#[test]
fn reading_starts_stops_and_resumes_inside_a_batch() {
    let log = log(&[(10, records(6, None))]);
    let mut cursor = Cursor { next: Offset(11), until: Some(Offset(15)) };
    assert_eq!(read(&mut cursor, &log, &[], 2), Ok(vec![11, 12]));
    assert_eq!(read(&mut cursor, &log, &[], usize::MAX), Ok(vec![13, 14]));
}

#[test]
fn a_batch_that_is_cut_short_waits_and_a_damaged_one_is_an_error() {
    let mut log = log(&[(0, records(1, None)), (1, records(1, None))]);
    let mut cursor = Cursor { next: Offset(0), until: None };
    assert_eq!(read(&mut cursor, &log[..log.len() - 1], &[], usize::MAX), Ok(vec![0]));
    *log.last_mut().unwrap() ^= 1;
    assert!(matches!(read(&mut cursor, &log, &[], usize::MAX), Err(BatchError::Crc { .. })));
    assert_eq!(cursor.next, Offset(1));
}
