//! Health, metrics and the console over HTTP, on side threads, so that none of it runs on a shard's time.

mod connections;
mod console;
mod routes;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use axum::Router;
use bobbin_settings::{Address, BrokerSettings, keys};
use futures_util::future::select;
use tokio::sync::oneshot;

pub use self::console::{Insight, Outlook};
use crate::metrics::{Snapshot, Trouble};

/// What the admin thread may ask of the broker.
pub trait Source: Send + Sync {
    /// Whether every shard still runs. Like the others, it may block for a few seconds.
    fn health(&self) -> Result<(), Trouble>;

    /// Whether clients are being served.
    fn readiness(&self) -> Result<(), Trouble>;

    /// One from each shard.
    fn snapshots(&self) -> Result<Vec<Snapshot>, Trouble>;
}

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error(
        "cannot listen on {address} for admin.listener: {error}. \
         Set admin.listener to a free port on this machine, or to nothing to turn it off"
    )]
    Bind { address: Address, error: io::Error },
    #[error("cannot start the thread for admin.listener: {0}. Check the limits on threads and open files")]
    Thread(io::Error),
    #[error(transparent)]
    Console(#[from] console::SetupError),
}

/// Serves until it is stopped or dropped.
pub struct Admin {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Admin {
    /// `None` if it is turned off, or if the default port is taken, as it is by a second broker on one machine.
    pub fn start(
        settings: &BrokerSettings,
        source: Arc<dyn Source>,
        insight: Arc<dyn Insight>,
    ) -> Result<Option<Admin>, AdminError> {
        let Some(address) = settings.admin_listener() else { return Ok(None) };
        let bound = bind(&address);
        let router =
            routes::router(source).merge(console::router(settings, insight, bound.as_ref().is_ok_and(is_loopback))?);
        match bound {
            Ok(listener) => Admin::serve(listener, router).map(Some).map_err(AdminError::Thread),
            Err(error) if settings.is_set(&keys::ADMIN_LISTENER) => Err(AdminError::Bind { address, error }),
            Err(error) => {
                tracing::warn!("going on without health checks and metrics: {}", AdminError::Bind { address, error });
                Ok(None)
            }
        }
    }

    fn serve(listener: TcpListener, router: Router) -> io::Result<Admin> {
        let address = listener.local_addr()?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let (stop, stopped) = oneshot::channel();
        // Nothing under way is waited for, or a stalled scraper or a slow page would hold up a shutdown.
        let thread = thread::Builder::new().name("admin".to_owned()).spawn(move || {
            runtime.block_on(select(pin!(connections::serve(listener, router)), stopped));
            runtime.shutdown_background();
        })?;
        tracing::info!("admin listening on http://{address}");
        Ok(Admin { stop, thread })
    }

    /// Returns once the port is free.
    pub fn stop(self) {
        drop(self.stop);
        self.thread.join().expect("the admin thread panicked");
    }
}

/// By what was bound, since the setting may be a name. A request's own address would not do: one that comes through a
/// container's published port, or a sidecar, can look local.
fn is_loopback(listener: &TcpListener) -> bool {
    listener.local_addr().is_ok_and(|address| address.ip().to_canonical().is_loopback())
}

fn bind(Address { host, port }: &Address) -> io::Result<TcpListener> {
    if host.is_empty() {
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port))
    } else {
        TcpListener::bind((host.as_str(), *port))
    }
}
