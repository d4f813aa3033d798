//! SCRAM users: setting, describing and deleting them, and where the first comes from.

use std::fs;

use bobbin_client::{ClientError, Connection};
use bobbin_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use bobbin_protocol::messages::describe_user_scram_credentials_request::UserName;
use bobbin_protocol::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_security::Protocol;
use bobbin_security::sasl::{Mechanism, ScramCredential, ScramHash};
use bobbin_tests::records::batch_of;
use bobbin_tests::secure::{self, ADMIN};
use bobbin_tests::{Node, unique_name, wait_for};
use bytes::{BufMut, Bytes};

use crate::fixture::node;
use crate::login::{broker, is_served, refusal, settings};

const SHA_256: &str = "SCRAM-SHA-256";
const SHA_512: &str = "SCRAM-SHA-512";
const SALT: &[u8] = b"a pinch of salt";

/// A user's error code, and its mechanisms with their iterations.
type Described = (String, ErrorCode, Vec<(i8, i32)>);

fn code(mechanism: &str) -> i8 {
    if mechanism == SHA_256 { 1 } else { 2 }
}

pub fn upsertion(user: &str, mechanism: &str, password: &str, iterations: i32) -> ScramCredentialUpsertion {
    let hash = Mechanism::parse(mechanism).and_then(Mechanism::scram).unwrap();
    let salted_password = hash.salted_password(password, SALT, iterations as u32).into();
    let (name, mechanism) = (Str::copy_from(user), code(mechanism));
    ScramCredentialUpsertion { name, mechanism, iterations, salt: SALT.into(), salted_password }
}

pub fn deletion(user: &str, mechanism: &str) -> ScramCredentialDeletion {
    ScramCredentialDeletion { name: Str::copy_from(user), mechanism: code(mechanism) }
}

/// The results in order of name.
pub fn alter(
    admin: &mut Connection,
    deletions: &[ScramCredentialDeletion],
    upsertions: &[ScramCredentialUpsertion],
) -> Vec<ErrorCode> {
    let request = AlterUserScramCredentialsRequest { deletions: deletions.to_vec(), upsertions: upsertions.to_vec() };
    let mut results = admin.call(&request, 0).unwrap().results;
    results.sort_by(|a, b| a.user.cmp(&b.user));
    results.iter().map(|result| result.error_code).collect()
}

pub fn describe(admin: &mut Connection, users: Option<&[&str]>) -> Vec<Described> {
    let users = users.map(|users| users.iter().map(|user| UserName { name: Str::copy_from(user) }).collect());
    let answer = admin.call(&DescribeUserScramCredentialsRequest { users }, 0).unwrap();
    assert_eq!(answer.error_code, ErrorCode::NONE);
    let mut described = Vec::new();
    for result in answer.results {
        let mut mechanisms: Vec<_> = result.credential_infos.iter().map(|it| (it.mechanism, it.iterations)).collect();
        mechanisms.sort_unstable();
        described.push((result.user.to_string(), result.error_code, mechanisms));
    }
    described.sort_by(|a, b| a.0.cmp(&b.0));
    described
}

fn admin() -> Connection {
    secure::try_connect(broker(), &secure::client(Protocol::SaslPlaintext, ADMIN)).unwrap()
}

fn log_in(mechanism: &str, user: &str, password: &str) -> Result<Connection, ClientError> {
    secure::try_connect(broker(), &settings(Protocol::SaslPlaintext, mechanism, user, password))
}

/// A user of the shared broker, with the password of [`secure::password`].
pub fn new_user(mechanism: &str) -> String {
    let user = unique_name("user").to_string();
    let password = secure::password(&user);
    assert_eq!(alter(&mut admin(), &[], &[upsertion(&user, mechanism, &password, 4096)]), [ErrorCode::NONE]);
    wait_for("the user to be known", || log_in(mechanism, &user, &password).ok());
    user
}

#[test]
fn a_user_is_given_another_password_and_deleted() {
    let (mut admin, user) = (admin(), new_user(SHA_256));
    let old_password = secure::password(&user);
    let mut earlier = log_in(SHA_256, &user, &old_password).unwrap();
    let for_other_mechanism = refusal(log_in(SHA_512, &user, &old_password));
    assert_eq!(for_other_mechanism, refusal(log_in(SHA_512, "nobody", "anything")));

    assert_eq!(alter(&mut admin, &[], &[upsertion(&user, SHA_256, "new", 4097)]), [ErrorCode::NONE]);
    wait_for("the new password", || log_in(SHA_256, &user, "new").ok());
    let for_wrong_password = refusal(log_in(SHA_256, &user, &old_password));

    assert_eq!(alter(&mut admin, &[deletion(&user, SHA_256)], &[]), [ErrorCode::NONE]);
    let for_no_user = refusal(Err::<(), _>(wait_for("the deletion", || log_in(SHA_256, &user, "new").err())));
    assert_eq!(for_no_user, for_wrong_password);
    assert!(is_served(&mut earlier), "a session outlasts its user");
}

#[test]
fn users_are_described_by_name_or_all_at_once() {
    let (mut admin, user) = (admin(), new_user(SHA_256));
    assert_eq!(alter(&mut admin, &[], &[upsertion(&user, SHA_512, "other", 4100)]), [ErrorCode::NONE]);
    let expected = (user.clone(), ErrorCode::NONE, vec![(1, 4096), (2, 4100)]);
    wait_for("both mechanisms", || describe(&mut admin, None).contains(&expected).then_some(()));
    assert!(describe(&mut admin, Some(&[])).contains(&expected));
    let missing = ("nobody".to_owned(), ErrorCode::RESOURCE_NOT_FOUND, vec![]);
    assert_eq!(describe(&mut admin, Some(&[&user, "nobody"])), [missing, expected]);
    assert_eq!(describe(&mut admin, Some(&[&user, &user])), [(user, ErrorCode::DUPLICATE_RESOURCE, vec![])]);
}

#[test]
fn each_bad_change_is_refused_and_the_others_are_made() {
    let (mut admin, prefix) = (admin(), unique_name("user"));
    let valid = upsertion("", SHA_256, "secret", 4096);
    let name = |index: u8| format!("{prefix}-{index}");
    let of = |index| ScramCredentialUpsertion { name: name(index).into(), ..valid.clone() };
    let upsertions = [
        valid.clone(),
        of(1),
        ScramCredentialUpsertion { iterations: 4095, ..of(2) },
        ScramCredentialUpsertion { iterations: 16385, ..of(3) },
        ScramCredentialUpsertion { iterations: -1, ..of(4) },
        ScramCredentialUpsertion { mechanism: 3, ..of(5) },
        of(6),
        ScramCredentialUpsertion { mechanism: 2, ..of(6) },
    ];
    let expected = [
        ErrorCode::UNACCEPTABLE_CREDENTIAL,
        ErrorCode::NONE,
        ErrorCode::UNACCEPTABLE_CREDENTIAL,
        ErrorCode::UNACCEPTABLE_CREDENTIAL,
        ErrorCode::UNACCEPTABLE_CREDENTIAL,
        ErrorCode::UNSUPPORTED_SASL_MECHANISM,
        ErrorCode::DUPLICATE_RESOURCE,
        ErrorCode::RESOURCE_NOT_FOUND,
    ];
    assert_eq!(alter(&mut admin, &[deletion(&name(7), SHA_256)], &upsertions), expected);
    let keyless = ScramCredentialUpsertion { salted_password: Default::default(), ..of(8) };
    assert!(alter(&mut admin, &[], &[keyless])[0].is_error());
    wait_for("the one good user", || log_in(SHA_256, &name(1), "secret").ok());
    assert_eq!(
        describe(&mut admin, None).iter().filter(|(user, ..)| user.starts_with(&format!("{prefix}-"))).count(),
        1
    );
}

fn log_in_at(node: &Node, mechanism: &str, user: &str, password: &str) -> Result<Connection, ClientError> {
    secure::try_connect(node.address(), &settings(Protocol::SaslPlaintext, mechanism, user, password))
}

#[test]
fn first_users_are_taken_once_so_that_changes_last() {
    let users = "SCRAM-SHA-256=[name=gone,password=first-hunter],SCRAM-SHA-512=[name=kept,password=first-hunter]";
    let mut node = node(Protocol::SaslPlaintext, &[("sasl.scram.first.users", users)]);
    let mut first = log_in_at(&node, SHA_256, "gone", "first-hunter").unwrap();
    let results = alter(&mut first, &[deletion("gone", SHA_256)], &[upsertion("kept", SHA_512, "second", 4096)]);
    assert_eq!(results, [ErrorCode::NONE; 2]);
    refusal(log_in_at(&node, SHA_256, "gone", "first-hunter"));
    assert!(!node.log().contains("first-hunter"));

    node.kill();
    node.restart(&[("sasl.scram.first.users", &format!("{users},SCRAM-SHA-256=[name=late,password=third]"))]);
    refusal(log_in_at(&node, SHA_256, "gone", "first-hunter"));
    log_in_at(&node, SHA_512, "kept", "second").unwrap();
    let mut late = log_in_at(&node, SHA_256, "late", "third").unwrap();
    assert_eq!(describe(&mut late, None).into_iter().map(|(user, ..)| user).collect::<Vec<_>>(), ["kept", "late"]);
}

#[test]
fn a_mistake_in_the_first_users_stops_the_start_without_showing_them() {
    let mut node = Node::builder().secured(Protocol::SaslPlaintext).prepare();
    let complaint = node.refused_start(&[("sasl.scram.first.users", "SCRAM-SHA-256=[password=hunter2]")]);
    assert!(complaint.contains("sasl.scram.first.users: user 1 has no name"), "{complaint}");
    assert!(!complaint.contains("hunter2"));
}

/// A batch with the record that `kafka-storage format --add-scram` writes.
fn formatted_user(user: &str, password: &str) -> Bytes {
    let credential = ScramCredential::from_password(ScramHash::Sha256, password, SALT.to_vec(), 4096);
    let compact = |bytes: &[u8]| [&[bytes.len() as u8 + 1], bytes].concat();
    let mut record = [&[1, 11, 0][..], &compact(user.as_bytes()), &[1]].concat();
    record.extend([SALT, &credential.stored_key, &credential.server_key].into_iter().flat_map(compact));
    record.put_i32(4096);
    record.put_u8(0);
    batch_of(&[record])
}

#[test]
fn the_users_of_a_formatted_folder_can_log_in() {
    let mut node = Node::builder().secured(Protocol::SaslPlaintext).prepare();
    let files = ["bootstrap.checkpoint", "__cluster_metadata-0/00000000000000000000-0000000000.checkpoint"];
    let users = ["of-older-kafka", "of-newer-kafka"];
    let folder = node.data_dir().join("data");
    fs::create_dir_all(folder.join("__cluster_metadata-0")).unwrap();
    for (file, user) in files.into_iter().zip(users) {
        fs::write(folder.join(file), formatted_user(user, "secret")).unwrap();
    }
    node.restart(&[("log.dirs", folder.to_str().unwrap())]);
    for user in users {
        assert!(is_served(&mut log_in_at(&node, SHA_256, user, "secret").unwrap()));
    }
}
