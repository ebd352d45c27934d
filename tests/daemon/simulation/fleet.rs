//! Several whole nodes that probe each other, each with folders of its own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rdmapulse::base::clock::Moment;
use rdmapulse::config::load::Source;
use rdmapulse::daemon::node::Node;
use rdmapulse::daemon::node::snapshot::Snapshot;
use rdmapulse::daemon::port::hardware::Hardware;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::fabric;
use crate::gpu::SequentialGpu;
use crate::runtime::{self, Host, as_host};

/// A round trip takes about 5 ms, so the limits are a thousand times those of a real fabric.
pub const PROBE: &str = "[[probes]]\nburst = 16\ndeadline = '15ms'\ntimeout = '40ms'\n";
/// A round of READs takes about 10 ms, so they are fewer too.
pub const BACKGROUND: &str = "background = { rate = 20, deadline = '30ms' }\n";
const COMMON: &str = "gpu.engine = 'cpu'\nrdma = { devices = ['emulated'], ack_timeout = 11, retry_count = 3 }\n";

pub async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

/// In seconds since the Unix epoch.
pub fn now() -> f64 {
    Moment::now().unix_seconds()
}

pub fn hardware(number: usize) -> Hardware {
    Hardware { stand_in: Some(Arc::new(fabric::Port(number))), ..Hardware::with(Arc::new(SequentialGpu)) }
}

/// One host. Its name is `n` and its number.
pub struct Daemon {
    pub host: Arc<Host>,
    pub node: Arc<Node>,
    folder: Arc<TempDir>,
}

impl Daemon {
    async fn start(number: usize, folder: Arc<TempDir>) -> Self {
        let host = Arc::new(Host { number, ..Host::default() });
        let source =
            Source { file: Some(folder.path().join("config.toml")), environment: Vec::new(), ..Source::default() };
        let start = async {
            let config = source.load().unwrap();
            let node = Node::start(source, config, hardware(number), Default::default()).await.unwrap();
            node.watch_loops(Default::default());
            node
        };
        Self { node: as_host(host.clone(), start).await, host, folder }
    }

    pub fn is_running(&self) -> bool {
        !self.host.killed.is_cancelled()
    }

    pub fn loop_dir(&self) -> PathBuf {
        self.folder.path().join("loops")
    }

    pub fn snapshot(&self) -> Snapshot {
        self.node.snapshot()
    }

    pub async fn pause(&self, seconds: u64) {
        as_host(self.host.clone(), self.node.pause(None, None, Duration::from_secs(seconds))).await.unwrap();
    }

    /// Ends it with no goodbye to its peers.
    pub fn kill(&self) {
        self.host.killed.cancel();
    }

    pub async fn stop(&self) {
        as_host(self.host.clone(), self.node.shut_down()).await;
        self.kill();
    }
}

pub struct Fleet {
    pub daemons: Vec<Daemon>,
}

impl Fleet {
    /// Starts `count` nodes, each of which probes two others. `more` gives the end of each one's config, with its probes.
    /// They have no background probe unless that sets one.
    pub async fn start(&mut self, count: usize, more: impl Fn(usize) -> String) {
        for number in 0..count {
            let folder = Arc::new(tempfile::tempdir().unwrap());
            let [state, loops] = ["state", "loops"].map(|name| folder.path().join(name));
            std::fs::create_dir(&loops).unwrap();
            let more = more(number);
            let background = if more.contains("background") { "" } else { "background.rate = 0\n" };
            let config = format!(
                "node = 'n{number}'\ncontrol.listen = '127.0.0.1:{}'\nstate_dir = {state:?}\nloop_dir = {loops:?}\n\
                 peers = {{ static = '127.0.0.1:[2000-{}]', fanout = 2 }}\n{COMMON}{background}{more}",
                control_port(number),
                control_port(count - 1),
            );
            std::fs::write(folder.path().join("config.toml"), config).unwrap();
            self.daemons.push(Daemon::start(number, folder).await);
        }
    }

    /// Stops a daemon unless it has been killed, runs `meanwhile`, and starts the daemon again on its own state.
    pub async fn restart(&mut self, number: usize, meanwhile: impl Future<Output = ()>) {
        let old = self.daemons.remove(number);
        if old.is_running() {
            old.stop().await;
        }
        let folder = old.folder.clone();
        drop(old);
        // A simulated process that was killed still holds its lock on the folder, so its files move to a new one.
        let (state, locked) = (folder.path().join("state"), tempfile::tempdir_in(folder.path()).unwrap());
        std::fs::rename(&state, locked.path()).unwrap();
        std::fs::create_dir(&state).unwrap();
        for file in std::fs::read_dir(locked.path()).unwrap().map(Result::unwrap) {
            std::fs::rename(file.path(), state.join(file.file_name())).unwrap();
        }
        wait(2).await;
        meanwhile.await;
        self.daemons.insert(number, Daemon::start(number, folder).await);
    }
}

pub fn control_port(number: usize) -> usize {
    2000 + number
}

/// Runs a test in a simulation of its own. Its daemons are stopped even if it fails, since a job cannot be unwound.
pub fn simulate<T: Send>(test: impl AsyncFnOnce(&mut Fleet) -> T + Send) -> T {
    let scenario = async move || {
        let mut fleet = Fleet { daemons: Vec::new() };
        let result = std::panic::AssertUnwindSafe(test(&mut fleet)).catch_unwind().await;
        for daemon in &fleet.daemons {
            daemon.stop().await;
        }
        wait(10).await;
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    };
    // The state of a simulation is thread-local.
    std::thread::scope(|scope| scope.spawn(|| runtime::run(1, scenario())).join().unwrap())
}
