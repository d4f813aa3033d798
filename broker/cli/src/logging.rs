//! The log: lines on stderr, written by a thread of their own so that a slow reader never stalls a shard.

use std::sync::Mutex;
use std::{env, io, panic, process};

use bobbin_broker::LogLevels;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Rides out a burst, in a megabyte or two. Further lines are dropped and counted.
const QUEUED_LINES: usize = 8192;

const LEVEL_VARIABLE: &str = "BOBBIN_LOG";

/// A static, so that the panic hook can flush too.
static WRITER: Mutex<Option<(WorkerGuard, ErrorCounter)>> = Mutex::new(None);

/// Also makes a panic on any thread end the process: the other shards must not serve on without one of them.
pub fn start() -> Result<(), String> {
    let level = level()?;
    let queue = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(QUEUED_LINES).thread_name("log");
    let (writer, guard) = queue.finish(io::stderr());
    *WRITER.lock().expect("nothing panics with this lock") = Some((guard, writer.error_counter()));
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    tracing_subscriber::registry().with(lines).with(LogLevels::starting_at(level)).init();

    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        flush();
        report(info);
        process::abort();
    }));
    Ok(())
}

fn level() -> Result<LevelFilter, String> {
    let Some(text) = env::var(LEVEL_VARIABLE).ok().filter(|text| !text.is_empty()) else {
        return Ok(LevelFilter::INFO);
    };
    text.trim()
        .parse()
        .map_err(|_| format!("{LEVEL_VARIABLE} is {text:?}. Set it to error, warn, info, debug or trace"))
}

/// Writes what is queued, waiting about a second at most, and ends the log.
pub fn flush() {
    let Some((guard, dropped)) = WRITER.lock().ok().and_then(|mut writer| writer.take()) else { return };
    if dropped.dropped_lines() > 0 {
        tracing::warn!("{} log lines were dropped because stderr was not read fast enough", dropped.dropped_lines());
    }
    drop(guard);
}
