//! AlterClientQuotas, versions 0 and 1.
//!
//! An `ip` entity must be an address. Kafka also takes a host name, which each broker looks up once.

use std::collections::BTreeSet;

use bobbin_cluster::{Command, Operation, QuotaChange, Reply};
use bobbin_protocol::Str;
use bobbin_protocol::messages::alter_client_quotas_request::{EntryData as Alteration, OpData};
use bobbin_protocol::messages::alter_client_quotas_response::{EntityData, EntryData};
use bobbin_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};

use crate::api::Call;
use crate::api::controller::{NO_TIMEOUT, ask, verdict};

pub(super) async fn handle(call: Call, request: AlterClientQuotasRequest) -> AlterClientQuotasResponse {
    let changes: Vec<_> = request.entries.iter().map(change).collect();
    let outcomes = async {
        call.require_on_cluster(Operation::AlterConfigs)?;
        let command = Command::AlterQuotas { changes: changes.clone(), validate_only: request.validate_only };
        let expected = |reply| match reply {
            Reply::AlterQuotas(results) if results.len() == changes.len() => Some(results),
            _ => None,
        };
        ask(&call, command, NO_TIMEOUT, expected).await
    };
    let outcomes = outcomes.await.unwrap_or_else(|refusal| vec![Err(refusal); changes.len()]);

    let mut answered = BTreeSet::new();
    let first_mentions = changes.iter().zip(outcomes).filter(|(change, _)| answered.insert(&change.entity));
    let entries = first_mentions.map(|(change, outcome)| {
        let (error_code, error_message) = verdict(outcome);
        EntryData { error_code, error_message, entity: change.entity.iter().map(part).collect() }
    });
    AlterClientQuotasResponse { throttle_time_ms: 0, entries: entries.collect() }
}

/// Of two names for one type of entity, the last counts, as in Kafka.
fn change(alteration: &Alteration) -> QuotaChange {
    let parts = alteration.entity.iter();
    let edit = |op: &OpData| (op.key.clone(), (!op.remove).then(|| op.value.to_bits()));
    QuotaChange {
        entity: parts.map(|it| (it.entity_type.to_string(), it.entity_name.as_ref().map(Str::to_string))).collect(),
        edits: alteration.ops.iter().map(edit).collect(),
    }
}

fn part((entity_type, name): (&String, &Option<String>)) -> EntityData {
    EntityData { entity_type: Str::copy_from(entity_type), entity_name: name.as_deref().map(Str::copy_from) }
}
