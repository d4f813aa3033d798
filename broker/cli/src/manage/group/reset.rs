//! `bobbin group reset`.

use std::collections::BTreeSet;

use bobbin_client::groups::{self, Position};
use bobbin_client::offsets::{At, Offsets};
use bobbin_client::{Cluster, TopicPartition};
use bobbin_protocol::ErrorCode;
use serde_json::{Value, json};

use crate::manage::place::{self, Place};
use crate::manage::text::{counted, or_dash};
use crate::manage::{Failure, Outcome, Session};

#[derive(clap::Args)]
pub struct Arguments {
    group: String,

    /// start, end, an offset (1500), a shift (-10, +10), an age (2h) or a time (2026-05-01T12:00:00Z)
    #[arg(long, value_name = "PLACE", allow_negative_numbers = true)]
    to: Place,

    /// Only this topic, or some of its partitions. May be repeated [default: wherever the group has an offset]
    #[arg(short, long = "topic", value_name = "TOPIC[:0,1]", value_parser = parse_selection)]
    topics: Vec<(String, Vec<i32>)>,

    /// Commit the new offsets
    #[arg(long)]
    apply: bool,
}

pub fn run(cluster: &mut Cluster, arguments: &Arguments, session: &Session) -> Outcome {
    let Arguments { group, to, topics, apply } = arguments;
    let old = committed(cluster, arguments)?;
    let mut partitions = if topics.is_empty() { old.keys().cloned().collect() } else { BTreeSet::new() };
    for (topic, indexes) in topics {
        partitions.extend(place::choose(&cluster.topic(topic)?, indexes)?);
    }
    if partitions.is_empty() {
        return Err(Failure::Failed(format!("group {group} has no offsets; name a topic with --topic")));
    }
    let ends = place::of_all(cluster, &Vec::from_iter(partitions), At::End)?;
    let new = to.find(cluster, &ends, &old)?;
    if *apply {
        groups::commit(cluster, group, &new)?;
    }
    let figures =
        |name: &TopicPartition| (old.get(name).map(|offset| offset.0), new[name].0, (ends[name] - new[name]).max(0));
    let value = |name: &TopicPartition| {
        let (old, new, lag) = figures(name);
        json!({ "topic": name.topic, "partition": name.index, "old_offset": old, "new_offset": new, "lag": lag })
    };
    let cells = |name: &TopicPartition| {
        let (old, new, lag) = figures(name);
        [name.topic.clone(), name.index.to_string(), or_dash(old), new.to_string(), lag.to_string()]
    };
    let values: Value = new.keys().map(value).collect();
    session.show(&json!({ "group": group, "changed": apply, "partitions": values }), |page| {
        page.table(["TOPIC", "PARTITION", "OLD", "NEW", "LAG"], new.keys().map(cells));
        page.line("");
        page.line(if *apply {
            "Committed these offsets."
        } else {
            "Nothing has changed. Add --apply to commit these offsets."
        });
    })
}

/// A group that does not exist has none, which lets a new one be given a place to start.
fn committed(cluster: &mut Cluster, arguments: &Arguments) -> Result<Offsets, Failure> {
    let group = match groups::describe(cluster, &arguments.group) {
        Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) && !arguments.topics.is_empty() => {
            return Ok(Offsets::new());
        }
        group => group?,
    };
    if arguments.apply && !group.members.is_empty() {
        let members = counted(group.members.len(), "member");
        return Err(Failure::Failed(format!("group {} has {members}; stop its consumers first", group.id)));
    }
    let offset = |position: Position| Some((position.partition, position.committed?));
    Ok(group.positions.into_iter().filter_map(offset).collect())
}

fn parse_selection(text: &str) -> Result<(String, Vec<i32>), &'static str> {
    let Some((topic, indexes)) = text.split_once(':') else { return Ok((text.to_owned(), Vec::new())) };
    let indexes = indexes.split(',').map(str::parse).collect::<Result<_, _>>();
    Ok((topic.to_owned(), indexes.map_err(|_| "write it as orders, or as orders:0,1")?))
}
