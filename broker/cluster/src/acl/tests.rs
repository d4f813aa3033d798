use std::net::IpAddr;

use super::Decision::{Allowed, Denied, NoAclsForResource};
use super::Operation::{All, Alter, AlterConfigs, Create, Delete, Describe, DescribeConfigs, Read, Write};
use super::Permission::{Allow, Deny};
use super::*;

const ALICE: &str = "User:alice";

/// On topics. A name that ends in `..` is a prefix.
fn acl(permission: Permission, operation: Operation, name: &str) -> Acl {
    let (pattern, name) = name.strip_suffix("..").map_or((Pattern::Literal, name), |it| (Pattern::Prefixed, it));
    let (resource_type, principal, host) = (ResourceType::Topic, ALICE.to_owned(), WILDCARD.to_owned());
    Acl { resource_type, pattern, name: name.to_owned(), principal, host, operation, permission }
}

fn set(list: impl IntoIterator<Item = Acl>) -> Acls {
    let mut acls = Acls::default();
    list.into_iter().for_each(|acl| acls.insert(acl));
    acls
}

fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn decide(acls: &Acls, operation: Operation, name: &str) -> Decision {
    acls.decide(ALICE, address("10.1.2.3"), operation, ResourceType::Topic, name)
}

#[test]
fn a_denial_outranks_an_allowance_however_exact() {
    for denied in ["orders", "ord..", "orders..", "*"] {
        let acls = set([acl(Allow, Read, "orders"), acl(Allow, All, "*"), acl(Deny, Read, denied)]);
        assert_eq!((decide(&acls, Read, "orders"), decide(&acls, Write, "orders")), (Denied, Allowed), "{denied}");
    }
}

#[test]
fn only_allowances_imply_other_operations() {
    for operation in [Read, Write, Delete, Alter] {
        assert_eq!(decide(&set([acl(Allow, operation, "t")]), Describe, "t"), Allowed);
        assert_eq!(decide(&set([acl(Allow, Describe, "t"), acl(Deny, operation, "t")]), Describe, "t"), Allowed);
    }
    assert_eq!(decide(&set([acl(Allow, Create, "t"), acl(Allow, AlterConfigs, "t")]), Describe, "t"), Denied);
    assert_eq!(decide(&set([acl(Allow, AlterConfigs, "t")]), DescribeConfigs, "t"), Allowed);
}

#[test]
fn another_principals_acl_closes_a_resource() {
    let acls = set([Acl { principal: "User:bob".into(), ..acl(Deny, Write, "pay..") }]);
    assert_eq!((decide(&acls, Read, "payments"), decide(&acls, Read, "pa")), (Denied, NoAclsForResource));
}

#[test]
fn a_star_is_a_wildcard_only_as_a_whole_literal_name() {
    assert_eq!(decide(&set([acl(Allow, Read, "*.."), acl(Allow, Read, "t*")]), Read, "t"), NoAclsForResource);
}

#[test]
fn a_host_is_an_address_or_a_range() {
    let cases = [
        ("10.1.2.3", "10.1.2.3", true),
        ("10.1.2.3", "::ffff:10.1.2.3", true),
        ("10.1.2.3", "10.1.2.2", false),
        ("0:0:0:0:0:0:0:1", "::1", true),
        ("10.1.0.0/22", "10.1.3.255", true),
        ("10.1.0.0/22", "10.1.4.0", false),
        ("0.0.0.0/0", "200.0.0.1", true),
        ("0.0.0.0/0", "::1", false),
        ("2001:db8::/32", "2001:db8:ffff::1", true),
        ("2001:db8::/32", "2001:db9::1", false),
        ("localhost", "127.0.0.1", false),
    ];
    for (hosts, host, is_in) in cases {
        assert_eq!(Hosts::parse(hosts).unwrap().contain(address(host)), is_in, "{host} in {hosts}");
    }
    for bad in ["10.0.0.0/33", "::/129", "10.0.0.0/", "10.0.0.0/-1", "example/8", "::ffff:10.0.0.0/104"] {
        assert!(Hosts::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn an_allowance_counts_for_its_type_unless_a_denial_takes_all_of_it() {
    let cases = [
        ("orders", "other", true),
        ("orders", "orders", false),
        ("orders", "ord..", false),
        ("ord..", "ord", true),
        ("ord..", "orders..", true),
        ("ord..", "o..", false),
        ("*", "o..", true),
        ("*", "*", false),
    ];
    for (allowed, denied, expected) in cases {
        let acls = set([acl(Allow, Write, allowed), acl(Deny, All, denied)]);
        let allows = |operation| acls.allows_any(ALICE, address("::1"), operation, ResourceType::Topic);
        assert_eq!((allows(Write), allows(Read)), (expected, false), "{allowed} but not {denied}");
    }
}

fn random_acl(random: &mut fastrand::Rng) -> Acl {
    let mut pick = |texts: &[&str]| random.choice(texts).unwrap().to_string();
    let (principal, host) = (pick(&[ALICE, "User:bob", EVERY_USER]), pick(&["*", "10.1.2.3", "10.9.0.0/16"]));
    Acl {
        resource_type: random.choice([ResourceType::Topic, ResourceType::Group]).unwrap(),
        pattern: random.choice([Pattern::Literal, Pattern::Prefixed]).unwrap(),
        name: random_name(random),
        principal,
        host,
        operation: random.choice([All, Read, Write, Describe]).unwrap(),
        permission: random.choice([Allow, Allow, Allow, Deny]).unwrap(),
    }
}

/// The two accented letters share their first byte.
fn random_name(random: &mut fastrand::Rng) -> String {
    (0..random.usize(1..5)).map(|_| random.choice(['a', 'é', 'è', '*']).unwrap()).collect()
}

#[test]
fn the_indexes_agree_with_a_scan_of_every_acl() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..200 {
        let mut list: Vec<_> = (0..random.usize(..80)).map(|_| random_acl(&mut random)).collect();
        let mut acls = set(list.clone());
        let removed = list.split_off(list.len() / 2);
        removed.iter().for_each(|acl| acls.remove(acl));
        list.retain(|acl| !removed.contains(acl));
        assert_eq!(acls, set(list), "a removal leaves no trace");

        for name in (0..20).map(|_| random_name(&mut random)) {
            let (resource_type, pattern) = (Some(ResourceType::Topic), PatternFilter::Covering);
            let filter = AclFilter { resource_type, pattern, name: Some(name.clone()), ..AclFilter::default() };
            let covering: Vec<_> = acls.iter().filter(|acl| filter.matches(acl)).collect();
            let mut found: Vec<_> = acls.matching(&filter).collect();
            found.sort();
            assert_eq!(found, covering);

            let applies = |acl: &&&Acl| acl.principal != "User:bob" && !acl.host.contains('/') && acl.concerns(Read);
            let expected = match covering.iter().filter(applies).map(|acl| acl.permission).min() {
                Some(Allow) => Allowed,
                None if covering.is_empty() => NoAclsForResource,
                _ => Denied,
            };
            assert_eq!(decide(&acls, Read, &name), expected, "{name} under {covering:?}");
        }
    }
}

#[test]
fn a_filter_with_a_name_or_a_principal_reads_only_what_has_it() {
    let own = |at| Acl { principal: format!("User:{at}"), ..acl(Allow, Read, &format!("team-{at}-..")) };
    let acls = set((0..1000).flat_map(|at| [own(at), Acl { name: "*".into(), pattern: Pattern::Literal, ..own(at) }]));
    let by_principal = AclFilter { principal: Some("User:77".into()), ..AclFilter::default() };
    assert_eq!(acls.candidates(&by_principal).count(), 2);
    assert_eq!(acls.candidates(&AclFilter { name: Some("team-77-x".into()), ..by_principal }).count(), 2);
}
