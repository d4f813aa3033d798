//! Refuses settings that describe a cluster of several nodes: each node would silently start a cluster of its own.

use crate::error::Conflict;
use crate::table::def::Lack;
use crate::{Address, BrokerSettings, keys};

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

/// Returns warnings about what is allowed but will not work on one node.
pub(crate) fn check(settings: &BrokerSettings) -> Result<Vec<String>, Conflict> {
    if settings.get(&keys::PROCESS_ROLES).is_some_and(|roles| roles.len() < 2) {
        return Err(single_node("process.roles", "Set it to broker,controller"));
    }
    check_voters(settings)?;
    let mut warnings = Vec::from_iter(check_bootstrap_servers(settings)?);
    let offsets_replicas = settings.get(&keys::OFFSETS_TOPIC_REPLICATION_FACTOR);
    if offsets_replicas > 1 {
        warnings.push(format!(
            "consumer groups will not work: offsets.topic.replication.factor is {offsets_replicas}, \
             and there is one node. Set it to 1"
        ));
    }
    Ok(warnings)
}

fn single_node(key: &'static str, fix: &str) -> Conflict {
    Conflict::new(key, format!("this needs other nodes, but {}. {fix}", Lack::Replication.reason()))
}

fn check_voters(settings: &BrokerSettings) -> Result<(), Conflict> {
    for voter in settings.get(&keys::CONTROLLER_QUORUM_VOTERS) {
        let id = voter.split_once('@').and_then(|(id, address)| Address::parse(address).ok().and(id.parse().ok()));
        let id: i32 = id.ok_or_else(|| Conflict::new(VOTERS, "each item must be id@host:port"))?;
        if id != settings.node_id() {
            return Err(single_node(VOTERS, &format!("List only this node, whose id is {}", settings.node_id())));
        }
    }
    Ok(())
}

/// An address carries no node id and a node may go by many names, so an unfamiliar one only gets a warning.
fn check_bootstrap_servers(settings: &BrokerSettings) -> Result<Option<String>, Conflict> {
    let server = match settings.get(&keys::CONTROLLER_QUORUM_BOOTSTRAP_SERVERS).as_slice() {
        [] => return Ok(None),
        [server] => Address::parse(server).map_err(|why| Conflict::new(BOOTSTRAP_SERVERS, why))?,
        _ => return Err(single_node(BOOTSTRAP_SERVERS, "List only this node")),
    };
    let is_own = ["localhost", "127.0.0.1", "::1"].contains(&server.host.as_str())
        || settings
            .listeners()
            .iter()
            .any(|it| it.host == server.host || it.advertised_host.as_ref() == Some(&server.host));
    Ok((!is_own).then(|| format!("{BOOTSTRAP_SERVERS}: taking {server} to be this node; Bobbin joins no other")))
}
