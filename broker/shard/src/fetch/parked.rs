//! Fetches that wait on a shard for one of their partitions to change.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bobbin_protocol::{Offset, ShardId};
use rustc_hash::FxHashMap;

use super::{Answer, Limits, Want, owner};
use crate::Shard;
use crate::partitions::{Alarm, Watch};

/// The shard that asked, and its own number for the wait.
type Ticket = (ShardId, u64);

/// A partition's log start and high watermark. Its last stable offset moves only with one of them.
type Bounds = (Offset, Offset);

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
    seen: Vec<Option<Bounds>>,
    limits: Limits,
) -> impl Future<Output = Vec<Answer>> + use<> {
    let shard = shard.clone();
    async move {
        if at == shard.id {
            changed(&shard, &wants, &seen, &Rc::default()).await;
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
    seen: Vec<Option<Bounds>>,
    limits: Limits,
) -> impl Future<Output = Vec<Answer>> {
    let alarm = Rc::<Alarm>::default();
    shard.partitions.parked.guests.borrow_mut().insert(ticket, alarm.clone());
    async move {
        changed(&shard, &wants, &seen, &alarm).await;
        let still_wanted = shard.partitions.parked.guests.borrow_mut().remove(&ticket).is_some();
        if still_wanted { owner::read(shard, wants, limits).await } else { Vec::new() }
    }
}

async fn changed(shard: &Shard, wants: &[Want], seen: &[Option<Bounds>], alarm: &Rc<Alarm>) {
    let watch = |(want, seen): (&Want, &Option<Bounds>)| {
        let partition = shard.partitions.replica_at(want.route).ok()?;
        let unchanged =
            Some((partition.log().start_offset(), partition.high_watermark())) == *seen && partition.health().is_ok();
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
