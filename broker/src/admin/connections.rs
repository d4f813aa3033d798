//! The admin listener's connections. They share the limit on open files with clients and logs, so they are bounded.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// Past this the oldest is closed. Refusing the newest would let idle connections fail a health check.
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

/// Never ends.
pub(super) async fn serve(listener: TcpListener, router: Router) {
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, address)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let peer = Peer(SocketAddr::new(address.ip().to_canonical(), address.port()));
        open.push_back(tokio::spawn(converse(stream, router.clone().layer(Extension(peer)))));
    }
}

async fn converse(stream: TcpStream, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await {
        tracing::debug!("a connection to admin.listener ended: {error}");
    }
}
