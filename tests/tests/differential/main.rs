//! Sends the same seeded sequences of requests, valid and invalid, to Bobbin and to Kafka, and compares the answers
//! field by field. `scripts/client-suites differential` starts a Kafka and runs this.
//!
//! `requests` makes the requests, `pair` sends them, and `normalise` lists all that may differ.

mod broker;
mod normalise;
mod pair;
mod requests;
mod value;

use std::collections::BTreeSet;
use std::env;
use std::fmt::Display;

use bobbin_tests::Node;

use broker::Broker;
use pair::{Exchange, Pair};
use requests::{Draw, Effect};
use value::Difference;

/// Enough for logs to grow, and for topics to be deleted and made again.
const STEPS: usize = 300;
/// Of a request or a value in a report.
const SHOWN_CHARACTERS: usize = 3000;

/// Kafka must run with the same. No empty group may expire during a run.
const SETTINGS: &[(&str, &str)] = &[
    ("node.id", "1"),
    ("offsets.topic.num.partitions", "3"),
    ("transaction.state.log.num.partitions", "3"),
    ("offsets.retention.check.interval.ms", "86400000"),
];

#[test]
#[ignore = "needs a Kafka of its own at BOBBIN_TEST_KAFKA: run scripts/client-suites differential"]
fn bobbin_answers_as_kafka_does() {
    let kafka = env::var("BOBBIN_TEST_KAFKA").ok().and_then(|address| address.parse().ok());
    let kafka = kafka.expect("BOBBIN_TEST_KAFKA must be Kafka's address, as ip:port");
    let node = Node::start(SETTINGS);
    let mut pair = Pair::new(Broker::prepare(node.address()), Broker::prepare(kafka));
    let mut differing = BTreeSet::new();
    let first = number("BOBBIN_TEST_SEED", 0);
    for seed in (first..).take(number("BOBBIN_TEST_SEEDS", 1) as usize) {
        run_sequence(&mut pair, seed, &mut differing);
    }
    assert!(differing.is_empty(), "the answers differ in {differing:?}");
}

/// Shows the first difference in each field of each API, and adds the field to `differing`.
fn run_sequence(pair: &mut Pair, seed: u64, differing: &mut BTreeSet<String>) {
    // Half of the sequences leave compression to the producer, so that sizes can be compared to the byte.
    pair.start_sequence(seed % 2 == 1, seed % 4 >= 2);
    let mut draw = Draw::new(pair, seed);
    for step in 0..STEPS {
        let kind = draw.kind();
        let mut exchange = (kind.send)(&mut draw);
        if kind.effect == Effect::ChangesMetadata {
            draw.pair.settle();
        }
        let differences = draw.pair.differences(&mut exchange);
        // The rest of an entry tends to follow from its first difference.
        let Some(first) = differences.first() else { continue };
        let field = format!("{}{}", kind.api, first.path.replace(char::is_numeric, ""));
        if differing.insert(field) {
            println!("BOBBIN_TEST_SEED={seed}, step {step}: {} version {}", kind.api, exchange.version);
            show(&exchange, first);
        }
        // The brokers may now hold different things, and then every later answer would differ too.
        if kind.effect != Effect::Reads {
            return;
        }
    }
}

fn show(exchange: &Exchange, difference: &Difference) {
    let within = difference.within.as_ref().unwrap_or(&exchange.kafka);
    let line = |label: &str, text: &dyn Display| println!("  {label:<9}{:.SHOWN_CHARACTERS$}", text.to_string());
    line("request:", &exchange.request);
    line("field:", &difference.path);
    line("Bobbin:", &difference.bobbin);
    line("Kafka:", &difference.kafka);
    line("within:", within);
}

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}
