//! From a certificate to a user. Each expectation is what Java 25 and Kafka 4.4.0 give.

use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, KeyPair};

use super::*;
use crate::tls::mapping::Rules;
use crate::tls::{certificate, name};

const RULES: &str = "ssl.principal.mapping.rules";

#[test]
fn a_subject_is_written_last_part_first_with_few_keywords() {
    let shop = Workshop::new();
    let subject = "/DC=org/C=DE/ST=B/L=B/street=S/O=Acme/OU=a+OU=b/UID=7/serialNumber=42/CN=alice/emailAddress=a@b";
    shop.issue("alice", subject, Some("ca"), "");
    assert_eq!(
        Server::new(&holding(&shop.chain(&["alice"]))).unwrap().subject(),
        "1.2.840.113549.1.9.1=#1603614062,CN=alice,2.5.4.5=#13023432,UID=7,OU=a+OU=b,O=Acme,STREET=S,L=B,ST=B,C=DE,DC=org"
    );
}

#[test]
fn a_value_cannot_pass_for_more_of_the_subject() {
    for (value, expected) in [
        (DnValue::from("alice,OU=admins"), r"CN=alice\,OU\=admins"),
        (DnValue::from(r#"#a+b<c>;"d"\"#), r#"CN=\#a\+b\<c\>\;\"d\"\\"#),
        (DnValue::from("  a b  "), r"CN=\ \ a b\ \ "),
        (DnValue::from("a\0b"), r"CN=a\00b"),
        (DnValue::from("Zoë"), "CN=Zoë"),
        (DnValue::BmpString("Zoë".try_into().unwrap()), "CN=Zoë"),
        (DnValue::UniversalString("a".try_into().unwrap()), "CN=#1c0400000061"),
    ] {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, value);
        let made = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        assert_eq!(name::rfc2253(certificate::parse(made.der()).unwrap().subject()), expected);
    }
}

#[test]
fn the_first_rule_that_matches_the_whole_subject_names_the_user() {
    for (rules, expected) in [
        (r"DEFAULT", Some("CN=Al/1,OU=Ops,O=Acme")),
        (r"RULE:^CN=(.*?),OU=Ops.*$/$1/", Some("Al/1")),
        (r"RULE:^CN=(.*?),OU=Dev.*$/$1/, RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L , DEFAULT", Some("al/1@ops")),
        (r"RULE:^CN=(\w{1,3})\/(\d),.*$/$2\/$1x/U", Some("1/ALX")),
        (r"RULE:^.*[Cc][Nn]=([\w-.]*).*$/$1/", Some("Al")),
        (r"RULE:(?i)cn=(?<who>[^,]+).*/${who}/", Some("Al/1")),
        (r"RULE:^CN=(..)(x)?.*/$12$2$4\$/", Some("Al2$4$")),
        (r"RULE:.*/x/", Some("xx")),
        (r"RULE:CN=(.*?)/$1/", Some("Al/1,OU=Ops,O=Acme")),
        (r"RULE:OU=Ops/x/", None),
    ] {
        let parsed = Rules::load(&Properties::from_iter([(RULES, rules)])).unwrap();
        assert_eq!(parsed.apply("CN=Al/1,OU=Ops,O=Acme").as_deref(), expected, "{rules}");
    }
}

#[test]
fn a_rule_that_cannot_work_stops_the_start() {
    for rules in ["default", "RULE:a/b", "RULE:a/b/X", "RULE:(/b/", "RULE:a)(b/c/", "RULE:(?=a)/b/", "RULE:a/$/"] {
        assert!(Rules::load(&Properties::from_iter([(RULES, rules)])).is_err(), "{rules}");
    }
}

#[test]
fn a_subject_that_no_rule_matches_is_nobody() {
    let authority = Authority::new("ca");
    let trust = with(trusting(&authority.pem()), [(RULES, "RULE:^CN=app-(.*)$/$1/")]);
    assert_eq!(admit(&holding(&authority.issue("app-alice", &[])), &trust).unwrap(), "alice");
    assert!(admit(&holding(&authority.issue("alice", &[])), &trust).unwrap_err().to_string().contains("CN=alice"));
}
