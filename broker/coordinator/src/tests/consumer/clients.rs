//! Consumers of each kind, which keep the promises that the protocols ask of them.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    New,
    Cooperative,
    /// Gives up everything before each join.
    Eager,
}

/// What a classic member sends next.
#[derive(Debug)]
enum Phase {
    Join,
    Sync(JoinGroupResponse),
    Heartbeat(JoinGroupResponse),
    /// Nothing, until this join or sync is answered.
    Parked(Ticket, Option<JoinGroupResponse>),
}

#[derive(Debug)]
pub(super) struct Client {
    pub kind: Kind,
    pub id: Str,
    pub epoch: i32,
    pub topics: &'static [&'static str],
    /// What it is reading.
    pub owned: Share,
    instance_id: Option<Str>,
    /// What it was last told to read. It takes on at once, but lets go when it gets round to it.
    assigned: Share,
    /// What the coordinator is known to have heard that it owns. `None` calls for a full request.
    reported: Option<Share>,
    phase: Phase,
    /// Goes into a classic subscription, so that a join which should start a rebalance does.
    revision: u8,
    session_ends_at: Duration,
}

impl Client {
    pub fn new(kind: Kind, serial: u64, instance_id: Option<Str>, topics: &'static [&'static str]) -> Client {
        let id = if kind == Kind::New { format!("m{serial}").into() } else { Str::default() };
        let (owned, assigned, session_ends_at) = Default::default();
        let (epoch, reported, phase, revision) = (0, None, Phase::Join, 0);
        Client { kind, id, epoch, topics, owned, instance_id, assigned, reported, phase, revision, session_ends_at }
    }

    pub fn subscribe(&mut self, topics: &'static [&'static str]) {
        (self.topics, self.reported) = (topics, None);
        self.call_for_rebalance();
    }

    pub fn call_for_rebalance(&mut self) {
        (self.phase, self.revision) = (Phase::Join, self.revision.wrapping_add(1));
    }

    pub fn finish_revoking(&mut self) {
        self.owned = self.assigned.clone();
    }

    /// A member that cannot be sure of its session stops reading.
    pub fn watch_clock(&mut self, now: Duration) {
        if self.session_ends_at <= now && !self.owned.is_empty() {
            self.start_over();
        }
    }

    pub fn lose_connection(&mut self) {
        self.reported = None;
        if let Phase::Parked(..) = self.phase {
            self.phase = Phase::Join;
        }
    }

    fn start_over(&mut self) {
        (self.owned, self.assigned, self.reported) = Default::default();
        (self.epoch, self.phase) = (0, Phase::Join);
    }

    fn renew(&mut self, rig: &Rig) {
        self.session_ends_at = rig.elapsed + Duration::from_millis(SESSION_MS);
    }

    /// Sends its next request. `arrives` says, once the coordinator has acted, whether the reply gets through.
    pub fn act(&mut self, rig: &mut Rig, arrives: impl FnOnce(&mut Rig) -> bool) {
        if self.kind == Kind::New {
            let reply = rig.beat(&self.heartbeat());
            return if arrives(rig) { self.take_reply(rig, &reply) } else { self.lose_connection() };
        }
        let mut code = None;
        match &self.phase {
            Phase::Join => self.phase = Phase::Parked(rig.join_at(9, &self.join()), None),
            Phase::Sync(joined) => self.phase = Phase::Parked(sync(rig, joined), Some(joined.clone())),
            Phase::Heartbeat(joined) => code = Some(rig.heartbeat(joined)),
            Phase::Parked(..) => {}
        }
        if !arrives(rig) {
            return self.lose_connection();
        }
        if let Some(OK | ErrorCode::REBALANCE_IN_PROGRESS) = code {
            self.renew(rig);
        }
        code.into_iter().filter(|code| code.is_error()).for_each(|code| self.take_error(code));
    }

    pub fn leave(self, rig: &mut Rig) {
        match (self.kind, self.instance_id) {
            (Kind::New, None) => _ = rig.beat(&beat(&self.id, -1)),
            (Kind::New, instance_id) => _ = rig.beat(&Beat { instance_id, ..beat(&self.id, -2) }),
            (_, None) => _ = rig.leave(&JoinGroupResponse { member_id: self.id, ..Default::default() }),
            (_, Some(_)) => {}
        }
    }

    fn heartbeat(&self) -> Beat {
        let request = Beat { instance_id: self.instance_id.clone(), ..beat(&self.id, self.epoch) };
        match &self.reported {
            Some(reported) if *reported == self.owned => request,
            Some(_) => Beat { topic_partitions: claim(&self.owned), ..request },
            None => Beat {
                rebalance_timeout_ms: REBALANCE_MS as i32,
                subscribed_topic_names: Some(self.topics.iter().take(1).map(|&name| name.into()).collect()),
                subscribed_topic_regex: Some(self.topics.get(1..).unwrap_or_default().join("|").into()),
                topic_partitions: claim(&self.owned),
                ..request
            },
        }
    }

    fn take_reply(&mut self, rig: &Rig, reply: &Reply) {
        match reply.error_code {
            OK => {
                self.renew(rig);
                (self.epoch, self.reported) = (reply.member_epoch, Some(self.owned.clone()));
                self.assigned = share_of(reply).unwrap_or_else(|| self.assigned.clone());
                self.owned.extend(&self.assigned);
            }
            ErrorCode::FENCED_MEMBER_EPOCH
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::GROUP_ID_NOT_FOUND
            | ErrorCode::UNRELEASED_INSTANCE_ID => self.start_over(),
            code => panic!("{code:?}: {:?}", reply.error_message),
        }
    }

    fn join(&mut self) -> JoinGroupRequest {
        if self.kind == Kind::Eager {
            self.assigned.clear();
        }
        self.finish_revoking();
        let user_data = Some(vec![self.revision].into());
        let subscription = ConsumerProtocolSubscription { user_data, ..classic_subscription(self.topics, &self.owned) };
        let (member_id, group_instance_id) = (self.id.clone(), self.instance_id.clone());
        JoinGroupRequest { member_id, group_instance_id, ..classic_join(&subscription) }
    }

    /// Takes the answer to its parked request, if that has come.
    pub fn collect(&mut self, rig: &Rig) {
        let Phase::Parked(ticket, joined) = &self.phase else { return };
        match (rig.answers.get(ticket).map(|held| &held.reply), joined.clone()) {
            (Some(Answer::Join(joined)), _) if [OK, ErrorCode::MEMBER_ID_REQUIRED].contains(&joined.error_code) => {
                self.id = joined.member_id.clone();
                self.phase = if joined.error_code == OK { Phase::Sync(joined.clone()) } else { Phase::Join };
            }
            (Some(Answer::Sync(synced)), Some(joined)) if synced.error_code == OK => {
                self.renew(rig);
                self.take_assignment(joined, classic_share(&synced.assignment));
            }
            (
                Some(
                    Answer::Join(JoinGroupResponse { error_code, .. })
                    | Answer::Sync(SyncGroupResponse { error_code, .. }),
                ),
                _,
            ) => {
                self.take_error(*error_code);
            }
            (None, _) => {}
        }
    }

    fn take_assignment(&mut self, joined: JoinGroupResponse, share: Share) {
        // A classic group takes a static member back as it was, though its predecessor may have owed it a join.
        let is_back = self.instance_id.is_some() && self.revision == 0;
        let has_to_revoke = !self.owned.is_subset(&share);
        self.owned.extend(&share);
        (self.assigned, self.phase) = (share, Phase::Heartbeat(joined));
        if has_to_revoke || is_back {
            self.call_for_rebalance();
        }
    }

    fn take_error(&mut self, code: ErrorCode) {
        match code {
            ErrorCode::REBALANCE_IN_PROGRESS => self.phase = Phase::Join,
            ErrorCode::ILLEGAL_GENERATION => self.start_over(),
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID => {
                self.id = Str::default();
                self.start_over();
            }
            code => panic!("{code:?}"),
        }
    }
}

/// As the leader, it deals each topic out in turn, but holds back what another member says that it owns.
fn sync(rig: &mut Rig, joined: &JoinGroupResponse) -> Ticket {
    let members: Vec<ConsumerProtocolSubscription> = joined.members.iter().map(|it| extract(&it.metadata)).collect();
    let mut shares = vec![Share::new(); members.len()];
    for topic in rig.topics.topics() {
        let readers = (0..members.len()).filter(|&at| members[at].topics.iter().any(|name| *name == topic.name));
        for (index, reader) in (0..topic.partition_count as i32).zip(readers.cycle()) {
            let owns = |at: usize| {
                members[at].owned_partitions.iter().any(|it| it.topic == topic.name && it.partitions == [index])
            };
            if (0..members.len()).all(|at| at == reader || !owns(at)) {
                shares[reader].insert((known_name(topic.name), index));
            }
        }
    }
    let shares: Vec<_> = shares.iter().map(|share| embed(&classic_assignment(share))).collect();
    let assignments: Vec<_> =
        joined.members.iter().zip(&shares).map(|(it, share)| (&it.member_id, &share[..])).collect();
    rig.sync(joined, &assignments)
}
