//! Compares the codec with Kafka's own classes, for every message at every version.
//!
//! ```text
//! KAFKA_LIBS=<Kafka 4.4.0's libs folder> cargo test -p bobbin-protocol --test java_oracle -- --ignored
//! ```
//!
//! `KAFKA_JAVA` names the `java` of a JDK, 21 or later, if it is not the one on the path.

#[path = "../samples/mod.rs"]
mod samples;

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use bobbin_protocol::messages::GroupMetadataKey;
use bobbin_protocol::{ApiKey, ErrorCode, Message, Reader};
use fastrand::Rng;
use samples::value::Value;
use samples::{Sample, Sampler, codec, for_each_version};

const SEEDS: u64 = 16;
const MUTATIONS: u64 = 100;

/// A running `Oracle.java`.
struct Oracle {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Oracle {
    fn start() -> Oracle {
        let libs = env::var("KAFKA_LIBS").expect("set KAFKA_LIBS to the libs folder of Kafka 4.4.0");
        let mut process = Command::new(env::var_os("KAFKA_JAVA").unwrap_or("java".into()))
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-cp", &format!("{libs}/*")])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java_oracle/Oracle.java"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cannot run java; set KAFKA_JAVA to its path");
        Oracle { answers: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn ask(&mut self, question: &str) -> String {
        self.process.stdin.as_ref().unwrap().write_all(format!("{question}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        assert_ne!(self.answers.read_line(&mut answer).unwrap(), 0, "the oracle ended when asked: {question}");
        answer.trim_end().to_owned()
    }

    /// The message and the number of bytes after it, or Kafka's complaint.
    fn read(&mut self, name: &str, version: i16, bytes: &[u8]) -> Result<(Value, usize), String> {
        match self.ask(&format!("read {name} {version} {}", hex(bytes))).split_once(' ').unwrap() {
            ("refused", complaint) => Err(complaint.to_owned()),
            (left, value) => Ok((Value::parse(value), left.parse().unwrap())),
        }
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.process.wait();
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn codec_agrees_with_kafka() {
    let mut oracle = Oracle::start();
    same_error_codes(&mut oracle);
    same_api_keys(&mut oracle);
    same_versions_and_defaults(&mut oracle);
    same_fields_and_bytes(&mut oracle);
    same_verdict_on_damaged_bytes(&mut oracle);
    same_repair_of_bad_text(&mut oracle);
}

fn same_error_codes(oracle: &mut Oracle) {
    let ours: Vec<_> = ErrorCode::ALL.iter().map(|code| format!("{} {code}", code.0)).collect();
    assert_eq!(ours.join(","), oracle.ask("errors"));
}

fn same_api_keys(oracle: &mut Oracle) {
    let describe = |key: ApiKey| {
        let mark = |version| format!("{version}{}", if key.is_flexible(version) { "f" } else { "" });
        let versions: Vec<_> = key.versions().map(mark).collect();
        format!("{} {key} [{}] {}", key.0, versions.join(" "), key.on_broker_listener())
    };
    assert_eq!(ApiKey::all().map(describe).collect::<Vec<_>>().join(","), oracle.ask("keys"));
}

fn same_versions_and_defaults(oracle: &mut Oracle) {
    for subject in samples::subjects() {
        let name = subject.name;
        // A class also has the unstable version, if any; the API's stable ones were compared with the keys.
        let api = name.trim_end_matches("Request").trim_end_matches("Response");
        match ApiKey::all().find(|key| key.name() == api) {
            Some(key) => assert!(key.versions().all(|version| subject.versions.contains(&version)), "{name}"),
            None => {
                let ours = format!("{} {}", subject.versions.start(), subject.versions.end());
                assert_eq!(ours, oracle.ask(&format!("versions {name}")), "{name}");
            }
        }
        for (structure, ours) in (subject.defaults)() {
            assert_eq!(ours, Value::parse(&oracle.ask(&format!("default {name} {structure}"))), "{name}: {structure}");
        }
    }
}

fn same_fields_and_bytes(oracle: &mut Oracle) {
    for_each_version(|subject, version| {
        for seed in 0..SEEDS {
            let case = format!("{} version {version}, seed {seed}", subject.name);
            let (ours, bytes) = (subject.sample)(&mut Sampler::new(seed, version));
            assert_eq!(Ok((ours, 0)), oracle.read(subject.name, version, &bytes), "{case}");
            let bytes = hex(&bytes);
            assert_eq!(bytes, oracle.ask(&format!("rewrite {} {version} {bytes}", subject.name)), "{case}");
        }
    });
}

/// Both refuse the bytes, or both read the same from them.
fn same_verdict_on_damaged_bytes(oracle: &mut Oracle) {
    let (mut rng, mut read, mut refused) = (Rng::with_seed(1), 0, 0);
    for_each_version(|subject, version| {
        for seed in 0..MUTATIONS {
            let bytes = samples::mutate(&(subject.sample)(&mut Sampler::new(seed, version)).1, &mut rng);
            let mut reader = Reader::new(bytes.clone());
            let ours = (subject.decode)(&mut reader, version).map(|message| (message.value(), reader.remaining()));
            match (ours, oracle.read(subject.name, version, &bytes)) {
                (Ok(ours), Ok(kafkas)) if ours == kafkas => read += 1,
                (Err(_), Err(_)) => refused += 1,
                (ours, kafkas) => panic!("{} version {version}, {}:\n{ours:?}\n{kafkas:?}", subject.name, hex(&bytes)),
            }
        }
    });
    println!("of the damaged messages, both read {read} and both refused {refused}");
    assert!(read > refused / 10 && refused > read / 10);
}

/// Every string of four bytes drawn from the values at which UTF-8's rules change.
fn same_repair_of_bad_text(oracle: &mut Oracle) {
    let edges = [0x41, 0x80, 0x90, 0xa0, 0xbf, 0xc1, 0xc2, 0xe0, 0xed, 0xf0, 0xf4, 0xf5];
    for number in 0..edges.len().pow(4) {
        let text = [0, 1, 2, 3].map(|place| edges[number / edges.len().pow(place) % edges.len()]);
        let bytes = [&[0, 4], &text[..]].concat();
        let ours = GroupMetadataKey::decode(&mut Reader::new(bytes.clone().into()), 0).unwrap();
        assert_eq!(Ok((ours.value(), 0)), oracle.read("GroupMetadataKey", 0, &bytes), "{text:x?}");
    }
}
