//! Keeps the tables of APIs in docs/compatibility.md equal to what is served.

use std::ops::RangeInclusive;
use std::{env, fs};

use bobbin_protocol::ApiKey;

use super::rights::Need;
use super::served;

/// The page is generated from here on.
const HEAD: &str = "| key | API | Bobbin | Kafka 4.4.0 | rights |\n|---|---|---|---|---|\n";

fn row(key: ApiKey) -> String {
    let api = served().find(|api| api.key == key);
    let (ours, rights) =
        api.map_or(("not served".to_owned(), String::new()), |api| (range(&api.versions), list(api.needs)));
    format!("| {} | {key} | {ours} | {} | {rights} |\n", key.0, range(&key.versions()))
}

fn list(needs: &[Need]) -> String {
    let names: Vec<_> = needs.iter().map(|(operation, kind)| format!("{operation:?} on {kind:?}")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

fn range(versions: &RangeInclusive<i16>) -> String {
    let (first, last) = (versions.start(), versions.end());
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

#[test]
fn the_reference_page_is_current() {
    let mut keys: Vec<_> = ApiKey::all().filter(|key| key.on_broker_listener()).collect();
    keys.sort_by_key(|&key| served().all(|api| api.key != key));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/compatibility.md");
    let page = fs::read_to_string(path).unwrap();
    let current = [page.split_once(HEAD).unwrap().0, HEAD, &keys.into_iter().map(row).collect::<String>()].concat();
    if env::var_os("BOBBIN_REWRITE_DOCS").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(page == current, "docs/compatibility.md is stale: run this test with BOBBIN_REWRITE_DOCS=1");
}
