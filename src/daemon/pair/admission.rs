//! Holds peers to `[limits]`: what they may set up, and how often they may then ask for a burst.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use crate::base::sync::lock;
use crate::config::limits::Limits;
use crate::daemon::control::message::Hello;
use crate::measure::ping::spec::MAX_BURST;

/// How many bursts may come early, after a delay on the way.
const MAX_EARLY_BURSTS: u32 = 4;
/// The memory of a path's queues and records, apart from its buffers.
const PATH_OVERHEAD_BYTES: u64 = 64 << 10;

/// What connections take of each limit.
#[derive(Clone, Copy, Default)]
struct Demand {
    paths: u64,
    /// They are counted apart, so that they cannot take the place of the paths of other probes.
    background_paths: u64,
    bytes: u64,
    /// In thousandths of a ping a second.
    ping_rate: u64,
    /// In millionths of a core.
    polling: u64,
}

/// What the peers that are being answered have been granted.
#[derive(Clone, Default)]
pub struct Admission(Arc<Mutex<Demand>>);

/// One connection's share, until it is dropped.
pub struct Grant {
    admission: Admission,
    demand: Demand,
    pace: Pace,
}

enum Pace {
    /// A probe has one burst in each period. The instant is when the next is due.
    Every(Duration, Instant),
    /// A benchmark has this many pings left.
    Left(u64),
}

fn demand(hello: &Hello) -> Demand {
    let spec = &hello.spec;
    // A benchmark is held to its count. A continuous probe is admitted only by a dedicated node.
    let seconds = if hello.bench.is_some() { f64::INFINITY } else { hello.period().as_secs_f64() };
    let polls = spec.op.is_ping_pong() && !spec.continuous;
    Demand {
        paths: u64::from(!spec.background),
        background_paths: u64::from(spec.background),
        bytes: PATH_OVERHEAD_BYTES + 4 * u64::from(spec.size) * u64::from(spec.batch),
        ping_rate: (1e3 * f64::from(spec.burst) / seconds) as u64,
        polling: if polls { (1e6 * spec.assumed_length().as_secs_f64() / seconds) as u64 } else { 0 },
    }
}

impl Admission {
    /// Grants what a valid `hello` asks for, or names the limit that it would pass.
    pub fn grant(&self, limits: &Limits, hello: &Hello, now: Instant) -> Result<Grant, String> {
        let Limits { paths, size, memory, ping_rate, polling, .. } = *limits;
        if hello.spec.size > size {
            return Err(format!(
                "{} B is over limits.size, {size}; lower the size, or raise that there",
                hello.spec.size
            ));
        }
        let demand = demand(hello);
        let mut granted = lock(&self.0);
        let after = Demand {
            paths: granted.paths + demand.paths,
            background_paths: granted.background_paths + demand.background_paths,
            bytes: granted.bytes + demand.bytes,
            ping_rate: granted.ping_rate + demand.ping_rate,
            polling: granted.polling + demand.polling,
        };
        let checks = [
            (
                (if hello.spec.background { after.background_paths } else { after.paths }) > paths.into(),
                format!("paths, {paths}"),
            ),
            (after.bytes > memory, format!("memory, {}", ByteSize(memory))),
            (after.ping_rate > u64::from(ping_rate) * 1000, format!("ping_rate, {ping_rate} a second")),
            (after.polling > (polling * 1e6) as u64, format!("polling, {polling} cores")),
        ];
        if let Some((_, limit)) = checks.iter().find(|(is_over, _)| *is_over) {
            return Err(format!("its peers would pass limits.{limit}; probe it less, or raise that there"));
        }
        *granted = after;
        let pace = match hello.bench {
            None => Pace::Every(hello.period(), now),
            Some(bench) if bench.load_gbps > 0.0 => Pace::Left(u64::MAX),
            // Warming up and repeating what was preempted come on top of what it announced.
            Some(bench) => Pace::Left(bench.pings.saturating_mul(4).saturating_add(4 * u64::from(MAX_BURST))),
        };
        Ok(Grant { admission: self.clone(), demand, pace })
    }
}

impl Grant {
    /// Whether it is time for another burst.
    pub fn allows(&self, now: Instant) -> bool {
        !matches!(self.pace, Pace::Every(period, due) if due > now + period * MAX_EARLY_BURSTS)
    }

    /// Counts a burst of `pings` that was asked for `at` that time. Fails once a benchmark has had far too many.
    pub fn spend(&mut self, pings: u32, at: Instant) -> Result<(), &'static str> {
        match &mut self.pace {
            // A little under the period, since the two ends' clocks run at different rates.
            Pace::Every(period, due) => *due = at.max(*due) + period.mul_f64(0.9),
            Pace::Left(left) => {
                *left = left.checked_sub(pings.max(1).into()).ok_or("it has sent far more pings than it announced")?
            }
        }
        Ok(())
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        let mut granted = lock(&self.admission.0);
        granted.paths -= self.demand.paths;
        granted.background_paths -= self.demand.background_paths;
        granted.bytes -= self.demand.bytes;
        granted.ping_rate -= self.demand.ping_rate;
        granted.polling -= self.demand.polling;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Rdma;
    use crate::measure::ping::spec::Spec;
    use crate::rdma::emulated::Emulated;
    use crate::rdma::nic::Nic;

    fn hello(spec: Spec) -> Hello {
        let (port, path) = (Emulated::default().describe().unwrap(), Rdma::default().path(0));
        Hello { node: "a".into(), instance: 1, port, rail: None, spec, path, paths: 1, bench: None }
    }

    #[test]
    fn each_limit_is_named_and_is_free_again_when_a_peer_leaves() {
        let (usual, now) = (Limits::default(), Instant::now());
        let hello = hello(Spec { size: 1 << 20, ..Spec::default() });
        for (limits, name) in [
            (Limits { paths: 1, ..usual }, "limits.paths, 1"),
            (Limits { memory: 5 << 20, ..usual }, "limits.memory, 5.0 MiB"),
            (Limits { ping_rate: 63, ..usual }, "limits.ping_rate, 63"),
            (Limits { polling: 0.01, ..usual }, "limits.polling, 0.01"),
        ] {
            let admission = Admission::default();
            let first = admission.grant(&limits, &hello, now).unwrap();
            assert!(admission.grant(&limits, &hello, now).err().unwrap().contains(name), "{name}");
            drop(first);
            assert!(admission.grant(&limits, &hello, now).is_ok());
        }
        assert!(
            Admission::default()
                .grant(&Limits { size: 8, ..usual }, &hello, now)
                .err()
                .unwrap()
                .contains("limits.size")
        );
    }

    #[test]
    fn the_background_probe_takes_no_path_from_another() {
        let (admission, limits, now) = (Admission::default(), Limits { paths: 1, ..Limits::default() }, Instant::now());
        let background = hello(Spec { background: true, ..Spec::default() });
        let _granted =
            [&background, &hello(Spec::default())].map(|hello| admission.grant(&limits, hello, now).unwrap());
        assert!(admission.grant(&limits, &background, now).is_err());
    }

    #[test]
    fn a_peer_gets_the_rate_that_it_announced_and_little_more() {
        let start = Instant::now();
        let granted = |every_ms: u64| {
            let mut grant = Admission::default().grant(&Limits::default(), &hello(Spec::default()), start).unwrap();
            let ticks = (0..100_000 / every_ms).map(|tick| start + Duration::from_millis(tick * every_ms));
            ticks.filter(|&now| grant.allows(now) && grant.spend(32, now).is_ok()).count()
        };
        assert_eq!((granted(1000), granted(1)), (100, 116));
    }
}
