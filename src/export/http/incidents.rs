//! The routes of incidents.

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::service::{HttpError, Service};
use super::span_query::SpanQuery;
use crate::base::blocking;
use crate::base::clock::Moment;
use crate::base::error::Invalid;
use crate::measure::journal::entry::Span;

/// The route that serves what a daemon's journal has of a span.
pub const INCIDENTS: &str = "/api/v1/incidents";
const DEFAULT_SECONDS: f64 = 86_400.0;

/// The route that serves the cycles around an incident of a loop.
pub fn cycles_route(incident_id: &str) -> String {
    format!("{INCIDENTS}/{incident_id}/cycles.csv")
}

pub(super) async fn history(
    State(Service { node, journal_reader, .. }): State<Service>,
    Query(query): Query<SpanQuery>,
) -> Result<Response, HttpError> {
    let now = Moment::now().unix_seconds();
    let (since, until) = query.parse()?;
    let end = until.map_or(now, |until| until.unix_seconds_at(now));
    let span = Span { start: since.map_or(end - DEFAULT_SECONDS, |since| since.unix_seconds_at(now)), end };
    if span.start > span.end {
        return Err(Invalid("since is after until; give the earlier time as since".into()).into());
    }
    let turn = journal_reader.lock_owned().await;
    let answer = blocking::spawn(move || (serde_json::to_vec(&node.history(span)), turn).0).await??;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer).into_response())
}

pub(super) async fn cycles(
    State(Service { node, journal_reader, .. }): State<Service>,
    Path(id): Path<String>,
) -> Result<Response, HttpError> {
    let turn = journal_reader.lock_owned().await;
    Ok(match blocking::spawn(move || (node.incident_cycles(&id), turn).0).await? {
        Some(csv) => ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], csv).into_response(),
        None => {
            let why = "no cycles are kept under that id; only incidents of loops have them, and the oldest make room\n";
            (StatusCode::NOT_FOUND, why).into_response()
        }
    })
}
