//! The log: lines on stderr, written by a thread of their own so that a slow reader never stalls a shard.
//!
//! An event passes the levels, then its [`limit`], becomes a [`line`], and joins the [`queue`].

mod limit;
mod line;
mod queue;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::Write;
use std::sync::{LazyLock, OnceLock};
use std::{env, io, panic, process};

use bobbin_broker::LogLevels;
use bobbin_settings::{BrokerSettings, keys};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use self::limit::Limits;
use self::line::{Format, Line};
use self::queue::Queue;

const LEVEL_VARIABLE: &str = "BOBBIN_LOG";

// Statics, so that the panic hook reaches them too.
static FORMAT: OnceLock<Format> = OnceLock::new();
static LIMITS: LazyLock<Limits> = LazyLock::new(Limits::new);
static QUEUE: OnceLock<Queue> = OnceLock::new();

/// Also makes a panic on any thread end the process: the other shards must not serve on without one of them.
pub fn start() -> Result<(), String> {
    let level = level()?;
    let queue = Queue::start(io::stderr(), report_gaps).map_err(|error| format!("cannot start the log: {error}"))?;
    let lines = Lines(QUEUE.get_or_init(|| queue));
    tracing_subscriber::registry().with(lines).with(LogLevels::starting_at(level)).init();

    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        flush();
        match (format(), Backtrace::capture()) {
            (Format::Text, _) => report(info),
            (Format::Json, trace) if trace.status() == BacktraceStatus::Captured => fatal(&format!("{info}\n{trace}")),
            (Format::Json, _) => fatal(&info.to_string()),
        }
        process::abort();
    }));
    Ok(())
}

pub fn choose_format(settings: &BrokerSettings) {
    FORMAT.get_or_init(|| if settings.get(&keys::LOGGING_FORMAT) == "json" { Format::Json } else { Format::Text });
}

/// Writes what is queued, waiting about a second at most.
pub fn flush() {
    QUEUE.get().inspect(|queue| queue.flush());
}

/// Says why the process ends, past the levels and the queue. If stderr is closed, the exit code has to do.
pub fn fatal(message: &str) {
    let line = match format() {
        Format::Text => format!("error: {message}\n"),
        Format::Json => Line::new(Level::ERROR, module_path!(), message).render(Format::Json),
    };
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Text until the settings have been read.
fn format() -> Format {
    FORMAT.get().copied().unwrap_or(Format::Text)
}

fn level() -> Result<LevelFilter, String> {
    let Some(text) = env::var(LEVEL_VARIABLE).ok().filter(|text| !text.is_empty()) else {
        return Ok(LevelFilter::INFO);
    };
    text.trim()
        .parse()
        .map_err(|_| format!("{LEVEL_VARIABLE} is {text:?}. Set it to error, warn, info, debug or trace"))
}

fn report_gaps(lost: u64) -> String {
    let loss = Line::new(Level::WARN, module_path!(), "lines lost, as stderr was not read fast enough");
    let lines = LIMITS.take_reports().into_iter().chain((lost > 0).then(|| loss.with_number("count", lost)));
    lines.map(|line| line.render(format())).collect()
}

struct Lines(&'static Queue);

impl<S: Subscriber> Layer<S> for Lines {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        LIMITS.register(metadata);
        Interest::always()
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if LIMITS.admit(event) {
            self.0.push(Line::of(event).render(format()));
        }
    }
}
