//! Nodes log in to each other as their listeners say, and nobody else passes for one.

use std::fs;
use std::net::SocketAddr;

use bobbin_client::Connection;
use bobbin_cluster::{CLUSTER_NAME, Operation, ResourceType};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::ApiVersionsRequest;
use bobbin_security::Protocol;
use bobbin_security::sasl::{Issuer, Mechanism};
use bobbin_tests::records::{batch_of, now_ms, produce_request};
use bobbin_tests::secure::{self, ADMIN, AUTHORIZER};
use bobbin_tests::{Cluster, ClusterBuilder, Role, wait_for};
use bytes::BufMut;

use crate::fixture::{add_acls, allow};
use crate::login::{connect, is_served, refusal, settings};
use crate::scram::{alter, deletion, upsertion};

const QUORUM: u8 = 0;
const SESSION: u8 = 1;
const REPLICATION: u8 = 2;
const TRANSACTIONS: u8 = 3;

const SCRAM: &str = "SCRAM-SHA-256";

fn dialling_with(mechanism: &str, nodes: usize, protocol: Protocol) -> ClusterBuilder {
    Cluster::builder(nodes).secured(protocol).overrides(&[
        AUTHORIZER,
        ("sasl.mechanism.inter.broker.protocol", mechanism),
        ("sasl.mechanism.controller.protocol", mechanism),
    ])
}

/// Needs the quorum, every broker's session, and a link from the leader to each follower.
fn assert_replicates(cluster: &Cluster) {
    let brokers = cluster.brokers();
    let topic = cluster.create_topic(1, brokers.len() as i16, &[("min.insync.replicas", &brokers.len().to_string())]);
    let request = produce_request(&topic, 0, batch_of(&["everywhere"]));
    let is_acknowledged = |id: &i32| {
        let mut connection = cluster.connect(*id);
        connection.call(&request, 9).unwrap().responses[0].partition_responses[0].error_code == ErrorCode::NONE
    };
    wait_for("a record on every broker", || brokers.iter().any(is_acknowledged).then_some(()));
}

/// Says hello as node 77, and tells whether a channel came of it.
fn passes_for_a_node(mut connection: Connection, purpose: u8) -> bool {
    let mut hello = b"BB\0\0\0\0\0\0\xff\xff\0\x01\0\x01".to_vec();
    hello.put_u16(Cluster::ID.len() as u16);
    hello.put_slice(Cluster::ID.as_bytes());
    hello.put_i32(77);
    hello.put_bytes(7, 16 + 8);
    hello.put_i32(-1);
    hello.put_slice(&[purpose, 0, 0, 0, 0]);
    connection.send_raw(&[&(hello.len() as u32).to_be_bytes()[..], &hello].concat()).unwrap();
    let answer = connection.receive_raw().inspect_err(|error| assert!(!error.is_timeout()));
    answer.is_ok_and(|answer| answer[4] == 0)
}

#[test]
fn only_a_login_with_cluster_action_passes_for_a_node() {
    let cluster = dialling_with("PLAIN", 1, Protocol::SaslSsl).bootstrap_servers().start();
    let on_cluster = |user, operation| allow(user, operation, ResourceType::Cluster, CLUSTER_NAME);
    let rights = [on_cluster("alice", Operation::Alter), on_cluster("bob", Operation::ClusterAction)];
    add_acls(&mut cluster.connect(1), &rights);
    let security = |user| secure::load(&secure::client(Protocol::SaslSsl, user));
    let (brokers, controllers) = (cluster.address(1), cluster.controller_address(1));
    for (at, purpose) in
        [(controllers, QUORUM), (controllers, SESSION), (brokers, REPLICATION), (brokers, TRANSACTIONS)]
    {
        let with = |security| connect(at).secure(&security).unwrap();
        assert!(!passes_for_a_node(connect(at), purpose), "without TLS");
        assert!(!passes_for_a_node(with(security("bob").without_login()), purpose), "without a login");
        assert!(!passes_for_a_node(with(security("alice")), purpose), "without the right");
        assert!(passes_for_a_node(with(security("bob")), purpose));
    }
    cluster.node(1).await_log(r#"denied: principal="User:alice""#);
}

#[test]
fn links_between_nodes_outlast_the_sessions_of_clients() {
    let roles = [Role::Controller, Role::Broker, Role::Broker];
    let (issuer, folder) = (Issuer::new(), tempfile::tempdir().unwrap());
    let file = |name: &str, text: String| {
        fs::write(folder.path().join(name), text).unwrap();
        format!("file://{}/{name}", folder.path().display())
    };
    let now = now_ms() / 1000;
    let claims = format!(r#"{{"sub":"{ADMIN}","iss":"tests","aud":"bobbin","iat":{now},"exp":{}}}"#, now + 3600);
    let mut builder = dialling_with("OAUTHBEARER", 3, Protocol::SaslSsl).roles(&roles).overrides(&[
        ("sasl.enabled.mechanisms", "PLAIN,OAUTHBEARER"),
        ("sasl.oauthbearer.jwks.endpoint.url", &file("jwks.json", issuer.jwks())),
        ("sasl.oauthbearer.token.endpoint.url", &file("token", issuer.sign(&claims))),
        ("sasl.oauthbearer.expected.issuer", "tests"),
        ("sasl.oauthbearer.expected.audience", "bobbin"),
    ]);
    let module = format!("{} required;", Mechanism::OauthBearer.login_module());
    for prefix in ["plaintext", "shards", "controller"].map(|name| format!("listener.name.{name}.oauthbearer")) {
        let (jaas, session) = (format!("{prefix}.sasl.jaas.config"), format!("{prefix}.connections.max.reauth.ms"));
        builder = builder.overrides(&[(&jaas, &module), (&session, "1")]);
    }
    assert_replicates(&builder.start());
}

#[test]
fn a_quorum_forms_over_scram_and_again_after_its_password_has_changed() {
    let users = format!("{SCRAM}=[name={ADMIN},password={}],{SCRAM}=[name=gone,password=x]", secure::password(ADMIN));
    let builder = dialling_with(SCRAM, 3, Protocol::SaslSsl).overrides(&[("sasl.scram.first.users", &users)]);
    let mut cluster = builder.start();
    assert_replicates(&cluster);
    let results = alter(&mut cluster.connect(1), &[deletion("gone", SCRAM)], &[upsertion(ADMIN, SCRAM, "new", 4096)]);
    assert_eq!(results, [ErrorCode::NONE; 2]);
    let log_in =
        |at: SocketAddr, user, password| secure::try_connect(at, &settings(Protocol::SaslSsl, SCRAM, user, password));
    let module = format!(r#"{} required username="{ADMIN}" password="new";"#, Mechanism::ScramSha256.login_module());
    let keys = ["plaintext", "controller"].map(|name| format!("listener.name.{name}.scram-sha-256.sasl.jaas.config"));
    for id in cluster.ids() {
        cluster.kill(id);
        cluster.node_mut(id).set(&[(&keys[0], &module), (&keys[1], &module)]);
    }

    // Alone it has no quorum, so it cannot know who is a user now. It lets nodes in, and serves no client.
    cluster.node_mut(1).begin_restart(&[]);
    let controller = cluster.controller_address(1);
    let mut early = wait_for("the controller to listen", || log_in(controller, ADMIN, "new").ok());
    assert!(early.call(&ApiVersionsRequest::default(), 2).unwrap_err().is_closed());
    assert!(passes_for_a_node(log_in(controller, ADMIN, "new").unwrap(), SESSION));
    refusal(log_in(controller, ADMIN, "wrong"));

    [2, 3].into_iter().for_each(|id| cluster.node_mut(id).begin_restart(&[]));
    cluster.ids().into_iter().for_each(|id| cluster.node_mut(id).await_start());
    cluster.await_brokers(&[1, 2, 3]);
    assert_replicates(&cluster);
    assert!(is_served(&mut log_in(cluster.address(2), ADMIN, "new").unwrap()));
    refusal(log_in(controller, "gone", "x"));
}

#[test]
fn a_node_with_a_wrong_password_says_so_and_stays_out() {
    let module = format!(r#"{} required username="{ADMIN}" password="stale";"#, Mechanism::Plain.login_module());
    let builder = dialling_with("PLAIN", 2, Protocol::SaslPlaintext).roles(&[Role::Combined, Role::Broker]);
    let mut cluster =
        builder.node_overrides(2, &[("listener.name.controller.plain.sasl.jaas.config", &module)]).prepare();
    cluster.restart(1);
    cluster.node_mut(2).begin_restart(&[]);
    cluster.node(2).await_log("the login with PLAIN failed: Authentication failed: Invalid username or password");
    cluster.node(1).await_log("login failed: listener=CONTROLLER");
    cluster.await_brokers(&[1]);
}
