//! The routes that change nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Json, Response};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::service::{HttpError, Service};
use crate::base::blocking;
use crate::base::text::plural;
use crate::daemon::demo::injection::InjectorState;
use crate::daemon::node::Node;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::port::snapshot::Readiness;
use crate::export::{metrics, node_report};

/// The files of `src/export/page`, by name.
const PAGE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/page.rs"));
/// The checks of `doctor` are cached, because examining the host reads every table of every device.
const DOCTOR_CACHE_LIFETIME: Duration = Duration::from_secs(300);

pub(super) async fn scrape(State(service): State<Service>) -> Result<Response, HttpError> {
    let respond = |node: &Node| {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics::render(&node.snapshot()))
    };
    let (failed, response) = (service.last_scrape_failed.clone(), service.render(respond).await);
    failed.store(response.is_err(), Relaxed);
    response
}

/// What `/api/v1/snapshot` gives.
#[derive(Serialize, TS)]
pub struct SnapshotResponse {
    #[serde(flatten)]
    snapshot: Snapshot,
    demo: Option<InjectorState>,
}

pub(super) async fn snapshot(State(service): State<Service>) -> Result<Response, HttpError> {
    let demo = service.injector.as_ref().map(|injector| injector.state());
    service.render(|node| Json(SnapshotResponse { snapshot: node.snapshot(), demo })).await
}

#[derive(Deserialize)]
pub(super) struct PairQuery {
    id: String,
}

pub(super) async fn pair(
    State(service): State<Service>,
    Query(PairQuery { id }): Query<PairQuery>,
) -> Result<Response, HttpError> {
    let not_found = (StatusCode::NOT_FOUND, "there is no such pair; /api/v1/snapshot has their ids\n");
    service.render(move |node| node.details(&id).map(Json).ok_or(not_found)).await
}

pub(super) async fn doctor(
    State(Service { node, examine, doctor_cache, .. }): State<Service>,
) -> Result<Response, HttpError> {
    // A task of its own, so that a client who hangs up cannot start a second examination beside the first.
    let examine = async move {
        let mut last = doctor_cache.lock().await;
        if let Some((_, checks)) = last.as_ref().filter(|(at, _)| at.elapsed() < DOCTOR_CACHE_LIFETIME) {
            return Ok(checks.clone());
        }
        let look = move || examine(&node);
        blocking::spawn(look).await.map(|checks| last.insert((Instant::now(), checks)).1.clone())
    };
    Ok(Json(serde_json::json!({ "checks": tokio::spawn(examine).await?? })).into_response())
}

pub(super) async fn page() -> Response {
    asset(Path("index.html".into())).await
}

pub(crate) async fn asset(Path(name): Path<String>) -> Response {
    let Some(&(_, text)) = PAGE.iter().find(|(own, _)| *own == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "text/html; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "no-cache"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src 'self' data:"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, text).into_response()
}

pub(super) async fn text(State(service): State<Service>) -> Result<Response, HttpError> {
    let page = |node: &Node| ([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], node_report::whole(&node.snapshot()));
    service.render(page).await
}

pub(super) async fn health(State(service): State<Service>) -> (StatusCode, String) {
    match blocking::stuck(Instant::now()) {
        0 if service.last_scrape_failed.load(Relaxed) => {
            (StatusCode::SERVICE_UNAVAILABLE, "the last scrape failed; see the log\n".into())
        }
        0 => (StatusCode::OK, "ok\n".into()),
        stuck => {
            let workers = plural(stuck as u64, "worker");
            (StatusCode::SERVICE_UNAVAILABLE, format!("{workers} stuck in a driver or on a disk; see dmesg\n"))
        }
    }
}

/// Ready means able to answer, paused on purpose, or in need of no port. It never depends on a peer.
pub(super) async fn ready(State(Service { node, .. }): State<Service>) -> (StatusCode, String) {
    let ports = node.ports();
    if node.is_paused()
        || node.config().only_watches_loops()
        || ports.iter().any(|port| matches!(port.state, Readiness::Ready | Readiness::Paused))
    {
        return (StatusCode::OK, "ready\n".into());
    }
    // This route needs no token, so it lists the ports only if no token guards the other routes.
    let ports: String = ports.iter().filter(|_| node.secrets().token.is_none()).map(node_report::port).collect();
    (StatusCode::SERVICE_UNAVAILABLE, format!("no port is ready; `rdmapulse doctor` examines the host\n{ports}"))
}
