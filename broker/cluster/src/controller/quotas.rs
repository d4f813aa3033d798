//! Sets and removes quotas, with Kafka's checks and its messages.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use bobbin_protocol::{ErrorCode, Str};
use rkyv::{Archive, Deserialize, Serialize};

use super::ledger::Ledger;
use super::{MAX_RECORDS_PER_REQUEST, size};
use crate::record::SecurityRecord;
use crate::topic_name::shortened;
use crate::{EntityType, QuotaEntity, QuotaKind, Refusal};

/// Edits to one entity's quotas as a client asked for them, unchecked. They take effect together or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct QuotaChange {
    /// A name for each type of entity. `None` is the default.
    pub entity: BTreeMap<String, Option<String>>,
    /// Each key with the [bits](f64::to_bits) of its value. `None` removes it.
    pub edits: Vec<(Str, Option<u64>)>,
}

/// Gives one result for each change. Nothing changes for an entity that is named twice.
pub(super) fn alter(ledger: &mut Ledger, changes: &[QuotaChange], validate_only: bool) -> Vec<Result<(), Refusal>> {
    if changes.len() > MAX_RECORDS_PER_REQUEST {
        return vec![Err(super::too_many_records()); changes.len()];
    }
    let mut mentions = BTreeMap::<_, usize>::new();
    changes.iter().for_each(|change| *mentions.entry(&change.entity).or_default() += 1);
    let judge = |change: &QuotaChange| {
        let mut keys = BTreeSet::new();
        if mentions[&change.entity] > 1 || !change.edits.iter().all(|(key, _)| keys.insert(key)) {
            return Err(invalid("Ignoring duplicate entity or quota key"));
        }
        alter_one(ledger, change, validate_only)
    };
    changes.iter().map(judge).collect()
}

fn alter_one(ledger: &mut Ledger, change: &QuotaChange, validate_only: bool) -> Result<(), Refusal> {
    let entity = checked_entity(&change.entity)?;
    let before = ledger.image().quotas().get(&entity).cloned().unwrap_or_default();
    let mut values = before.clone();
    let is_address = entity.contains_key(&EntityType::Ip);
    for (key, bits) in &change.edits {
        let kind = QuotaKind::from_key(key).filter(|kind| (*kind == QuotaKind::ConnectionCreationRate) == is_address);
        match (kind, bits) {
            (Some(kind), Some(bits)) => drop(values.insert(kind, checked_value(kind, f64::from_bits(*bits))?)),
            (Some(kind), None) => drop(values.remove(&kind)),
            (None, Some(_)) => return Err(invalid(format!("Invalid configuration key {}", shortened(key)))),
            (None, None) => {}
        }
    }
    ledger.check_room(size::of_quotas(&entity, &values).saturating_sub(size::of_quotas(&entity, &before)))?;
    if !validate_only && values != before {
        ledger.record(SecurityRecord::Quotas(entity, values));
    }
    Ok(())
}

fn checked_entity(given: &BTreeMap<String, Option<String>>) -> Result<QuotaEntity, Refusal> {
    let part = |(key, name): (&String, &Option<String>)| match EntityType::from_key(key) {
        None => Err(invalid(format!("Unhandled client quota entity type: {}", shortened(key)))),
        Some(_) if name.as_deref() == Some("") => Err(invalid(format!("Empty {key} not supported"))),
        Some(entity_type) => Ok((entity_type, name.clone())),
    };
    let entity: QuotaEntity = given.iter().map(part).collect::<Result<_, _>>()?;
    match entity.get(&EntityType::Ip) {
        None if entity.is_empty() => Err(invalid("Invalid empty client quota entity")),
        Some(_) if entity.len() > 1 => {
            Err(invalid("Invalid quota entity combination, IP entity should not be combined with User or ClientId"))
        }
        Some(Some(name)) if name.parse::<IpAddr>().is_err() => {
            Err(invalid(format!("{} is not a valid IP. Give an address, not a host name.", shortened(name))))
        }
        _ => Ok(entity),
    }
}

fn checked_value(kind: QuotaKind, value: f64) -> Result<f64, Refusal> {
    let key = kind.key();
    let whole_number = match kind {
        QuotaKind::ProducerByteRate | QuotaKind::ConsumerByteRate => Some((i64::MAX as f64, "a LONG")),
        QuotaKind::ConnectionCreationRate => Some((i32::MAX.into(), "an INT")),
        QuotaKind::RequestPercentage | QuotaKind::ControllerMutationRate => None,
    };
    Err(invalid(match whole_number {
        _ if !value.is_finite() => format!("Quota {key} must be a finite number"),
        _ if value <= 0.0 => format!("Quota {key} must be greater than 0"),
        Some((max, name)) if value > max => format!("Proposed value for {key} is too large for {name}."),
        Some(_) if value.fract() > 1e-6 => format!("{key} cannot be a fractional value."),
        _ => return Ok(value),
    }))
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}
