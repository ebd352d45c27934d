//! Accepts control connections, and hands those that prove a key to a [`Responder`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use tracing::{Instrument, error_span};

use super::Node;
use crate::base::connection_limit::{ConnectionLimit, ConnectionSlot};
use crate::base::runtime::{self, Incoming, Stream};
use crate::base::sync::lock;
use crate::daemon::control::channel::Channel;
use crate::daemon::control::handshake::{Reason, Refusal};
use crate::daemon::control::message::{NodeInfo, NodePort};
use crate::daemon::pair::responder::Responder;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::daemon::state::pauses;

/// Connections that have yet to prove a key.
const MAX_UNPROVEN: usize = 1024;
/// Proven connections beyond `limits.paths`: those that only ask who this node is, or that will be told of the limit.
const MAX_BEYOND_LIMIT: u64 = 1024;

pub(super) async fn listen(node: Arc<Node>, mut incoming: Incoming) {
    let mut unproven = ConnectionLimit::new(MAX_UNPROVEN);
    while let Some(accepted) = incoming.next().await {
        match accepted {
            Ok((stream, from)) => {
                let span = error_span!(parent: None, "answer", %from, peer = tracing::field::Empty);
                runtime::spawn(
                    node.responders.track_future(answer(node.clone(), stream, unproven.admit()).instrument(span)),
                );
            }
            Err(error) => {
                node.connections.refuse(Reason::Overload.because(format!("{error}; raise the limit on open files")));
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn node_info(node: &Node) -> NodeInfo {
    let describe = |port: PortSnapshot| {
        let environment = port.environment?;
        Some(NodePort { name: port.name, environment: serde_json::json!(environment), engine: environment.engine })
    };
    let zone = node.membership.borrow().zone.clone();
    NodeInfo {
        node: node.identity.node.clone(),
        zone,
        version: env!("CARGO_PKG_VERSION").into(),
        ports: node.ports().into_iter().filter_map(describe).collect(),
        launch_limit: node.config().gpu.launch_limit,
    }
}

async fn authenticate(node: &Node, stream: Box<dyn Stream>, slot: ConnectionSlot) -> Result<Channel, Refusal> {
    let keys = *node.identity.keys.borrow();
    let accepted = slot.hold_during(Channel::accept(stream, keys)).await;
    let channel = accepted.ok_or_else(|| Reason::Overload.because("newer ones are waiting to prove a key"))??;
    // The limit allows as many background paths as others.
    if node.connections.answering.load(Relaxed) >= 2 * u64::from(node.config().limits.paths) + MAX_BEYOND_LIMIT {
        return Err(Reason::Overload.because("far more are open than limits.paths allows"));
    }
    Ok(channel)
}

async fn answer(node: Arc<Node>, stream: Box<dyn Stream>, slot: ConnectionSlot) {
    let channel = match node.stop.run_until_cancelled(authenticate(&node, stream, slot)).await {
        Some(Ok(channel)) => channel,
        Some(Err(refusal)) => return node.connections.refuse(refusal),
        None => return,
    };
    // A guard inside the literal would last to its end, and `node_info` takes the same lock.
    let ports = lock(&node.running).local_ports();
    let responder = Responder {
        identity: node.identity.clone(),
        ports,
        tracer: node.tracer.clone(),
        journal: node.state_store.records.journal.clone(),
        host: node.hardware.host.clone(),
        paused_until: node.pauses().of_node(SystemTime::now()).map(pauses::instant_of),
        config: node.config(),
        admission: node.connections.admission.clone(),
        about: node_info(&node),
        stop: node.stop.clone(),
    };
    node.connections.answering.fetch_add(1, Relaxed);
    // The future is large. Boxing it keeps the task of an unauthenticated connection small.
    Box::pin(responder.answer(channel)).await;
    if node.connections.answering.fetch_sub(1, Relaxed) == 1 {
        node.connections.all_closed.notify_one();
    }
}
