//! A member of the consumer protocol (KIP-848). It takes new partitions at once, and gives up others in its own time.

use std::collections::BTreeMap;

use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use bobbin_protocol::messages::consumer_group_heartbeat_response::Assignment;
use bobbin_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use bobbin_protocol::{ErrorCode, Str, TopicId};
use bobbin_shard::groups;

use super::{ADDRESS, CLIENT_ID, GROUP, HEARTBEAT, Member, Partitions, REBALANCE_MS};
use crate::coordinators::{Answered, succeeded};

const VERSION: i16 = 1;
const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const LEAVING_FOR_A_WHILE: i32 = -2;
/// The last is for a member whose group has turned classic without it.
const PUT_OUT: [ErrorCode; 4] = [
    ErrorCode::FENCED_MEMBER_EPOCH,
    ErrorCode::UNKNOWN_MEMBER_ID,
    ErrorCode::FENCED_INSTANCE_ID,
    ErrorCode::GROUP_ID_NOT_FOUND,
];

struct Consumer {
    member: Member,
    id: Str,
    epoch: i32,
    assignor: Option<Str>,
    is_by_pattern: bool,
    /// An assignment that it has yet to shrink to.
    pending: Option<Partitions>,
    /// The coordinator has not heard what it now owns.
    has_news: bool,
    /// The last heartbeat failed, so the next has every field.
    is_unsure: bool,
}

pub(super) async fn live(member: Member) {
    let world = member.world.clone();
    let mut consumer = Consumer {
        member,
        id: format!("member-{}", world.serial()).into(),
        epoch: JOINING,
        assignor: world.pick([None, Some("uniform"), Some("range")]).flatten().map(Str::from),
        is_by_pattern: world.one_in(3),
        pending: None,
        has_news: false,
        is_unsure: true,
    };
    while consumer.member.is_staying() {
        let outcome = consumer.heartbeat().await;
        consumer.is_unsure = outcome.is_err();
        if outcome.is_err_and(|code| PUT_OUT.contains(&code)) {
            world.ownership.lose_all(consumer.member.seat);
            world.history.count("members that were put out");
            (consumer.epoch, consumer.pending) = (JOINING, None);
        }
        world.sleep_up_to(2 * HEARTBEAT).await;
        if let Some(assigned) = consumer.pending.take_if(|_| !world.one_in(3)) {
            world.ownership.keep(consumer.member.seat, &assigned);
            consumer.has_news = true;
        }
    }
    if consumer.member.stop() {
        let is_returning = consumer.member.instance_id.is_some() && !world.one_in(3);
        consumer.epoch = if is_returning { LEAVING_FOR_A_WHILE } else { LEAVING };
        consumer.send().await.ok();
    }
}

impl Consumer {
    async fn heartbeat(&mut self) -> Result<(), ErrorCode> {
        let (world, seat) = (self.member.world.clone(), self.member.seat);
        let sent = world.ownership.now();
        let Answered { answer, epochs } = self.send().await?;
        world.ownership.confirm(seat, sent, *epochs.start());
        (self.epoch, self.has_news) = (answer.member_epoch, false);
        if let Some(assignment) = answer.assignment {
            let assigned = self.named(&assignment);
            world.history.add("assignments by the coordinator", (assigned != world.ownership.owned(seat)).into());
            world.ownership.take(seat, &assigned, *epochs.end());
            self.pending = Some(assigned);
        }
        Ok(())
    }

    async fn send(&self) -> Result<Answered<ConsumerGroupHeartbeatResponse>, ErrorCode> {
        let (request, seat) = (self.request(), self.member.seat);
        let heartbeat = async move |shard: &_| {
            let asked = format!("seat {seat} sends {request:?}");
            let response =
                groups::consumer::heartbeat(shard, request, VERSION, CLIENT_ID.into(), ADDRESS, None).await?;
            tracing::trace!("{asked}, and gets {response:?}");
            succeeded(response.error_code).map(|()| response)
        };
        self.member.ask(heartbeat).await
    }

    fn request(&self) -> ConsumerGroupHeartbeatRequest {
        let brief = ConsumerGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: self.id.clone(),
            member_epoch: self.epoch,
            instance_id: self.member.instance_id.clone(),
            topic_partitions: (self.has_news || self.is_unsure).then(|| self.owned()),
            ..Default::default()
        };
        if !self.is_unsure {
            return brief;
        }
        let topics = &self.member.topics;
        let pattern = topics.iter().map(|topic| &**topic).collect::<Vec<_>>().join("|");
        ConsumerGroupHeartbeatRequest {
            rebalance_timeout_ms: REBALANCE_MS,
            subscribed_topic_names: Some(if self.is_by_pattern { Vec::new() } else { topics.clone() }),
            // A null would keep the pattern of the instance id's last holder.
            subscribed_topic_regex: Some(if self.is_by_pattern { pattern.into() } else { Str::default() }),
            server_assignor: self.assignor.clone(),
            ..brief
        }
    }

    fn owned(&self) -> Vec<TopicPartitions> {
        let (image, mut by_topic) = (self.member.world.newest_image(), BTreeMap::<_, Vec<_>>::new());
        for (name, index) in self.member.world.ownership.owned(self.member.seat) {
            by_topic.entry(image.topic(&name).expect("the group's topics stay").id).or_default().push(index);
        }
        by_topic.into_iter().map(|(id, partitions)| TopicPartitions { topic_id: id.0, partitions }).collect()
    }

    fn named(&self, assignment: &Assignment) -> Partitions {
        let (image, mut partitions) = (self.member.world.newest_image(), Partitions::new());
        for topic in &assignment.topic_partitions {
            let name = &image.topic_by_id(TopicId(topic.topic_id)).expect("the group's topics stay").name;
            partitions.extend(topic.partitions.iter().map(|index| (name.clone(), *index)));
        }
        partitions
    }
}
