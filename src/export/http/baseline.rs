//! The routes of baselines.

use std::time::SystemTime;

use axum::extract::{Query, State};
use axum::response::{Json, Response};
use serde::Deserialize;

use super::service::{HttpError, Service};
use super::span_query::SpanQuery;
use crate::base::blocking;
use crate::daemon::node::Node;
use crate::measure::regression::since::Since;

/// The route that serves a daemon's samples.
pub const SAMPLES: &str = "/api/v1/baseline";
/// The route that makes a daemon learn its baselines anew.
pub const ACCEPT: &str = "/-/baseline/accept";
/// The answer to an `accept` that changed nothing. On one host of many that is no error.
pub const NO_MATCH: &str = "no pair matches";

pub(super) async fn samples(
    State(service): State<Service>,
    Query(query): Query<SpanQuery>,
) -> Result<Response, HttpError> {
    let (since, until) = query.parse()?;
    let document = move |node: &Node| {
        let Some(until) = until else { return Json(node.baselines().document(since, SystemTime::now())) };
        let mut earlier = node.baselines().earlier_document(until, SystemTime::now());
        // The age of `since` counts from now, and that of a block from the end of its series.
        let [from, to] = [since, Some(until)].map(|when| when.map(|it| it.age_at(earlier.saved_ms)));
        from.zip(to).into_iter().for_each(|(from, to)| earlier.keep(Since::Ago(from.saturating_sub(to))));
        Json(earlier)
    };
    service.render(document).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AcceptQuery {
    peer: Option<String>,
    probe: Option<String>,
}

pub(super) async fn accept(
    State(Service { node, .. }): State<Service>,
    Query(query): Query<AcceptQuery>,
) -> Result<String, HttpError> {
    let [peer, probe] = [query.peer, query.probe].map(|name| name.filter(|name| !name.is_empty()));
    let missing = if probe.is_none() { node.accept_missing_ports(peer.as_deref()) } else { 0 };
    let of_ports =
        if missing > 0 { format!("; missing ports that are no longer a fault: {missing}") } else { String::new() };
    let baselines = node.baselines();
    // It runs to its end even if the client hangs up.
    match blocking::spawn(move || (baselines.accept(peer.as_deref(), probe.as_deref()), baselines.store())).await? {
        (0, _) if missing == 0 => Ok(format!("{NO_MATCH}\n")),
        (count, Ok(())) => Ok(format!("accepted; pairs that learn their baselines anew: {count}{of_ports}\n")),
        (_, Err(error)) => Err(error.context("accepted, but not yet stored").into()),
    }
}
