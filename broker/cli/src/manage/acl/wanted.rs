//! The arguments that `allow`, `deny` and `remove` share, and the ACLs that they stand for.

use std::collections::BTreeSet;

use bobbin_protocol::acl::{CLUSTER_NAME, Operation, Pattern, Permission, ResourceType};
use clap::ArgGroup;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::entry::Entry;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("resources").required(true).multiple(true))]
#[command(group = ArgGroup::new("rights").required(true).multiple(true))]
pub struct Wanted {
    /// Such as User:alice, or User:* for everyone
    #[arg(value_parser = parse_principal)]
    principal: String,

    /// On this topic, or with * on all. May be repeated
    #[arg(long, value_name = "NAME", group = "resources")]
    topic: Vec<String>,
    /// Likewise on a group
    #[arg(long, value_name = "ID", group = "resources")]
    group: Vec<String>,
    /// Likewise on a transactional id
    #[arg(long, value_name = "ID", group = "resources")]
    transactional_id: Vec<String>,
    /// On the cluster
    #[arg(long, group = "resources")]
    cluster: bool,
    /// Take each name as a prefix
    #[arg(long)]
    prefixed: bool,

    /// These operations, on each resource
    #[arg(long, value_name = "OPERATION,...", value_delimiter = ',', value_parser = operation_parser(), group = "rights")]
    operation: Vec<Operation>,
    /// What a producer needs: write, describe and create on topics; write and describe on transactional ids
    #[arg(long, group = "rights", requires = "topic")]
    producer: bool,
    /// What a consumer needs: read and describe on topics; read on groups
    #[arg(long, group = "rights", requires = "topic")]
    consumer: bool,

    /// Only from this IP address or range
    #[arg(long, value_name = "ADDRESS", default_value = "*")]
    host: String,
}

impl Wanted {
    pub(super) fn entries(&self, permission: Permission) -> Result<Vec<Entry>, String> {
        let cluster = Vec::from_iter(self.cluster.then(|| CLUSTER_NAME.to_owned()));
        let resources = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
            (ResourceType::Cluster, &cluster),
        ];
        let mut entries = BTreeSet::new();
        for (kind, name) in resources.iter().flat_map(|(kind, names)| names.iter().map(|name| (*kind, name))) {
            let operations = self.operations_on(kind);
            if operations.is_empty() {
                return Err(format!("that gives no operation on --{kind}. Name one with --operation"));
            }
            if name.is_empty() {
                return Err(format!("--{kind} is empty"));
            }
            entries.extend(operations.into_iter().map(|operation| self.entry(kind, name, operation, permission)));
        }
        Ok(Vec::from_iter(entries))
    }

    /// The two roles are those of `kafka-acls`, so that either tool removes what the other has added.
    fn operations_on(&self, kind: ResourceType) -> Vec<Operation> {
        use Operation::{Create, Describe, Read, Write};
        let (of_producers, of_consumers): (&[_], &[_]) = match kind {
            ResourceType::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceType::Group => (&[], &[Read]),
            ResourceType::TransactionalId => (&[Write, Describe], &[]),
            _ => (&[], &[]),
        };
        let roles = [(self.producer, of_producers), (self.consumer, of_consumers)];
        let of_roles = roles.into_iter().filter(|(is_wanted, _)| *is_wanted).flat_map(|(_, operations)| operations);
        of_roles.chain(&self.operation).copied().collect()
    }

    fn entry(&self, resource_type: ResourceType, name: &str, operation: Operation, permission: Permission) -> Entry {
        let is_prefix = self.prefixed && resource_type != ResourceType::Cluster;
        let pattern = if is_prefix { Pattern::Prefixed } else { Pattern::Literal };
        let (principal, host) = (self.principal.clone(), self.host.clone());
        Entry { principal, resource_type, name: name.to_owned(), pattern, permission, operation, host }
    }
}

fn operation_parser() -> impl TypedValueParser<Value = Operation> {
    let operations = || Operation::VALUES.iter().copied();
    PossibleValuesParser::new(operations().map(Operation::word))
        .map(move |word| operations().find(|it| it.word() == word).expect("the parser lets only these words through"))
}

/// A certificate's subject may hold a colon, so having one is not enough.
pub(super) fn parse_principal(text: &str) -> Result<String, String> {
    match text.split_once(':') {
        Some((kind, name)) if !kind.is_empty() && !kind.contains('=') && !name.is_empty() => Ok(text.to_owned()),
        _ => Err("a principal has a type and a name, such as User:alice".to_owned()),
    }
}
