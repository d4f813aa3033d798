//! The quotas that operators have set (KIP-546), and which of them applies to a client.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaKind {
    ProducerByteRate,
    ConsumerByteRate,
    RequestPercentage,
    ControllerMutationRate,
    /// The only kind that an address has, and that nothing else has.
    ConnectionCreationRate,
}

impl QuotaKind {
    /// Kafka's name, which is also what is stored.
    pub fn key(self) -> &'static str {
        match self {
            QuotaKind::ProducerByteRate => "producer_byte_rate",
            QuotaKind::ConsumerByteRate => "consumer_byte_rate",
            QuotaKind::RequestPercentage => "request_percentage",
            QuotaKind::ControllerMutationRate => "controller_mutation_rate",
            QuotaKind::ConnectionCreationRate => "connection_creation_rate",
        }
    }

    pub(crate) fn from_key(key: &str) -> Option<QuotaKind> {
        use QuotaKind::*;
        [ProducerByteRate, ConsumerByteRate, RequestPercentage, ControllerMutationRate, ConnectionCreationRate]
            .into_iter()
            .find(|kind| kind.key() == key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntityType {
    User,
    ClientId,
    Ip,
}

impl EntityType {
    /// Kafka's name, which is also what is stored.
    pub fn key(self) -> &'static str {
        match self {
            EntityType::User => "user",
            EntityType::ClientId => "client-id",
            EntityType::Ip => "ip",
        }
    }

    pub fn from_key(key: &str) -> Option<EntityType> {
        [EntityType::User, EntityType::ClientId, EntityType::Ip].into_iter().find(|it| it.key() == key)
    }
}

/// Whom quotas are set for: a user, a client id, both, or an address. `None` is the default for all other names.
pub type QuotaEntity = BTreeMap<EntityType, Option<String>>;

/// Each is finite and above zero.
pub type QuotaValues = BTreeMap<QuotaKind, f64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quotas {
    /// No entity is without a value.
    entities: BTreeMap<Arc<QuotaEntity>, Arc<QuotaValues>>,
    /// The entities that name an address, by that address, since it has several spellings.
    addresses: BTreeMap<IpAddr, BTreeMap<String, f64>>,
}

/// The quota that applies to a client. All clients that agree in the parts that it is counted by share it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClientQuota {
    pub limit: f64,
    pub is_per_user: bool,
    pub is_per_client_id: bool,
}

impl Quotas {
    pub fn is_empty(&self) -> bool {
        self.entities.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&QuotaEntity, &QuotaValues)> {
        self.entities.iter().map(|(entity, values)| (&**entity, &**values))
    }

    /// The most exact quota of its kind. The user counts for more than the client id, and a name for more than a default.
    pub fn of_client(&self, kind: QuotaKind, user: &str, client_id: &str) -> Option<ClientQuota> {
        let choices = |part, name: &str| [Some((part, Some(name.to_owned()))), Some((part, None)), None];
        let client_ids = choices(EntityType::ClientId, client_id);
        choices(EntityType::User, user).iter().find_map(|user| {
            client_ids.iter().find_map(|client_id| {
                let limit = *self.get(&user.iter().chain(client_id).cloned().collect())?.get(&kind)?;
                Some(ClientQuota { limit, is_per_user: user.is_some(), is_per_client_id: client_id.is_some() })
            })
        })
    }

    /// How many connections an address may make in a second.
    pub fn of_address(&self, address: IpAddr) -> Option<f64> {
        let own =
            self.addresses.get(&address.to_canonical()).and_then(|rates| rates.values().copied().reduce(f64::min));
        own.or_else(|| self.get(&[(EntityType::Ip, None)].into())?.get(&QuotaKind::ConnectionCreationRate).copied())
    }

    pub(crate) fn get(&self, entity: &QuotaEntity) -> Option<&QuotaValues> {
        self.entities.get(entity).map(|values| &**values)
    }

    /// Replaces all of an entity's quotas.
    pub(crate) fn put(&mut self, entity: QuotaEntity, values: QuotaValues) {
        if let Some(Some(spelling)) = entity.get(&EntityType::Ip) {
            self.put_address(spelling, values.get(&QuotaKind::ConnectionCreationRate).copied());
        }
        if values.is_empty() {
            self.entities.remove(&entity);
        } else {
            self.entities.insert(Arc::new(entity), Arc::new(values));
        }
    }

    fn put_address(&mut self, spelling: &str, rate: Option<f64>) {
        let Ok(address) = spelling.parse().map(|address: IpAddr| address.to_canonical()) else { return };
        let rates = self.addresses.entry(address).or_default();
        rates.remove(spelling);
        rates.extend(rate.map(|rate| (spelling.to_owned(), rate)));
        if rates.is_empty() {
            self.addresses.remove(&address);
        }
    }
}
