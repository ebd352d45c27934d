//! What the routes act on, and how they fail.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::sync::Notify;

use super::renderer::Renderer;
use crate::base::error::Invalid;
use crate::daemon::demo::injection::Injector;
use crate::daemon::node::Node;

/// What `doctor` last found, and when.
pub(super) type DoctorCache = tokio::sync::Mutex<Option<(Instant, Value)>>;

/// The state that all routes share.
#[derive(Clone)]
pub struct Service {
    pub(super) node: Arc<Node>,
    /// Notified when a pause of the whole node has taken effect.
    pub paused: Arc<Notify>,
    pub(super) injector: Option<Injector>,
    pub(super) renderer: Renderer,
    pub(super) last_scrape_failed: Arc<AtomicBool>,
    /// Gives the checks of `doctor`.
    pub(super) examine: fn(&Node) -> Value,
    pub(super) doctor_cache: Arc<DoctorCache>,
    /// Held while the journal's files are read, so that many requests take one thread.
    pub(super) journal_reader: Arc<tokio::sync::Mutex<()>>,
}

/// The error of a route. [`Invalid`] input gives status 400, and anything else 500.
pub(super) struct HttpError(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let status = if self.0.is::<Invalid>() { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
        (status, format!("{:#}\n", self.0)).into_response()
    }
}

impl Service {
    /// Serves `node`. Only a demo has an `injector`.
    pub fn new(node: Arc<Node>, injector: Option<Injector>, examine: fn(&Node) -> Value) -> std::io::Result<Self> {
        let (paused, doctor_cache) = Default::default();
        Ok(Self {
            node,
            paused,
            injector,
            renderer: Renderer::start()?,
            last_scrape_failed: Arc::default(),
            examine,
            doctor_cache,
            journal_reader: Arc::default(),
        })
    }

    pub(super) async fn render<T: IntoResponse>(
        self,
        respond: impl FnOnce(&Node) -> T + Send + 'static,
    ) -> Result<Response, HttpError> {
        Ok(self.renderer.run(move || respond(&self.node).into_response()).await?)
    }
}
