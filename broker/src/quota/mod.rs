//! Quotas by user and client id: on bytes produced and fetched, on time spent in requests, and on changed partitions.
//!
//! The node's [`Ledger`] has a [`Bucket`] for each quota and whoever shares it. A connection's [`Account`] finds its
//! buckets once, and each request gets a [`Meter`] that fills them. A client whose bucket overflows is answered at once,
//! told how long to hold back, and not read for that long (KIP-219).

mod bucket;
mod ledger;
mod meter;
mod mutations;
mod plan;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::ApiKey;
use bobbin_security::Principal;
use bobbin_shard::Shard;

pub(crate) use bucket::{Bucket, Rate};
pub(crate) use ledger::Ledger;
pub(crate) use meter::Meter;
pub(crate) use mutations::Excess;
use plan::Plan;
pub(crate) use plan::Window;

/// What quotas keep about one connection. It can be made anew, since all that is owed is in the ledger.
pub(crate) struct Account {
    ledger: Arc<Ledger>,
    /// That of the latest request, while the cluster has any quota.
    plan: RefCell<Option<Arc<Plan>>>,
}

impl Account {
    pub fn new(ledger: Arc<Ledger>) -> Account {
        Account { ledger, plan: RefCell::default() }
    }

    /// Whether a quota applied to the latest request. If so, ask for a pause before reading the next.
    #[inline]
    pub fn is_metered(&self) -> bool {
        self.plan.borrow().as_ref().is_some_and(|plan| plan.has_quota())
    }

    /// How long the connection must go unread, from `now` on.
    pub fn take_pause(&self, now: Duration) -> Option<Duration> {
        self.plan.borrow().as_ref()?.take_pause(now)
    }

    /// Begins to count a request of `size_bytes`.
    #[inline]
    pub fn meter(&self, shard: &Shard, user: &Principal, client_id: &str, key: ApiKey, size_bytes: usize) -> Meter {
        let image = shard.metadata.image();
        let mut plan = self.plan.borrow_mut();
        if image.quotas().is_empty() {
            *plan = None;
            return Meter::default();
        }
        let last = plan.take_if(|plan| !plan.is_for(image.quotas(), user, client_id));
        let plan = plan.get_or_insert_with(|| Plan::new(&self.ledger, shard, user, client_id, last.as_deref()));
        Meter::start(plan, shard, key, size_bytes)
    }
}
