//! `bobbin consume`: prints a topic's records. It joins no group and commits nothing, so it disturbs no consumer.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::ops::ControlFlow;
use std::os::fd::AsFd;

use bobbin_client::offsets::At;
use bobbin_client::{Cluster, Isolation, Reader, TopicPartition};
use bobbin_protocol::batch::Record;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{json, parse_separator};
use crate::manage::place::{self, Place};
use crate::manage::{Failure, Outcome, Session, output, text};

#[derive(clap::Args)]
pub struct Arguments {
    topic: String,

    /// start, end, an offset (1500), so many before each partition's end (-10), an age (2h) or a time
    /// (2026-05-01T12:00:00Z)
    #[arg(long, value_name = "PLACE", default_value = "start", allow_negative_numbers = true)]
    from: Place,

    /// At the end, wait for more records
    #[arg(short, long)]
    follow: bool,

    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,

    /// Only these partitions, between commas
    #[arg(short, long = "partition", value_name = "N", value_delimiter = ',')]
    partitions: Vec<i32>,

    /// Print each record's key, then this text, then its value
    #[arg(short = 'K', long, value_name = "TEXT", conflicts_with = "json", value_parser = parse_separator)]
    key_separator: Option<String>,

    /// Also the records of open and aborted transactions
    #[arg(long)]
    uncommitted: bool,
}

struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    is_json: bool,
    /// A pipe or a file gets the bytes as they are.
    is_terminal: bool,
    key_separator: Option<String>,
}

pub fn run(arguments: Arguments, session: &mut Session) -> Outcome {
    if matches!(arguments.from, Place::End | Place::Shift(0..)) && !arguments.follow {
        return Err(Failure::Usage("nothing comes after the end; add --follow to wait for records".to_owned()));
    }
    let cluster = &mut session.connect()?;
    let mut reader = open(cluster, &arguments)?;
    let (out, is_terminal) = (BufWriter::with_capacity(64 << 10, io::stdout().lock()), io::stdout().is_terminal());
    let mut printer = Printer { out, is_json: session.is_json(), is_terminal, key_separator: arguments.key_separator };
    let (mut wanted, mut printed) = (arguments.count.unwrap_or(u64::MAX), Ok(()));
    while wanted > 0 && printed.is_ok() && !reader.is_finished() && !is_output_closed() {
        let polled = reader.poll(cluster, |partition, record| {
            (wanted, printed) = (wanted - 1, printer.print(partition, record));
            if wanted > 0 && printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        printed = printed.and_then(|()| printer.out.flush());
        polled?;
    }
    output::written(printed)
}

fn open(cluster: &mut Cluster, arguments: &Arguments) -> Result<Reader, Failure> {
    let (isolation, end) =
        if arguments.uncommitted { (Isolation::Uncommitted, At::End) } else { (Isolation::Committed, At::StableEnd) };
    let partitions = place::choose(&cluster.topic(&arguments.topic)?, &arguments.partitions)?;
    let ends = place::of_all(cluster, &partitions, end)?;
    let mut reader = Reader::new(isolation);
    for (partition, from) in arguments.from.find(cluster, &ends, &ends)? {
        let until = (!arguments.follow).then(|| ends[&partition]);
        reader.add(partition, from, until);
    }
    Ok(reader)
}

/// On a quiet topic no write would tell, and `consume --follow | head -1` would never end.
fn is_output_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    poll(&mut watched, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

impl Printer {
    fn print(&mut self, partition: &TopicPartition, record: Record<'_>) -> io::Result<()> {
        if self.is_json {
            return writeln!(self.out, "{}", json::write(partition, record));
        }
        if let Some(separator) = &self.key_separator {
            write_data(&mut self.out, record.key, self.is_terminal)?;
            self.out.write_all(separator.as_bytes())?;
        }
        write_data(&mut self.out, record.value, self.is_terminal)?;
        self.out.write_all(b"\n")
    }
}

fn write_data(out: &mut impl Write, data: Option<&[u8]>, is_terminal: bool) -> io::Result<()> {
    let bytes = data.unwrap_or_default();
    if !is_terminal {
        return out.write_all(bytes);
    }
    bytes.utf8_chunks().try_for_each(|it| write!(out, "{}{}", text::printable(it.valid()), it.invalid().escape_ascii()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_terminal_gets_escapes() {
        let written = |is_terminal| {
            let mut out = Vec::new();
            write_data(&mut out, Some(b"\x1b[2J\xff\xc3\xa9"), is_terminal).unwrap();
            out
        };
        assert_eq!(written(true), r"\x1b[2J\xffé".as_bytes());
        assert_eq!(written(false), b"\x1b[2J\xff\xc3\xa9");
    }
}
