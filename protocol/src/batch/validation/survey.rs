//! Judges a batch's records: their framing, keys and timestamps.

use std::ops::{ControlFlow, RangeInclusive};

use super::{Rejection, Rules};
use crate::ErrorCode;
use crate::batch::record::{walk, walk_as_consumed};
use crate::batch::{BatchHeader, Record};

/// A record error is some twenty times the size of the smallest record, so listing all would multiply a request.
const MAX_RECORD_ERRORS: usize = 1000;
const NO_TIMESTAMP: i64 = -1;

/// What one pass over acceptable records found.
pub(super) struct Survey {
    pub max_timestamp: i64,
    /// Each record's offset is its index.
    pub numbered_in_order: bool,
}

impl Survey {
    pub fn of(header: &BatchHeader, plain: &[u8], rules: &Rules, now_ms: i64) -> Result<Survey, Rejection> {
        let mut survey = Survey { max_timestamp: NO_TIMESTAMP, numbered_in_order: true };
        let (mut min_timestamp, mut all_keyed) = (i64::MAX, true);
        // The hot loop only gathers extremes. Should they look wrong, a second pass finds the records at fault.
        walk(header, plain, |index, record| {
            survey.max_timestamp = survey.max_timestamp.max(record.timestamp);
            survey.numbered_in_order &= record.offset.0 == i64::from(index);
            min_timestamp = min_timestamp.min(record.timestamp);
            all_keyed &= record.key.is_some();
            ControlFlow::Continue(())
        })?;
        if header.is_log_append_time() {
            survey.max_timestamp = header.max_timestamp.max(NO_TIMESTAMP);
        }
        let window = timestamp_window(rules, now_ms);
        let timely = window.contains(&min_timestamp) && window.contains(&survey.max_timestamp);
        if !timely || header.is_log_append_time() || (rules.require_keys && !all_keyed) {
            check_each_record(header, plain, rules, &window)?;
        }
        Ok(survey)
    }
}

fn timestamp_window(rules: &Rules, now_ms: i64) -> RangeInclusive<i64> {
    if rules.log_append_time {
        return i64::MIN..=i64::MAX;
    }
    now_ms.saturating_sub(rules.timestamp_before_max_ms)..=now_ms.saturating_add(rules.timestamp_after_max_ms)
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    NoKey,
    Untimely,
    ClaimsAppendTime,
}

impl Fault {
    fn of(record: &Record<'_>, header: &BatchHeader, rules: &Rules, window: &RangeInclusive<i64>) -> Option<Fault> {
        if rules.require_keys && record.key.is_none() {
            Some(Fault::NoKey)
        } else if !rules.log_append_time && record.timestamp != NO_TIMESTAMP {
            (!window.contains(&record.timestamp)).then_some(Fault::Untimely)
        } else {
            header.is_log_append_time().then_some(Fault::ClaimsAppendTime)
        }
    }

    fn describe(self, record: &Record<'_>, window: &RangeInclusive<i64>) -> String {
        match self {
            Fault::NoKey => "Compacted topic cannot accept message without key.".to_owned(),
            Fault::Untimely => {
                let (timestamp, earliest, latest) = (record.timestamp, window.start(), window.end());
                format!("Timestamp {timestamp} is out of range: the topic accepts [{earliest}, {latest}].")
            }
            Fault::ClaimsAppendTime => "A producer may not set the timestamp type to LogAppendTime.".to_owned(),
        }
    }
}

#[cold]
fn check_each_record(
    header: &BatchHeader,
    plain: &[u8],
    rules: &Rules,
    window: &RangeInclusive<i64>,
) -> Result<(), Rejection> {
    let (mut record_errors, mut faults, mut code) = (Vec::new(), 0, ErrorCode::INVALID_RECORD);
    walk_as_consumed(header, plain, |index, record| {
        if let Some(fault) = Fault::of(&record, header, rules, window) {
            faults += 1;
            if fault != Fault::NoKey {
                code = ErrorCode::INVALID_TIMESTAMP;
            }
            if record_errors.len() < MAX_RECORD_ERRORS {
                record_errors.push((index, fault.describe(&record, window)));
            }
        }
        ControlFlow::Continue(())
    })?;
    let Some((index, first)) = record_errors.first() else {
        return Ok(());
    };
    let message = format!("{faults} of the batch's records were rejected, starting with record {index}: {first}");
    Err(Rejection { code, message: Some(message), record_errors })
}
