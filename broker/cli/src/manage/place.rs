//! A place in a partition as a person names it, for `consume --from` and `group reset --to`.

use std::str::FromStr;
use std::time::SystemTime;

use bobbin_client::offsets::{self, At, Offsets};
use bobbin_client::{Cluster, Error, Topic, TopicPartition};
use bobbin_protocol::{ErrorCode, Offset};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Failure, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Start,
    End,
    Offset(Offset),
    /// So many offsets from where the reader stands.
    Shift(i64),
    TimeMs(i64),
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Place, &'static str> {
        let number =
            |number| if text.starts_with(['+', '-']) { Place::Shift(number) } else { Place::Offset(Offset(number)) };
        let time =
            || OffsetDateTime::parse(text, &Rfc3339).ok().map(|time| (time.unix_timestamp_nanos() / 1_000_000) as i64);
        let ago = || text::parse_duration(text).ok().map(|ago| now_ms() - ago.as_millis() as i64);
        match text {
            "start" | "earliest" => Ok(Place::Start),
            "end" | "latest" => Ok(Place::End),
            _ => text.parse().ok().map(number).or_else(|| time().or_else(ago).map(Place::TimeMs)).ok_or(
                "write start, end, an offset (1500), a shift (-10), an age (2h) or a time (2026-05-01T12:00:00Z)",
            ),
        }
    }
}

impl Place {
    /// The place in each partition that `ends` names, kept between its start and that end. A shift is from `standing`.
    pub fn find(self, cluster: &mut Cluster, ends: &Offsets, standing: &Offsets) -> Result<Offsets, Failure> {
        let partitions: Vec<_> = ends.keys().cloned().collect();
        let starts = of_all(cluster, &partitions, At::Start)?;
        let times = match self {
            Place::TimeMs(time_ms) => of_all(cluster, &partitions, At::Time(time_ms))?,
            _ => Offsets::new(),
        };
        let find = |partition: TopicPartition| {
            let (start, end) = (starts[&partition], ends[&partition]);
            let nowhere = || Failure::Failed(format!("{partition} has no committed offset to shift from"));
            let wanted = match self {
                Place::Start => start,
                Place::End => end,
                Place::Offset(offset) => offset,
                Place::Shift(by) => *standing.get(&partition).ok_or_else(nowhere)? + by,
                Place::TimeMs(_) => times[&partition],
            };
            Ok((partition, wanted.min(end).max(start)))
        };
        partitions.into_iter().map(find).collect()
    }
}

/// An offset for every one of the partitions: to pass over one that is offline would pass for success.
pub fn of_all(cluster: &mut Cluster, partitions: &[TopicPartition], at: At) -> Result<Offsets, Error> {
    cluster.retry(|cluster| {
        let found = offsets::list(cluster, partitions, at)?;
        match partitions.iter().find(|partition| !found.contains_key(partition)) {
            Some(missing) => Err(Error::refused(missing, ErrorCode::LEADER_NOT_AVAILABLE)),
            None => Ok(found),
        }
    })
}

/// The topic's partitions that have these indexes, or all if none is named.
pub fn choose(topic: &Topic, indexes: &[i32]) -> Result<Vec<TopicPartition>, Error> {
    if let Some(&absent) = indexes.iter().find(|&&index| topic.partition(index).is_none()) {
        return Err(Error::refused(TopicPartition::new(&topic.name, absent), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    }
    Ok(topic.partition_names().filter(|name| indexes.is_empty() || indexes.contains(&name.index)).collect())
}

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_makes_a_shift_and_a_time_needs_its_zone() {
        assert_eq!("15".parse(), Ok(Place::Offset(Offset(15))));
        assert_eq!(["+15", "-15"].map(str::parse), [Ok(Place::Shift(15)), Ok(Place::Shift(-15))]);
        assert_eq!("1970-01-01T01:00:02.5+01:00".parse(), Ok(Place::TimeMs(2500)));
        assert!("1970-01-01T01:00:02".parse::<Place>().is_err());
    }
}
