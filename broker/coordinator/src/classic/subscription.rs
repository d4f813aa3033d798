//! The topics that a group of consumers reads, whose offsets are neither deleted nor expired (KIP-496).

use std::collections::BTreeSet;

use bobbin_protocol::Str;
use bytes::{Buf, Bytes};

/// The one protocol type whose members' metadata a broker understands.
pub(crate) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

/// More than a node holds. A name costs far more in a set than on the wire, so the set needs a bound of its own.
const MAX_TOPICS: usize = 100_000;

/// Every topic that any of `subscriptions` names, or `None` if that cannot be told.
pub(super) fn topics_of(subscriptions: impl Iterator<Item = Bytes>) -> Option<BTreeSet<Str>> {
    let mut topics = BTreeSet::new();
    for subscription in subscriptions {
        add_topics(&subscription, &mut topics)?;
    }
    Some(topics)
}

/// Reads the fields of version 0, with which every later version begins.
fn add_topics(mut rest: &[u8], topics: &mut BTreeSet<Str>) -> Option<()> {
    rest.try_get_i16().ok().filter(|version| *version >= 0)?;
    for _ in 0..u32::try_from(rest.try_get_i32().ok()?).ok()? {
        let length = usize::try_from(rest.try_get_i16().ok()?).ok()?;
        let name = str::from_utf8(rest.split_off(..length)?).ok()?;
        if !topics.contains(name) {
            topics.insert(Str::copy_from(name));
        }
        if topics.len() > MAX_TOPICS {
            return None;
        }
    }
    let user_data_bytes = usize::try_from(rest.try_get_i32().ok()?).unwrap_or(0);
    (user_data_bytes <= rest.len()).then_some(())
}
