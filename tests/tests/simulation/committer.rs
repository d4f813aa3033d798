//! A group that commits rising offsets, and checks before each that none has gone back.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::messages::OffsetCommitRequest;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Str};
use bobbin_shard::{Shard, groups};

use crate::coordinators::{Answered, ask_about_group, succeeded};
use crate::ledger::Ledger;
use crate::world::World;

const GROUP: &str = "group";
const VERSION: i16 = 9;
const IDLE: Duration = Duration::from_millis(400);

/// What a coordinator answers before the first commit.
pub const NO_OFFSET: i64 = -1;

struct Committer {
    world: Rc<World>,
    topic: Str,
    last_sent: i64,
    /// The highest offset that the coordinator of each leader epoch has vouched for.
    vouched: BTreeMap<LeaderEpoch, i64>,
}

pub async fn keep_committing(world: Rc<World>, ledger: Rc<Ledger>) {
    let mut committer =
        Committer { world: world.clone(), topic: ledger.topic.clone(), last_sent: NO_OFFSET, vouched: BTreeMap::new() };
    loop {
        world.report("the group", &committer.check_and_commit().await);
        world.sleep_up_to(IDLE).await;
    }
}

impl Committer {
    async fn check_and_commit(&mut self) -> Result<(), ErrorCode> {
        let Answered { answer: offset, epochs } = fetch(&self.world, &GROUP.into(), None).await?;
        let least = self.vouched.range(..=epochs.start()).map(|(_, offset)| *offset).max().unwrap_or(NO_OFFSET);
        let most = self.last_sent;
        assert!((least..=most).contains(&offset), "lost: the group's offset is {offset}, not {least} to {most}");
        self.vouch(*epochs.end(), offset);

        self.last_sent += 1;
        let (topic, offset) = (self.topic.clone(), self.last_sent);
        let reply = ask_about_group(&self.world, &GROUP.into(), async move |shard| commit(shard, topic, offset).await)?;
        // A commit that was given up on could land behind a later one, and that would be no fault of the cluster's.
        self.vouch(*reply.however_late().await?.epochs.end(), offset);
        self.world.history.count("offset commits");
        Ok(())
    }

    fn vouch(&mut self, epoch: LeaderEpoch, offset: i64) {
        let highest = self.vouched.entry(epoch).or_insert(offset);
        *highest = offset.max(*highest);
    }
}

/// The one offset that `group` has. Given its topic, this asks for a stable one.
pub async fn fetch(world: &Rc<World>, group: &Str, stable_in: Option<&Str>) -> Result<Answered<i64>, ErrorCode> {
    let named =
        |name: &Str| OffsetFetchRequestTopics { name: name.clone(), partition_indexes: vec![0], ..Default::default() };
    let (topics, require_stable) = (stable_in.map(|name| vec![named(name)]), stable_in.is_some());
    let request = OffsetFetchRequestGroup { group_id: group.clone(), topics, ..Default::default() };
    let fetch = async move |shard: &Shard| {
        let topics = groups::fetch_offsets(shard, request, VERSION, require_stable).await?;
        let Some(partition) = topics.first().and_then(|topic| topic.partitions.first()) else { return Ok(NO_OFFSET) };
        succeeded(partition.error_code).map(|()| partition.committed_offset)
    };
    ask_about_group(world, group, fetch)?.in_time(world).await
}

async fn commit(shard: &Shard, name: Str, committed_offset: i64) -> Result<(), ErrorCode> {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name, partitions, ..Default::default() }];
    let request = OffsetCommitRequest { group_id: GROUP.into(), topics, ..Default::default() };
    succeeded(groups::commit_offsets(shard, request, VERSION).await.topics[0].partitions[0].error_code)
}
