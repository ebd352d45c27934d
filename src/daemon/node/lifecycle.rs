//! Starts a node's tasks, and shuts them down.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Node;
use super::connections::Connections;
use super::listener;
use super::on_demand;
use super::running_probes::RunningProbes;
use crate::base::blocking;
use crate::base::clock::Moment;
use crate::base::runtime;
use crate::base::sync::lock;
use crate::config::Config;
use crate::config::load::Source;
use crate::daemon::control::secrets::Secrets;
use crate::daemon::loops::claims::GpuClaim;
use crate::daemon::loops::registry::LoopRegistry;
use crate::daemon::pair::identity::Identity;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::state::pauses::Pauses;
use crate::daemon::state::store::StateStore;

/// How long peers are given to hear of a shutdown.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(800);

/// How long a shutdown waits for the state to be written.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_millis(1300);

impl Node {
    /// Starts probing and answering. `config` is what `source` gave.
    pub async fn start(
        source: Source,
        config: Config,
        hardware: Hardware,
        pauses: Pauses,
    ) -> anyhow::Result<Arc<Self>> {
        let secrets = Secrets::load(&config)?;
        let wanted = config.control.address();
        let (address, incoming) = runtime::current().listen(wanted).await.with_context(|| {
            format!("cannot listen on {wanted}; is rdmapulse running already? Else change control.listen")
        })?;
        let state_store = Arc::new(StateStore::open(&config, &pauses)?);
        hardware.emulated.set(&config.emulated);
        let node = Arc::new(Self {
            loops: LoopRegistry::new(GpuClaim::read_all(&config)),
            hardware,
            tracer: Arc::default(),
            background_threads: Default::default(),
            on_demand: Semaphore::new(on_demand::MAX_AT_ONCE),
            shared_on_demand: Default::default(),
            source,
            identity: Arc::new(Identity::new(config.node.clone(), secrets.keys)),
            address,
            config: watch::Sender::new(Arc::new(config)),
            secrets: watch::Sender::new(secrets),
            pauses: watch::Sender::new(pauses),
            sources: Mutex::default(),
            discovered: Mutex::default(),
            membership: watch::Sender::default(),
            state_store,
            running: Mutex::default(),
            surroundings: Mutex::default(),
            connections: Connections::default(),
            reload_succeeded: true.into(),
            change_lock: tokio::sync::Mutex::default(),
            stop: CancellationToken::new(),
            responders: TaskTracker::new(),
        });
        node.tracer.set_enabled(node.config().rdma.trace_routes);
        node.choose_peers(true).await;
        node.find_ports().await;
        node.spawn_until_shutdown(listener::listen(node.clone(), incoming));
        node.spawn_until_shutdown(node.clone().rescan());
        node.spawn_until_shutdown(node.clone().discover());
        node.spawn_until_shutdown(node.state_store.clone().store_periodically());
        node.spawn_until_shutdown(node.clone().review_incidents_periodically());
        Ok(node)
    }

    fn spawn_until_shutdown(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.stop.clone().run_until_cancelled_owned(task);
        runtime::spawn(async { task.await.unwrap_or_default() });
    }

    /// Stops probing, and tells the peers that it is on purpose.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        let loops = lock(&self.loops.series).clone();
        loops.iter().for_each(|series| lock(series).finish_incidents(Moment::now()));
        self.review_incidents();
        lock(&self.running).stop_pairs();
        self.responders.close();
        let state_store = self.state_store.clone();
        let stored = blocking::spawn(move || state_store.store(true));
        // A peer that has not heard by then sees a closed connection.
        let _ = tokio::join!(timeout(GOODBYE_TIMEOUT, self.responders.wait()), timeout(LAST_WRITE_TIMEOUT, stored));
        *lock(&self.running) = RunningProbes::default();
    }
}
