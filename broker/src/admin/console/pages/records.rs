//! The record browser. It reads as a `read_committed` consumer without a group does, and shows contents only as text.

use std::ops::{ControlFlow, Range};

use bobbin_client::offsets::{self, At};
use bobbin_client::{Error, Isolation, Reader, TopicPartition};
use bobbin_cluster::Operation;
use bobbin_protocol::batch::Record;
use bobbin_protocol::{ApiKey, ErrorCode, Offset};
use maud::{Markup, html};

use super::{gaps, topic_link};
use crate::admin::console::html::{Page, Section, button, format, href, table, tile};
use crate::admin::console::problem::Problem;
use crate::admin::console::visit::{Fields, Visit};

const RECORDS_ON_PAGE: usize = 25;
/// A first batch comes whole, whatever its size.
const FETCH_BYTES: usize = 256 << 10;
/// This memory is outside `memory.bytes`.
const MAX_DECOMPRESSED_BYTES: usize = 16 << 20;

/// How much of a record is shown.
#[derive(Clone, Copy)]
struct Cut {
    value_bytes: usize,
    /// Also of each header's name and value.
    key_bytes: usize,
    headers: usize,
}

const IN_LIST: Cut = Cut { value_bytes: 512, key_bytes: 128, headers: 4 };
const ALONE: Cut = Cut { value_bytes: 256 << 10, key_bytes: 4 << 10, headers: 64 };

pub fn records_href(topic: &str, index: i32, offset: Option<Offset>) -> String {
    let offset = offset.map(|offset| offset.to_string()).unwrap_or_default();
    href("records", &[("topic", topic), ("partition", &index.to_string()), ("offset", &offset)])
}

/// A partition that the visitor may read.
struct Log {
    partition: TopicPartition,
    partition_count: usize,
    /// Up to the first open transaction.
    offsets: Range<Offset>,
}

impl Log {
    fn open(visit: &mut Visit, fields: &Fields) -> Result<Log, Problem> {
        visit.require_records()?;
        let topic = visit.topic(fields.name("topic")?, Operation::Read, ApiKey::FETCH)?;
        let partition = TopicPartition::new(&topic.name, fields.number("partition")?.unwrap_or(0));
        if topic.partition(partition.index).is_none() {
            return Err(Problem::NotFound(format!("Topic {} has no partition {}.", partition.topic, partition.index)));
        }
        let mut offset = |at| {
            visit.read(|cluster| {
                let found = offsets::list(cluster, std::slice::from_ref(&partition), at)?.remove(&partition);
                found.ok_or_else(|| Error::refused(&partition, ErrorCode::LEADER_NOT_AVAILABLE))
            })
        };
        let offsets = offset(At::Start)?..offset(At::StableEnd)?;
        Ok(Log { partition, partition_count: topic.partitions.len(), offsets })
    }

    /// Until `each` breaks off, or the offsets end.
    fn read(
        &self,
        visit: &mut Visit,
        offsets: Range<Offset>,
        mut each: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<(), Problem> {
        let mut reader = Reader::new(Isolation::Committed);
        reader.limit_bytes(FETCH_BYTES, MAX_DECOMPRESSED_BYTES);
        reader.add(self.partition.clone(), offsets.start, Some(offsets.end));
        let mut flow = ControlFlow::Continue(());
        while flow.is_continue() && !reader.is_finished() {
            visit.read(|cluster| {
                reader.poll(cluster, |_, record| {
                    flow = each(&record);
                    flow
                })
            })?;
        }
        Ok(())
    }

    fn href(&self, offset: Option<Offset>) -> String {
        records_href(&self.partition.topic, self.partition.index, offset)
    }

    fn page_before(&self, offset: Offset) -> Offset {
        (offset + -(RECORDS_ON_PAGE as i64)).max(self.offsets.start)
    }
}

/// Without an offset, the newest.
pub fn records(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    let asked = fields.number("offset")?.map(Offset);
    let log = Log::open(visit, fields)?;
    let Range { start, end } = log.offsets;
    let from = asked.map_or(log.page_before(end), |asked| asked.min(end).max(start));
    let (mut rows, mut next) = (Vec::new(), from);
    let outcome = log.read(visit, from..end, |record| {
        rows.push(row(&log.partition, record));
        next = record.offset + 1;
        if rows.len() < RECORDS_ON_PAGE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let problem = match outcome {
        // A batch that is too large to show must not bar the way to those after it.
        Err(Problem::Cluster(Error::Unreadable { offset, .. })) => {
            next = offset + 1;
            outcome.err()
        }
        Err(problem) if rows.is_empty() => return Err(problem),
        outcome => outcome.err(),
    };
    let has_more = next < end && (rows.len() == RECORDS_ON_PAGE || problem.is_some());
    let body = html! {
        .bar {
            h1 { (topic_link(&log.partition.topic)) span.faint { " partition " (log.partition.index) } }
            (picker(&log, asked))
        }
        (gaps(problem.as_ref()))
        (navigation(&log, from, has_more.then_some(next)))
        (table(&["#Offset", "Time (UTC)", "Key", "Value"], rows, "No records here."))
    };
    Ok(Page::new(Section::Topics, &log.partition.to_string(), body))
}

fn picker(log: &Log, offset: Option<Offset>) -> Markup {
    let (partition, last) = (&log.partition, log.partition_count.saturating_sub(1));
    html! {
        form action="records" {
            input type="hidden" name="topic" value=(partition.topic);
            label { "Partition " input type="number" name="partition" min="0" max=(last) value=(partition.index); }
            label { "Offset " input type="number" name="offset" min="0" placeholder="newest" value=[offset]; }
            button { "Show" }
        }
    }
}

fn navigation(log: &Log, from: Offset, next: Option<Offset>) -> Markup {
    let Range { start, end } = log.offsets;
    html! {
        .bar {
            span.faint { "The log runs from " (format::count(start.0)) " up to " (format::count(end.0)) "." }
            div {
                (button("Oldest", (from > start).then(|| log.href(Some(start)))))
                (button("Older", (from > start).then(|| log.href(Some(log.page_before(from))))))
                (button("Newer", next.map(|next| log.href(Some(next)))))
                (button("Newest", Some(log.href(None))))
            }
        }
    }
}

fn row(partition: &TopicPartition, record: &Record) -> Markup {
    let (index, offset) = (partition.index.to_string(), record.offset.to_string());
    let alone = href("record", &[("topic", &partition.topic), ("partition", &index), ("offset", &offset)]);
    html! {
        td.number.tight { a href=(alone) { (format::count(record.offset.0)) } }
        td.tight.faint { (format::timestamp(record.timestamp)) }
        td.name { (contents(record.key, IN_LIST.key_bytes)) }
        td.value { (contents(record.value, IN_LIST.value_bytes)) (headers(record, IN_LIST)) }
    }
}

pub fn record(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    let offset = fields.number("offset")?.map(Offset);
    let offset = offset.ok_or_else(|| Problem::BadRequest("The address lacks the field \"offset\".".to_owned()))?;
    let (log, mut found) = (Log::open(visit, fields)?, None);
    if log.offsets.contains(&offset) {
        log.read(visit, offset..offset + 1, |record| {
            found = Some(details(record));
            ControlFlow::Break(())
        })?;
    }
    let partition = &log.partition;
    let found =
        found.ok_or_else(|| Problem::NotFound(format!("{partition} has no record to read at offset {offset}.")))?;
    let body = html! {
        .bar {
            h1 {
                (topic_link(&partition.topic))
                span.faint { " partition " (partition.index) ", offset " (format::count(offset.0)) }
            }
            (button("Records from here", Some(log.href(Some(offset)))))
        }
        (found)
    };
    Ok(Page::new(Section::Topics, &format!("{partition} at {offset}"), body))
}

fn details(record: &Record) -> Markup {
    let size = |bytes: Option<&[u8]>| bytes.map_or("null".to_owned(), |bytes| format::bytes(bytes.len() as f64));
    html! {
        dl.tiles {
            (tile("Time (UTC)", format::timestamp(record.timestamp)))
            (tile("Key", size(record.key)))
            (tile("Value", size(record.value)))
        }
        h2 { "Key" }
        .card { (contents(record.key, ALONE.key_bytes)) }
        h2 { "Value" }
        .card { (contents(record.value, ALONE.value_bytes)) }
        @if record.headers.len() > 0 { h2 { "Headers" } .card { (headers(record, ALONE)) } }
    }
}

/// A parser drops a line break that comes straight after `pre`, but not one inside `code`.
fn contents(bytes: Option<&[u8]>, max_bytes: usize) -> Markup {
    html! {
        @match bytes {
            None => i.faint { "null" },
            Some([]) => i.faint { "empty" },
            Some(bytes) => pre { code { (format::visible(bytes, max_bytes)) } },
        }
    }
}

fn headers(record: &Record, cut: Cut) -> Markup {
    let text = |bytes| format::visible(bytes, cut.key_bytes);
    let left_out = record.headers.len().saturating_sub(cut.headers);
    html! {
        @for (name, value) in record.headers.clone().take(cut.headers) {
            div { code.faint {
                (text(name)) ": " @if let Some(value) = value { (text(value)) } @else { i { "null" } }
            } }
        }
        @if left_out > 0 { i.faint { "and " (format::count(left_out)) " more" } }
    }
}
