//! Fetches that wait on a shard for one of their partitions to change.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bobbin_protocol::{Offset, ShardId};
use rustc_hash::FxHashMap;

use super::{Answer, Found, Limits, Want, owner};
use crate::Shard;
use crate::partitions::{Alarm, Watch};

/// The shard that asked, and its own number for the wait.
type Ticket = (ShardId, u64);

/// What the last read of a partition found.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    /// The log start and the high watermark. The last stable offset moves only with one of them.
    bounds: (Offset, Offset),
    size_bytes: usize,
}

impl Seen {
    pub fn of(found: &Found) -> Seen {
        Seen { bounds: (found.log_start, found.high_watermark), size_bytes: found.size_bytes() }
    }
}

/// The waits that other shards have started here. Those cannot be dropped from afar, so they are called off by ticket.
#[derive(Default)]
pub(crate) struct Parked {
    guests: RefCell<FxHashMap<Ticket, Rc<Alarm>>>,
    issued: Cell<u64>,
}

/// Reads `wants` on shard `at` once any bounds differ from those `seen`. Dropping the future ends the wait.
pub(super) fn read_after_change(
    shard: &Rc<Shard>,
    at: ShardId,
    wants: Arc<[Want]>,
    seen: Vec<Option<Seen>>,
    limits: Limits,
) -> impl Future<Output = Vec<Answer>> + use<> {
    let shard = shard.clone();
    async move {
        if at == shard.id {
            changed(&shard, &wants, &seen, &Rc::default()).await;
            forget(&shard, &wants, &seen);
            return owner::read(shard, wants, limits).await;
        }
        let issued = &shard.partitions.parked.issued;
        let ticket = (shard.id, issued.replace(issued.get() + 1));
        let mut guard = CallOff { shard: &shard, at, ticket: Some(ticket) };
        let answers = shard.peers.call(at, move |there| host(there, ticket, wants, seen, limits)).await;
        guard.ticket = None;
        answers
    }
}

fn host(
    shard: Rc<Shard>,
    ticket: Ticket,
    wants: Arc<[Want]>,
    seen: Vec<Option<Seen>>,
    limits: Limits,
) -> impl Future<Output = Vec<Answer>> {
    let alarm = Rc::<Alarm>::default();
    shard.partitions.parked.guests.borrow_mut().insert(ticket, alarm.clone());
    async move {
        changed(&shard, &wants, &seen, &alarm).await;
        let still_wanted = shard.partitions.parked.guests.borrow_mut().remove(&ticket).is_some();
        if !still_wanted {
            return Vec::new();
        }
        forget(&shard, &wants, &seen);
        owner::read(shard, wants, limits).await
    }
}

/// The next read replaces the last, whose records must not count twice in their partition's load.
fn forget(shard: &Shard, wants: &[Want], seen: &[Option<Seen>]) {
    for (want, seen) in wants.iter().zip(seen) {
        if let Some(seen) = seen.filter(|seen| seen.size_bytes > 0)
            && let Ok(partition) = shard.partitions.replica_at(want.route)
        {
            partition.fetched.take_back(seen.size_bytes);
        }
    }
}

async fn changed(shard: &Shard, wants: &[Want], seen: &[Option<Seen>], alarm: &Rc<Alarm>) {
    let watch = |(want, seen): (&Want, &Option<Seen>)| {
        let partition = shard.partitions.replica_at(want.route).ok()?;
        let bounds = (partition.log().start_offset(), partition.high_watermark());
        let unchanged = seen.is_some_and(|seen| seen.bounds == bounds) && partition.health().is_ok();
        unchanged.then(|| Watch::new(partition, alarm.clone()))
    };
    if let Some(_watches) = wants.iter().zip(seen).map(watch).collect::<Option<Vec<_>>>() {
        alarm.rung().await;
    }
}

struct CallOff<'a> {
    shard: &'a Shard,
    at: ShardId,
    ticket: Option<Ticket>,
}

impl Drop for CallOff<'_> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        self.shard.peers.tell(self.at, move |there| {
            let alarm = there.partitions.parked.guests.borrow_mut().remove(&ticket);
            alarm.inspect(|alarm| alarm.ring());
        });
    }
}
