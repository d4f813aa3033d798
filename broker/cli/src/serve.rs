//! `bobbin serve`: loads the settings, starts the broker, and stops it on a signal.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use bobbin_broker::{Server, Stop};
use bobbin_settings::{Loaded, Sources};
use futures_channel::oneshot;

use crate::{local, logging, signals};

#[derive(clap::Args, Default)]
#[command(after_help = "KAFKA_* variables and CLUSTER_ID rank above the file and below --override.\n\
                        BOBBIN_LOG sets the log level: error, warn, info, debug or trace.")]
pub struct Arguments {
    /// A settings file, as Kafka reads it. Without one: a single node on 127.0.0.1:9092, with its data in ./data
    #[arg(value_name = "server.properties")]
    file: Option<PathBuf>,

    /// Set one setting. May be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// For `local-cluster`: end with this process, and tell it on stdout when the node serves
    #[arg(long, value_name = "PID", hide = true)]
    parent: Option<i32>,
}

pub fn run(arguments: Arguments) -> ExitCode {
    let outcome = serve(arguments);
    logging::flush();
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    logging::fatal(&error.to_string());
    ExitCode::FAILURE
}

fn serve(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    arguments.parent.map(local::end_with_parent).transpose()?;
    let (stop, stop_request) = oneshot::channel();
    signals::watch(move |signal| {
        let stops_all = arguments.parent.is_some() && signal == local::STOP_ALL;
        // Nobody listens if the start has failed meanwhile.
        stop.send(if stops_all { Stop::WholeCluster } else { Stop::ThisNode }).ok();
    })?;
    logging::start()?;
    let Loaded { settings, warnings } = bobbin_settings::load(sources(arguments.file, arguments.overrides))?;
    logging::choose_format(&settings);
    tracing::info!("Bobbin {} is starting as node {}", env!("CARGO_PKG_VERSION"), settings.node_id());
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    if let Some(server) = Server::start(settings, async { stop_request.await.unwrap_or(Stop::ThisNode) })? {
        if arguments.parent.is_some() {
            local::report_ready();
        }
        server.serve();
    }
    tracing::info!("stopped");
    Ok(())
}

pub fn sources(file: Option<PathBuf>, overrides: Vec<String>) -> Sources {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    Sources { file, environment: env::vars_os().map(|(name, value)| (text(name), text(value))).collect(), overrides }
}
