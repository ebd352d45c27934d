//! Processes on stand-in NICs that reach each other, and what those NICs report.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::process::Signal;
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::Deserialize;
use tempfile::TempDir;

use crate::common::{Daemon, Metrics, NodeSetup, eventually, finish};

/// The stand-in that `RDMAPULSE_TEST_CONNECTX` names, or else a fresh build.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(prebuilt) = std::env::var_os("RDMAPULSE_TEST_CONNECTX") {
        return fs::canonicalize(prebuilt).expect("RDMAPULSE_TEST_CONNECTX must name a file");
    }
    let library = PathBuf::from(concat!(env!("CARGO_TARGET_TMPDIR"), "/libconnectx.so"));
    finish(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rdma/connectx/build")).arg(&library)).success();
    library
});

/// What one process's NIC has counted. `nic/report.h` describes the fields.
#[derive(Debug, Deserialize)]
#[allow(dead_code, reason = "a test that fails prints them all")]
pub struct Account {
    pub device_opens: u64,
    pub objects: u64,
    pub objects_left: u64,
    pub most_uars: u64,
    pub requests: u64,
    pub devx_requests: u64,
    pub gpu_queue_requests: u64,
    pub gpu_payloads: u64,
    pub scattered_to_cqe: u64,
    pub index_wraps: u64,
    pub flushed_completions: u64,
    pub delayed_requests: u64,
    pub damaged_payloads: u64,
    pub late_results: u64,
    pub dma_buf_regions: u64,
    pub peermem_regions: u64,
    pub data_direct_regions: u64,
    pub exited: u64,
}

/// A test has the machine to itself while it holds one, and fails if a NIC reports a violation.
pub struct Fabric {
    directory: TempDir,
    options: String,
    _alone: MutexGuard<'static, ()>,
}

impl Fabric {
    /// Every NIC on it has these options, which `nic/options.h` lists.
    pub fn new(options: &str) -> Self {
        static MACHINE: Mutex<()> = Mutex::new(());
        let _alone = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
        Self { directory: tempfile::tempdir().unwrap(), options: options.into(), _alone }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The words that run a command on host number `host`, whose NIC has `options` too.
    fn wrapper(&self, host: u8, options: &str) -> [String; 4] {
        [
            "env".into(),
            format!("LD_PRELOAD={}", LIBRARY.display()),
            format!("CONNECTX_DIR={}", self.directory.path().display()),
            format!("CONNECTX_OPTIONS={} host={host} {options}", self.options),
        ]
    }

    pub fn command(&self, host: u8, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let [env, settings @ ..] = self.wrapper(host, "");
        let mut command = Command::new(env);
        command.args(settings).arg(program);
        command
    }

    /// Starts a daemon on host number `host`, whose NIC has `options` too.
    #[track_caller]
    pub fn start(&self, host: u8, options: &str, setup: NodeSetup) -> Daemon {
        // Two ends that poll for each other on one core would take a time slice for every message.
        let allowed = sched_getaffinity(None).unwrap();
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
        let own: Vec<_> = cores.iter().skip(usize::from(host) % cores.len().min(2)).step_by(2).collect();
        let setup = setup.with(&format!("rdma.devices = ['mlx5_0']\ncpu.affinity = {own:?}"));
        setup.start_under(&self.wrapper(host, options).each_ref().map(String::as_str))
    }

    /// Node `a` on host 1, probing node `b` on host 2. Both run `engine` on the CPU, and `a` has `config` too.
    #[track_caller]
    pub fn pair(&self, engine: &str, config: &str) -> (Daemon, Daemon) {
        let b = self.start(2, ON_CPU, on_cpu("b", engine));
        (self.start(1, ON_CPU, on_cpu("a", engine).with(config).probing(&[b.address()])), b)
    }

    /// Gives the NIC of host number `host` these faults in place of the last ones, within 50 ms.
    pub fn set_faults(&self, host: u8, options: &str) {
        fs::write(self.path("new-options"), options).unwrap();
        fs::rename(self.path("new-options"), self.path(&format!("options-{host}"))).unwrap();
    }

    /// The first account of a process of which `holds` is true.
    #[track_caller]
    pub fn account_when(&self, pid: u32, what: &str, holds: impl Fn(&Account) -> bool) -> Account {
        let read = || fs::read_to_string(self.path(&format!("account-{pid}.json"))).ok();
        eventually(what, || read().map(|text| serde_json::from_str(&text).unwrap()).filter(&holds))
    }

    /// Stops a daemon, which must have destroyed all that it created, and returns its last account.
    #[track_caller]
    pub fn stop(&self, mut daemon: Daemon) -> Account {
        assert!(daemon.stop(Signal::TERM).success());
        let account = self.account_when(daemon.pid(), "the last account", |it| it.exited == 1);
        assert_eq!(account.objects_left, 0, "{account:?}");
        account
    }

    /// The path of each queue pair that has been connected.
    pub fn connections(&self) -> Vec<serde_json::Value> {
        let text = fs::read_to_string(self.path("connections")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What the NICs have objected to since the last call.
    pub fn take_violations(&self) -> String {
        let text = fs::read_to_string(self.path("violations")).unwrap_or_default();
        fs::write(self.path("violations"), "").unwrap();
        text
    }
}

impl Drop for Fabric {
    fn drop(&mut self) {
        let violations = self.take_violations();
        if std::thread::panicking() {
            return eprintln!("options: {}\nviolations: {violations}", self.options);
        }
        assert_eq!(violations, "");
    }
}

/// The NIC of a daemon with no GPU works in that daemon's own polling threads, and so needs no core of its own.
pub const ON_CPU: &str = "poll=clock";

/// A node whose kernel runs on the CPU, with limits that a busy machine can meet.
pub fn on_cpu(node: &str, engine: &str) -> NodeSetup {
    let gpu = format!("gpu = {{ engine = '{engine}', kernel_on_cpu = true, budget = '100%', launch_limit = '200ms' }}");
    NodeSetup::new(node).with(&gpu).with("rdma.ack_timeout = 12")
}

/// The `engine` label of such a node.
pub fn on_cpu_label(engine: &str) -> String {
    if engine == "cpu" { engine.into() } else { format!("{engine}-on-cpu") }
}

/// Makes `settings` the node's only probe, and returns the first scrape in which `pings` of its pings were in time,
/// and as many were timed.
/// Each `name` starts with series of its own.
#[track_caller]
pub fn run_probe(node: &mut Daemon, name: &str, settings: &str, pings: u32) -> Metrics {
    node.reconfigure(&format!("probes = [{{ name = '{name}', {settings} }}]"));
    let wanted = [format!("pings_total{{probe={name},outcome=ok}}"), format!("stage_pings_total{{probe={name}}}")];
    node.until(&format!("{pings} of {wanted:?}"), |it| wanted.iter().all(|count| it.sum(count) >= f64::from(pings)))
}

/// Fails if a scrape shows any fault, or a message that was not whole.
#[track_caller]
pub fn assert_sound(metrics: &Metrics, case: &str) {
    for selector in ["errors_total", "pings_total{outcome=error}", "torn_arrivals_total", "reconnects_total"] {
        assert!(metrics.select(selector).iter().all(|sample| sample.value == 0.0), "{case}: {selector} is not 0");
    }
    assert_eq!(metrics.sum("pair_up"), 1.0, "{case}");
}

/// Messages of each kind: in the WQE, in one packet and batched, and of several packets.
pub fn shapes_of(op: &str) -> &'static [&'static str] {
    match op {
        "fetch-add" => &["size = 8", "batch = 3"],
        _ => &["size = 8", "size = 224, batch = 3", "size = 9000, posting = 'built'"],
    }
}
