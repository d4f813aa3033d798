use std::io::{BufRead, BufReader};

use bobbin_tests::transactions::{ABORT, COMMIT, Protocol, TestProducer};
use bobbin_tests::{Router, Target, wait_for};
use serde_json::{Value, json};

use super::{Cli, Ran};

fn topic(partitions: i32, configs: &[(&str, &str)]) -> String {
    Target::get().create_topic(partitions, configs).name.to_string()
}

#[test]
fn lines_come_back_byte_for_byte_with_every_codec() {
    let (cli, topic) = (Cli::shared(), topic(1, &[]));
    let lines = b"plain\n\n\xff\x00\x1b[2J\r\n";
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        assert_eq!(
            cli.feed(&format!("produce {topic} -z {codec}"), lines).text(),
            format!("Wrote 3 records to {topic}.\n")
        );
    }
    cli.feed(&format!("produce {topic}"), b"no line feed").text();
    assert_eq!(cli.run(&format!("consume {topic}")).stdout, [&lines.repeat(5)[..], b"no line feed\n"].concat());
}

#[test]
fn json_copies_a_topic_with_its_nulls_bytes_headers_and_times() {
    let forever = [("retention.ms", "-1")];
    let (cli, source, copy) = (Cli::shared(), topic(2, &forever), topic(2, &forever));
    let headers = json!([{"key": "h", "value": "1"}, {"key": "h", "value": null}]);
    let mut records = [
        json!({"partition": 1, "timestamp_ms": 5, "key": null, "value": {"base64": "/wA="}, "headers": headers}),
        json!({"partition": 1, "timestamp_ms": 4, "key": "two\nlines", "value": null, "headers": []}),
    ];
    cli.feed(&format!("produce {source} --json"), format!("{}\n\n{}\n", records[0], records[1]).as_bytes()).text();
    let read = cli.run(&format!("consume {source} --json")).text();
    cli.feed(&format!("produce {copy} --json"), read.as_bytes()).text();

    for (offset, record) in records.iter_mut().enumerate() {
        (record["topic"], record["offset"]) = (json!(copy), json!(offset));
    }
    let copied = cli.run(&format!("consume {copy} --json")).text();
    assert_eq!(copied.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>(), records);
}

#[test]
fn reading_starts_at_an_offset_a_time_or_before_the_end() {
    let (cli, topic) = (Cli::shared(), topic(1, &[("retention.ms", "-1")]));
    let lines: String =
        (0..5).map(|n| format!("{}\n", json!({"timestamp_ms": n * 1000, "value": n.to_string()}))).collect();
    cli.feed(&format!("produce {topic} --json -k k"), lines.as_bytes()).text();
    for (flags, expected) in [
        ("--from 1 -n 2 -K =", "k=1\nk=2\n"),
        ("--from -2", "3\n4\n"),
        ("--from -99 -n 1", "0\n"),
        ("--from 1970-01-01T00:00:03.5Z", "4\n"),
        ("--from 1h", ""),
        ("--from 99", ""),
    ] {
        assert_eq!(cli.run(&format!("consume {topic} {flags}")).text(), expected, "{flags}");
    }
    cli.run(&format!("consume {topic} -p 1")).fails(1, "-1: it does not exist");
    cli.run(&format!("consume {topic} --from end")).fails(2, "--follow");
}

#[test]
fn the_lines_before_a_bad_one_are_written_and_none_after() {
    let (cli, topic) = (Cli::shared(), topic(1, &[]));
    let ran = cli.feed(&format!("produce {topic} -K :"), b"a:1\nb\nc:3\n").fails(2, "line 2 of the input");
    assert_eq!(ran.stdout, format!("Wrote 1 record to {topic}.\n").as_bytes());
    for (line, problem) in
        [(r#"{"key":"a"}"#, "missing field"), (r#"{"vaule":1}"#, "vaule"), (r#"{"value":1}"#, "a string")]
    {
        cli.feed(&format!("produce {topic} --json"), line.as_bytes()).fails(2, problem);
    }
    assert_eq!(cli.run(&format!("consume {topic} -K :")).text(), "a:1\n");
}

#[test]
fn batches_shrink_to_what_the_topic_takes() {
    let (cli, topic) = (Cli::shared(), topic(1, &[("max.message.bytes", "2000")]));
    let lines: String = (0..100).map(|n| format!("{n:0100}\n")).collect();
    let input = format!("{lines}{}\nafter\n", "x".repeat(3000));
    cli.feed(&format!("produce {topic}"), input.as_bytes()).fails(1, "MESSAGE_TOO_LARGE");
    assert_eq!(cli.run(&format!("consume {topic}")).text(), lines);
}

#[test]
fn aborted_and_open_transactions_show_only_on_request() {
    let (cli, topic) = (Cli::shared(), Target::get().create_topic(1, &[]));
    let mut producer = TestProducer::new(Router(cli.0), Protocol::V2).started();
    for (value, outcome) in [("aborted", ABORT), ("committed", COMMIT)] {
        producer.write(&topic, 0, value);
        producer.end(outcome);
    }
    producer.write(&topic, 0, "open");
    assert_eq!(cli.run(&format!("consume {}", topic.name)).text(), "committed\n");
    assert_eq!(cli.run(&format!("consume {} --uncommitted", topic.name)).text(), "aborted\ncommitted\nopen\n");
}

#[test]
fn following_shows_new_records_and_ends_with_its_reader() {
    let (cli, topic) = (Cli::shared(), topic(2, &[]));
    let mut child = cli.command(&format!("consume {topic} --follow")).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for value in ["first", "second"] {
        cli.feed(&format!("produce {topic}"), value.as_bytes()).text();
        assert_eq!(lines.next().unwrap().unwrap(), value);
    }
    drop(lines);
    wait_for("the command to end", || child.try_wait().unwrap());
    Ran::of(child).text();
}
