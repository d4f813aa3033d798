//! Creates and deletes ACLs, with Kafka's checks and its messages.

use std::collections::BTreeSet;

use bobbin_protocol::ErrorCode;

use super::ledger::Ledger;
use super::{MAX_RECORDS_PER_REQUEST, size};
use crate::acl::Hosts;
use crate::record::SecurityRecord;
use crate::topic_name::shortened;
use crate::{Acl, AclFilter, Acls, CLUSTER_NAME, Refusal, ResourceType};

/// How many ACLs the filters of one request may look at in all. It bounds the time for which the controller is held up.
const MAX_EXAMINED: usize = 5_000_000;
/// Each filter lists all that it matches, so a reply can be many times the size of what it deletes.
const MAX_LISTED_BYTES: usize = 32 << 20;

/// One result for each ACL. It is no error if one exists.
pub(super) fn create(ledger: &mut Ledger, acls: Vec<Acl>) -> Vec<Result<(), Refusal>> {
    let is_new = |acl: &&Acl| check(acl).is_ok() && !ledger.image().acls().contains(acl);
    let added: BTreeSet<_> = acls.iter().filter(is_new).collect();
    // All or none, so that an allowance never takes effect without the denial that came with it.
    let room = if added.len() > MAX_RECORDS_PER_REQUEST {
        Err(super::too_many_records())
    } else {
        ledger.check_room(added.iter().map(|acl| size::of_acl(acl)).sum())
    };
    if room.is_ok() {
        added.into_iter().for_each(|acl| ledger.record(SecurityRecord::AddAcl(acl.clone())));
    }
    acls.iter().map(|acl| check(acl).and(room.clone())).collect()
}

fn check(acl: &Acl) -> Result<(), Refusal> {
    let Acl { name, principal, host, .. } = acl;
    let message = if acl.resource_type == ResourceType::Cluster && name != CLUSTER_NAME {
        format!("The only valid name for the CLUSTER resource is {CLUSTER_NAME}")
    } else if name.is_empty() {
        "Invalid empty resource name".to_owned()
    } else if !principal.contains(':') {
        format!(
            "Could not parse principal from `{}` (no colon is present separating the principal type from the \
             principal name)",
            shortened(principal)
        )
    } else if host.is_empty() {
        "Host pattern cannot be null or empty".to_owned()
    } else if let Err(why) = Hosts::parse(host) {
        format!("Invalid CIDR notation '{}': {why}", shortened(host))
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::INVALID_REQUEST, message))
}

/// Gives what each filter matched. Every filter sees the ACLs as they were before the request.
pub(super) fn delete(ledger: &mut Ledger, filters: &[AclFilter]) -> Result<Vec<Vec<Acl>>, Refusal> {
    let matches = find(ledger.image().acls(), filters)?;
    let removed: BTreeSet<_> = matches.iter().flatten().collect();
    if removed.len() > MAX_RECORDS_PER_REQUEST {
        return Err(too_many_removals());
    }
    removed.into_iter().for_each(|acl| ledger.record(SecurityRecord::RemoveAcl(acl.clone())));
    Ok(matches)
}

fn find(acls: &Acls, filters: &[AclFilter]) -> Result<Vec<Vec<Acl>>, Refusal> {
    let (mut examined, mut listed_bytes) = (0, 0);
    let matches_of = |filter| {
        let mut matches = Vec::new();
        for acl in acls.candidates(filter) {
            examined += 1;
            if filter.matches(acl) {
                listed_bytes += size::of_acl(acl);
                matches.push(acl.clone());
            }
            if matches.len() > MAX_RECORDS_PER_REQUEST {
                return Err(too_many_removals());
            }
            if examined > MAX_EXAMINED || listed_bytes > MAX_LISTED_BYTES {
                let message = "These filters cover too many ACLs for one request. Send fewer at a time.";
                return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
            }
        }
        Ok(matches)
    };
    filters.iter().map(matches_of).collect()
}

fn too_many_removals() -> Refusal {
    let message = format!("Cannot remove more than {MAX_RECORDS_PER_REQUEST} acls in a single delete operation.");
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}
