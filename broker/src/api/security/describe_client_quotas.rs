//! DescribeClientQuotas, versions 0 and 1.

use std::collections::BTreeMap;

use bobbin_cluster::{EntityType, Operation, QuotaEntity, QuotaValues, Refusal};
use bobbin_protocol::messages::describe_client_quotas_request::ComponentData;
use bobbin_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use bobbin_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use bobbin_protocol::{ErrorCode, Str};

use crate::api::Call;
use crate::api::controller::verdict;

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_SPECIFIED: i8 = 2;

/// What a filter asks of one part of an entity.
enum Wanted<'a> {
    /// `None` is the default.
    Name(Option<&'a str>),
    AnyName,
}

pub(super) async fn handle(call: Call, request: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let filter = match call.require_on_cluster(Operation::DescribeConfigs).and_then(|()| filter(&request.components)) {
        Ok(filter) => filter,
        Err(refusal) => {
            let (error_code, error_message) = verdict(Err(refusal));
            return DescribeClientQuotasResponse { throttle_time_ms: 0, error_code, error_message, entries: None };
        }
    };
    let matches = |entity: &QuotaEntity| {
        let has = |(entity_type, wanted): (&EntityType, &Wanted)| match (entity.get(entity_type), wanted) {
            (Some(name), Wanted::Name(wanted)) => name.as_deref() == *wanted,
            (name, _) => name.is_some(),
        };
        (!request.strict || entity.len() == filter.len()) && filter.iter().all(has)
    };
    let image = call.shard.metadata.image();
    let entries = image.quotas().iter().filter(|(entity, _)| matches(entity)).map(entry).collect();
    DescribeClientQuotasResponse { entries: Some(entries), ..Default::default() }
}

fn filter(components: &[ComponentData]) -> Result<BTreeMap<EntityType, Wanted<'_>>, Refusal> {
    let mut filter = BTreeMap::new();
    for component in components {
        let key = &component.entity_type;
        let entity_type = EntityType::from_key(key).ok_or_else(|| match key.is_empty() {
            true => invalid("Invalid empty entity type."),
            false => Refusal::new(ErrorCode::UNSUPPORTED_VERSION, format!("Unsupported entity type {key}")),
        })?;
        if filter.insert(entity_type, wanted(component)?).is_some() {
            return Err(invalid(format!("Entity type {key} cannot appear more than once in the filter.")));
        }
    }
    if filter.contains_key(&EntityType::Ip) && filter.len() > 1 {
        return Err(invalid(
            "Invalid entity filter component combination. IP filter component should not be used with user or clientId \
             filter component.",
        ));
    }
    Ok(filter)
}

fn wanted(component: &ComponentData) -> Result<Wanted<'_>, Refusal> {
    let needless = |how| invalid(format!("Request specified MATCH_TYPE_{how}, but also specified a match string."));
    match (component.match_type, component.r#match.as_deref()) {
        (MATCH_EXACT, name @ Some(_)) | (MATCH_DEFAULT, name @ None) => Ok(Wanted::Name(name)),
        (MATCH_SPECIFIED, None) => Ok(Wanted::AnyName),
        (MATCH_EXACT, None) => Err(invalid("Request specified MATCH_TYPE_EXACT, but set match string to null.")),
        (MATCH_DEFAULT, Some(_)) => Err(needless("DEFAULT")),
        (MATCH_SPECIFIED, Some(_)) => Err(needless("SPECIFIED")),
        (other, _) => Err(invalid(format!("Unknown match type {other}"))),
    }
}

fn entry((entity, values): (&QuotaEntity, &QuotaValues)) -> EntryData {
    let parts = entity.iter().map(|(entity_type, name)| EntityData {
        entity_type: entity_type.key().into(),
        entity_name: name.as_deref().map(Str::copy_from),
    });
    let values = values.iter().map(|(kind, value)| ValueData { key: kind.key().into(), value: *value });
    EntryData { entity: parts.collect(), values: values.collect() }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}
