//! One group's offsets, committed and pending, and the requests that read and write them.

mod commit;
mod delete;
mod fetch;
mod store;
mod transactional;

use bobbin_protocol::{ErrorCode, TopicId, Uuid};

pub(crate) use commit::Commit;
pub use commit::refuse_commit;
pub(crate) use delete::delete;
pub(crate) use fetch::fetch;
pub(crate) use store::Offsets;
pub use transactional::refuse_txn_commit;
pub(crate) use transactional::{OpenTransactions, as_plain_commit, as_txn_response};

use crate::catalog::{Catalog, TopicFacts};

/// From this version, OffsetCommit and OffsetFetch name a topic by its id.
const TOPIC_ID_VERSION: i16 = 10;

fn resolve<'a>(catalog: &'a impl Catalog, version: i16, name: &str, id: Uuid) -> Result<TopicFacts<'a>, ErrorCode> {
    if version >= TOPIC_ID_VERSION {
        catalog.by_id(TopicId(id)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    } else {
        catalog.by_name(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}
