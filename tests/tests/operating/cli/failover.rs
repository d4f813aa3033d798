use std::io::{BufRead, BufReader, Write};

use bobbin_tests::{Cluster, wait_for};

use super::{Cli, Ran};

#[test]
fn produce_and_consume_outlive_their_first_broker_and_leader() {
    let mut cluster =
        Cluster::start(3, &[("broker.session.timeout.ms", "2000"), ("broker.heartbeat.interval.ms", "200")]);
    let (first, other) = (Cli(cluster.address(1)), Cli(cluster.shard_aware_address(2)));
    let (topic, lone) = (cluster.create_topic(3, 3, &[]).name, cluster.create_topic(3, 1, &[]).name);
    let lines: Vec<_> = (0..300).map(|n| format!("key-{n}:{n}")).collect();
    let mut consumer = first.command(&format!("consume {topic} -K : --follow -n 300")).spawn().unwrap();
    let mut producer = first.command(&format!("produce {topic} -K :")).spawn().unwrap();
    let mut output = BufReader::new(consumer.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut write = |lines: &[String]| writeln!(producer.stdin.as_mut().unwrap(), "{}", lines.join("\n")).unwrap();

    write(&lines[..100]);
    let mut seen: Vec<_> = output.by_ref().take(100).collect();
    write(&lines[100..200]);
    cluster.kill(1);
    write(&lines[200..]);
    assert_eq!(Ran::of(producer).text(), format!("Wrote 300 records to {topic}.\n"));
    seen.extend(output);
    Ran::of(consumer).text();

    let mut stored: Vec<_> = other.run(&format!("consume {topic} -K :")).text().lines().map(str::to_owned).collect();
    for records in [&mut seen, &mut stored] {
        records.sort_by_key(|line| line.split_once(':').unwrap().1.parse::<u32>().unwrap());
        assert_eq!(*records, lines);
    }

    wait_for("the list to show the loss", || other.run("topic list").text().contains("offline: 1").then_some(()));
    assert!(other.json(&format!("topic describe {lone}")).to_string().contains(r#""leader":null"#));
    // On a crowded machine, so short a time may run out before any answer.
    let answered = || Some(other.run(&format!("consume {lone} --timeout 500ms"))).filter(|ran| ran.code != 3);
    wait_for("an answer in time", answered).fails(1, "it has no leader");
    let dead_first = format!("topic list -b {},{}", first.0, other.0);
    assert!(first.run(&dead_first).text().contains("under-replicated: 3"));
    first.run("topic list").fails(3, "cannot connect");
}
