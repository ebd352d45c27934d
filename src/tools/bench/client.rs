//! The dialling end: its port, its engines, and its connections to the server.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::ends::{End, Ends};
use super::pinger::{Pinger, unless_stopped};
use crate::base::address::PeerAddress;
use crate::base::blocking::blocking;
use crate::base::error::{ErrorKind, Result};
use crate::config::Config;
use crate::config::choice::Choice;
use crate::daemon::control::channel::Channel;
use crate::daemon::control::key::Keyring;
use crate::daemon::control::message::{BenchRequest, NodeInfo};
use crate::daemon::pair::load::{self, Load};
use crate::daemon::pair::session::{Session, SessionEnd, SessionRequest, ask_node_info};
use crate::daemon::port::desired_state::PortHardware;
use crate::daemon::port::environment::Environment;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::state::pauses::Pauses;
use crate::engine::fallback::Fallback;
use crate::engine::kinds::Engine;
use crate::engine::port_engine::PortEngine;
use crate::measure::ping::spec::Spec;
use crate::rdma::route::Path;

pub struct ClientSetup {
    /// The config of this end. The client uses the first port of `rdma.devices`.
    pub config: Config,
    pub hardware: Hardware,
    pub server: PeerAddress,
    pub key: Keyring,
    /// Cancelled to end the run early.
    pub stop: CancellationToken,
}

/// A client that has connected to its server.
pub struct Client {
    setup: ClientSetup,
    port_hardware: PortHardware,
    server_info: NodeInfo,
    instance: u64,
    /// This channel stays open so that the server knows that the run goes on.
    _keepalive: Channel,
}

/// The engines of the two ends.
#[derive(Clone)]
pub struct Engines {
    pub client: Arc<PortEngine>,
    /// Why the client passed over each better engine.
    pub fallbacks: Vec<Fallback>,
    /// The server's engine, or `None` for the best that it has.
    pub server: Option<Engine>,
    environment: Environment,
}

impl Client {
    /// Opens a control channel, and asks the server to describe itself.
    pub async fn connect(setup: ClientSetup) -> Result<Self> {
        let ClientSetup { config, hardware, server, key, stop } = &setup;
        hardware.emulated.set(&config.emulated);
        let port = hardware.ports(&config.rdma, &BTreeSet::new()).pop_first();
        let port = port.ok_or_else(|| ErrorKind::Device.because("there is no RDMA port; run `rdmapulse doctor`"))?;
        let port_hardware =
            PortHardware { hardware: hardware.clone(), nic: hardware.nic(&port, config.rdma.gid_index) };
        let greeting = async { ask_node_info(Channel::dial(server, *key).await?).await };
        let (_keepalive, server_info) = unless_stopped(stop, greeting)
            .await?
            .map_err(|ended| ended.into_fault().prefixed(format!("no answer from the server {server}")))?;
        Ok(Self { setup, port_hardware, server_info, instance: fastrand::u64(..), _keepalive })
    }

    pub fn is_stopped(&self) -> bool {
        self.setup.stop.is_cancelled()
    }

    /// Starts the engine `own`, or for `None` the best that works. The server is asked for the same engine unless
    /// `server` names one.
    pub async fn engines(&self, own: Option<Engine>, server: Option<Choice<Engine>>) -> Result<Engines> {
        let (port_hardware, mut config) = (self.port_hardware.clone(), self.setup.config.clone());
        config.gpu.engine = Choice(own);
        let gpu_was_named = !config.gpu.map.is_empty();
        let building = blocking(move || port_hardware.build_once(&config, &Pauses::default()));
        let built = unless_stopped(&self.setup.stop, building).await??;
        if let Some(step) = built.steps.last().filter(|_| gpu_was_named && built.port_engine.kernel.is_none()) {
            return Err(step.cause.kind.because(format!("--gpu cannot be used: {}", step.cause)));
        }
        let server = server.map_or(own, |Choice(engine)| engine);
        Ok(Engines {
            client: Arc::new(built.port_engine),
            fallbacks: built.steps,
            server,
            environment: built.environment,
        })
    }

    async fn session(
        &self,
        engines: &Engines,
        (spec, path): (Spec, Path),
        pings: u64,
        load_gbps: f64,
    ) -> std::result::Result<Session, SessionEnd> {
        let ClientSetup { config, server, key, stop, .. } = &self.setup;
        let bench = BenchRequest { engine: engines.server, inline: config.rdma.inline, pings, load_gbps };
        let request = SessionRequest {
            node: config.node.clone(),
            instance: self.instance,
            rail: config.rdma.rail(&self.port_hardware.nic.name()),
            spec,
            path,
            paths: 1,
            bench: Some(bench),
        };
        let opening =
            async { Session::open(Channel::dial(server, *key).await?, engines.client.clone(), request).await };
        unless_stopped(stop, opening).await?
    }

    /// Starts `gbps` each way on a queue pair of its own.
    pub async fn start_load(&self, path: Path, gbps: f64) -> Result<Load> {
        let (engines, spec) = (self.engines(Some(Engine::Cpu), None).await?, load::spec(gbps));
        let session = self.session(&engines, (spec, path), spec.burst.into(), gbps).await;
        Ok(Load::start(session.map_err(|ended| ended.into_fault().prefixed("--load"))?, gbps, None))
    }

    /// Connects a queue pair, for a run of `pings` in all.
    pub async fn open(
        &self,
        engines: &Engines,
        spec: Spec,
        path: Path,
        pings: u64,
    ) -> std::result::Result<Pinger, SessionEnd> {
        let session = self.session(engines, (spec, path), pings, 0.0).await?;
        let own_limit = engines.client.kernel.as_ref().map(|kernel| kernel.policy.limit);
        let launch_limit =
            own_limit.into_iter().chain(session.peer.launches.then_some(self.server_info.launch_limit)).min();
        Ok(Pinger::new(session, &engines.client, launch_limit, self.setup.stop.clone()))
    }

    /// Describes the two ends of `session` for a report.
    pub async fn ends(&self, engines: &Engines, session: &Session) -> Ends {
        // A server that was still starting when it was greeted had no ports to tell of.
        let ask_again = async { ask_node_info(Channel::dial(&self.setup.server, self.setup.key).await?).await };
        let info = ask_again.await.map_or_else(|_: SessionEnd| self.server_info.clone(), |(_, info)| info);
        let (NodeInfo { node, version, ports, .. }, name) = (info, session.peer.port.name.clone());
        let environment = ports.into_iter().find(|port| port.name == name).map(|port| port.environment);
        let client = End {
            node: self.setup.config.node.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            name: self.port_hardware.nic.name(),
            environment: serde_json::to_value(&engines.environment).unwrap_or_default(),
        };
        let server = End { node, version, name, environment: environment.unwrap_or_default() };
        let fabric = session.fabric();
        Ends { client, server, fabric, mtu_bytes: session.settings.route.mtu, notice: fabric.notice().map(Into::into) }
    }
}
