//! `rdmapulse run` in a directory of its own, on loopback ports of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpSocket;
use toml::{Table, Value, toml};

use super::command::{Process, wrapped};
use super::{Metrics, WAIT_LIMIT, eventually, finish};

fn merge(base: &mut Table, changes: Table) {
    for (key, value) in changes {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(value)) => merge(inner, value),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Everything that a node has apart from its process: its config, its directory and its control port.
pub struct NodeSetup {
    directory: TempDir,
    config: Table,
    /// The default settings of every probe.
    probe: Table,
    control: TcpSocket,
}

/// A socket that is bound and not listening. It holds the port, which refuses connections while no daemon is on it.
pub fn reserved_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).and_then(|()| socket.bind((Ipv4Addr::LOCALHOST, 0).into())).unwrap();
    socket
}

impl NodeSetup {
    /// A node on the emulated NIC and the `cpu` engine, with one probe whose limits a busy machine can meet.
    pub fn new(node: &str) -> Self {
        let control = reserved_port();
        let listen = control.local_addr().unwrap().to_string();
        let config = toml! {
            node = node
            http.listen = "127.0.0.1:0"
            control.listen = listen
            rdma.devices = ["emulated"]
            gpu.engine = "cpu"
            background.rate = 0
            probes = [{}]
        };
        let probe = toml! {
            interval = "50ms"
            burst = 8
            deadline = "1s"
            timeout = "1s"
        };
        Self { directory: tempfile::tempdir().unwrap(), config, probe, control }
    }

    /// Merges some TOML into the config.
    pub fn with(mut self, changes: &str) -> Self {
        self.change(changes);
        self
    }

    /// Gives it the background probe that it has by default.
    pub fn with_default_background(mut self) -> Self {
        self.config.remove("background");
        self
    }

    /// Merges some TOML into the default settings of every probe.
    pub fn with_probes(mut self, changes: &str) -> Self {
        merge(&mut self.probe, changes.parse().unwrap());
        self
    }

    /// Gives it a key file with this text.
    pub fn with_key(self, keys: &str) -> Self {
        fs::write(self.path("key"), keys).unwrap();
        self.with("control.key_file = 'key'")
    }

    /// Sets `peers.static`.
    pub fn probing(self, peers: &[impl ToString]) -> Self {
        self.with(&format!("peers.static = {:?}", peers.iter().map(ToString::to_string).collect::<Vec<_>>()))
    }

    fn change(&mut self, changes: &str) {
        merge(&mut self.config, changes.parse().unwrap());
    }

    /// Where its control channel listens.
    pub fn address(&self) -> SocketAddr {
        self.control.local_addr().unwrap()
    }

    /// A file in its directory. The config is `config.toml`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The variables with which a loop's program finds this node, and its MPS control daemon.
    pub fn shared_with_loops(&self) -> [(&str, PathBuf); 2] {
        [("RDMAPULSE_LOOP_DIR", self.path("loops")), ("CUDA_MPS_PIPE_DIRECTORY", self.path("mps"))]
    }

    /// Its config, as TOML.
    pub fn text(&self) -> String {
        let mut config = self.config.clone();
        for probe in config["probes"].as_array_mut().unwrap().iter_mut().filter_map(Value::as_table_mut) {
            let own = std::mem::replace(probe, self.probe.clone());
            merge(probe, own);
            if probe.contains_key("continuous") {
                probe.remove("burst");
            }
        }
        config.to_string()
    }

    /// Writes the config, and returns the command that gives it to `subcommand`.
    pub fn command(&self, wrapper: &[&str], subcommand: &str) -> Command {
        fs::write(self.path("config.toml"), self.text()).unwrap();
        let mut command = wrapped(wrapper);
        command.env("XDG_STATE_HOME", self.path("state-home")).envs(self.shared_with_loops());
        command.current_dir(self.directory.path()).args([subcommand, "--config", "config.toml"]);
        command
    }

    /// Starts its daemon, and waits until that listens.
    #[track_caller]
    pub fn start(self) -> Daemon {
        self.start_under(&[])
    }

    /// Starts the daemon under `wrapper`, such as `prlimit`, and waits until it listens.
    #[track_caller]
    pub fn start_under(self, wrapper: &[&str]) -> Daemon {
        let (process, http) = self.spawn(wrapper);
        Daemon { process, http, setup: self }
    }

    #[track_caller]
    fn spawn(&self, wrapper: &[&str]) -> (Process, SocketAddr) {
        let log = File::create(self.path("log")).unwrap();
        let mut process = Process(self.command(wrapper, "run").arg("--log-format=json").stderr(log).spawn().unwrap());
        let http = eventually("the daemon to listen", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "{}", self.log());
            self.events("listening").first()?["http"].as_str()?.parse().ok()
        });
        (process, http)
    }

    /// Fails if Prometheus's own linter finds anything in `scrape`.
    #[track_caller]
    pub fn assert_promtool_accepts(&self, scrape: &str) {
        fs::write(self.path("scrape"), scrape).unwrap();
        let checked =
            finish(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(self.path("scrape")).unwrap()));
        assert_eq!((checked.code, &*checked.stderr), (Some(0), ""));
    }

    /// What its latest process has logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    /// The entries of the log whose message begins with `start`.
    pub fn events(&self, start: &str) -> Vec<serde_json::Value> {
        let log = self.log();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        entries.filter(|entry| entry["message"].as_str().is_some_and(|text| text.starts_with(start))).collect()
    }
}

/// Starts nodes that all list each other as peers.
pub fn start_mesh(setups: impl IntoIterator<Item = NodeSetup>) -> Vec<Daemon> {
    let setups = Vec::from_iter(setups);
    let addresses = Vec::from_iter(setups.iter().map(NodeSetup::address));
    setups.into_iter().map(|setup| setup.probing(&addresses).start()).collect()
}

/// A running node. A test that fails shows its status page and its log.
pub struct Daemon {
    process: Process,
    pub http: SocketAddr,
    pub setup: NodeSetup,
}

impl Daemon {
    /// Where its control channel listens.
    pub fn address(&self) -> SocketAddr {
        self.setup.address()
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// The targets of the daemon's file descriptors. One that closes meanwhile is left out.
    pub fn open_files(&self) -> Vec<String> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().flatten();
        descriptors.filter_map(|it| Some(fs::read_link(it.path()).ok()?.display().to_string())).collect()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.0), signal).unwrap();
    }

    /// Sends `signal`, and waits for the exit.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.exit()
    }

    /// Starts a stopped daemon again, on the same control port.
    #[track_caller]
    pub fn start_again(&mut self) {
        (self.process, self.http) = self.setup.spawn(&[]);
    }

    fn request(&self, method: &str, path: &str, timeout: Duration) -> Result<(u16, String), ureq::Error> {
        let config =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(timeout));
        let request = ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", self.http));
        let mut response = config.build().new_agent().run(request.body("")?)?;
        Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
    }

    /// Returns the response's status and body.
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        self.request("GET", path, WAIT_LIMIT).unwrap()
    }

    /// Returns the response's status and body.
    #[track_caller]
    pub fn post(&self, path: &str) -> (u16, String) {
        self.request("POST", path, WAIT_LIMIT).unwrap()
    }

    /// Posts to `path`, and fails unless the status is 200.
    #[track_caller]
    pub fn post_ok(&self, path: &str) {
        let (status, body) = self.post(path);
        assert_eq!(status, 200, "{body}");
    }

    /// Merges some TOML into the config file, and leaves the reload to the caller.
    pub fn edit(&mut self, changes: &str) {
        self.setup.change(changes);
        fs::write(self.setup.path("config.toml"), self.setup.text()).unwrap();
    }

    /// Merges some TOML into the config file, and reloads.
    #[track_caller]
    pub fn reconfigure(&mut self, changes: &str) {
        self.edit(changes);
        self.post_ok("/-/reload");
    }

    pub fn snapshot(&self) -> serde_json::Value {
        serde_json::from_str(&self.get("/api/v1/snapshot").1).unwrap()
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let (status, text) = self.get("/metrics");
        assert_eq!(status, 200, "{text}");
        Metrics::parse(&text)
    }

    /// Fails if Prometheus's own linter finds anything in a scrape.
    #[track_caller]
    pub fn assert_promtool_accepts(&self) {
        self.setup.assert_promtool_accepts(&self.get("/metrics").1);
    }

    /// The first scrape of which `holds` is true.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Metrics) -> bool) -> Metrics {
        eventually(what, || Some(self.metrics()).filter(&holds))
    }

    /// The first scrape in which `selector` sums to `value`.
    #[track_caller]
    pub fn until_is(&self, selector: &str, value: u32) -> Metrics {
        self.until(&format!("{selector} to be {value}"), |metrics| metrics.sum(selector) == f64::from(value))
    }

    /// The first scrape in which a counter has grown by `gain` from now.
    #[track_caller]
    pub fn until_gains(&self, selector: &str, gain: u32) -> Metrics {
        let goal = self.metrics().sum(selector).max(0.0) + f64::from(gain);
        self.until(&format!("{selector} to reach {goal}"), |metrics| metrics.sum(selector) >= goal)
    }

    /// The median round trip of a probe in seconds, as soon as there is one.
    #[track_caller]
    pub fn median(&self, probe: &str) -> f64 {
        let selector = format!("rtt_window_seconds{{probe={probe},quantile=0.5}}");
        self.until(&selector, |metrics| metrics.sum(&selector) > 0.0).sum(&selector)
    }

    /// Waits until its status page says `text`.
    #[track_caller]
    pub fn until_says(&self, text: &str) -> String {
        eventually(&format!("the status page to say {text:?}"), || {
            Some(self.get("/status.txt").1).filter(|page| page.contains(text))
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let log = self.setup.log();
        if !std::thread::panicking() {
            return assert!(!log.contains("panicked"), "{log}");
        }
        let page = |path| self.request("GET", path, Duration::from_secs(2)).unwrap_or_default().1;
        let metrics = page("/metrics");
        let counts = metrics.lines().filter(|line| line.contains("_total{") && !line.ends_with(" 0"));
        eprintln!("{}{}\n{log}", page("/status.txt"), counts.collect::<Vec<_>>().join("\n"));
    }
}
