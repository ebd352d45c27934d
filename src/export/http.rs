//! The HTTP routes.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Json, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::{metrics, table};
use crate::config::Invalid;
use crate::config::units::parse_duration;
use crate::gpu::inventory::Selector;
use crate::node::Node;
use crate::node::pause::{DEFAULT_LENGTH, MAX_LENGTH};
use crate::node::snapshot::{Readiness, Snapshot};

/// What the routes act on.
#[derive(Clone)]
pub struct Service {
    /// The node.
    pub node: Arc<Node>,
    /// Notified when a pause of the whole node has taken effect.
    pub paused: Arc<Notify>,
}

struct Refusal(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = if self.0.is::<Invalid>() { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
        (status, format!("{:#}\n", self.0)).into_response()
    }
}

/// Opens the HTTP port. `setting` is the key or flag that gave `address`.
pub async fn bind(address: SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.with_context(|| format!("cannot listen on {address}; is rdmapulse running already? Else change {setting}"))
}

impl Service {
    /// Serves until `stop`, then finishes the requests under way.
    pub async fn serve(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        let admin = Router::new()
            .route("/-/reload", post(reload))
            .route("/-/pause", post(pause))
            .route("/-/resume", post(resume))
            .route_layer(middleware::from_fn_with_state(self.clone(), guard));
        let routes = Router::new()
            .route("/", get(status))
            .route("/metrics", get(scrape))
            .route("/api/v1/snapshot", get(async |State(it): State<Self>| it.render(Json).await))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .merge(admin)
            .with_state(self);
        axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>())
            .with_graceful_shutdown(stop)
            .await
    }

    /// Off the thread that books bursts, which a large scrape would hold up.
    async fn render<T: IntoResponse>(
        self,
        how: impl FnOnce(Snapshot) -> T + Send + 'static,
    ) -> Result<Response, Refusal> {
        Ok(tokio::task::spawn_blocking(move || how(self.node.snapshot()).into_response()).await?)
    }
}

/// Why a request may not change anything, if it may not.
fn objection(from: SocketAddr, remote_admin: bool, from_web_page: bool) -> Option<&'static str> {
    if from_web_page {
        return Some("a web page may not do this; use curl\n");
    }
    (!remote_admin && !from.ip().to_canonical().is_loopback())
        .then_some("only this host may do this; to allow others, set http.remote_admin = true\n")
}

async fn guard(
    State(service): State<Service>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    match objection(from, service.node.config().http.remote_admin, request.headers().contains_key(header::ORIGIN)) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    }
}

async fn scrape(State(service): State<Service>) -> Result<Response, Refusal> {
    let format = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    service.render(|snapshot| metrics::render(&snapshot).map(|text| (format, text)).map_err(Refusal::from)).await
}

async fn status(State(service): State<Service>) -> Result<Response, Refusal> {
    let page = |snapshot: Snapshot| {
        let Snapshot { node, version, .. } = &snapshot;
        let ports: String = snapshot.ports.iter().map(table::port).collect();
        let text = format!(
            "rdmapulse {version} on {node}\n\n{ports}\n{}\nTimes are round trips. More: /metrics, /api/v1/snapshot\n",
            table::pairs(&snapshot)
        );
        ([(header::REFRESH, "2"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], text)
    };
    service.render(page).await
}

/// Ready means able to answer, or paused on purpose. It never depends on a peer.
async fn ready(State(service): State<Service>) -> (StatusCode, String) {
    let ports = service.node.ports();
    let paused = service.node.pauses().of_node(std::time::SystemTime::now()).is_some();
    if paused || ports.iter().any(|port| matches!(port.state, Readiness::Ready | Readiness::Paused)) {
        return (StatusCode::OK, "ready\n".into());
    }
    let ports: String = ports.iter().map(table::port).collect();
    (StatusCode::SERVICE_UNAVAILABLE, format!("no port is ready; `rdmapulse doctor` examines the host\n{ports}"))
}

// Each change runs as a task of its own, so that a client who hangs up cannot leave it half done.

async fn reload(State(Service { node, .. }): State<Service>) -> Result<&'static str, Refusal> {
    tokio::spawn(async move { node.reload().await }).await??;
    Ok("reloaded\n")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scope {
    gpu: Option<String>,
    #[serde(rename = "for")]
    length: Option<String>,
}

impl Scope {
    fn gpu(&self) -> Result<Option<Selector>, Invalid> {
        self.gpu.as_deref().map(str::parse).transpose().map_err(Invalid)
    }
}

async fn pause(State(Service { node, paused }): State<Service>, Query(scope): Query<Scope>) -> Result<String, Refusal> {
    let (gpu, length) =
        (scope.gpu()?, scope.length.as_deref().map_or(Ok(DEFAULT_LENGTH), parse_duration).map_err(Invalid)?);
    if length.is_zero() || length > MAX_LENGTH {
        return Err(Invalid("a pause must be longer than zero, and lasts 7 days at most".into()).into());
    }
    let note = if node.config().state_dir.is_none() { "; set state_dir for a pause to outlast a restart" } else { "" };
    let whole = gpu.is_none();
    let change = async move {
        node.pause(gpu, length).await?;
        if whole {
            paused.notify_one();
        }
        anyhow::Ok(())
    };
    tokio::spawn(change).await??;
    Ok(format!("paused for {}{note}\n", humantime::format_duration(length)))
}

async fn resume(
    State(Service { node, .. }): State<Service>,
    Query(scope): Query<Scope>,
) -> Result<&'static str, Refusal> {
    let gpu = scope.gpu()?;
    tokio::spawn(async move { node.resume(gpu).await }).await??;
    Ok("resumed\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_come_from_this_host_unless_enabled_and_never_from_a_web_page() {
        let allowed = |from: &str, remote, page| objection(from.parse().unwrap(), remote, page).is_none();
        assert!(["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].iter().all(|from| allowed(from, false, false)));
        assert!(!allowed("192.0.2.7:1", false, false) && allowed("192.0.2.7:1", true, false));
        assert!(!allowed("127.0.0.1:1", true, true));
    }
}
