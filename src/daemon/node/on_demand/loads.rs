//! The traffic of a test under load: one load from each port to each member.

use std::sync::Arc;

use futures_util::future::join_all;

use crate::base::error::{ErrorKind, Fault};
use crate::base::names::PortName;
use crate::base::sync::lock;
use crate::daemon::control::channel::Channel;
use crate::daemon::control::message::BenchRequest;
use crate::daemon::members::member::Member;
use crate::daemon::node::Node;
use crate::daemon::pair::load::{self, Load};
use crate::daemon::pair::load_result::LoadResult;
use crate::daemon::pair::session::{Session, SessionEnd, SessionRequest};
use crate::daemon::port::state::{LocalPort, PortState};
use crate::engine::kinds::Engine;
use crate::engine::port_engine::PortEngine;

/// A load, or why it could not start. It is known by its port and by the name of its peer.
pub(super) struct PairLoad<T> {
    pub(super) port: PortName,
    pub(super) peer: String,
    pub(super) load: Result<T, Fault>,
}

async fn connect(
    node: &Node,
    port: &LocalPort,
    member: &Member,
    routed_as: &str,
    gbps: f64,
) -> Result<Session, SessionEnd> {
    let (config, name, spec) = (node.config(), port.nic.name(), load::spec(gbps));
    config.bench.admit(spec.burst.into(), gbps, &spec, None)?;
    let PortState::Ready(own) = port.state.borrow().clone() else {
        return Err(ErrorKind::Device.because("the port is not ready").into());
    };
    let on_cpu = Arc::new(PortEngine { kernel: None, ..PortEngine::clone(&own) });
    drop(own);
    let bench = BenchRequest {
        engine: Some(Engine::Cpu),
        inline: config.rdma.inline,
        pings: spec.burst.into(),
        load_gbps: gbps,
    };
    let request = SessionRequest {
        node: config.node.clone(),
        instance: node.identity.instance,
        rail: config.rdma.rail(&name),
        spec,
        path: config.rdma.path(node.seed_of(&name, member, routed_as)),
        paths: 1,
        bench: Some(bench),
    };
    let keys = *node.identity.keys.borrow();
    Session::open(Channel::dial(&member.address, keys).await?, on_cpu, request).await
}

/// Starts `gbps` each way on every pair, on the routes of the probe named `routed_as`.
pub(super) async fn start(node: &Node, members: &[Member], routed_as: &str, gbps: f64) -> Vec<PairLoad<Load>> {
    let start_one = async |port: &LocalPort, member: &Member| {
        let mut state = port.state.clone();
        state.mark_unchanged();
        let session = connect(node, port, member, routed_as, gbps).await.map_err(SessionEnd::into_fault);
        let load = session.map(|session| Load::start(session, gbps, Some(state)));
        PairLoad { port: port.nic.name(), peer: member.node.clone().unwrap_or_default(), load }
    };
    let ports = lock(&node.running).local_ports();
    let mut starts = Vec::new();
    for port in &ports {
        for member in members {
            starts.push(start_one(port, member));
        }
    }
    join_all(starts).await
}

async fn stop_one(PairLoad { port, peer, load }: PairLoad<Load>) -> PairLoad<LoadResult> {
    match load {
        Ok(load) => PairLoad { port, peer, load: Ok(load.stop().await) },
        Err(fault) => PairLoad { port, peer, load: Err(fault) },
    }
}

pub(super) async fn stop(loads: Vec<PairLoad<Load>>) -> Vec<PairLoad<LoadResult>> {
    join_all(loads.into_iter().map(stop_one)).await
}
