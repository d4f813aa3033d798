//! One group whose members come and go, of either protocol, and the checks of what they own.
//!
//! A member has one request under way at a time, and waits however long that takes. Neither protocol can tell a late
//! copy of a request from a new one.

mod classic;
mod consumer;
mod ownership;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::{Shard, groups};

use crate::coordinators::{Answered, ask_about_group};
use crate::producer::loses_reply;
use crate::recovery;
use crate::world::World;
pub use ownership::Ownership;

/// Every member reads it. It has no records, only more partitions than the others.
pub const SHARED_TOPIC: &str = "shared";
pub const SHARED_PARTITIONS: i32 = 3;
pub const SESSION_MS: i32 = 1500;
pub const HEARTBEAT_MS: i32 = 200;

const GROUP: &str = "members";
const SEAT_COUNT: usize = 3;
const REBALANCE_MS: i32 = 1200;
const HEARTBEAT: Duration = Duration::from_millis(HEARTBEAT_MS as u64);
const LIFE: Duration = Duration::from_secs(4);
const VACANCY: Duration = Duration::from_millis(600);
const CLIENT_ID: &str = "sim";
const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// By their topics' names.
type Partitions = BTreeSet<(Str, i32)>;

/// One life of one member.
struct Member {
    world: Rc<World>,
    seat: usize,
    instance_id: Option<Str>,
    topics: Vec<Str>,
    ends_at: Duration,
}

/// `topics` are those that members may read beside the shared one.
pub fn start(world: &Rc<World>, topics: &[Str]) {
    (0..SEAT_COUNT).for_each(|seat| world.spawn(keep_filling(world.clone(), seat, topics.to_vec())));
    world.spawn(keep_counting_conversions(world.clone()));
}

async fn keep_filling(world: Rc<World>, seat: usize, others: Vec<Str>) {
    let instance_id = world.one_in(3).then(|| Str::from(format!("seat-{seat}")));
    let mut topics = Vec::new();
    loop {
        // A classic group does not rebalance for a static member that returns, whatever it now reads (KIP-345).
        if topics.is_empty() || instance_id.is_none() || world.shape.classic_quarters == 0 {
            topics = others.iter().filter(|_| !world.one_in(3)).cloned().chain([SHARED_TOPIC.into()]).collect();
        }
        world.ownership.sit(seat, &topics);
        let ends_at = world.sim.now() + world.up_to(LIFE);
        let member =
            Member { world: world.clone(), seat, instance_id: instance_id.clone(), topics: topics.clone(), ends_at };
        if world.rng().u8(..4) < world.shape.classic_quarters {
            classic::live(member).await;
        } else {
            consumer::live(member).await;
        }
        world.sleep_up_to(VACANCY).await;
    }
}

impl Member {
    fn is_staying(&self) -> bool {
        self.world.is_calm.get() || self.world.sim.now() < self.ends_at
    }

    /// Lets go of everything. Says whether the member is to tell its coordinator, or has crashed.
    fn stop(&self) -> bool {
        self.world.ownership.lose_all(self.seat);
        let is_orderly = !self.world.one_in(3);
        self.world.history.count(if is_orderly { "members that left" } else { "members that crashed" });
        is_orderly
    }

    async fn ask<T: 'static>(
        &self,
        request: impl AsyncFnOnce(&Shard) -> Result<T, ErrorCode> + 'static,
    ) -> Result<Answered<T>, ErrorCode> {
        let answered = ask_about_group(&self.world, &GROUP.into(), request)?.however_late().await?;
        if !self.world.is_calm.get() {
            loses_reply(&self.world)?;
        }
        Ok(answered)
    }
}

/// The group's type and state.
async fn describe(world: &Rc<World>) -> Result<(Str, Str), ErrorCode> {
    let reply = ask_about_group(world, &GROUP.into(), async |shard| groups::list(shard).await)?;
    let group = reply.in_time(world).await?.answer.into_iter().find(|group| group.group_id == GROUP);
    group.map(|group| (group.group_type, group.group_state)).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)
}

async fn keep_counting_conversions(world: Rc<World>) {
    let mut earlier = None;
    loop {
        world.sleep(2 * HEARTBEAT).await;
        let Ok((kind, state)) = describe(&world).await else { continue };
        let now = (state != "Empty").then(|| kind.eq_ignore_ascii_case("classic"));
        match (std::mem::replace(&mut earlier, now), now) {
            (Some(true), Some(false)) => world.history.count("upgrades of a group"),
            (Some(false), Some(true)) => world.history.count("downgrades of a group"),
            _ => {}
        }
    }
}

/// Once members stay: the group becomes stable, with one owner for each partition that any of them reads.
pub async fn settle(world: &Rc<World>) {
    recovery::eventually(world, async || {
        let (kind, state) = describe(world).await.map_err(|code| format!("listing the group gets {code}"))?;
        let owned = world.ownership.check_whole(&world.newest_image());
        owned.map_err(|problem| format!("the {kind} group is {state}, and {problem}"))?;
        if state == "Stable" { Ok(()) } else { Err(format!("the {kind} group is {state}")) }
    })
    .await;
}
