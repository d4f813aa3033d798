use super::*;

const ID: i64 = 7;

/// Two records, so sequences go up in twos.
fn batch(producer_epoch: i16, base_sequence: i32) -> BatchHeader {
    BatchHeader { producer_id: ID, producer_epoch, base_sequence, last_offset_delta: 1, ..BatchHeader::default() }
}

/// The nth batch is at offset 10n and time 100n.
fn after(batches: impl IntoIterator<Item = BatchHeader>) -> Producers {
    let mut producers = Producers::default();
    for (n, batch) in (0..).zip(batches) {
        assert_eq!(producers.check(&batch), Ok(Verdict::Append));
        producers.record(&BatchHeader { base_offset: Offset(10 * n), max_timestamp: 100 * n, ..batch }, 100 * n);
    }
    producers
}

fn repeat(n: i64) -> Result<Verdict, SequenceError> {
    Ok(Verdict::Repeat { base_offset: Offset(10 * n), end_offset: Offset(10 * n + 2), timestamp: 100 * n })
}

fn out_of_order(expected: i32, received: i32) -> Result<Verdict, SequenceError> {
    Err(SequenceError::OutOfOrder { producer_id: ID, expected, received })
}

fn encoded(producers: &Producers) -> Vec<u8> {
    let mut bytes = Vec::new();
    producers.encode(&mut bytes);
    bytes
}

#[test]
fn batches_without_a_producer_leave_no_state() {
    assert!(after([BatchHeader::default(); 2]).is_empty());
}

#[test]
fn the_last_five_batches_are_recognised() {
    let producers = after((0..6).map(|n| batch(0, 2 * n)));
    for n in 1..6 {
        assert_eq!(producers.check(&batch(0, 2 * n)), repeat(n.into()));
    }
    assert_eq!(producers.check(&batch(0, 0)), out_of_order(12, 0));
}

#[test]
fn a_gap_or_an_overlap_is_out_of_order() {
    let producers = after([batch(0, 40)]);
    assert_eq!(producers.check(&batch(0, 43)), out_of_order(42, 43));
    assert_eq!(producers.check(&batch(0, 41)), out_of_order(42, 41));
    assert_eq!(producers.check(&BatchHeader { last_offset_delta: 2, ..batch(0, 40) }), out_of_order(42, 40));
}

#[test]
fn sequences_wrap_between_batches_and_inside_one() {
    assert_eq!(after([batch(0, i32::MAX - 1), batch(0, 0)]).check(&batch(0, i32::MAX - 1)), repeat(0));
    assert_eq!(after([batch(0, i32::MAX), batch(0, 1)]).check(&batch(0, i32::MAX)), repeat(0));
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    assert_eq!(after([batch(0, 0)]).check(&batch(1, 2)), out_of_order(0, 2));
    let producers = after([batch(0, 0), batch(0, 2), batch(3, 0)]);
    assert_eq!(producers.check(&batch(3, 2)), Ok(Verdict::Append));
    let stale = SequenceError::StaleEpoch { producer_id: ID, current: 3, received: 0 };
    assert_eq!(producers.check(&batch(0, 2)), Err(stale));
}

#[test]
fn a_marker_takes_no_sequence_but_may_raise_the_epoch() {
    let marker = |epoch| BatchHeader { attributes: 0x30, last_offset_delta: 0, ..batch(epoch, -1) };
    assert_eq!(after([batch(0, 0), marker(0)]).check(&batch(0, 2)), Ok(Verdict::Append));
    assert_eq!(after([batch(0, 0), marker(1)]).check(&batch(1, 2)), out_of_order(0, 2));
}

#[test]
fn expiry_counts_from_the_last_write() {
    let mut producers = after([batch(0, 0), batch(0, 2)]);
    producers.expire(1099, 1000, |_| false);
    assert_eq!(producers.check(&batch(0, 0)), repeat(0));
    producers.expire(1100, 1000, |_| false);
    assert_eq!(producers.check(&batch(0, 0)), Ok(Verdict::Append));
}

#[test]
fn a_truncated_batch_may_be_sent_again() {
    let mut producers = after([batch(0, 0), batch(0, 2), batch(0, 4)]);
    producers.truncate(Offset(12));
    assert_eq!(producers.check(&batch(0, 2)), repeat(1));
    assert_eq!(producers.check(&batch(0, 4)), Ok(Verdict::Append));
    producers.truncate(Offset(0));
    assert!(producers.is_empty());
}

#[test]
fn a_producer_that_lost_all_its_batches_goes_on_with_the_first_of_them() {
    let mut producers = after([batch(1, 6), batch(1, 8)]);
    assert!(producers.with_nothing_before(Offset(2)).is_empty());
    let place = producers.with_nothing_before(Offset(0))[&ID];
    producers.truncate(Offset(0));
    producers.resume(ID, place, 0);
    let producers = Producers::decode(&encoded(&producers)).unwrap();
    let verdicts = [4, 6, 8].map(|sequence| producers.check(&batch(1, sequence)));
    assert_eq!(verdicts, [out_of_order(6, 4), Ok(Verdict::Append), out_of_order(6, 8)]);
}

#[test]
fn all_state_survives_encoding() {
    let other = BatchHeader { producer_id: 0, ..batch(2, 9) };
    for producers in [Producers::default(), after((0..7).map(|n| batch(1, 2 * n)).chain([other]))] {
        assert_eq!(Producers::decode(&encoded(&producers)), Some(producers));
    }
}

#[test]
fn decoding_refuses_what_encoding_cannot_write() {
    let good = encoded(&after((0..5).map(|n| batch(0, 2 * n))));
    assert!((1..good.len()).all(|length| Producers::decode(&good[..length]).is_none()));
    assert_eq!(Producers::decode(&good.repeat(2)), None);
    let mut six_batches = [&good[..], &[0; 24]].concat();
    six_batches[22] = 6;
    assert_eq!(Producers::decode(&six_batches), None);
    let mut negative_delta = good;
    *negative_delta.last_mut().unwrap() = 0x80;
    assert_eq!(Producers::decode(&negative_delta), None);
}
