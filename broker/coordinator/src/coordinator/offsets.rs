//! The requests that commit, fetch and delete a group's offsets, and the markers that end transactions.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::offset_delete_response::OffsetDeleteResponseTopic;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::offset_fetch_response::OffsetFetchResponseTopics;
use bobbin_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::Coordinator;
use crate::catalog::Catalog;
use crate::groups::Group;
use crate::offsets::{self, Commit, Offsets, as_plain_commit, as_txn_response, refuse_commit};
use crate::outbox::{Held, Mark, Now};
use crate::records::MAX_STRING_BYTES;

/// From this OffsetCommit version, a missing group is reported as such.
const GROUP_NOT_FOUND_VERSION: i16 = 9;

impl Coordinator {
    /// Handles OffsetCommit. One without a generation makes a group that has no members, if need be.
    pub fn commit_offsets(
        &mut self,
        now: Now,
        request: &OffsetCommitRequest,
        version: i16,
        catalog: &impl Catalog,
    ) -> Held<OffsetCommitResponse> {
        self.commit(now, Commit { request, version, transaction: None }, catalog)
    }

    /// Handles TxnOffsetCommit. The caller has made sure that the producer's transaction includes this partition.
    pub fn commit_in_transaction(
        &mut self,
        now: Now,
        request: &TxnOffsetCommitRequest,
        version: i16,
        catalog: &impl Catalog,
    ) -> Held<TxnOffsetCommitResponse> {
        let (plain, plain_version) = as_plain_commit(request, version);
        let transaction = Some(ProducerRef { id: request.producer_id, epoch: request.producer_epoch });
        let before = self.groups.outbox.written();
        let Held { reply, after } =
            self.commit(now, Commit { request: &plain, version: plain_version, transaction }, catalog);
        if let Some(group) = self.groups.get(&request.group_id).filter(|_| after > before) {
            self.transactions.add(request.producer_id, &group.id);
        }
        Held { reply: as_txn_response(reply, version), after }
    }

    fn commit(&mut self, now: Now, commit: Commit, catalog: &impl Catalog) -> Held<OffsetCommitResponse> {
        let Commit { request, version, transaction } = commit;
        let id = &request.group_id;
        let refusal = |code| refuse_commit(request, version, catalog, code);
        if id.len() > MAX_STRING_BYTES || (id.is_empty() && transaction.is_some()) {
            return Held { reply: refusal(ErrorCode::INVALID_GROUP_ID), after: Mark::default() };
        }
        let is_new = request.generation_id_or_member_epoch < 0 && self.groups.get(id).is_none();
        if is_new {
            self.create(now, id, Offsets::default());
        }
        let outcome = self.groups.step(now, id, |step, membership, offsets| {
            match membership.authorize_commit(step, commit, catalog) {
                Ok(()) => commit.store(step, offsets, catalog),
                Err(code) => refusal(code),
            }
        });
        if is_new && self.groups.get(id).is_some_and(|group| group.offsets.is_empty()) {
            self.groups.remove(id);
        }
        outcome.unwrap_or_else(|| {
            let is_modern = version >= GROUP_NOT_FOUND_VERSION;
            let code = if is_modern { ErrorCode::GROUP_ID_NOT_FOUND } else { ErrorCode::ILLEGAL_GENERATION };
            self.groups.absent(refusal(code))
        })
    }

    /// Takes a transaction's marker, in the turn in which the caller appends it. Replies that show its effect wait for it.
    pub fn end_transaction(&mut self, now: Now, producer_id: i64, is_commit: bool) {
        let marker = self.groups.outbox.count_marker();
        for id in self.transactions.end(producer_id) {
            self.groups.step(now, &id, |step, _, offsets| {
                offsets.end_transaction(producer_id, is_commit);
                step.last_write = marker;
            });
        }
    }

    /// Handles one group of an OffsetFetch. An unknown group has no offsets.
    pub fn fetch_offsets(
        &self,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
        version: i16,
        catalog: &impl Catalog,
    ) -> Held<Result<Vec<OffsetFetchResponseTopics>, ErrorCode>> {
        self.groups.read(&request.group_id, |group| {
            let unknown = Group::default();
            let group = group.unwrap_or(&unknown);
            group.membership.authorize_fetch(request)?;
            Ok(offsets::fetch(&group.offsets, request, require_stable, version, catalog))
        })
    }

    /// Handles OffsetDelete.
    pub fn delete_offsets(
        &mut self,
        now: Now,
        request: &OffsetDeleteRequest,
        catalog: &impl Catalog,
    ) -> Held<Result<Vec<OffsetDeleteResponseTopic>, ErrorCode>> {
        let outcome = self.groups.step(now, &request.group_id, |step, membership, offsets| {
            if membership.may_use_any_offset() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            Ok(offsets::delete(step, offsets, &request.topics, catalog, |topic| membership.is_subscribed_to(topic)))
        });
        outcome.unwrap_or_else(|| self.groups.absent(Err(ErrorCode::GROUP_ID_NOT_FOUND)))
    }
}
