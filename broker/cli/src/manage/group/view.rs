//! `bobbin group list`, `describe` and `lag`.

use std::collections::BTreeMap;

use bobbin_client::groups::{self, Group, Member, Position};
use bobbin_client::{Cluster, Error};
use bobbin_protocol::ErrorCode;
use serde_json::{Value, json};

use crate::manage::text::{self, counted, or_dash};
use crate::manage::{Outcome, Session};

pub fn list(cluster: &mut Cluster, session: &Session) -> Outcome {
    let groups = groups::list(cluster)?;
    let values: Value = groups.iter().map(|it| json!({ "group": it.id, "type": it.kind, "state": it.state })).collect();
    session.show(&values, |page| {
        page.table(["GROUP", "TYPE", "STATE"], groups.into_iter().map(|group| [group.id, group.kind, group.state]));
    })
}

pub fn describe(cluster: &mut Cluster, id: &str, session: &Session) -> Outcome {
    let group = groups::describe(cluster, id)?;
    let member =
        |it: &Member| json!({ "member": it.id, "client_id": it.client_id, "host": it.host, "partitions": held(it) });
    let members: Value = group.members.iter().map(member).collect();
    let cells = |member: &Member| {
        let held = held(member).into_iter().map(|(topic, indexes)| format!("{topic}:{}", text::list(indexes)));
        let held = held.reduce(|all, next| all + " " + &next);
        [member.id.clone(), member.client_id.clone(), member.host.clone(), or_dash(held)]
    };
    session.show(&json!({ "group": id, "state": group.state, "lag": group.lag(), "members": members }), |page| {
        let members = counted(group.members.len(), "member");
        page.line(format!("Group {id}: {}, {members}, lag {}", group.state, group.lag()));
        if !group.members.is_empty() {
            page.line("");
            page.table(["MEMBER", "CLIENT", "HOST", "PARTITIONS"], group.members.iter().map(cells));
        }
    })
}

pub fn lag(cluster: &mut Cluster, ids: &[String], session: &Session) -> Outcome {
    let groups = match ids {
        [] => every_group(cluster)?,
        _ => ids.iter().map(|id| groups::describe(cluster, id)).collect::<Result<_, _>>()?,
    };
    let value = |group: &Group| {
        let partitions: Value = group.positions.iter().map(|position| position_value(group, position)).collect();
        json!({ "group": group.id, "state": group.state, "lag": group.lag(), "partitions": partitions })
    };
    session.show(&groups.iter().map(value).collect::<Value>(), |page| {
        let rows =
            groups.iter().flat_map(|group| group.positions.iter().map(|position| position_cells(group, position)));
        page.table(["GROUP", "TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "CLIENT", "HOST"], rows);
    })
}

fn every_group(cluster: &mut Cluster) -> Result<Vec<Group>, Error> {
    let listed = groups::list(cluster)?;
    let described = listed.iter().map(|listing| groups::describe(cluster, &listing.id));
    // One has gone since it was listed, or is of another kind. `Describe` on the cluster lists more than it may describe.
    let passed_over =
        [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::GROUP_AUTHORIZATION_FAILED, ErrorCode::TOPIC_AUTHORIZATION_FAILED]
            .map(Some);
    described.filter(|group| !group.as_ref().is_err_and(|error| passed_over.contains(&error.code()))).collect()
}

fn held(member: &Member) -> BTreeMap<&str, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in &member.partitions {
        topics.entry(&*partition.topic).or_default().push(partition.index);
    }
    topics.values_mut().for_each(|indexes| indexes.sort_unstable());
    topics
}

fn position_value(group: &Group, position: &Position) -> Value {
    let member = position.member.map(|at| &group.members[at]);
    json!({
        "topic": position.partition.topic,
        "partition": position.partition.index,
        "committed_offset": position.committed.map(|offset| offset.0),
        "end_offset": position.end.map(|offset| offset.0),
        "lag": position.lag(),
        "client_id": member.map(|member| &member.client_id),
        "host": member.map(|member| &member.host),
    })
}

fn position_cells(group: &Group, position: &Position) -> [String; 8] {
    let member = position.member.map(|at| &group.members[at]);
    [
        group.id.clone(),
        position.partition.topic.clone(),
        position.partition.index.to_string(),
        or_dash(position.committed),
        or_dash(position.end),
        or_dash(position.lag()),
        or_dash(member.map(|member| &member.client_id)),
        or_dash(member.map(|member| &member.host)),
    ]
}
