//! The paths that the admin listener serves.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;

use super::Source;
use crate::metrics;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn router(source: Arc<dyn Source>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .fallback(async || (StatusCode::NOT_FOUND, "not found: try /healthz, /readyz or /metrics\n"))
        .with_state(source)
}

async fn readiness(State(source): State<Arc<dyn Source>>) -> impl IntoResponse {
    if source.ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn scrape(State(source): State<Arc<dyn Source>>) -> impl IntoResponse {
    match source.snapshots() {
        Some(snapshots) => Ok(([(CONTENT_TYPE, OPENMETRICS)], metrics::render(snapshots))),
        None => Err((StatusCode::SERVICE_UNAVAILABLE, "a shard did not answer in time\n")),
    }
}
