//! Takes HTTP connections, with or without TLS, and bounds what each can hold.

use std::fs::File;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::debug;

use crate::base::connection_limit::ConnectionLimit;
use crate::base::runtime::Stream;
use crate::base::sync::lock;

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// The time limit for the TLS handshake, and for the head of each request with the wait before it.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection takes requests for this long, and then has as long again to finish the last. The slowest request, a
/// pause, takes less than that.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(60);
/// When the process has no descriptor left, a connection is closed after this long unless it has a request under way.
const SHORTAGE_GRACE: Duration = Duration::from_millis(100);

/// File descriptors that are closed when the process has run out, so that /metrics can still report that.
#[derive(Clone, Default)]
struct SpareDescriptors(Arc<Mutex<Vec<File>>>);

impl SpareDescriptors {
    const SIZE: usize = 2;

    fn fill(&self) {
        let mut files = lock(&self.0);
        let missing = Self::SIZE - files.len();
        files.extend(std::iter::repeat_with(|| File::open("/dev/null")).take(missing).flatten());
    }

    fn close_one(&self) -> bool {
        lock(&self.0).pop().is_some()
    }
}

/// Opens the HTTP port. `setting` is the key or flag that gave `address`.
pub async fn bind(address: SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.with_context(|| format!("cannot listen on {address}; is rdmapulse running already? Else change {setting}"))
}

async fn serve_connection(
    stream: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    routes: Router,
    stop: CancellationToken,
    shortage: Arc<Notify>,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    // A request that is on its way gets a moment to arrive.
    let must_make_room = async {
        shortage.notified().await;
        sleep(SHORTAGE_GRACE).await;
    };
    tokio::pin!(must_make_room);
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => tokio::select! {
            stream = timeout(HEAD_TIMEOUT, TlsAcceptor::from(tls).accept(stream)) => Box::new(stream??),
            () = &mut must_make_room => return Ok(()),
        },
        None => Box::new(stream),
    };
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let (routes, has_asked) = (TowerToHyperService::new(routes), AtomicBool::new(false));
    let answer = service_fn(|request| {
        has_asked.store(true, Relaxed);
        routes.call(request)
    });
    let connection = builder.serve_connection(TokioIo::new(stream), answer);
    tokio::pin!(connection);
    let time_to_finish = tokio::select! {
        result = &mut connection => return Ok(result?),
        _ = timeout(CONNECTION_LIFETIME, stop.cancelled()) => CONNECTION_LIFETIME,
        () = must_make_room => if has_asked.load(Relaxed) { CONNECTION_LIFETIME } else { Duration::ZERO },
    };
    connection.as_mut().graceful_shutdown();
    Ok(timeout(time_to_finish, connection).await??)
}

/// Serves `routes` until `stop`. `tls` gives the certificate for each new connection, if there is one.
pub async fn serve(
    listener: TcpListener,
    tls: impl Fn() -> Option<Arc<ServerConfig>>,
    routes: Router,
    stop: CancellationToken,
) {
    let (mut limit, connections) = (ConnectionLimit::new(MAX_CONNECTIONS), TaskTracker::new());
    let (spares, shortage) = (SpareDescriptors::default(), Arc::new(Notify::new()));
    spares.fill();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((stream, from)) = accepted else {
            if !spares.close_one() {
                shortage.notify_waiters();
                sleep(SHORTAGE_GRACE / 4).await;
                spares.fill();
            }
            continue;
        };
        let routes = routes.clone().layer(Extension(ConnectInfo::<SocketAddr>(from)));
        let serving =
            limit.admit().hold_during(serve_connection(stream, tls(), routes, stop.clone(), shortage.clone()));
        let spares = spares.clone();
        connections.spawn(async move {
            if let Some(Err(error)) = serving.await {
                debug!(%from, "an HTTP connection ended: {error:#}");
            }
            spares.fill();
        });
    }
    connections.close();
    connections.wait().await;
}
