//! Turns requests into records.
//!
//! Each file holds one kind of decision. All write through the [`Ledger`], and each change to a partition ends with the
//! rules in `draft.rs`, which is the file to read first.

mod acls;
mod assignment;
mod configs;
mod create;
mod delete;
mod draft;
mod elect;
mod grow;
mod in_sync;
mod ledger;
mod load;
mod log_ends;
mod nodes;
mod placement;
mod quotas;
mod reassign;
mod scram;
mod size;
#[cfg(test)]
mod tests;

use bobbin_protocol::{ErrorCode, NodeId};
use bobbin_settings::{BrokerSettings, MIN_INSYNC_REPLICAS};

pub use self::configs::{Alteration, ConfigOwner};
pub use self::create::NewTopic;
pub use self::delete::{Deletion, TopicRef};
pub use self::grow::{Grown, Growth};
use self::ledger::Ledger;
use self::log_ends::LogEnds;
pub use self::quotas::QuotaChange;
pub use self::scram::ScramChange;
use crate::{Change, Command, Image, Node, Refusal, Reply, Standing};

/// Kafka's block size. One metadata write serves this many producers, and a restart wastes what is left.
const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

/// Kafka's limit on the ACLs, credentials or quotas that one request changes.
const MAX_RECORDS_PER_REQUEST: usize = 10_000;

/// Decides every change to the cluster's metadata.
///
/// It runs ahead of the log: each decision sees the ones before it, committed or not. So no answer may be given until
/// the [`Change`] that [`Controller::take_change`] next returns is committed, and if that fails, the controller must be
/// dropped.
pub struct Controller {
    ledger: Ledger,
    log_ends: LogEnds,
}

impl Controller {
    /// Takes over from `image`, which must reflect the whole log.
    pub fn new(image: Image) -> Controller {
        Controller { ledger: Ledger::new(image), log_ends: LogEnds::default() }
    }

    /// Takes up the settings of the node that it runs on. They say whether unclean elections are on by default.
    pub fn adopt(&mut self, settings: &BrokerSettings) {
        self.ledger.adopt(settings);
    }

    /// The image after all decisions so far. Its version is the one that it started with.
    pub fn image(&self) -> &Image {
        self.ledger.image()
    }

    /// The records of all decisions since the last call.
    pub fn take_change(&mut self) -> Change {
        self.ledger.take_change()
    }

    /// The size of what [`Controller::take_change`] would return.
    pub fn pending_bytes(&self) -> usize {
        self.ledger.pending_bytes()
    }

    /// Lines for the log, on the elections since the last call that may have lost records.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.ledger.take_notices()
    }

    /// Gives the cluster its id, or checks the id against the one that it has.
    pub fn found(&mut self, cluster_id: &str) -> Result<(), Refusal> {
        let known = &*self.image().cluster_id;
        if known.is_empty() {
            self.ledger.found(cluster_id);
        } else if known != cluster_id {
            let message = format!("the metadata is that of cluster {known:?}, not of {cluster_id:?}");
            return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
        }
        Ok(())
    }

    /// Makes `random` the cluster's [origin](Image::origin) unless it has one.
    pub fn seed_origin(&mut self, random: u64) {
        if self.image().origin.is_none() {
            self.ledger.set_origin(random);
        }
    }

    /// Makes `count` the cluster's `min.insync.replicas` unless it has one, as Kafka's first controller does.
    pub fn seed_min_insync_replicas(&mut self, count: i32) {
        let mut configs = self.image().node_configs(None).clone();
        configs.entry(MIN_INSYNC_REPLICAS.to_owned()).or_insert_with(|| count.to_string());
        self.ledger.put_node_configs(None, configs);
    }

    /// Records that a node has started, and gives the epoch that takes the place of `node.epoch`. It starts fenced.
    ///
    /// `is_lossy` says that it may have lost records that it had acknowledged. A run that is already on record changes
    /// nothing, so a node may ask again.
    pub fn register(&mut self, node: Node, is_lossy: bool) -> Result<u64, Refusal> {
        self.log_ends.forget(node.id);
        nodes::register(&mut self.ledger, node, is_lossy)
    }

    /// Takes a node that is dead or silent out of every in-sync set, and finds new leaders for what it led.
    pub fn fence(&mut self, id: NodeId) {
        self.log_ends.forget(id);
        nodes::set_standing(&mut self.ledger, id, Standing::Fenced);
    }

    /// Lets a fenced node serve. It takes those partitions without a leader for which it is eligible.
    pub fn unfence(&mut self, id: NodeId) {
        if self.image().standing(id) == Standing::Fenced {
            nodes::set_standing(&mut self.ledger, id, Standing::Active);
        }
    }

    /// Begins an active node's controlled shutdown: it hands over each leadership that another node can take.
    pub fn retire(&mut self, id: NodeId) {
        if self.image().standing(id) == Standing::Active {
            nodes::set_standing(&mut self.ledger, id, Standing::Leaving);
        }
    }

    /// Gives each partition back to its preferred leader, if that is in sync.
    pub fn balance_leaders(&mut self) {
        elect::balance_leaders(&mut self.ledger);
    }

    /// Decides what node `from` asks for. `settings` are this node's, and `random` supplies the bits of topic ids.
    pub fn execute(
        &mut self,
        from: NodeId,
        command: Command,
        settings: &BrokerSettings,
        random: impl FnMut() -> u64,
    ) -> Reply {
        let ledger = &mut self.ledger;
        match command {
            Command::CreateTopics { topics, validate_only } => {
                Reply::CreateTopics(create::create_topics(ledger, topics, validate_only, settings, random))
            }
            Command::CreatePartitions { topics, validate_only } => {
                Reply::CreatePartitions(grow::create_partitions(ledger, topics, validate_only))
            }
            Command::DeleteTopics(topics) => {
                let deletions = delete::delete_topics(ledger, topics);
                self.log_ends.prune(ledger.image());
                Reply::DeleteTopics(deletions)
            }
            Command::AlterConfigs { alterations, validate_only } => {
                Reply::AlterConfigs(alterations.iter().map(|it| it.apply(ledger, settings, validate_only)).collect())
            }
            Command::AllocateProducerIds => {
                Reply::AllocateProducerIds(ledger.take_producer_ids(PRODUCER_IDS_PER_BLOCK))
            }
            Command::ElectLeaders { election, partitions } => {
                Reply::ElectLeaders(elect::elect_leaders(ledger, election, partitions))
            }
            Command::Reassign { partitions, allow_replication_factor_change } => {
                Reply::Reassign(reassign::reassign(ledger, partitions, allow_replication_factor_change))
            }
            Command::Unregister(id) => Reply::Unregister(nodes::unregister(ledger, id)),
            Command::ChangeInSync(changes) => {
                changes.iter().for_each(|change| in_sync::change(ledger, from, change));
                Reply::Done
            }
            Command::ReportFailures(failures) => {
                failures.iter().for_each(|failure| in_sync::fail(ledger, from, failure));
                Reply::Done
            }
            Command::ReportLosses(partitions) => {
                partitions.into_iter().for_each(|partition| in_sync::lose(ledger, from, partition));
                Reply::Done
            }
            Command::ReportRepairs(replicas) => {
                replicas.into_iter().for_each(|replica| in_sync::note_repair(ledger, from, replica));
                Reply::Done
            }
            Command::ReportLogEnds(ends) => {
                ends.into_iter().for_each(|end| self.log_ends.report(ledger, from, end));
                Reply::Done
            }
            Command::CreateAcls(added) => Reply::CreateAcls(acls::create(ledger, added)),
            Command::DeleteAcls(filters) => Reply::DeleteAcls(acls::delete(ledger, &filters)),
            Command::AlterScram(changes) => Reply::AlterScram(scram::alter(ledger, changes)),
            Command::SeedScram(users) => {
                scram::seed(ledger, users);
                Reply::Done
            }
            Command::AlterQuotas { changes, validate_only } => {
                Reply::AlterQuotas(quotas::alter(ledger, &changes, validate_only))
            }
        }
    }
}

fn too_many_records() -> Refusal {
    Refusal::new(ErrorCode::POLICY_VIOLATION, "Unable to perform excessively large batch operation.")
}
