use std::collections::BTreeMap;

use super::*;
use crate::{Acl, AclFilter, Operation, Pattern, Permission, QuotaKind, ResourceType, ScramCredential, ScramMechanism};

const SHA_256: ScramMechanism = ScramMechanism::Sha256;
const OK: ErrorCode = ErrorCode::NONE;

fn acl(name: impl ToString) -> Acl {
    Acl {
        resource_type: ResourceType::Topic,
        pattern: Pattern::Literal,
        name: name.to_string(),
        principal: "User:alice".into(),
        host: "*".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    }
}

fn scram(user: &'static str, iterations: Option<u32>) -> ScramChange {
    let credential =
        iterations.map(|iterations| ScramCredential { iterations, stored_key: vec![1], ..ScramCredential::default() });
    ScramChange { user: user.into(), mechanism: SHA_256 as i8, credential }
}

/// An empty name stands for the default.
fn quota(entity: &[(&str, &str)], key: &'static str, value: Option<f64>) -> QuotaChange {
    let part = |&(kind, name): &(&str, &str)| (kind.to_owned(), (!name.is_empty()).then(|| name.to_owned()));
    let entity: BTreeMap<_, _> = entity.iter().map(part).collect();
    QuotaChange { entity, edits: vec![(key.into(), value.map(f64::to_bits))] }
}

fn create(cluster: &mut Cluster, acls: Vec<Acl>) -> Vec<ErrorCode> {
    let Reply::CreateAcls(results) = cluster.ask(ONE, Command::CreateAcls(acls)) else { panic!() };
    results.into_iter().map(code).collect()
}

fn delete(cluster: &mut Cluster, filters: Vec<AclFilter>) -> ErrorCode {
    let Reply::DeleteAcls(result) = cluster.ask(ONE, Command::DeleteAcls(filters)) else { panic!() };
    code(result)
}

fn alter_scram(cluster: &mut Cluster, changes: Vec<ScramChange>) -> Vec<ErrorCode> {
    let Reply::AlterScram(results) = cluster.ask(ONE, Command::AlterScram(changes)) else { panic!() };
    results.into_iter().map(|(_, result)| code(result)).collect()
}

fn alter_quota(cluster: &mut Cluster, change: QuotaChange) -> ErrorCode {
    let command = Command::AlterQuotas { changes: vec![change], validate_only: false };
    let Reply::AlterQuotas(mut results) = cluster.ask(ONE, command) else { panic!() };
    code(results.remove(0))
}

fn iterations(cluster: &Cluster, user: &str) -> Option<u32> {
    cluster.replayed.scram_credential(user, SHA_256).map(|credential| credential.iterations)
}

#[test]
fn a_request_for_too_many_acls_changes_none() {
    let mut cluster = Cluster::new(1, 1);
    let many: Vec<_> = (0..=MAX_RECORDS_PER_REQUEST).map(acl).collect();
    assert!(create(&mut cluster, many.clone()).iter().all(|code| *code == ErrorCode::POLICY_VIOLATION));
    assert_eq!(cluster.replayed.acls().iter().count(), 0);

    assert_eq!(create(&mut cluster, vec![acl(0)]), [OK]);
    assert!(create(&mut cluster, many).iter().all(|code| *code == OK), "only new ones count");
    assert_eq!(delete(&mut cluster, vec![AclFilter::default()]), ErrorCode::INVALID_REQUEST);
    assert_eq!(cluster.replayed.acls().iter().count(), MAX_RECORDS_PER_REQUEST + 1);
}

#[test]
fn filters_cannot_ask_for_a_reply_without_bound() {
    let mut cluster = Cluster::new(1, 1);
    create(&mut cluster, vec![acl("x".repeat(32_000))]);
    assert_eq!(delete(&mut cluster, vec![AclFilter::default(); 2000]), ErrorCode::POLICY_VIOLATION);
    assert_eq!(delete(&mut cluster, vec![AclFilter::default(); 2]), OK);
}

#[test]
fn acls_credentials_and_quotas_count_towards_the_size_limit_until_they_are_deleted() {
    let mut cluster = Cluster::new(1, 1);
    let long: &str = "x".repeat(3000).leak();
    let rate = |value| quota(&[("user", long)], "producer_byte_rate", value);
    let add_each = |cluster: &mut Cluster| {
        cluster.controller.ledger.max_bytes = 5000;
        let acl = create(cluster, vec![acl(long)])[0];
        [acl, alter_scram(cluster, vec![scram(long, Some(4096))])[0], alter_quota(cluster, rate(Some(1.0)))]
    };
    const FULL: ErrorCode = ErrorCode::POLICY_VIOLATION;
    assert_eq!(add_each(&mut cluster), [OK, FULL, FULL]);
    cluster.fail_over();
    assert_eq!(add_each(&mut cluster), [OK, FULL, FULL]);
    delete(&mut cluster, vec![AclFilter::default()]);
    assert_eq!(alter_scram(&mut cluster, vec![scram(long, Some(4096))]), [OK]);
    assert_eq!(add_each(&mut cluster), [FULL, OK, FULL]);
    alter_scram(&mut cluster, vec![scram(long, None)]);
    assert_eq!(alter_quota(&mut cluster, rate(Some(2.0))), OK);
    assert_eq!(add_each(&mut cluster), [FULL, FULL, OK]);
    alter_quota(&mut cluster, rate(None));
    assert_eq!(add_each(&mut cluster), [OK, FULL, FULL]);
}

#[test]
fn each_user_gets_one_verdict_and_only_a_sound_credential_is_kept() {
    let mut cluster = Cluster::new(1, 1);
    let changes = vec![
        scram("a", Some(4096)),
        scram("b", Some(4095)),
        scram("c", Some(16385)),
        scram("d", None),
        scram("e", Some(4096)),
        scram("e", Some(8192)),
        ScramChange { mechanism: 3, ..scram("f", Some(4096)) },
    ];
    let expected = [
        OK,
        ErrorCode::UNACCEPTABLE_CREDENTIAL,
        ErrorCode::UNACCEPTABLE_CREDENTIAL,
        ErrorCode::RESOURCE_NOT_FOUND,
        ErrorCode::DUPLICATE_RESOURCE,
        ErrorCode::UNSUPPORTED_SASL_MECHANISM,
    ];
    assert_eq!(alter_scram(&mut cluster, changes), expected);
    assert_eq!(cluster.replayed.scram_users().collect::<Vec<_>>(), ["a"]);
}

#[test]
fn a_first_user_is_taken_once_and_replaces_nothing() {
    let mut cluster = Cluster::new(1, 1);
    let seed = Command::SeedScram(vec![scram("new", Some(4096)), scram("known", Some(4096))]);
    alter_scram(&mut cluster, vec![scram("known", Some(8192))]);
    cluster.ask(ONE, seed.clone());
    assert_eq!((iterations(&cluster, "new"), iterations(&cluster, "known")), (Some(4096), Some(8192)));

    alter_scram(&mut cluster, vec![scram("new", None), scram("known", None)]);
    cluster.fail_over();
    cluster.ask(ONE, seed);
    assert_eq!(cluster.replayed.scram_users().count(), 0);
}

#[test]
fn an_address_has_its_quota_however_it_was_spelled() {
    let mut cluster = Cluster::new(1, 1);
    let mut set = |name, rate| {
        assert_eq!(alter_quota(&mut cluster, quota(&[("ip", name)], "connection_creation_rate", rate)), OK);
        cluster.replayed.quotas().of_address("::1".parse().unwrap())
    };
    assert_eq!(set("10.0.0.1", Some(1.0)), None);
    assert_eq!(set("", Some(2.0)), Some(2.0));
    assert_eq!(set("0:0:0:0:0:0:0:1", Some(9.0)), Some(9.0));
    assert_eq!(set("::1", Some(5.0)), Some(5.0));
    assert_eq!(set("::1", None), Some(9.0));
    assert_eq!(set("0:0:0:0:0:0:0:1", None), Some(2.0));
}

#[test]
fn the_most_exact_quota_applies_and_the_user_counts_first() {
    let mut cluster = Cluster::new(1, 1);
    let (user, any_user, id, any_id) = (("user", "u"), ("user", ""), ("client-id", "c"), ("client-id", ""));
    let rising: [&[_]; 8] =
        [&[any_id], &[id], &[any_user], &[any_user, any_id], &[any_user, id], &[user], &[user, any_id], &[user, id]];
    for (entity, limit) in rising.into_iter().zip((1..).map(f64::from)) {
        alter_quota(&mut cluster, quota(entity, "consumer_byte_rate", Some(limit)));
        let has = |kind| entity.iter().any(|part| part.0 == kind);
        let found = cluster.replayed.quotas().of_client(QuotaKind::ConsumerByteRate, "u", "c").unwrap();
        assert_eq!((found.limit, found.is_per_user, found.is_per_client_id), (limit, has("user"), has("client-id")));
    }
    assert_eq!(cluster.replayed.quotas().of_client(QuotaKind::ProducerByteRate, "u", "c"), None);
}
