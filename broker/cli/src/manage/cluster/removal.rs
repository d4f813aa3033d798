//! Whether a node can be spared, and `bobbin cluster unregister`.

use std::collections::BTreeSet;

use bobbin_client::{Cluster, Error, Target};
use bobbin_protocol::messages::UnregisterBrokerRequest;
use bobbin_protocol::{ErrorCode, NodeId};
use serde_json::json;

use super::layout::Layout;
use super::reassign::not_yet;
use super::survey::{self, Disks};
use crate::manage::{Failure, Outcome, Session, text};

pub fn unregister(cluster: &mut Cluster, node: NodeId, session: &Session) -> Outcome {
    let layout = survey::layout(cluster)?;
    check_exist(&layout, &[node])?;
    if layout.nodes[&node].is_up {
        return Err(Failure::Failed(format!("node {node} is running. Drain it, and stop it first")));
    }
    check_empty(cluster, &layout, &[node])?;
    cluster.retry(|cluster| {
        let answer = cluster.call(Target::Controller, &UnregisterBrokerRequest { broker_id: node.0 })?;
        match answer.error_code {
            // An attempt whose answer was lost has done it.
            ErrorCode::BROKER_ID_NOT_REGISTERED => Ok(()),
            code => Error::check(format_args!("node {node}"), code, answer.error_message.as_deref()),
        }
    })?;
    cluster.retry(|cluster| match survey::layout(cluster)?.nodes.contains_key(&node) {
        true => Err(not_yet(format_args!("node {node}"), "it was unregistered, but this broker still lists it")),
        false => Ok(()),
    })?;
    session.show(&json!({ "node": node.0, "changed": true }), |page| page.line(format!("Unregistered node {node}.")))
}

pub fn check_exist(layout: &Layout, nodes: &[NodeId]) -> Outcome {
    let Some(stray) = nodes.iter().find(|node| !layout.nodes.contains_key(node)) else { return Ok(()) };
    Err(Failure::Failed(format!("there is no node {stray}. The brokers are {}", text::list(layout.nodes.keys()))))
}

/// Success tells an operator that the nodes' disks may go, so a doubt is a failure.
pub fn check_empty(cluster: &mut Cluster, layout: &Layout, nodes: &[NodeId]) -> Outcome {
    for node in nodes {
        if let Some(held) = layout.partitions.iter().find(|partition| partition.place_on(*node).is_some()) {
            let name = &held.name;
            return Err(Failure::Failed(format!("node {node} still holds {name}. Run `bobbin cluster drain {node}`")));
        }
    }
    check_none_hidden(layout, &Disks::read(cluster, layout)?, nodes)
}

/// Folders list the topics that metadata hides from this user. A node that does not list its own may hold any of those.
pub fn check_none_hidden(layout: &Layout, disks: &Disks, nodes: &[NodeId]) -> Outcome {
    let shown: BTreeSet<_> = layout.topics().into_iter().collect();
    for (name, holders) in disks.sizes.iter().filter(|(name, _)| !shown.contains(&*name.topic)) {
        let is_silent = |node| layout.nodes.get(node).is_some_and(|it| !it.is_up) || disks.errors.contains_key(node);
        if let Some(node) = nodes.iter().find(|node| holders.contains_key(node) || is_silent(*node)) {
            return Err(Failure::Failed(format!(
                "node {node} may hold {name}, whose topic this user may not describe, or was just created or deleted. \
                 Run this again, as a user who may describe every topic"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bobbin_client::TopicPartition;

    use super::*;

    #[test]
    fn a_hidden_topic_counts_against_its_holders_and_against_nodes_that_are_down() {
        let (mut layout, mut disks) = (Layout::default(), Disks::default());
        for (id, is_up) in [(1, true), (2, true), (3, false)] {
            layout.add_broker(id, "host", id, None, is_up);
        }
        let are_empty = |disks: &Disks| [1, 2, 3].map(|id| check_none_hidden(&layout, disks, &[NodeId(id)]).is_ok());
        assert_eq!(are_empty(&disks), [true; 3]);
        disks.sizes.insert(TopicPartition::new("secret", 0), [(NodeId(1), 0)].into());
        assert_eq!(are_empty(&disks), [false, true, false]);
    }
}
