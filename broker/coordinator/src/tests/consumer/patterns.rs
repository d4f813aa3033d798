//! The bound on the patterns of all of a coordinator's groups.

use super::*;

/// A join of the group with this `number`.
fn matching(number: usize, pattern: String) -> Beat {
    Beat { group_id: format!("g{number}").into(), subscribed_topic_regex: Some(pattern.into()), ..joining("a") }
}

/// Uses up a `limit`, and then frees a place under it.
fn fill(limit: usize, pattern: fn(usize) -> String) -> Rig {
    let mut rig = Rig::new(config());
    (0..limit).for_each(|number| _ = rig.told(&matching(number, pattern(number))));
    let extra = matching(limit, pattern(limit));
    for _ in 0..2 {
        let written = rig.log.len();
        let reply = rig.beat(&extra);
        assert_eq!((reply.error_code, rig.log.len()), (ErrorCode::INVALID_REGULAR_EXPRESSION, written));
        assert!(reply.error_message.unwrap().contains(&format!("may use {limit} ")));
        rig.reload();
    }
    rig.told(&matching(limit + 1, pattern(1)));
    rig.told(&Beat { group_id: "g0".into(), ..beat("a", -1) });
    rig.told(&extra);
    rig
}

#[test]
fn a_coordinator_takes_only_so_many_different_patterns() {
    fill(512, |number| format!("t.*{number}")).told(&joining("by-name"));
}

#[test]
fn large_patterns_have_a_lower_limit_that_leaves_room_for_small_ones() {
    let mut rig = fill(16, |number| format!(".{{200}}{number}"));
    rig.told(&matching(99, r"(?i)(orders|billing)\.[\w-]+\.v\d{1,3}(\..*)?".into()));
}
