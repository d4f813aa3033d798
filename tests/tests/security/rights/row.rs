//! One request of the table, and what its answers come to.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::RangeInclusive;

use bobbin_client::Connection;
use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::{ApiKey, Request};
use bobbin_tests::wait_for;

use super::scene::Scene;
use super::value::Value;

pub type Need = (Operation, ResourceType);

/// What a row finds on the broker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// What all rows share, and none may remove.
    Shared,
    /// A topic, a group and a transactional id of its own, to delete or to fence.
    Own,
    /// A topic's name that is free. The request creates it.
    NewTopic,
    /// A group's name that is free. The request joins it.
    NewGroup,
    /// A group with a member of the consumer protocol, which reads the topic.
    LiveGroup,
}

type Call = Box<dyn Fn(&mut Connection, &Scene, i16) -> Value>;

pub struct Row {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    /// All of these together. Another way to be allowed is another row.
    pub needs: Vec<Need>,
    pub stage: Stage,
    /// Its `needs` are rights that might be taken to allow it, and do not.
    pub is_in_vain: bool,
    note: &'static str,
    call: Call,
}

pub fn row<R>(needs: &[Need], request: impl Fn(&Scene) -> R + 'static) -> Row
where
    R: Request<Response: Debug>,
{
    let call = move |connection: &mut Connection, scene: &Scene, version| {
        let response = connection.call(&request(scene), version);
        Value::of(&response.unwrap_or_else(|error| panic!("{} version {version}: {error}", R::KEY)))
    };
    Row {
        key: R::KEY,
        versions: R::VERSIONS,
        needs: needs.to_vec(),
        stage: Stage::Shared,
        is_in_vain: false,
        note: "",
        call: Box::new(call),
    }
}

impl Row {
    pub fn since(self, first: i16) -> Row {
        Row { versions: first..=*self.versions.end(), ..self }
    }

    pub fn until(self, last: i16) -> Row {
        Row { versions: *self.versions.start()..=last, ..self }
    }

    pub fn on(self, stage: Stage) -> Row {
        Row { stage, ..self }
    }

    pub fn in_vain(self) -> Row {
        Row { is_in_vain: true, ..self }
    }

    pub fn note(self, note: &'static str) -> Row {
        Row { note, ..self }
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.key, self.note).trim_end().to_owned()
    }

    /// Asks again while the broker is not ready.
    pub fn call(&self, connection: &mut Connection, scene: &Scene, version: i16) -> Value {
        let passing = ["COORDINATOR_", "NOT_COORDINATOR", "LEADER_NOT_AVAILABLE", "CONCURRENT_TRANSACTIONS"];
        wait_for(&format!("a lasting answer to {} at version {version}", self.title()), || {
            let response = (self.call)(connection, scene, version);
            let text = response.to_string();
            let is_creating = self.stage == Stage::NewTopic && text.contains("UNKNOWN_TOPIC_OR_PARTITION");
            (!is_creating && !passing.iter().any(|code| text.contains(code))).then_some(response)
        })
    }

    /// A line for each run of versions that answer alike.
    pub fn answers(&self, connection: &mut Connection, scene: &Scene) -> String {
        let answers: Vec<_> =
            self.versions.clone().map(|it| (it, gist(self.call(connection, scene, it), scene))).collect();
        let line = |run: &[(i16, String)]| format!("    {}-{}: {}\n", run[0].0, run[run.len() - 1].0, run[0].1);
        answers.chunk_by(|a, b| a.1 == b.1).map(line).collect()
    }
}

/// What rights can change in an answer: its errors and where they are, the lists that have entries, whether it names the
/// scene's resources or holds records, and the operations that it says are authorized.
fn gist(mut response: Value, scene: &Scene) -> String {
    let names = [("topic", scene.topic.name.to_string()), ("topic id", scene.topic.id.to_string())];
    let names =
        names.into_iter().chain([("group", scene.group.to_string()), ("transaction", scene.transaction.to_string())]);
    let mut names: Vec<_> = names.collect();
    let (mut errors, mut parts) = (BTreeSet::new(), BTreeSet::new());
    response.visit(&mut |owner, field, value| match value {
        Value::Atom(code) if field.ends_with("error_code") && code != "NONE" => {
            errors.extend([format!("{code} in {owner}")])
        }
        Value::Atom(_) if field.ends_with("error_message") => *value = Value::atom(""),
        Value::Atom(bits) if field.ends_with("authorized_operations") && *bits != i32::MIN.to_string() => {
            parts.extend([format!("{field}={bits}")]);
        }
        Value::Atom(size) if size.starts_with("Records(") && size != "Records(0 bytes)" => {
            parts.extend([field.to_owned()])
        }
        // A Bobbin that is alone has no controller's listener to list.
        Value::List(_) if matches!(field, "nodes" | "listeners") => {}
        Value::List(items) if !items.is_empty() => parts.extend([field.to_owned()]),
        _ => {}
    });
    let text = response.to_string();
    names.retain(|(_, name)| text.contains(name));
    let words: Vec<_> =
        errors.into_iter().chain(names.iter().map(|(what, _)| format!("<{what}>"))).chain(parts).collect();
    if words.is_empty() { "nothing".to_owned() } else { words.join(", ") }
}
