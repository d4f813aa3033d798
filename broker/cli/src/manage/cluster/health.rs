//! Finds what is wrong with a cluster, and how bad it is.

use std::collections::BTreeMap;

use bobbin_client::topics::Setting;
use bobbin_client::{Cluster, Error, Target};
use bobbin_protocol::messages::DescribeQuorumRequest;
use bobbin_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use bobbin_protocol::{ApiKey, ErrorCode};
use serde::Serialize;

use super::layout::{Layout, Partition};
use super::survey::Disks;
use crate::manage::ongoing::Ongoing;
use crate::manage::text;

/// Several times what a voter waits before it stands for election.
const VOTER_SILENCE_MS: i64 = 10_000;
const NAMED_PARTITIONS: usize = 3;

/// Each is its exit code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Healthy = 0,
    /// Everything works, with less to spare.
    Degraded = 4,
    /// Something cannot be read, written or changed.
    Unavailable = 5,
}

#[derive(Default, Serialize)]
pub struct Findings {
    pub health: Health,
    pub problems: Vec<String>,
    /// `None` if there is none, or the user may not ask.
    pub controller: Option<i32>,
    offline_partitions: usize,
    under_min_insync_partitions: usize,
    under_replicated_partitions: usize,
}

impl Findings {
    fn add(&mut self, health: Health, problem: String) {
        self.health = self.health.max(health);
        self.problems.push(problem);
    }

    /// One attempt: a cluster in the middle of an election has no controller.
    pub fn check_quorum(&mut self, cluster: &mut Cluster) {
        match quorum(cluster) {
            Ok((leader, silent)) => {
                self.controller = Some(leader);
                silent.iter().for_each(|id| self.add(Health::Degraded, format!("Controller {id} is silent.")));
            }
            // A Kafka with ZooKeeper has no quorum to describe.
            Err(error) if is_forbidden(&error) || matches!(error, Error::Unsupported { .. }) => {}
            Err(error) => self.lose_controller(&error),
        }
    }

    /// This is a check too: a controller that has just lost its majority still describes the quorum, but not these.
    pub fn moving(&mut self, cluster: &mut Cluster) -> Ongoing {
        let asked = self.controller.map(|_| Ongoing::list(cluster).inspect_err(|error| self.lose_controller(error)));
        asked.and_then(Result::ok).unwrap_or_default()
    }

    fn lose_controller(&mut self, error: &Error) {
        self.controller = None;
        self.add(Health::Unavailable, format!("No controller answers: {error}."));
    }

    pub fn check_nodes(&mut self, layout: &Layout, disks: &Disks) {
        for (id, _) in layout.nodes.iter().filter(|(_, node)| !node.is_up) {
            self.add(Health::Degraded, format!("Node {id} is down."));
        }
        for (id, error) in disks.errors.iter().filter(|(_, error)| !is_forbidden(error)) {
            self.add(Health::Degraded, format!("Node {id} does not answer: {error}."));
        }
        for (id, folder) in &disks.offline_folders {
            self.add(Health::Degraded, format!("Folder {folder} of node {id} is offline."));
        }
    }

    pub fn check_partitions(&mut self, layout: &Layout, settings: &BTreeMap<String, Vec<Setting>>, ongoing: &Ongoing) {
        let minimum = |(topic, settings): (_, &Vec<Setting>)| {
            let setting = settings.iter().find(|setting| setting.name == "min.insync.replicas")?;
            Some((topic, setting.value.as_ref()?.parse::<usize>().ok()?))
        };
        let minimums: BTreeMap<&String, _> = settings.iter().filter_map(minimum).collect();
        let copies = |it: &Partition| ongoing.replication_factor(&it.name, it.replicas.len());
        let is_short = |it: &Partition| ongoing.is_under_replicated(&it.name, it.replicas.len(), it.in_sync.len());
        let needed = |it: &Partition| minimums.get(&it.name.topic).map_or(0, |minimum| copies(it).min(*minimum));
        let mut count = |health, what: &str, is_so: &dyn Fn(&Partition) -> bool| {
            let mut names: Vec<_> = layout.partitions.iter().filter(|it| is_so(it)).map(|it| &it.name).collect();
            names.sort();
            if !names.is_empty() {
                let (count, first) = (text::counted(names.len(), "partition"), names.iter().take(NAMED_PARTITIONS));
                let more = if names.len() > NAMED_PARTITIONS { ",..." } else { "" };
                self.add(health, format!("{count} {what}: {}{more}", text::list(first)));
            }
            names.len()
        };
        let is_led = |it: &Partition| it.leader.is_some();
        (self.offline_partitions, self.under_min_insync_partitions, self.under_replicated_partitions) = (
            count(Health::Unavailable, "offline", &|it| !is_led(it)),
            count(Health::Unavailable, "under min.insync.replicas", &|it| is_led(it) && it.in_sync.len() < needed(it)),
            count(Health::Degraded, "under-replicated", &|it| is_led(it) && is_short(it)),
        );
    }
}

fn is_forbidden(error: &Error) -> bool {
    error.code() == Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED)
}

/// The active controller, and the voters that it does not hear. Only its own clock is used.
fn quorum(cluster: &mut Cluster) -> Result<(i32, Vec<i32>), Error> {
    let log = TopicData { topic_name: "__cluster_metadata".into(), partitions: vec![PartitionData::default()] };
    let response = cluster.call(Target::Any, &DescribeQuorumRequest { topics: vec![log] })?;
    Error::check("the quorum", response.error_code, response.error_message.as_deref())?;
    let log = response.topics.first().and_then(|topic| topic.partitions.first());
    let log = log.ok_or(Error::Incomplete(ApiKey::DESCRIBE_QUORUM))?;
    Error::check("the quorum", log.error_code, log.error_message.as_deref())?;
    let now = log.current_voters.iter().map(|voter| voter.last_fetch_timestamp).max().unwrap_or(0);
    let others = log.current_voters.iter().filter(|voter| voter.replica_id != log.leader_id);
    let silent = others.filter(|voter| now.saturating_sub(voter.last_fetch_timestamp) > VOTER_SILENCE_MS);
    Ok((log.leader_id, silent.map(|voter| voter.replica_id).collect()))
}
