//! The records of ACLs, SCRAM credentials and quotas. A change to one of these structs needs a new [`Tag`].

use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use crate::codec::{FormatError, Item, Tag, put};
use crate::{
    Acl, Change, EntityType, Image, Operation, Pattern, Permission, QuotaEntity, QuotaKind, QuotaValues, ResourceType,
    ScramCredential, ScramMechanism,
};

/// Adds an ACL or removes it, as its tag says.
#[derive(Archive, Serialize, Deserialize)]
struct AclV1 {
    resource_type: i8,
    pattern: i8,
    operation: i8,
    permission: i8,
    name: String,
    principal: String,
    host: String,
}

/// Sets a user's credential for one mechanism, or deletes it.
#[derive(Archive, Serialize, Deserialize)]
struct ScramV1 {
    user: String,
    mechanism: i8,
    credential: Option<CredentialV1>,
}

#[derive(Archive, Serialize, Deserialize)]
struct CredentialV1 {
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
    iterations: u32,
}

#[derive(Archive, Serialize, Deserialize)]
struct ScramSeededV1 {
    user: String,
    mechanism: i8,
}

/// Replaces all of an entity's quotas.
#[derive(Archive, Serialize, Deserialize)]
struct QuotasV1 {
    entity: Vec<EntityPartV1>,
    values: Vec<QuotaV1>,
}

#[derive(Archive, Serialize, Deserialize)]
struct EntityPartV1 {
    entity_type: String,
    name: Option<String>,
}

#[derive(Archive, Serialize, Deserialize)]
struct QuotaV1 {
    key: String,
    value: f64,
}

/// One change to who may log in, what they may do, or how much.
#[derive(Clone, Debug)]
pub(crate) enum SecurityRecord {
    AddAcl(Acl),
    RemoveAcl(Acl),
    Scram(String, ScramMechanism, Option<ScramCredential>),
    ScramSeeded(String, ScramMechanism),
    Quotas(QuotaEntity, QuotaValues),
}

impl SecurityRecord {
    /// Those that give an empty image what `image` has.
    pub fn rebuilding(image: &Image) -> impl Iterator<Item = SecurityRecord> {
        let acls = image.acls.iter().cloned().map(Self::AddAcl);
        let credentials = image.scram.iter().map(|(user, how, keys)| Self::Scram(user.into(), how, Some(keys.clone())));
        let seeded = image.scram.seeded.iter().map(|(user, how)| Self::ScramSeeded(user.clone(), *how));
        let quotas = image.quotas.iter().map(|(entity, values)| Self::Quotas(entity.clone(), values.clone()));
        acls.chain(credentials).chain(seeded).chain(quotas)
    }

    pub fn apply(self, image: &mut Image) {
        match self {
            Self::AddAcl(acl) => Arc::make_mut(&mut image.acls).insert(acl),
            Self::RemoveAcl(acl) => Arc::make_mut(&mut image.acls).remove(&acl),
            Self::Scram(user, how, credential) => Arc::make_mut(&mut image.scram).put(&user, how, credential),
            Self::ScramSeeded(user, how) => drop(Arc::make_mut(&mut image.scram).seeded.insert((user, how))),
            Self::Quotas(entity, values) => Arc::make_mut(&mut image.quotas).put(entity, values),
        }
    }

    pub fn write(self, change: &mut Change) {
        let out = &mut change.0;
        match self {
            Self::AddAcl(acl) => put(out, Tag::ACL, &AclV1::new(acl)),
            Self::RemoveAcl(acl) => put(out, Tag::REMOVE_ACL, &AclV1::new(acl)),
            Self::Scram(user, how, credential) => put(out, Tag::SCRAM, &ScramV1::new(user, how, credential)),
            Self::ScramSeeded(user, how) => put(out, Tag::SCRAM_SEEDED, &ScramSeededV1 { user, mechanism: how as i8 }),
            Self::Quotas(entity, values) => put(out, Tag::QUOTAS, &QuotasV1::new(entity, values)),
        }
    }

    pub(super) fn read(item: &Item) -> Result<SecurityRecord, FormatError> {
        let record = match item.tag {
            Tag::ACL => item.read::<AclV1>()?.into_acl().map(Self::AddAcl),
            Tag::REMOVE_ACL => item.read::<AclV1>()?.into_acl().map(Self::RemoveAcl),
            Tag::SCRAM => item.read::<ScramV1>()?.into_record(),
            Tag::SCRAM_SEEDED => {
                let ScramSeededV1 { user, mechanism } = item.read()?;
                ScramMechanism::from_code(mechanism).map(|how| Self::ScramSeeded(user, how))
            }
            Tag::QUOTAS => item.read::<QuotasV1>()?.into_record(),
            other => return Err(other.unknown()),
        };
        record.ok_or(FormatError::Malformed)
    }
}

impl AclV1 {
    fn new(Acl { resource_type, pattern, name, principal, host, operation, permission }: Acl) -> AclV1 {
        let (resource_type, pattern) = (resource_type as i8, pattern as i8);
        let (operation, permission) = (operation as i8, permission as i8);
        AclV1 { resource_type, pattern, operation, permission, name, principal, host }
    }

    fn into_acl(self) -> Option<Acl> {
        Some(Acl {
            resource_type: ResourceType::from_code(self.resource_type)?,
            pattern: Pattern::from_code(self.pattern)?,
            operation: Operation::from_code(self.operation)?,
            permission: Permission::from_code(self.permission)?,
            name: self.name,
            principal: self.principal,
            host: self.host,
        })
    }
}

impl ScramV1 {
    fn new(user: String, mechanism: ScramMechanism, credential: Option<ScramCredential>) -> ScramV1 {
        let credential = credential.map(|ScramCredential { salt, stored_key, server_key, iterations }| CredentialV1 {
            salt,
            stored_key,
            server_key,
            iterations,
        });
        ScramV1 { user, mechanism: mechanism as i8, credential }
    }

    fn into_record(self) -> Option<SecurityRecord> {
        let credential = self.credential.map(|CredentialV1 { salt, stored_key, server_key, iterations }| {
            ScramCredential { salt, stored_key, server_key, iterations }
        });
        Some(SecurityRecord::Scram(self.user, ScramMechanism::from_code(self.mechanism)?, credential))
    }
}

impl QuotasV1 {
    fn new(entity: QuotaEntity, values: QuotaValues) -> QuotasV1 {
        QuotasV1 {
            entity: entity.into_iter().map(|(it, name)| EntityPartV1 { entity_type: it.key().into(), name }).collect(),
            values: values.into_iter().map(|(kind, value)| QuotaV1 { key: kind.key().into(), value }).collect(),
        }
    }

    fn into_record(self) -> Option<SecurityRecord> {
        let part = |EntityPartV1 { entity_type, name }| Some((EntityType::from_key(&entity_type)?, name));
        let value =
            |QuotaV1 { key, value }| QuotaKind::from_key(&key).zip((value > 0.0 && value.is_finite()).then_some(value));
        let entity = self.entity.into_iter().map(part).collect::<Option<_>>()?;
        Some(SecurityRecord::Quotas(entity, self.values.into_iter().map(value).collect::<Option<_>>()?))
    }
}
