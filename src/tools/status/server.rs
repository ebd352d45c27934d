//! Serves the live fleet page. The hosts are asked only while somebody looks, and once for all who do.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use clap::ValueEnum;
use maud::html;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tower_http::compression::{CompressionLayer, CompressionLevel};

use super::document::describe;
use super::report::Report;
use crate::daemon::demo::fleet_injection::FleetInjector;
use crate::daemon::demo::injection::InjectedFault;
use crate::export::http::authorization::{ENTER_THE_TOKEN, is_cross_site, offered};
use crate::export::http::{reads, server};
use crate::export::report::Form;
use crate::tools::fleet::client::Fleet;
use crate::tools::fleet::survey::Survey;

const FRESH_FOR: Duration = Duration::from_secs(2);
/// A host that hangs must not hold the page up for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const CONTENT_POLICY: &str = "default-src 'self'; style-src 'unsafe-inline'; img-src data:";

#[derive(Clone)]
pub(crate) struct FleetPage {
    fleet: Arc<Fleet>,
    injector: Option<FleetInjector>,
    last: Arc<Mutex<Option<(String, Instant)>>>,
}

#[derive(Deserialize)]
struct InjectQuery {
    fault: InjectedFault,
}

async fn authorize(State(state): State<FleetPage>, request: Request, next: Next) -> Response {
    let offered = offered(request.headers()).unwrap_or_default();
    if state.fleet.token().is_none_or(|token| token.as_bytes().ct_eq(&offered).into()) {
        return next.run(request).await;
    }
    let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"rdmapulse\"")];
    (StatusCode::UNAUTHORIZED, challenge, ENTER_THE_TOKEN).into_response()
}

async fn show(State(state): State<FleetPage>) -> Response {
    // The lock goes with the work, so that a browser that hangs up cannot start a second survey beside the first.
    let mut last = state.last.clone().lock_owned().await;
    let render = move || {
        last.take_if(|(_, at)| at.elapsed() > FRESH_FOR);
        last.get_or_insert_with(|| (state.render(), Instant::now())).0.clone()
    };
    match tokio::task::spawn_blocking(render).await {
        Ok(text) => {
            ([(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY), (header::CACHE_CONTROL, "no-store")], Html(text))
                .into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn inject(
    State(state): State<FleetPage>,
    Query(InjectQuery { fault }): Query<InjectQuery>,
    headers: HeaderMap,
) -> Response {
    let Some(injector) = state.injector.filter(|_| !is_cross_site(&headers)) else {
        return (StatusCode::FORBIDDEN, "only a demo's own page may do this\n").into_response();
    };
    injector.inject(fault);
    *state.last.lock().await = None;
    Redirect::to("/").into_response()
}

impl FleetPage {
    /// Only a demo has an `injector`.
    pub(crate) fn new(fleet: Fleet, injector: Option<FleetInjector>) -> Self {
        Self { fleet: Arc::new(fleet.with_timeout(|wait| wait.min(LONGEST_WAIT))), injector, last: Arc::default() }
    }

    fn render(&self) -> String {
        let survey = Survey::of(&self.fleet);
        let in_force = self.injector.as_ref().map(FleetInjector::in_force);
        let controls = html! {
            p.banner.fail #stale hidden { "These figures are stale, because the page has lost its server. It keeps trying." }
            script type="module" src="page/fleet.js" {}
            @if in_force.is_some() {
                form method="post" {
                    "Inject a fault: "
                    @for &fault in InjectedFault::value_variants().iter().filter(|fault| FleetInjector::offers(**fault)) {
                        button formaction={ "-/inject?fault=" (fault) } aria-pressed=(Some(fault) == in_force) { (fault) } " "
                    }
                }
            }
        };
        describe(&Report::new(&survey, SystemTime::now()), &survey, Form::Html, Some(controls)).draw(Form::Html)
    }

    /// Serves for ever.
    pub(crate) async fn serve(self, listener: TcpListener) {
        let routes = Router::new()
            .route("/", get(show))
            .route("/page/{name}", get(reads::asset))
            .route("/-/inject", post(inject))
            .route_layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
            .route_layer(from_fn_with_state(self.clone(), authorize));
        server::serve(listener, || None, routes.with_state(self), CancellationToken::new()).await;
    }
}
