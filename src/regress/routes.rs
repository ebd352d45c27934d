//! The HTTP routes of baselines. Whoever mounts them guards them.

use std::sync::Arc;
use std::time::SystemTime;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::Registry;

/// Where a daemon gives its samples.
pub const SAMPLES: &str = "/api/v1/baseline";
/// Where it is told to learn anew.
pub const ACCEPT: &str = "/-/baseline/accept";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Span {
    since: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scope {
    peer: Option<String>,
    probe: Option<String>,
}

/// The routes that change nothing.
pub fn reads(registry: Arc<Registry>) -> Router {
    Router::new().route(SAMPLES, get(samples)).with_state(registry)
}

/// The routes that do.
pub fn admin(registry: Arc<Registry>) -> Router {
    Router::new().route(ACCEPT, post(accept)).with_state(registry)
}

/// Off the thread that books bursts, and to its end even if the client hangs up.
async fn apart(work: impl FnOnce() -> Response + Send + 'static) -> Response {
    spawn_blocking(work).await.unwrap_or_else(|error| say(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()))
}

fn say(status: StatusCode, text: &str) -> Response {
    (status, format!("{text}\n")).into_response()
}

async fn samples(State(registry): State<Arc<Registry>>, Query(Span { since }): Query<Span>) -> Response {
    match since.as_deref().filter(|since| !since.is_empty()).map(str::parse).transpose() {
        Ok(since) => apart(move || Json(registry.document(since, SystemTime::now())).into_response()).await,
        Err(why) => say(StatusCode::BAD_REQUEST, &why),
    }
}

async fn accept(State(registry): State<Arc<Registry>>, Query(scope): Query<Scope>) -> Response {
    let [peer, probe] = [scope.peer, scope.probe].map(|name| name.filter(|name| !name.is_empty()));
    apart(move || match (registry.accept(peer.as_deref(), probe.as_deref()), registry.store()) {
        (0, _) => say(StatusCode::OK, NO_MATCH),
        (count, Ok(())) => say(StatusCode::OK, &format!("accepted; pairs that learn their baselines anew: {count}")),
        (_, Err(error)) => say(StatusCode::INTERNAL_SERVER_ERROR, &format!("accepted, but not yet stored: {error:#}")),
    })
    .await
}

/// The answer to an `accept` that changed nothing. On one host of many that is no error.
pub const NO_MATCH: &str = "no pair matches";
