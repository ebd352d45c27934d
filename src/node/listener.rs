//! Takes control connections, and hands those with the key to an answerer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tracing::{Instrument, error_span, warn};

use super::snapshot::PortSnapshot;
use super::{Node, pause};
use crate::control::channel::Channel;
use crate::control::message::{About, AboutPort};
use crate::fault::lock;
use crate::pair::answer::Answerer;

const MAX_CONNECTIONS: usize = 4096;
/// A scanner or a peer with the wrong key must not fill the log.
const WARN_EVERY: Duration = Duration::from_secs(30);

/// Who has called.
#[derive(Default)]
pub(super) struct Callers {
    pub(super) answering: AtomicU64,
    pub(super) refused: AtomicU64,
    /// Notified when the last one that was being answered has gone.
    pub(super) gone: Notify,
    warned_at: Mutex<Option<Instant>>,
}

impl Callers {
    fn refuse(&self, why: &dyn std::fmt::Display) {
        self.refused.fetch_add(1, Relaxed);
        let mut warned_at = lock(&self.warned_at);
        if warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            *warned_at = Some(Instant::now());
            warn!("refused a control connection: {why}");
        }
    }
}

pub(super) async fn listen(node: Arc<Node>, listener: TcpListener) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        match (listener.accept().await, places.clone().try_acquire_owned()) {
            (Ok((stream, from)), Ok(place)) => {
                let span = error_span!(parent: None, "answer", %from, peer = tracing::field::Empty);
                let answer = answer(node.clone(), stream).instrument(span);
                node.answers.spawn(async move {
                    answer.await;
                    drop(place);
                });
            }
            (Ok(_), Err(_)) => node.callers.refuse(&format_args!("{MAX_CONNECTIONS} are open already")),
            (Err(error), _) => {
                node.callers.refuse(&error);
                // Most likely there is no free descriptor.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn about(node: &Node) -> About {
    let describe = |port: PortSnapshot| {
        let environment = port.environment?;
        Some(AboutPort { name: port.name, environment: serde_json::json!(environment), engine: environment.engine })
    };
    About {
        node: node.identity.node.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        ports: node.ports().into_iter().filter_map(describe).collect(),
        launch_limit: node.config().gpu.launch_limit,
    }
}

async fn answer(node: Arc<Node>, stream: TcpStream) {
    let key = *lock(&node.identity.key);
    let channel = match Channel::accept(stream, key).await {
        Ok(channel) => channel,
        Err(fault) => return node.callers.refuse(&fault),
    };
    // A guard inside the literal would last to its end, and `about` takes the same lock.
    let ports = lock(&node.roster).nics();
    let answerer = Answerer {
        identity: node.identity.clone(),
        ports,
        paused_until: node.pauses().of_node(SystemTime::now()).map(pause::instant_of),
        dedicated: node.config().dedicated,
        caps: node.config().bench,
        about: about(&node),
        stop: node.stop.clone(),
    };
    node.callers.answering.fetch_add(1, Relaxed);
    answerer.answer(channel).await;
    if node.callers.answering.fetch_sub(1, Relaxed) == 1 {
        node.callers.gone.notify_one();
    }
}
