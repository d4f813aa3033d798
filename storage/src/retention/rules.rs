//! Which of a log's segments have outlived their retention. No I/O.

use bobbin_protocol::Offset;

use crate::config::Retention;
use crate::log::{Contents, Segment};

/// How many segments go from the front. That may be all, unless the active one is empty.
///
/// As in Kafka the rules apply in turn, by log start, by size and by time, and each stops at the first segment that it
/// keeps.
pub(super) fn outlived(
    contents: &Contents,
    retention: Option<Retention>,
    high_watermark: Offset,
    now_ms: i64,
) -> usize {
    let segments = &contents.segments;
    let ending_by = |offset: Offset| segments[1..].partition_point(|next| next.base <= offset);
    let active_may_go = contents.end <= high_watermark && contents.active().len > 0;
    let limit = if active_may_go { segments.len() } else { ending_by(high_watermark) };
    let mut count = ending_by(contents.start);
    if let Some(Retention { ms, bytes }) = retention {
        count += over_size(&segments[count..], bytes);
        count += segments[count..].iter().take_while(|segment| ms >= 0 && age_ms(segment, now_ms) > ms).count();
    }
    count.min(limit)
}

/// How many segments can go with at least `kept_bytes` left.
fn over_size(segments: &[Segment], kept_bytes: i64) -> usize {
    let Ok(kept_bytes) = u64::try_from(kept_bytes) else { return 0 };
    let mut left_bytes: u64 = segments.iter().map(|segment| segment.len).sum();
    let can_go = |segment: &&Segment| {
        left_bytes -= segment.len;
        left_bytes >= kept_bytes
    };
    segments.iter().take_while(can_go).count()
}

fn age_ms(segment: &Segment, now_ms: i64) -> i64 {
    now_ms.saturating_sub(segment.latest_ms())
}
