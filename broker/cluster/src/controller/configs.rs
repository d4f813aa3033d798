//! Judges a change to the settings of a topic, of a group, of a node or of all nodes.

use bobbin_protocol::{ErrorCode, NodeId, Str};
use bobbin_settings::{BrokerSettings, Edit, InvalidSetting, MIN_INSYNC_REPLICAS};
use rkyv::{Archive, Deserialize, Serialize};

use super::ledger::Ledger;
use super::size;
use crate::{Configs, Image, Refusal, Topic, check_topic_name};

/// What has settings that the metadata log keeps.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum ConfigOwner {
    Topic(Str),
    /// `None` stands for the defaults of all nodes.
    Node(Option<NodeId>),
    Group(Str),
}

/// Edits that take effect together or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Alteration {
    pub owner: ConfigOwner,
    /// Whether the settings that no edit names are deleted, as AlterConfigs has it.
    pub replaces_all: bool,
    pub edits: Vec<(Str, Edit)>,
}

impl Alteration {
    /// Changes the settings, or with `validate_only`, says whether it would. `broker` is what dynamic ones must fit with.
    pub(super) fn apply(
        &self,
        ledger: &mut Ledger,
        broker: &BrokerSettings,
        validate_only: bool,
    ) -> Result<(), Refusal> {
        match &self.owner {
            ConfigOwner::Topic(name) => {
                let (topic, configs) = self.of_topic(ledger.image(), name)?;
                ledger.check_room(growth(&topic.configs, &configs))?;
                if !validate_only {
                    ledger.put_topic_configs(topic.id, configs);
                }
            }
            &ConfigOwner::Node(node) => {
                let configs = self.of_node(ledger.image(), node, broker)?;
                ledger.check_room(growth(ledger.image().node_configs(node), &configs))?;
                if !validate_only {
                    ledger.put_node_configs(node, configs);
                }
            }
            ConfigOwner::Group(group) => {
                let before = ledger.image().group_configs(group);
                let configs = self.of_group(group, before, broker)?;
                ledger.check_room(size::of_group(group, &configs).saturating_sub(size::of_group(group, before)))?;
                if !validate_only {
                    ledger.put_group_configs(group, configs);
                }
            }
        }
        Ok(())
    }

    /// The topic and the settings that it would have. As in Kafka, a bad value is reported before a missing topic.
    fn of_topic<'a>(&self, image: &'a Image, name: &str) -> Result<(&'a Topic, Configs), Refusal> {
        if name.is_empty() {
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, "Default topic resources are not allowed."));
        }
        let topic = image.topic(name);
        let configs =
            self.edited(topic.map_or(&Configs::new(), |topic| &topic.configs), bobbin_settings::edit_topic)?;
        check_topic_name(name).map_err(|why| Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, why))?;
        bobbin_settings::validate_topic(&configs).map_err(invalid_config)?;
        let missing =
            || Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("The topic '{name}' does not exist."));
        Ok((topic.ok_or_else(missing)?, configs))
    }

    /// The settings that the node would have.
    fn of_node(&self, image: &Image, node: Option<NodeId>, broker: &BrokerSettings) -> Result<Configs, Refusal> {
        let before = image.node_configs(node);
        let configs = self.edited(before, bobbin_settings::edit_broker)?;
        bobbin_settings::validate_dynamic(broker, &configs)
            .and_then(|()| if node.is_none() { bobbin_settings::validate_cluster_wide(&configs) } else { Ok(()) })
            .map_err(|error| Refusal::new(ErrorCode::INVALID_REQUEST, error.to_string()))?;
        // The controller must know the one minimum that every leader goes by (KIP-966).
        match node {
            Some(_) if self.edits.iter().any(|(name, _)| &**name == MIN_INSYNC_REPLICAS) => {
                Err(invalid_config("Broker-level min.insync.replicas cannot be altered while ELR is enabled."))
            }
            None if before.contains_key(MIN_INSYNC_REPLICAS) && !configs.contains_key(MIN_INSYNC_REPLICAS) => {
                Err(invalid_config("Cluster-level min.insync.replicas cannot be removed while ELR is enabled."))
            }
            _ => Ok(configs),
        }
    }

    /// The settings that the group would have.
    fn of_group(&self, group: &str, before: &Configs, broker: &BrokerSettings) -> Result<Configs, Refusal> {
        if group.is_empty() {
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, "Default group resources are not allowed."));
        }
        let configs = self.edited(before, bobbin_settings::edit_group)?;
        bobbin_settings::validate_group(broker, &configs).map_err(invalid_config)?;
        Ok(configs)
    }

    fn edited(
        &self,
        before: &Configs,
        apply: fn(&mut Configs, &str, &Edit) -> Result<(), InvalidSetting>,
    ) -> Result<Configs, Refusal> {
        let mut configs = if self.replaces_all { Configs::new() } else { before.clone() };
        self.edits.iter().try_for_each(|(name, edit)| apply(&mut configs, name, edit)).map_err(invalid_config)?;
        Ok(configs)
    }
}

fn growth(before: &Configs, after: &Configs) -> usize {
    size::of_configs(after).saturating_sub(size::of_configs(before))
}

fn invalid_config(why: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::INVALID_CONFIG, why.to_string())
}
