//! The table of routes.

use axum::Router;
use axum::body::to_bytes;
use axum::extract::State;
use axum::http::header;
use axum::middleware::{from_fn_with_state, map_response_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tower_http::compression::{CompressionLayer, CompressionLevel};

use super::authorization::{self, Permission};
use super::baseline::{self, ACCEPT, SAMPLES};
use super::incidents::{self, INCIDENTS, cycles_route};
use super::renderer::Renderer;
use super::service::{HttpError, Service};
use super::{admin, reads, server};

/// The middleware compresses a body as it is read. Reading it on the rendering thread keeps that work off the thread
/// that books bursts.
async fn compress_on(State(renderer): State<Renderer>, response: Response) -> Result<Response, HttpError> {
    if !response.headers().contains_key(header::CONTENT_ENCODING) {
        return Ok(response);
    }
    let ((head, body), runtime) = (response.into_parts(), Handle::current());
    let compressed = renderer.run(move || runtime.block_on(to_bytes(body, usize::MAX))).await??;
    Ok(Response::from_parts(head, compressed.into()))
}

impl Service {
    pub(super) fn routes(self) -> Router {
        let guard = |permission| from_fn_with_state((self.node.clone(), permission), authorization::authorize);
        let changes = Router::new()
            .route("/-/reload", post(admin::reload))
            .route("/-/pause", post(admin::pause))
            .route("/-/resume", post(admin::resume))
            .route("/-/probe", post(admin::probe))
            .route(ACCEPT, post(baseline::accept))
            .route_layer(guard(Permission::Change));
        let reads = Router::new()
            .route("/", get(reads::page))
            .route("/page/{name}", get(reads::asset))
            .route("/status.txt", get(reads::text))
            .route("/metrics", get(reads::scrape))
            .route("/api/v1/snapshot", get(reads::snapshot))
            .route("/api/v1/pair", get(reads::pair))
            .route("/api/v1/doctor", get(reads::doctor))
            .route(INCIDENTS, get(incidents::history))
            .route(&cycles_route("{id}"), get(incidents::cycles))
            .route(SAMPLES, get(baseline::samples))
            .route_layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
            .route_layer(map_response_with_state(self.renderer.clone(), compress_on))
            .route_layer(guard(Permission::Read));
        Router::new()
            .route("/-/inject", post(admin::inject).route_layer(guard(Permission::Inject)))
            .route("/healthz", get(reads::health))
            .route("/readyz", get(reads::ready))
            .merge(changes)
            .merge(reads)
            .with_state(self)
    }

    /// Serves until `stop`, then finishes the requests under way.
    pub async fn serve(self, listener: TcpListener, stop: tokio_util::sync::CancellationToken) {
        let node = self.node.clone();
        listener.local_addr().into_iter().for_each(|address| node.announce_page(address));
        server::serve(listener, move || node.secrets().tls, self.routes(), stop).await;
    }
}
