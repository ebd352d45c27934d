//! The config: its keys and defaults. `docs/reference/configuration.md` describes each.

pub mod background;
pub mod bench;
pub mod choice;
pub mod control_loop;
pub mod cost;
pub mod limits;
pub mod load;
mod peers;
pub mod probe;
mod slurm_topology;
pub mod validate;
mod variables;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use background::Background;
use bench::Bench;
use choice::Choice;
use control_loop::ControlLoop;
use limits::Limits;
use peers::Peers;
use probe::Probe;
use serde::Deserialize;

use crate::base::address::{self, CONTROL_PORT, HTTP_PORT};
use crate::base::names::{DeviceName, PortName};
use crate::base::units;
use crate::engine::kinds::{Engine, QueueMemory, Registration};
use crate::host::gpus::Selector;
use crate::host::mps::MpsPolicy;
use crate::measure::regression::settings;
use crate::measure::schedule::budget::Policy;
use crate::rdma::emulated::impairments::Impairments;
use crate::rdma::route::Path;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub node: String,
    pub zone: String,
    pub state_dir: Option<PathBuf>,
    pub loop_dir: PathBuf,
    pub dedicated: bool,
    pub http: Http,
    pub control: Control,
    pub rdma: Rdma,
    pub gpu: Gpu,
    pub cpu: Cpu,
    pub peers: Peers,
    pub metrics: Metrics,
    pub baseline: settings::Settings,
    pub limits: Limits,
    pub bench: Bench,
    pub emulated: Impairments,
    pub background: Background,
    pub probes: Vec<Probe>,
    pub loops: Vec<ControlLoop>,
}

impl Config {
    /// Whether it names no peer and no device, and has loops to watch. Such a node needs no RDMA port.
    pub fn only_watches_loops(&self) -> bool {
        let Peers { listed, file, dns, .. } = &self.peers;
        let has_peers = !listed.is_empty() || file.is_some() || dns.is_some() || !self.peers.zones.is_empty();
        !self.loops.is_empty() && !has_peers && self.rdma.devices.is_empty()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            node: rustix::system::uname().nodename().to_string_lossy().into(),
            zone: String::new(),
            state_dir: None,
            loop_dir: "/dev/shm/rdmapulse".into(),
            dedicated: false,
            http: Http::default(),
            control: Control::default(),
            rdma: Rdma::default(),
            gpu: Gpu::default(),
            cpu: Cpu::default(),
            peers: Peers::default(),
            metrics: Metrics::default(),
            baseline: settings::Settings::default(),
            limits: Limits::default(),
            bench: Bench::default(),
            emulated: Impairments::default(),
            background: Background::default(),
            probes: vec![Probe::default()],
            loops: Vec::new(),
        }
    }
}

impl Config {
    /// The probes of `[[probes]]`, and then the background probe.
    pub fn all_probes(&self) -> impl Iterator<Item = Probe> {
        self.probes.iter().cloned().chain(self.background.probe())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(deserialize_with = "address::listen")]
    pub listen: SocketAddr,
    pub remote_admin: bool,
    pub token_file: Option<PathBuf>,
    pub admin_token_file: Option<PathBuf>,
    pub tls_cert_file: Option<PathBuf>,
    pub tls_key_file: Option<PathBuf>,
}

impl Default for Http {
    fn default() -> Self {
        let (remote_admin, token_file, admin_token_file, tls_cert_file, tls_key_file) = Default::default();
        let listen = (Ipv4Addr::LOCALHOST, HTTP_PORT).into();
        Self { listen, remote_admin, token_file, admin_token_file, tls_cert_file, tls_key_file }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Control {
    #[serde(deserialize_with = "address::some_listen")]
    pub listen: Option<SocketAddr>,
    pub key_file: Option<PathBuf>,
}

impl Control {
    /// Where to listen. Without a key the default is this host alone.
    pub fn address(&self) -> SocketAddr {
        let host = if self.key_file.is_some() { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
        self.listen.unwrap_or((host, CONTROL_PORT).into())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rdma {
    pub devices: Vec<DeviceName>,
    pub wait_for_devices: bool,
    pub rails: BTreeMap<DeviceName, String>,
    #[serde(deserialize_with = "units::duration")]
    pub refresh: Duration,
    pub gid_index: Option<u8>,
    pub service_level: u8,
    pub traffic_class: u8,
    pub pkey: Option<u16>,
    pub flow_label: Option<u32>,
    pub mtu: Option<u32>,
    pub ack_timeout: u8,
    pub retry_count: u8,
    #[serde(deserialize_with = "units::size")]
    pub inline: u32,
    pub trace_routes: bool,
}

impl Default for Rdma {
    fn default() -> Self {
        Self {
            devices: Vec::new(),
            wait_for_devices: false,
            rails: BTreeMap::new(),
            refresh: Duration::from_secs(10),
            gid_index: None,
            service_level: 0,
            traffic_class: 0,
            pkey: None,
            flow_label: None,
            mtu: None,
            ack_timeout: 14,
            retry_count: 7,
            // The most that keeps an mlx5 WQE within one block.
            inline: 28,
            trace_routes: true,
        }
    }
}

impl Rdma {
    /// The name of a port's rail, if `rails` gives it one.
    pub fn rail(&self, name: &PortName) -> Option<String> {
        let of = |port| self.rails.get(&DeviceName { device: name.device.clone(), port });
        of(Some(name.port)).or(of(None)).cloned()
    }

    /// The settings of a queue pair. Unless one is configured its flow label comes from
    /// `seed`, so that a reconnect keeps its ECMP path.
    pub fn path(&self, seed: u64) -> Path {
        let Self { service_level, traffic_class, pkey, ack_timeout, retry_count, mtu, .. } = *self;
        // Fourteen bits, as many as reach the UDP source port.
        let flow_label = self.flow_label.unwrap_or(1 + (seed % 0x3fff) as u32);
        Path { service_level, traffic_class, flow_label, pkey, ack_timeout, retry_count, mtu, out_of_order: false }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gpu {
    pub engine: Choice<Engine>,
    pub memory: Choice<Registration>,
    pub queues: Choice<QueueMemory>,
    #[serde(deserialize_with = "units::share")]
    pub budget: f64,
    #[serde(deserialize_with = "units::duration")]
    pub launch_limit: Duration,
    pub exclude: Vec<Selector>,
    pub spare: Option<Selector>,
    pub map: BTreeMap<String, Selector>,
    #[serde(deserialize_with = "units::variant")]
    pub mps: MpsPolicy,
    pub stall_loops: bool,
    pub record_first: bool,
    pub kernel_on_cpu: bool,
}

impl Default for Gpu {
    fn default() -> Self {
        Self {
            engine: Choice(None),
            memory: Choice(None),
            queues: Choice(None),
            budget: 0.002,
            launch_limit: Duration::from_millis(2),
            exclude: Vec::new(),
            spare: None,
            map: BTreeMap::new(),
            mps: MpsPolicy::Auto,
            stall_loops: false,
            record_first: false,
            kernel_on_cpu: false,
        }
    }
}

impl Gpu {
    /// The budget of each GPU.
    pub fn policy(&self) -> Policy {
        Policy { share: self.budget, limit: self.launch_limit }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cpu {
    pub affinity: Option<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    #[serde(deserialize_with = "units::duration")]
    pub window: Duration,
    #[serde(deserialize_with = "units::durations")]
    pub buckets: Vec<Duration>,
    #[serde(deserialize_with = "units::variant")]
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    #[default]
    Full,
    Fleet,
}

impl Default for Metrics {
    fn default() -> Self {
        let microseconds = [
            2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 20, 25, 30, 35, 40, 50, 75, 100, 150, 250, 500, 1000, 2500, 5000,
            10_000, 100_000, 1_000_000,
        ];
        Self {
            window: Duration::from_secs(300),
            buckets: microseconds.map(Duration::from_micros).into(),
            detail: Detail::Full,
        }
    }
}

#[cfg(test)]
mod tests;
