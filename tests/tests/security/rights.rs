//! Every API, at every version, against no rights, each wrong right, each denial and the exact rights.
//!
//! The expected answers are what Kafka 4.4.0 gave, in `rights/answers.txt`. `docs/acls.md` says how to record them.

mod cluster;
mod groups;
mod records;
mod row;
mod scene;
mod topics;
mod transactions;
#[allow(dead_code, reason = "only its reading of messages is needed here")]
#[path = "../differential/value.rs"]
mod value;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use bobbin_client::Connection;
use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::messages::create_acls_request::AclCreation;
use bobbin_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use bobbin_protocol::{ApiKey, Request};
use bobbin_tests::unique_name;

use self::row::{Need, Row, Stage};
use self::scene::Scene;
use crate::fixture::{allow, deny};
use crate::guarded::Guarded;

const WITHOUT_RIGHTS: &str = "alice";
const WITH_EXACT_RIGHTS: &str = "bob";
const DENIED: &str = "carol";
const WITH_OTHER_RIGHTS: &str = "dave";

/// These come before a login, and so need no rights. Each user's connection has passed through them.
const WAYS_IN: [ApiKey; 3] = [ApiKey::API_VERSIONS, ApiKey::SASL_HANDSHAKE, ApiKey::SASL_AUTHENTICATE];

fn table() -> Vec<Row> {
    [records::rows(), topics::rows(), groups::rows(), transactions::rows(), cluster::rows()]
        .into_iter()
        .flatten()
        .collect()
}

/// The ACLs under which three of the users lack `need`, each in another way, and the fourth has what `row` needs.
fn acls_about(row: &Row, scene: &Scene, need: Need) -> Vec<AclCreation> {
    let grant = |user, (operation, kind): Need| allow(user, operation, kind, &scene.name_of(kind));
    let wrong = (Operation::Read as i8..).map_while(Operation::from_code).map(|operation| (operation, need.1));
    let others: BTreeSet<_> = wrong.chain(row.needs.iter().copied()).filter(|other| *other != need).collect();
    let kinds: BTreeSet<_> = row.needs.iter().map(|(_, kind)| *kind).collect();
    (row.needs.iter().map(|need| grant(WITH_EXACT_RIGHTS, *need)))
        .chain(others.into_iter().map(|other| grant(WITH_OTHER_RIGHTS, other)))
        .chain(kinds.into_iter().map(|kind| grant(DENIED, (Operation::All, kind))))
        .chain([deny(DENIED, need.0, need.1, &scene.name_of(need.1))])
        .collect()
}

struct Users {
    without_rights: Connection,
    with_exact_rights: Connection,
    denied: Connection,
    with_other_rights: Connection,
}

/// The exact rights come last, so their answer also shows that the refused requests changed nothing.
fn try_row(broker: &mut Guarded, users: &mut Users, row: &Row, scene: &Scene) -> String {
    let refused = row.answers(&mut users.without_rights, scene);
    let mut lines = format!("{}\n  no rights\n{refused}", row.title());
    for &(operation, kind) in &row.needs {
        broker.set_acls(&acls_about(row, scene, (operation, kind)));
        lines += &format!("  denied {operation:?} on {kind:?}\n{}", row.answers(&mut users.denied, scene));
        lines += &format!("  all but {operation:?} on {kind:?}\n{}", row.answers(&mut users.with_other_rights, scene));
    }
    let allowed = row.answers(&mut users.with_exact_rights, scene);
    assert_eq!(allowed == refused, row.is_in_vain, "{}: with its rights, it got {allowed}", row.title());
    lines + &format!("  exact rights\n{allowed}")
}

#[test]
fn every_api_answers_as_kafka_does_with_and_without_its_rights() {
    let mut broker = Guarded::get();
    let mut users = Users {
        without_rights: broker.connect_as(WITHOUT_RIGHTS),
        with_exact_rights: broker.connect_as(WITH_EXACT_RIGHTS),
        denied: broker.connect_as(DENIED),
        with_other_rights: broker.connect_as(WITH_OTHER_RIGHTS),
    };
    let shared = Scene::new(&mut broker.admin);
    let answers_to = |row: &Row| {
        let scene = shared.staged(row.stage, &mut broker.admin);
        try_row(&mut broker, &mut users, row, &scene)
    };
    let found: Vec<_> = table().iter().map(answers_to).collect();

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/security/rights/answers.txt");
    if env::var_os("BOBBIN_TEST_RECORD").is_some() {
        assert!(broker.is_kafka(), "only Kafka's answers may be recorded");
        fs::write(&path, found.join("\n")).unwrap();
    }
    let expected = fs::read_to_string(path).unwrap();
    let expected: Vec<_> = expected.split("\n\n").collect();
    assert_eq!(found.len(), expected.len(), "the table has changed: record Kafka's answers again");
    let differing = found.iter().zip(expected).filter(|(found, expected)| found.trim_end() != expected.trim_end());
    let report: String = differing.map(|(found, expected)| format!("\nFound {found}Kafka {expected}\n")).collect();
    assert!(report.is_empty(), "{report}");
}

#[test]
fn the_table_has_every_version_of_every_api_that_is_served() {
    let broker = Guarded::get();
    if broker.is_kafka() {
        return;
    }
    let table = table();
    let served = broker.connect_as(WITHOUT_RIGHTS).call(&ApiVersionsRequest::default(), 0).unwrap().api_keys;
    assert!(served.len() > WAYS_IN.len());
    for api in served.into_iter().filter(|api| !WAYS_IN.contains(&ApiKey(api.api_key))) {
        // As in Kafka, the oldest versions of Produce are listed only for librdkafka's sake, and are not served.
        let oldest = if ApiKey(api.api_key) == ApiKey::PRODUCE {
            ProduceRequest::VERSIONS.min().unwrap()
        } else {
            api.min_version
        };
        for version in oldest..=api.max_version {
            let is_tried = table.iter().any(|row| row.key.0 == api.api_key && row.versions.contains(&version));
            assert!(is_tried, "version {version} of API {} needs a row", api.api_key);
        }
    }
}

#[test]
fn no_answer_tells_a_hidden_topic_from_one_that_does_not_exist() {
    let mut broker = Guarded::get();
    let present = Scene::new(&mut broker.admin);
    let mut absent = present.clone();
    absent.topic.name = unique_name("topic");
    let kinds = [ResourceType::Group, ResourceType::TransactionalId];
    broker.set_acls(&kinds.map(|kind| allow(DENIED, Operation::All, kind, "*")));
    let mut outsider = broker.connect_as(DENIED);

    let mut named = 0;
    for row in table().iter().filter(|row| row.needs.iter().any(|(_, kind)| *kind == ResourceType::Topic)) {
        for version in row.versions.clone().filter(|_| row.stage != Stage::NewGroup) {
            let [hidden, missing] = [&present, &absent].map(|scene| {
                let mut response = row.call(&mut outsider, scene, version);
                response.visit(&mut |_, field, value| {
                    if field == "throttle_time_ms" {
                        *value = value::Value::atom(0)
                    }
                });
                response.to_string().replace(&*scene.topic.name, "NAME")
            });
            assert_eq!(hidden, missing, "{} at version {version}", row.title());
            named += usize::from(hidden.contains("NAME"));
        }
    }
    assert!(named > 100, "only {named} answers were about the topic");
}
