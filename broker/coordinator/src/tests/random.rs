//! Members that do anything in any order.

use fastrand::Rng;

use super::*;

fn random_join(rng: &mut Rng, known: Option<&JoinGroupResponse>) -> JoinGroupRequest {
    let protocols: [&[&str]; 4] = [&["a"], &["a", "b"], &["b", "a"], &["b"]];
    JoinGroupRequest {
        member_id: known.filter(|_| rng.u8(..4) > 0).map(|member| member.member_id.clone()).unwrap_or_default(),
        group_instance_id: [None, None, None, Some("x"), Some("y")][rng.usize(..5)].map(Str::from),
        rebalance_timeout_ms: [-5, 0, 4000, 30_000][rng.usize(..4)],
        ..newcomer(protocols[rng.usize(..4)])
    }
}

fn act(rig: &mut Rig, rng: &mut Rng) {
    let mut recent = rig.answers.values().rev().filter_map(|held| match &held.reply {
        Answer::Join(response) if !response.member_id.is_empty() => Some(response.clone()),
        _ => None,
    });
    let known = recent.nth(rng.usize(..4));
    match (rng.u8(..10), known) {
        (0..3, Some(member)) => _ = rig.sync(&member, &[(&member.member_id, b"x")]),
        (3, Some(member)) => _ = rig.heartbeat(&member),
        (4, Some(member)) => _ = rig.leave(&member),
        (5, _) => rig.pass(rng.u64(..8000)),
        (_, known) => _ = rig.join_at(rng.i16(0..=9), &random_join(rng, known.as_ref())),
    }
}

#[test]
fn every_request_is_answered_once_and_an_abandoned_group_comes_to_rest() {
    let mut generations = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let initial_rebalance_delay = Duration::from_secs(rng.u64(..3));
        let mut rig = Rig::new(Config { max_members: rng.usize(1..8), initial_rebalance_delay, ..Config::default() });
        (0..200).for_each(|_| act(&mut rig, &mut rng));
        rig.pass(2_000_000);
        assert_eq!(rig.answers.len() as u64, rig.tickets, "seed {seed}");
        assert_eq!((rig.state(), rig.coordinator.deadline()), (("Dead".into(), 0), None), "seed {seed}");

        let mut protocols = BTreeMap::new();
        for held in rig.answers.values() {
            if let Answer::Join(joined @ JoinGroupResponse { error_code: OK, .. }) = &held.reply {
                let protocol = joined.protocol_name.as_ref().expect("a generation has a protocol");
                assert_eq!(*protocols.entry(joined.generation_id).or_insert(protocol), protocol, "seed {seed}");
            }
        }
        generations += protocols.len();
        rig.reload();
        assert_eq!(rig.state(), ("Dead".into(), 0), "seed {seed}");
    }
    assert!(generations > 1000, "the runs formed only {generations} generations");
}
