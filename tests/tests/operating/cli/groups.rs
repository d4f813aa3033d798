use bobbin_tests::consumers::{self, TestConsumer};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::{Target, unique_name};
use serde_json::json;

use super::{Cli, column};

#[test]
fn a_reset_changes_nothing_until_it_is_applied() {
    let (cli, topic, group) = (Cli::shared(), Target::get().create_topic(2, &[]).name, unique_name("group"));
    cli.feed(&format!("produce {topic} -p 0"), &b"x\n".repeat(10)).text();
    let lag = || cli.json(&format!("group lag {group}"))[0].clone();
    let plan = cli.json(&format!("group reset {group} -t {topic} --to end"));
    assert_eq!(column(&plan["partitions"], "new_offset"), json!([10, 0]));
    cli.run(&format!("group lag {group}")).fails(1, "GROUP_ID_NOT_FOUND");
    cli.run(&format!("group reset {group} -t {topic} --to -1 --apply")).fails(1, "no committed offset");

    for (flags, offsets, behind) in [
        (format!("-t {topic}:0 --to 4"), json!([4]), 6),
        ("--to -3".to_owned(), json!([1]), 9),
        ("--to +99".to_owned(), json!([10]), 0),
        (format!("-t {topic} --to 1h"), json!([0, 0]), 10),
    ] {
        cli.run(&format!("group reset {group} {flags} --apply")).text();
        let lag = lag();
        assert_eq!((column(&lag["partitions"], "committed_offset"), &lag["lag"]), (offsets, &json!(behind)), "{flags}");
    }
    let is_listed = |command| column(&cli.json(command), "group").as_array().unwrap().contains(&json!(*group));
    assert!(is_listed("group list") && is_listed("group lag"));
    cli.run(&format!("group delete {group}")).text();
    assert!(!is_listed("group list"));
}

#[test]
fn a_group_with_members_is_described_and_left_alone() {
    let (cli, topic) = (Cli::shared(), Target::get().create_topic(2, &[]));
    let mut group = TestGroup::new(cli.0);
    let mut member = TestConsumer::new(&group, "member", &[&topic]).joined();
    consumers::settle(&mut group, &mut [&mut member], 2);
    let (id, name) = (&group.id, &*topic.name);

    assert_eq!(cli.json(&format!("group describe {id}"))["members"][0]["partitions"], json!({name: [0, 1]}));
    assert_eq!(column(&cli.json(&format!("group lag {id}"))[0]["partitions"], "lag"), json!([null, null]));
    cli.run(&format!("group reset {id} -t {name} --to end --apply")).fails(1, "has 1 member; stop its consumers");
    cli.run(&format!("group delete {id}")).fails(1, "NON_EMPTY_GROUP");
}

#[test]
fn a_groups_name_and_assignment_cannot_harm_the_terminal_or_the_command() {
    let cli = Cli::shared();
    let group = TestGroup::named(cli.0, unique_name("\x1b[2J\u{9b}"));
    let _member = group.member("").settle("not an assignment");
    for command in ["group list".to_owned(), "group list --json".to_owned(), format!("group describe {}", group.id)] {
        let text = cli.run(&command).text();
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{9b}']), "{text:?}");
    }
}
