//! The requests that set and list quotas. These tests pass against Kafka too.

use bobbin_client::Connection;
use bobbin_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use bobbin_protocol::messages::describe_client_quotas_request::ComponentData;
use bobbin_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::wait_for;

use crate::guarded::Guarded;

const PRODUCE: &str = "producer_byte_rate";
const CONNECT: &str = "connection_creation_rate";
const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const SPECIFIED: i8 = 2;

type Entity<'a> = &'a [(&'static str, Option<&'static str>)];
type Component = (&'static str, i8, Option<&'static str>);

pub fn entry(entity: Entity, edits: &[(&'static str, Option<f64>)]) -> EntryData {
    let part = |&(kind, name): &(&'static str, Option<&'static str>)| EntityData {
        entity_type: kind.into(),
        entity_name: name.map(Str::from),
    };
    let op = |&(key, value): &(&'static str, Option<f64>)| OpData {
        key: key.into(),
        value: value.unwrap_or(0.0),
        remove: value.is_none(),
    };
    EntryData { entity: entity.iter().map(part).collect(), ops: edits.iter().map(op).collect() }
}

/// The entries must be about one entity.
pub fn alter(admin: &mut Connection, entries: Vec<EntryData>, validate_only: bool) -> (ErrorCode, String) {
    let answers = admin.call(&AlterClientQuotasRequest { entries, validate_only }, 1).unwrap().entries;
    let [answer] = &answers[..] else { panic!("one entity has one answer, not {answers:?}") };
    (answer.error_code, answer.error_message.as_deref().unwrap_or_default().to_owned())
}

/// Every value of the entities that match, in order.
pub fn describe(admin: &mut Connection, components: &[Component], strict: bool) -> Result<Vec<i64>, ErrorCode> {
    let component = |&(kind, match_type, name): &Component| ComponentData {
        entity_type: kind.into(),
        match_type,
        r#match: name.map(Str::from),
    };
    let request = DescribeClientQuotasRequest { components: components.iter().map(component).collect(), strict };
    let response = admin.call(&request, 1).unwrap();
    let entries = response.entries.ok_or(response.error_code)?;
    let mut values: Vec<_> = entries.iter().flat_map(|entry| &entry.values).map(|it| it.value as i64).collect();
    values.sort_unstable();
    Ok(values)
}

#[test]
fn quotas_are_set_found_by_their_entities_and_removed() {
    let mut broker = Guarded::get();
    let admin = &mut broker.admin;
    let quotas: [(Entity, _, i64); 5] = [
        (&[("user", Some("u"))], PRODUCE, 1),
        (&[("user", Some("u")), ("client-id", Some("c"))], PRODUCE, 2),
        (&[("user", Some("v")), ("client-id", None)], PRODUCE, 3),
        (&[("client-id", Some("c"))], "request_percentage", 4),
        (&[("ip", Some("10.0.0.1"))], CONNECT, 5),
    ];
    let set_all = |admin: &mut Connection, value: fn(i64) -> Option<f64>, validate_only| {
        for (entity, key, number) in quotas {
            assert_eq!(alter(admin, vec![entry(entity, &[(key, value(number))])], validate_only).0, ErrorCode::NONE);
        }
    };
    set_all(admin, |number| Some(number as f64), false);
    set_all(admin, |_| Some(9.0), true);
    wait_for("the quotas", || (describe(admin, &[], false) == Ok(vec![1, 2, 3, 4, 5])).then_some(()));

    let cases: [(&[Component], _, Result<&[i64], _>); 11] = [
        (&[], true, Ok(&[])),
        (&[("user", EXACT, Some("u"))], true, Ok(&[1])),
        (&[("user", EXACT, Some("u"))], false, Ok(&[1, 2])),
        (&[("client-id", DEFAULT, None)], false, Ok(&[3])),
        (&[("user", SPECIFIED, None), ("client-id", SPECIFIED, None)], true, Ok(&[2, 3])),
        (&[("ip", SPECIFIED, None)], true, Ok(&[5])),
        (&[("ip", SPECIFIED, None), ("user", DEFAULT, None)], false, Err(ErrorCode::INVALID_REQUEST)),
        (&[("user", DEFAULT, None), ("user", DEFAULT, None)], false, Err(ErrorCode::INVALID_REQUEST)),
        (&[("user", EXACT, None)], false, Err(ErrorCode::INVALID_REQUEST)),
        (&[("user", 3, None)], false, Err(ErrorCode::INVALID_REQUEST)),
        (&[("group", DEFAULT, None)], false, Err(ErrorCode::UNSUPPORTED_VERSION)),
    ];
    for (components, strict, expected) in cases {
        assert_eq!(describe(admin, components, strict), expected.map(<[_]>::to_vec), "{components:?}");
    }
    set_all(admin, |_| None, false);
    wait_for("no quotas", || (describe(admin, &[], false) == Ok(Vec::new())).then_some(()));
}

#[test]
fn a_bad_quota_is_refused_with_its_reason() {
    let mut broker = Guarded::get();
    let (user, ip): (Entity, Entity) = (&[("user", Some("u"))], &[("ip", None)]);
    let one = |entity, key, value| vec![entry(entity, &[(key, Some(value))])];
    let cases = [
        (one(&[], PRODUCE, 1.0), "Invalid empty client quota entity"),
        (one(&[("group", None)], PRODUCE, 1.0), "Unhandled client quota entity type: group"),
        (one(&[("user", Some(""))], PRODUCE, 1.0), "Empty user not supported"),
        (one(&[("ip", None), ("user", None)], CONNECT, 1.0), "Invalid quota entity combination"),
        (one(user, CONNECT, 1.0), "Invalid configuration key connection_creation_rate"),
        (one(ip, PRODUCE, 1.0), "Invalid configuration key producer_byte_rate"),
        (one(user, PRODUCE, 0.0), "Quota producer_byte_rate must be greater than 0"),
        (one(user, PRODUCE, f64::NAN), "Quota producer_byte_rate must be a finite number"),
        (one(user, PRODUCE, 1.5), "producer_byte_rate cannot be a fractional value."),
        (one(user, PRODUCE, 1e19), "Proposed value for producer_byte_rate is too large for a LONG."),
        (one(ip, CONNECT, 3e9), "Proposed value for connection_creation_rate is too large for an INT."),
        (vec![entry(user, &[(PRODUCE, None), (PRODUCE, None)])], "Ignoring duplicate entity"),
        (vec![entry(user, &[(PRODUCE, None)]); 2], "Ignoring duplicate entity"),
    ];
    for (entries, reason) in cases {
        let (code, message) = alter(&mut broker.admin, entries, false);
        assert!(
            code == ErrorCode::INVALID_REQUEST && message.starts_with(reason),
            "{code} {message:?}, not {reason:?}"
        );
    }
    assert_eq!(describe(&mut broker.admin, &[], false), Ok(Vec::new()));
}
