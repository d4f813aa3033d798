//! Upper bounds on the bytes that things take in a snapshot, which must fit in one frame between nodes.

use crate::record::SecurityRecord;
use crate::{Acl, Configs, Image, Partition, QuotaEntity, QuotaValues, ScramCredential, Topic};

/// Half a frame. The rest is for what is not counted, and for an entry that touches every partition.
pub(super) const MAX_METADATA_BYTES: usize = 128 << 20;

/// With its place in each set that it may be in.
pub(super) const REPLICA_BYTES: usize = 36;
const PARTITION_BYTES: usize = 72;
const SETTING_BYTES: usize = 16;
const QUOTA_BYTES: usize = 48;
const RECORD_BYTES: usize = 64;

pub(super) fn of_image(image: &Image) -> usize {
    let groups = image.configured_groups().map(|(group, configs)| of_group(group, configs));
    let nodes = image.node_configs.values().map(of_configs);
    let security = SecurityRecord::rebuilding(image).map(|record| of_security(&record));
    image.topics().map(|topic| of_topic(topic)).chain(nodes).chain(groups).chain(security).sum()
}

pub(super) fn of_group(group: &str, configs: &Configs) -> usize {
    if configs.is_empty() { 0 } else { group.len() + of_configs(configs) }
}

pub(super) fn of_topic(topic: &Topic) -> usize {
    RECORD_BYTES + topic.name.len() + of_configs(&topic.configs) + of_partitions(&topic.partitions)
}

pub(super) fn of_partitions(partitions: &[Partition]) -> usize {
    partitions.iter().map(|partition| PARTITION_BYTES + REPLICA_BYTES * partition.replicas.len()).sum()
}

pub(super) fn of_configs(configs: &Configs) -> usize {
    let settings = configs.iter().map(|(name, value)| SETTING_BYTES + name.len() + value.len());
    if configs.is_empty() { 0 } else { RECORD_BYTES + settings.sum::<usize>() }
}

/// What the record leaves in a snapshot.
pub(super) fn of_security(record: &SecurityRecord) -> usize {
    match record {
        SecurityRecord::AddAcl(acl) => of_acl(acl),
        SecurityRecord::RemoveAcl(_) => 0,
        SecurityRecord::Scram(user, _, credential) => of_credential(user, credential.as_ref()),
        SecurityRecord::ScramSeeded(user, _) => RECORD_BYTES + user.len(),
        SecurityRecord::Quotas(entity, values) => of_quotas(entity, values),
    }
}

/// What the record takes out of a snapshot of `image`.
pub(super) fn replaced_by(record: &SecurityRecord, image: &Image) -> usize {
    match record {
        SecurityRecord::AddAcl(_) | SecurityRecord::ScramSeeded(..) => 0,
        SecurityRecord::RemoveAcl(acl) => of_acl(acl),
        SecurityRecord::Scram(user, mechanism, _) => of_credential(user, image.scram_credential(user, *mechanism)),
        SecurityRecord::Quotas(entity, _) => image.quotas().get(entity).map_or(0, |values| of_quotas(entity, values)),
    }
}

pub(super) fn of_acl(acl: &Acl) -> usize {
    RECORD_BYTES + acl.name.len() + acl.principal.len() + acl.host.len()
}

pub(super) fn of_credential(user: &str, credential: Option<&ScramCredential>) -> usize {
    credential.map_or(0, |it| RECORD_BYTES + user.len() + it.salt.len() + it.stored_key.len() + it.server_key.len())
}

pub(super) fn of_quotas(entity: &QuotaEntity, values: &QuotaValues) -> usize {
    let names: usize = entity.values().flatten().map(String::len).sum();
    if values.is_empty() { 0 } else { RECORD_BYTES + names + QUOTA_BYTES * (entity.len() + values.len()) }
}
