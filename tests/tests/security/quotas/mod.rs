//! Quotas. Tests on [`Target`] have a client id of their own, and pass against Kafka too.
//!
//! Rates are tiny, so that a debt outlasts any delay of the machine's.

mod bytes;
mod mutations;
mod sharing;
mod time;

use bobbin_client::Connection;
use bobbin_protocol::messages::alter_client_quotas_request::{AlterClientQuotasRequest, EntityData, EntryData, OpData};
use bobbin_protocol::messages::describe_client_quotas_request::{ComponentData, DescribeClientQuotasRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::records::{PRODUCE_VERSION, batch_of, produce_request};
use bobbin_tests::{Target, TestTopic, unique_name, wait_for};

const PRODUCED: &str = "producer_byte_rate";

/// Each part's type and name. `None` is the default.
type Entity<'a> = &'a [(&'static str, Option<&'a str>)];

/// `None` removes the quota.
#[track_caller]
pub fn set_quota(admin: &mut Connection, entity: Entity, key: &'static str, value: Option<f64>) {
    let part = |&(kind, name): &(&'static str, Option<&str>)| EntityData {
        entity_type: kind.into(),
        entity_name: name.map(Str::copy_from),
    };
    let ops = vec![OpData { key: key.into(), value: value.unwrap_or_default(), remove: value.is_none() }];
    let entries = vec![EntryData { entity: entity.iter().map(part).collect(), ops }];
    let request = AlterClientQuotasRequest { entries, validate_only: false };
    let answer = admin.call(&request, 1).expect("AlterClientQuotas").entries.remove(0);
    assert_eq!(answer.error_code, ErrorCode::NONE, "{:?}", answer.error_message);
}

/// A client id on the shared broker with one quota.
struct Limited(Str);

impl Limited {
    fn to(key: &'static str, value: f64) -> Limited {
        let (name, mut admin) = (unique_name("client"), Target::get().connect());
        set_quota(&mut admin, &[("client-id", Some(&name))], key, Some(value));
        // Kafka answers before its broker has heard of the change.
        let components =
            vec![ComponentData { entity_type: "client-id".into(), match_type: 0, r#match: Some(name.clone()) }];
        let request = DescribeClientQuotasRequest { components, strict: true };
        wait_for("the quota", || admin.call(&request, 1).unwrap().entries?.pop());
        Limited(name)
    }

    fn connect(&self) -> Connection {
        let mut connection = Target::get().connect();
        connection.set_client_id(Some(&self.0));
        connection
    }
}

/// Produces about that many bytes, which must be stored, and gives the throttle time in seconds.
#[track_caller]
fn produce_bytes(connection: &mut Connection, topic: &TestTopic, bytes: usize) -> f64 {
    let response = connection.call(&produce_request(topic, 0, batch_of(&[vec![0; bytes]])), PRODUCE_VERSION).unwrap();
    assert_eq!(response.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    f64::from(response.throttle_time_ms) / 1000.0
}

/// A debt shrinks while the test runs, and headers add a little to it.
#[track_caller]
fn assert_owes(seconds: f64, expected: f64) {
    assert!((expected - 100.0..expected + 20.0).contains(&seconds), "owes {seconds} s, not about {expected}");
}
