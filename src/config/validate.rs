//! The rules that involve a range, or more than one key.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::thread::CpuSet;

use super::Config;
use super::background::Background;
use super::probe::{MAX_PATHS, Probe};
use crate::base::names::check_name;
use crate::engine::kinds::{Engine, QueueMemory};
use crate::measure::loops::layout;
use crate::measure::ping::spec::{BACKGROUND, MAX_TIMEOUT, Spec};
use crate::rdma::emulated;
use crate::rdma::needs::MAX_INLINE;
use crate::rdma::route::Path;

const MAX_PROBES: usize = 64;
const MAX_LOOPS: usize = 64;
/// Rings are read ten times a second.
const MIN_STOPPED_AFTER: Duration = Duration::from_millis(500);
const MIN_REFRESH: Duration = Duration::from_millis(100);
const HOUR: Duration = Duration::from_secs(3600);
/// The most queue pairs that one port has for `[[probes]]`.
const MAX_PATHS_OUT: usize = 16_384;
const MAX_BACKGROUND_RATE: u32 = 1000;
const MAX_BUCKETS: usize = 256;

pub(crate) fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn within(key: &str, value: Duration, min: Duration, max: Duration) -> Result<(), String> {
    require((min..=max).contains(&value), || format!("{key} is {value:?}; it must be from {min:?} to {max:?}"))
}

fn at_most(key: &str, count: usize, max: usize) -> Result<(), String> {
    require(count <= max, || format!("{key} has {count} entries; it may have {max} at most"))
}

fn check_objective(objective: Option<f64>) -> Result<(), String> {
    require(objective.is_none_or(|share| share > 0.0 && share < 1.0), || {
        "objective must be above 0 and below 1, such as 0.999; to allow no miss at all, set max_miss_run = 0".into()
    })
}

impl Config {
    /// Returns the first rule that the config breaks, and names its key.
    pub fn check(&self) -> Result<(), String> {
        check_name("node", &self.node)?;
        if !self.zone.is_empty() {
            check_name("zone", &self.zone)?;
        }
        let control = self.control.address();
        require(self.control.key_file.is_some() || control.ip().is_loopback(), || {
            format!(
                "control.listen is {control}, which other hosts can reach, so control.key_file is needed; \
                 make a key with `rdmapulse keygen`, and give every node the same one"
            )
        })?;
        require(control != self.http.listen || control.port() == 0, || {
            format!("http.listen and control.listen are both {control}; give each a port of its own")
        })?;
        require(self.http.tls_cert_file.is_some() == self.http.tls_key_file.is_some(), || {
            "http.tls_cert_file and http.tls_key_file go together; set both, or neither".into()
        })?;
        within("peers.refresh", self.peers.refresh, MIN_REFRESH, HOUR)?;
        within("peers.linger", self.peers.linger, Duration::ZERO, HOUR)?;
        require(self.limits.polling >= 0.0, || "limits.polling must be a number of cores, from 0 up".into())?;
        self.baseline.check()?;
        require(self.bench.max_load >= 0.0, || "bench.max_load must be a number of Gb/s, from 0 up".into())?;
        self.check_hardware()?;
        self.check_metrics()?;
        self.check_loops()?;
        self.check_background()?;
        self.check_probes()
    }

    fn check_hardware(&self) -> Result<(), String> {
        let Self { rdma, gpu, emulated, .. } = self;
        rdma.path(0).check().map_err(|why| format!("rdma.{why}"))?;
        require(rdma.inline <= MAX_INLINE, || {
            format!("rdma.inline is {}; it must be at most {MAX_INLINE}", rdma.inline)
        })?;
        require(
            rdma.devices
                .iter()
                .all(|name| name.device != emulated::DEVICE || name.port.unwrap_or(1) <= emulated::PORTS),
            || format!("rdma.devices: the emulated NIC has ports 1 to {}", emulated::PORTS),
        )?;
        rdma.rails.values().try_for_each(|rail| check_name("a name in rdma.rails", rail))?;
        within("rdma.refresh", rdma.refresh, MIN_REFRESH, HOUR)?;
        require(self.cpu.affinity.iter().flatten().all(|&cpu| cpu < CpuSet::MAX_CPU), || {
            format!("cpu.affinity must list cores below {}", CpuSet::MAX_CPU)
        })?;
        emulated.firmware.iter().try_for_each(|firmware| check_name("emulated.firmware", firmware))?;
        require(gpu.budget > 0.0, || "gpu.budget is 0; to stay off the GPUs, set gpu.engine = \"cpu\"".into())?;
        let keeps_host_queues = matches!(gpu.engine.0, Some(Engine::GpuAssisted | Engine::GpuProxy));
        require(!keeps_host_queues || gpu.queues.0 != Some(QueueMemory::Gpu), || {
            "gpu.queues is \"gpu\", which only the gpu engine can do; set gpu.engine = \"gpu\", or leave gpu.queues out"
                .into()
        })?;
        within("gpu.launch_limit", gpu.launch_limit, Duration::from_micros(100), Duration::from_secs(5))?;
        require(gpu.spare.iter().chain(gpu.map.values()).all(|selector| selector.to_string() != "all"), || {
            "gpu.spare and gpu.map name one GPU each, not \"all\"".into()
        })?;
        within("emulated.delay", emulated.delay, Duration::ZERO, Duration::from_secs(5))?;
        within("emulated.tail_under_load", emulated.tail_under_load, Duration::ZERO, Duration::from_secs(5))?;
        within("emulated.tail", emulated.tail, Duration::ZERO, Duration::from_secs(5))
    }

    fn check_metrics(&self) -> Result<(), String> {
        let buckets = &self.metrics.buckets;
        within("metrics.window", self.metrics.window, Duration::from_secs(1), Duration::from_secs(86_400))?;
        at_most("metrics.buckets", buckets.len(), MAX_BUCKETS)?;
        require(!buckets.is_empty() && buckets.is_sorted_by(|a, b| a < b), || {
            "metrics.buckets must list at least one duration, each longer than the last".into()
        })
    }

    fn check_loops(&self) -> Result<(), String> {
        require(self.loop_dir != std::path::Path::new(""), || {
            "loop_dir is empty; name a folder, or leave it out".into()
        })?;
        at_most("loops", self.loops.len(), MAX_LOOPS)?;
        for (index, it) in self.loops.iter().enumerate() {
            let rules = || {
                layout::check_name(&it.name)?;
                require(self.loops[..index].iter().all(|other| other.name != it.name), || {
                    "name is taken by an earlier loop; give each its own".into()
                })?;
                check_objective(it.objective)?;
                let shortest = Duration::from_nanos(1);
                it.deadline.map_or(Ok(()), |deadline| within("deadline", deadline, shortest, layout::MAX_DEADLINE))?;
                it.stopped_after.map_or(Ok(()), |after| within("stopped_after", after, MIN_STOPPED_AFTER, 24 * HOUR))
            };
            rules().map_err(|why| format!("loops[{index}] ({:?}): {why}", it.name))?;
        }
        Ok(())
    }

    fn check_background(&self) -> Result<(), String> {
        let Background { rate, deadline, objective } = self.background;
        require(rate <= MAX_BACKGROUND_RATE, || {
            format!("background.rate is {rate}; it must be at most {MAX_BACKGROUND_RATE} pings a second, or 0 for none")
        })?;
        within("background.deadline", deadline, Duration::from_micros(1), MAX_TIMEOUT)?;
        require(objective.is_none_or(|share| share > 0.0 && share < 1.0), || {
            "background.objective must be above 0 and below 1, such as 0.999, or \"none\"".into()
        })
    }

    /// A kernel leaves at `gpu.launch_limit`, so the end of a longer burst would never be sent.
    fn check_fits_a_launch(&self, spec: &Spec) -> Result<(), String> {
        let (length, limit) = (spec.paced_length(), self.gpu.launch_limit);
        require(spec.continuous || self.gpu.engine.0 == Some(Engine::Cpu) || length < limit, || {
            let burst = spec.slots_in(limit - Duration::from_nanos(1));
            let lower = if burst > 0 { format!("set burst to {burst} or less, ") } else { String::new() };
            format!(
                "burst times pace is {length:?}, which does not fit gpu.launch_limit, {limit:?}; {lower}raise that limit, \
                 set continuous = true, or set gpu.engine = \"cpu\""
            )
        })
    }

    fn check_probes(&self) -> Result<(), String> {
        at_most("probes", self.probes.len(), MAX_PROBES)?;
        for (index, probe) in self.probes.iter().enumerate() {
            let rules = || {
                check_name("name", &probe.name)?;
                require(probe.name != BACKGROUND, || {
                    "that is the name of the probe of [background]; give this one another".into()
                })?;
                require(self.probes[..index].iter().all(|other| other.name != probe.name), || {
                    "name is taken by an earlier probe; give each its own".into()
                })?;
                require(!probe.continuous || probe.burst.is_none(), || {
                    "a continuous probe fills its interval; leave burst out".into()
                })?;
                require(!probe.continuous || self.dedicated, || {
                    "a continuous probe takes a core, or without MPS a whole GPU, at each end; set dedicated = true on both nodes"
                        .into()
                })?;
                check_objective(probe.objective)?;
                require(probe.max_miss_run.is_none() || probe.pace.is_some(), || {
                    "max_miss_run counts slots of a pace; set pace, such as \"50us\"".into()
                })?;
                let paths = probe.paths(self.rdma.path(0));
                let labels: BTreeSet<_> = paths.iter().map(|path| path.flow_label).collect();
                require(labels.len() == paths.len() && (1..=MAX_PATHS as usize).contains(&paths.len()), || {
                    format!("flow_labels must give 1 to {MAX_PATHS} different labels")
                })?;
                require(!probe.continuous || paths.len() == 1, || {
                    "a continuous probe has one path; leave flow_labels out".into()
                })?;
                paths.iter().try_for_each(Path::check)?;
                probe.spec().check()?;
                self.check_fits_a_launch(&probe.spec())
            };
            rules().map_err(|why| format!("probes[{index}] ({:?}): {why}", probe.name))?;
        }
        let (peers, each) = (self.peers.fanout.min(self.peers.listed.len()), self.paths_to_a_peer());
        // The list may hold this node too.
        require(self.peers.listed.len().saturating_sub(1).min(peers) <= self.fanout(), || {
            format!(
                "{peers} peers with {each} paths to each are over {MAX_PATHS_OUT} queue pairs for a port; \
                 lower peers.fanout or flow_labels"
            )
        })
    }

    /// What is valid, and would mislead whoever reads the figures.
    pub fn warnings(&self) -> Vec<String> {
        let default = Probe::default();
        let mut warnings = Vec::new();
        for (index, Probe { name, op, .. }) in self.probes.iter().enumerate() {
            if *name == default.name && *op != default.op {
                warnings.push(format!(
                    "probes[{index}] has op = \"{op}\", but its figures are labelled {name:?}; give it a name of its own, \
                     such as name = \"{op}\""
                ));
            }
        }
        warnings
    }

    /// Queue pairs from one port to one peer, for all `[[probes]]` together.
    pub fn paths_to_a_peer(&self) -> usize {
        self.probes.iter().map(|probe| probe.paths(self.rdma.path(0)).len()).sum()
    }

    /// `peers.fanout`, or as many peers as a port has queue pairs for. A file or DNS may bring any number.
    pub fn fanout(&self) -> usize {
        self.peers.fanout.min(MAX_PATHS_OUT / self.paths_to_a_peer().max(1))
    }

    /// A key that differs in `new` and takes effect only at a restart, if there is one.
    pub fn needs_restart_for(&self, new: &Self) -> Option<&'static str> {
        let changed = [
            ("node", self.node != new.node),
            ("state_dir", self.state_dir != new.state_dir),
            ("http.listen", self.http.listen != new.http.listen),
            ("whether HTTP has TLS", self.http.tls_cert_file.is_some() != new.http.tls_cert_file.is_some()),
            ("control.listen", self.control.address() != new.control.address()),
            ("rdma.gid_index", self.rdma.gid_index != new.rdma.gid_index),
            ("gpu.kernel_on_cpu", self.gpu.kernel_on_cpu != new.gpu.kernel_on_cpu),
        ];
        changed.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }
}
