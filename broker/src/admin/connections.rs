//! The admin listener's connections. They share the limit on open files with clients and logs, so they are bounded.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// Past this the one that has been quiet longest is closed. Refusing the newest would let idle connections fail a
/// health check, and closing the oldest would hit a scraper, which keeps its connection.
const MAX_CONNECTIONS: usize = 128;
/// Also how long a connection may idle between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// A browser also sends the cookies of every other program on the same host.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Accepting fails when descriptors run out, and trying again at once would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// Where a request came from. Each has one among its extensions.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub SocketAddr);

impl<S: Sync> FromRequestParts<S> for Peer {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Peer, StatusCode> {
        request.extensions.get().copied().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

/// Orders connections by their last request, or else their arrival.
#[derive(Default)]
struct LastUse(AtomicU64);

impl LastUse {
    fn renew(&self) {
        static USES: AtomicU64 = AtomicU64::new(0);
        self.0.store(USES.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
    }

    fn rank(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Never ends.
pub(super) async fn serve(listener: TcpListener, router: Router) {
    let mut open: Vec<(JoinHandle<()>, Arc<LastUse>)> = Vec::new();
    loop {
        let Ok((stream, address)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        open.retain(|(connection, _)| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(quietest) = (0..open.len()).min_by_key(|at| open[*at].1.rank())
        {
            open.swap_remove(quietest).0.abort();
        }
        let peer = Peer(SocketAddr::new(address.ip().to_canonical(), address.port()));
        let (router, last_use) = (router.clone().layer(Extension(peer)), Arc::new(LastUse::default()));
        last_use.renew();
        open.push((tokio::spawn(converse(stream, router, last_use.clone())), last_use));
    }
}

async fn converse(stream: TcpStream, router: Router, last_use: Arc<LastUse>) {
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |request| {
        last_use.renew();
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("a connection to admin.listener ended: {error}");
    }
}
