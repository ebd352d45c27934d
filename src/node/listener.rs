//! Takes control connections, and hands those with a key to an answerer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use futures_util::StreamExt;
use strum::EnumCount;
use tokio::sync::Notify;
use tracing::{Instrument, error_span, warn};

use super::snapshot::PortSnapshot;
use super::{Node, pause};
use crate::control::channel::Channel;
use crate::control::handshake::{Reason, Refusal};
use crate::control::message::{About, AboutPort};
use crate::crowd::{Crowd, Place};
use crate::fault::lock;
use crate::pair::allowance::Ledger;
use crate::pair::answer::Answerer;
use crate::world::{self, Incoming, Stream};

/// Connections that have yet to prove a key.
const MOST_STRANGERS: usize = 1024;
/// Proven connections beyond `limits.paths`: those that only ask who this node is, or that will be told of the limit.
const MOST_VISITORS: u64 = 1024;
/// A scanner or a peer with the wrong key must not fill the log.
const WARN_EVERY: Duration = Duration::from_secs(30);

/// Who has called.
#[derive(Default)]
pub(super) struct Callers {
    pub(super) answering: AtomicU64,
    /// By [`Reason`].
    pub(super) refused: [AtomicU64; Reason::COUNT],
    /// Notified when the last one that was being answered has gone.
    pub(super) gone: Notify,
    ledger: Ledger,
    warned_at: Mutex<[Option<Instant>; Reason::COUNT]>,
}

impl Callers {
    fn refuse(&self, Refusal { reason, fault }: Refusal) {
        self.refused[reason as usize].fetch_add(1, Relaxed);
        let warned_at = &mut lock(&self.warned_at)[reason as usize];
        if warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            *warned_at = Some(Instant::now());
            warn!(reason = <&str>::from(reason), "refused a control connection: {fault}");
        }
    }
}

pub(super) async fn listen(node: Arc<Node>, mut incoming: Incoming) {
    let mut strangers = Crowd::new(MOST_STRANGERS);
    while let Some(accepted) = incoming.next().await {
        match accepted {
            Ok((stream, from)) => {
                let span = error_span!(parent: None, "answer", %from, peer = tracing::field::Empty);
                world::spawn(
                    node.answers.track_future(answer(node.clone(), stream, strangers.enter()).instrument(span)),
                );
            }
            Err(error) => {
                node.callers.refuse(Reason::Overload.because(format!("{error}; raise the limit on open files")));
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
    let zone = node.view.borrow().zone.clone();
    About {
        node: node.identity.node.clone(),
        zone,
        version: env!("CARGO_PKG_VERSION").into(),
        ports: node.ports().into_iter().filter_map(describe).collect(),
        launch_limit: node.config().gpu.launch_limit,
    }
}

async fn prove(node: &Node, stream: Box<dyn Stream>, place: Place) -> Result<Channel, Refusal> {
    let keys = *node.identity.keys.borrow();
    let accepted = place.keep_for(Channel::accept(stream, keys)).await;
    let channel = accepted.ok_or_else(|| Reason::Overload.because("newer ones are waiting to prove a key"))??;
    if node.callers.answering.load(Relaxed) >= u64::from(node.config().limits.paths) + MOST_VISITORS {
        return Err(Reason::Overload.because("far more are open than limits.paths allows"));
    }
    Ok(channel)
}

async fn answer(node: Arc<Node>, stream: Box<dyn Stream>, place: Place) {
    let channel = match node.stop.run_until_cancelled(prove(&node, stream, place)).await {
        Some(Ok(channel)) => channel,
        Some(Err(refusal)) => return node.callers.refuse(refusal),
        None => return,
    };
    // A guard inside the literal would last to its end, and `about` takes the same lock.
    let ports = lock(&node.roster).local_ports();
    let answerer = Answerer {
        identity: node.identity.clone(),
        ports,
        host: node.hardware.host.clone(),
        paused_until: node.pauses().of_node(SystemTime::now()).map(pause::instant_of),
        config: node.config(),
        ledger: node.callers.ledger.clone(),
        about: about(&node),
        stop: node.stop.clone(),
    };
    node.callers.answering.fetch_add(1, Relaxed);
    // Boxed, so that a stranger's task does not carry the room for it.
    Box::pin(answerer.answer(channel)).await;
    if node.callers.answering.fetch_sub(1, Relaxed) == 1 {
        node.callers.gone.notify_one();
    }
}
