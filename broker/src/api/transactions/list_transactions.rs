//! ListTransactions, versions 0 to 2 (KIP-664, KIP-994, KIP-1152).
//!
//! Tools ask every broker, so on a shard-aware listener each shard lists only the ids that it coordinates.

use std::collections::BTreeSet;

use bobbin_cluster::{Operation, ResourceType};
use bobbin_coordinator::Pattern;
use bobbin_coordinator::transactions::{STATE_NAMES, Summary};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::list_transactions_response::TransactionState;
use bobbin_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use bobbin_shard::transactions;

use crate::api::Call;

pub(super) async fn handle(call: Call, request: ListTransactionsRequest) -> ListTransactionsResponse {
    let refusal = |error_code| ListTransactionsResponse { error_code, ..Default::default() };
    list(&call, &request).await.unwrap_or_else(refusal)
}

async fn list(call: &Call, request: &ListTransactionsRequest) -> Result<ListTransactionsResponse, ErrorCode> {
    let listed = match call.client.listener.is_shard_aware {
        true => transactions::list_here(call.shard.clone()).await?,
        false => transactions::list(&call.shard).await?,
    };
    let filter = Filter::new(request, call.shard.env.runtime.wall_clock_ms())?;
    let is_shown = |summary: &Summary| {
        filter.admits(summary) && call.may_quietly(Operation::Describe, ResourceType::TransactionalId, &summary.id)
    };
    let states = listed.into_iter().filter(is_shown).map(|summary| TransactionState {
        transactional_id: summary.id,
        producer_id: summary.producer_id,
        transaction_state: summary.state.into(),
    });
    let unknown = filter.states.iter().filter(|name| !STATE_NAMES.contains(name));
    Ok(ListTransactionsResponse {
        transaction_states: states.collect(),
        unknown_state_filters: unknown.map(|&name| name.to_owned().into()).collect(),
        ..Default::default()
    })
}

/// Each part admits everything when it is empty.
struct Filter<'a> {
    states: BTreeSet<&'a str>,
    producer_ids: BTreeSet<i64>,
    started_before_ms: Option<i64>,
    pattern: Option<Pattern>,
}

impl Filter<'_> {
    fn new(request: &ListTransactionsRequest, now_ms: i64) -> Result<Filter<'_>, ErrorCode> {
        let pattern = request.transactional_id_pattern.as_deref().filter(|text| !text.is_empty());
        Ok(Filter {
            states: request.state_filters.iter().map(|name| name.as_str()).collect(),
            producer_ids: request.producer_id_filters.iter().copied().collect(),
            started_before_ms: (request.duration_filter >= 0).then(|| now_ms.saturating_sub(request.duration_filter)),
            pattern: pattern.map(Pattern::new).transpose().map_err(|_| ErrorCode::INVALID_REGULAR_EXPRESSION)?,
        })
    }

    fn admits(&self, summary: &Summary) -> bool {
        (self.states.is_empty() || self.states.contains(summary.state))
            && (self.producer_ids.is_empty() || self.producer_ids.contains(&summary.producer_id))
            && self.started_before_ms.is_none_or(|limit_ms| summary.start_ms < limit_ms)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(&summary.id))
    }
}
