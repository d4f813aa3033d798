//! The probes and the scrape. Each waits for the shards on a thread of its own, so none holds up another.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use tokio::sync::Semaphore;

use super::Source;
use crate::metrics::{self, Trouble};

const TEXT: &str = "text/plain; charset=utf-8";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Question = fn(&dyn Source) -> Result<String, Trouble>;

pub(super) fn router(source: Arc<dyn Source>) -> Router {
    Router::new()
        .route("/healthz", in_turn(&source, TEXT, |source| source.health().map(|()| "ok\n".to_owned())))
        .route("/readyz", in_turn(&source, TEXT, |source| source.readiness().map(|()| "ready\n".to_owned())))
        .route("/metrics", in_turn(&source, OPENMETRICS, |source| source.snapshots().map(metrics::render)))
        .fallback(async || (StatusCode::NOT_FOUND, "not found: try /healthz, /readyz or /metrics\n"))
}

/// Answers one request at a time, which bounds the threads, and the shards' work, that a flood of them can cause.
fn in_turn(source: &Arc<dyn Source>, content_type: &'static str, question: Question) -> MethodRouter {
    let (source, turns) = (source.clone(), Arc::new(Semaphore::new(1)));
    get(move || async move {
        let turn = turns.acquire_owned().await;
        // The turn goes along, since the thread outlives a client that hangs up.
        let asking = tokio::task::spawn_blocking(move || (question(&*source), turn).0);
        respond(content_type, asking.await.unwrap_or(Err(Trouble::NotServing)))
    })
}

fn respond(content_type: &'static str, answer: Result<String, Trouble>) -> Response {
    match answer {
        Ok(body) => ([(CONTENT_TYPE, content_type)], body).into_response(),
        Err(trouble) => (StatusCode::SERVICE_UNAVAILABLE, format!("{trouble}\n")).into_response(),
    }
}
