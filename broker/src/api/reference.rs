//! Keeps the tables of APIs in docs/compatibility.md equal to what is served.

use std::ops::RangeInclusive;
use std::{env, fs};

use bobbin_protocol::ApiKey;

use super::served;

/// The page is generated from here on.
const HEAD: &str = "| key | API | Bobbin | Kafka 4.4.0 |\n|---|---|---|---|\n";

fn row(key: ApiKey) -> String {
    let ours = served().find(|api| api.key == key).map_or("not served".to_owned(), |api| range(&api.versions));
    format!("| {} | {key} | {ours} | {} |\n", key.0, range(&key.versions()))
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
