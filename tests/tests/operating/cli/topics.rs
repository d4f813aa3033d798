use bobbin_tests::{unique_name, wait_for};
use serde_json::json;

use super::{Cli, column};

#[test]
fn a_topic_is_made_changed_and_deleted() {
    let (cli, topic) = (Cli::shared(), unique_name("topic"));
    let made = cli.run(&format!("topic create {topic} -p 2 -c retention.ms=60000 -c cleanup.policy=delete")).text();
    assert_eq!(made, format!("Created topic {topic}: 2 partitions, replication factor 1.\n"));
    cli.feed(&format!("produce {topic} -p 1"), b"a\nb\n").text();
    cli.run(&format!("topic alter {topic} -p 3 -c retention.ms=70000 --delete-config cleanup.policy")).text();

    let described = wait_for("the new settings", || {
        Some(cli.json(&format!("topic describe {topic}")))
            .filter(|it| it["configs"] == json!({"retention.ms": "70000"}))
    });
    assert_eq!(column(&described["partitions"], "end_offset"), json!([0, 2, 0]));
    assert_eq!(cli.json(&format!("topic describe {topic} --all-configs"))["configs"]["cleanup.policy"], "delete");
    let listed = || cli.json("topic list").as_array().unwrap().iter().find(|it| it["topic"] == *topic).cloned();
    let summary = listed().unwrap();
    assert_eq!((&summary["partitions"], &summary["offline_partitions"]), (&json!(3), &json!(0)));
    assert!(summary["size_bytes"].as_u64().unwrap() > 0);

    assert_eq!(cli.json(&format!("topic delete {topic}")), json!({"topic": *topic, "changed": true}));
    assert_eq!(listed(), None);
}

#[test]
fn a_refusal_gives_the_brokers_reason_unless_a_flag_excuses_it() {
    let (cli, topic) = (Cli::shared(), unique_name("topic"));
    for command in ["topic describe", "topic delete", "topic alter -p 2", "produce", "consume"] {
        cli.run(&format!("{command} {topic}")).fails(1, "it does not exist (UNKNOWN_TOPIC_OR_PARTITION)");
    }
    assert_eq!(cli.json(&format!("topic delete {topic} --if-exists"))["changed"], false);
    cli.run(&format!("topic create {topic} -r 9 --if-not-exists")).fails(1, "INVALID_REPLICATION_FACTOR");
    cli.run(&format!("topic create {topic} -c retention.ms=soon")).fails(1, "retention.ms");

    cli.run(&format!("topic create {topic} -p 2")).text();
    cli.run(&format!("topic create {topic}")).fails(1, "TOPIC_ALREADY_EXISTS");
    assert_eq!(cli.json(&format!("topic create {topic} --if-not-exists"))["changed"], false);
    assert_eq!(cli.json(&format!("topic alter {topic} -p 2"))["changed"], false);
    cli.run(&format!("topic alter {topic} -p 1")).fails(1, "INVALID_PARTITIONS");
    let half = cli.run(&format!("topic alter {topic} -p 1 -c retention.ms=9000 --json")).fails(1, "got its settings");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&half.stderr).unwrap()["code"], "INVALID_PARTITIONS");
}
