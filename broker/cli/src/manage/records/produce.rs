//! `bobbin produce`: each line of the input becomes a record.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use bobbin_client::{Cluster, NewRecord, Producer};
use bobbin_protocol::batch::Compression;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::{json, parse_separator};
use crate::manage::text::{self, counted};
use crate::manage::{Failure, Outcome, Session, place};

/// What one read brings is sent before the next, so this bounds both the memory and a record's wait.
const BUFFER_BYTES: usize = 1 << 20;
/// Below the largest request that a broker takes by default.
const MAX_LINE_BYTES: usize = 96 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    topic: String,

    /// Give every record this key
    #[arg(short, long)]
    key: Option<String>,

    /// Each line is a key, then this text, then the value
    #[arg(short = 'K', long, value_name = "TEXT", conflicts_with_all = ["key", "json"], value_parser = parse_separator)]
    key_separator: Option<String>,

    /// Give every record this header. May be repeated
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = text::parse_pair)]
    headers: Vec<(String, String)>,

    /// Write to this partition [default: the one that Java's producer gives the key]
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,

    /// How to compress batches
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none", value_parser = codecs())]
    compression: Compression,
}

pub fn run(arguments: Arguments, session: &mut Session) -> Outcome {
    let cluster = &mut session.connect()?;
    let mut producer = Producer::new(cluster, &arguments.topic, arguments.compression)?;
    if io::stdin().is_terminal() {
        session.note("Type one record on each line. Ctrl-D ends the input.");
    }
    let outcome = send_lines(cluster, &mut producer, &arguments, session.is_json());
    // Also after a failure, when the count matters most.
    let (topic, count) = (&arguments.topic, producer.acknowledged());
    let line = format!("Wrote {} to {topic}.", counted(count, "record"));
    outcome.and(session.show(&json!({ "topic": topic, "records": count }), |page| page.line(line)))
}

/// The lines before a bad one are written, and none after it.
fn send_lines(cluster: &mut Cluster, producer: &mut Producer, arguments: &Arguments, is_json: bool) -> Outcome {
    let (mut input, mut line) = (BufReader::with_capacity(BUFFER_BYTES, io::stdin()), Vec::new());
    for number in 1u64.. {
        let mistake = |problem| Failure::Usage(format!("line {number} of the input: {problem}"));
        let pushed = match read_line(&mut input, &mut line) {
            Ok(false) => break,
            Ok(true) if is_json && line.trim_ascii().is_empty() => Ok(()),
            Ok(true) => arguments.record(&line, is_json).map_err(mistake).and_then(|it| Ok(producer.push(it)?)),
            Err(problem) => Err(mistake(problem)),
        };
        if pushed.is_err() || !input.buffer().contains(&b'\n') {
            producer.flush(cluster)?;
        }
        pushed?;
    }
    Ok(())
}

/// Whether there was another line. It comes without its line feed, and is otherwise untouched.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool, String> {
    line.clear();
    let read_bytes =
        input.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', line).map_err(|error| error.to_string())?;
    line.pop_if(|last| *last == b'\n');
    if line.len() > MAX_LINE_BYTES {
        return Err(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20));
    }
    Ok(read_bytes > 0)
}

impl Arguments {
    /// Flags win over what a line of JSON says.
    fn record(&self, line: &[u8], is_json: bool) -> Result<NewRecord, String> {
        let now_ms = place::now_ms();
        let mut record = if is_json { json::read(line, now_ms)? } else { self.plain_record(line, now_ms)? };
        record.partition = self.partition.or(record.partition);
        record.key = self.key.clone().map(String::into_bytes).or(record.key);
        record.headers.extend(self.headers.iter().map(|(key, value)| (key.clone(), Some(value.clone().into_bytes()))));
        Ok(record)
    }

    fn plain_record(&self, line: &[u8], timestamp_ms: i64) -> Result<NewRecord, String> {
        let (key, value) = match &self.key_separator {
            None => (None, line),
            Some(separator) => {
                let at = line.windows(separator.len()).position(|window| window == separator.as_bytes());
                let at = at.ok_or_else(|| format!("it has no '{separator}' after a key"))?;
                (Some(line[..at].to_vec()), &line[at + separator.len()..])
            }
        };
        Ok(NewRecord { timestamp_ms, key, value: Some(value.to_vec()), ..NewRecord::default() })
    }
}

fn codecs() -> impl TypedValueParser<Value = Compression> {
    let named = |name: String| Compression::ALL.into_iter().find(|codec| codec.name() == name).unwrap_or_default();
    PossibleValuesParser::new(Compression::ALL.map(Compression::name)).map(named)
}
