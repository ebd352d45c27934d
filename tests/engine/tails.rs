//! Tails as each engine reads them under the default launch limit, against what the emulated NIC was told to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdmapulse::base::clock::nanos;
use rdmapulse::config::Config;
use rdmapulse::engine::gpu::launcher::Launcher;
use rdmapulse::engine::port_engine::KernelSetup;
use rdmapulse::measure::ping::outcome::{Outcome, Ping, Timing};
use rdmapulse::measure::ping::spec::{Op, Spec};
use rdmapulse::measure::stats::counts::{Counts, Slo};
use rdmapulse::rdma::emulated::impairments::Impairments;
use rustix::thread::{CpuSet, sched_getaffinity};
use strum::IntoEnumIterator;

use crate::ends::{Ends, MS, quickest, until};

/// A tail in microseconds, the share of requests that have it, and the burst.
const TAILS: [(u64, f64, u32); 7] = [
    (200, 0.001, 1000),
    (200, 0.3, 32),
    (1000, 0.3, 1),
    (1000, 0.05, 32),
    (3000, 0.01, 32),
    (8000, 0.001, 1000),
    (8000, 0.3, 32),
];
/// How many slow pings must be timed for each operation and each way.
const SLOW_PINGS: usize = 12;

/// Two threads that poll on one core would never meet within so short a launch, so each end gets a core of its own.
fn with_default_launch_limit(mut kernels: [Option<KernelSetup>; 2]) -> Ends {
    for kernel in kernels.iter_mut().flatten() {
        kernel.policy.limit = Config::default().gpu.launch_limit;
        if kernel.attachment.gpu.is_cpu() {
            kernel.launcher = Arc::new(Launcher::new(kernel.policy));
        }
    }
    let (mut ends, allowed) = (Ends::new(kernels), sched_getaffinity(None).unwrap());
    let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    ends.port_engines.iter_mut().zip(cores).for_each(|(it, core)| Arc::make_mut(it).cpus = vec![core]);
    ends
}

/// Fails unless the misses are within four standard deviations of `expected`, whatever the unjudged pings were.
#[track_caller]
fn assert_misses(slo: Slo, unjudged: u64, expected: f64, row: &str) {
    let margin = 4.0 * expected.sqrt();
    let possible = slo.missed as f64 - margin..=(slo.missed + unjudged) as f64 + margin;
    assert!(possible.contains(&expected), "{row}: {expected:.0} misses were injected, and {slo:?} counted");
}

/// Runs bursts until enough slow pings have been timed. Returns every slot, and the times of those pings.
fn probe(ends: &Ends, spec: Spec, slow_end: usize, impairments: &Impairments) -> (Counts, Vec<Duration>) {
    ends.set(Impairments::default());
    let mut loopback = ends.connect(spec);
    ends.nics[slow_end].set(impairments);
    let (mut counts, mut slow, began) = (Counts::default(), Vec::new(), Instant::now());
    while slow.len() < SLOW_PINGS {
        let burst = until(&mut loopback, spec.burst, |_| true).burst;
        counts = counts.plus(Counts::of(&burst));
        let timed = burst.pings.iter().filter(|ping| ping.outcome == Outcome::Late && ping.timing == Timing::Measured);
        slow.extend(timed.map(|ping| Duration::from_nanos(ping.rtt_ns)));
        assert!(began.elapsed() < Duration::from_secs(120), "{:?} timed {slow:?} of {counts:?}", spec.op);
    }
    (counts, slow)
}

pub fn every_tail_is_read_as_it_was_injected(kernels: [Option<KernelSetup>; 2]) {
    let ends = with_default_launch_limit(kernels);
    let usual = |op| {
        let mut loopback = ends.connect(Spec { op, burst: 8, deadline: MS, ..Spec::default() });
        (op, quickest(&mut loopback, 8))
    };
    let usuals: Vec<_> = Op::iter().map(usual).collect();
    for (tail_us, tail_share, burst) in TAILS {
        let tail = Duration::from_micros(tail_us);
        let (mut all, mut injected) = (Counts::default(), 0.0);
        for &(op, usual) in &usuals {
            for slow_end in 0..=usize::from(op.is_ping_pong()) {
                let spec = Spec { op, burst, deadline: usual + tail * 3 / 4, timeout: 50 * MS, ..Spec::default() };
                let (counts, slow) =
                    probe(&ends, spec, slow_end, &Impairments { tail_share, tail, ..Impairments::default() });
                let right = slow.iter().filter(|time| time.abs_diff(usual + tail) <= (usual + tail) / 10).count();
                assert!(right * 4 >= slow.len() * 3, "{op} with {tail:?} at end {slow_end} read as {slow:?}");

                let sent: u64 = Outcome::iter().map(|outcome| counts.sent(outcome)).sum();
                injected += sent as f64 * (1.0 - (1.0 - tail_share).powi(op.requests() as i32));
                all = all.plus(counts);
            }
        }
        assert_misses(all.slo(), all.sent(Outcome::Preempted), injected, &format!("{tail_share} of {tail:?}"));
    }
}

pub fn a_lost_packet_is_one_miss_whatever_the_burst(kernels: [Option<KernelSetup>; 2]) {
    let ends = with_default_launch_limit(kernels);
    for burst in [1, 32] {
        ends.set(Impairments::default());
        let mut loopback = ends.connect(Spec { burst, deadline: 5 * MS, ..Spec::default() });
        ends.nics[0].set(&Impairments { loss: 0.1, ..Impairments::default() });
        let mut counts = Counts::default();
        while counts.sent(Outcome::Timeout) < 25 {
            counts = counts.plus(Counts::of(&until(&mut loopback, burst, |_| true).burst));
        }
        let sent: u64 = Outcome::iter().map(|outcome| counts.sent(outcome)).sum();
        assert_misses(counts.slo(), counts.sent(Outcome::Preempted), sent as f64 / 10.0, &format!("bursts of {burst}"));
    }
}

pub fn a_path_that_is_always_slower_than_the_launch_limit_is_timed_and_never_in_time(
    kernels: [Option<KernelSetup>; 2],
) {
    let ends = with_default_launch_limit(kernels);
    for (delay, op) in [(7 * MS / 10, Op::Write), (3 * MS, Op::Write), (3 * MS, Op::Read)] {
        ends.set(Impairments { delay, ..Impairments::default() });
        let mut loopback = ends.connect(Spec { op, burst: 4, timeout: 50 * MS, ..Spec::default() });
        let is_right = |ns: u64| Duration::from_nanos(ns).abs_diff(2 * delay) <= delay / 5;
        until(&mut loopback, 4, |exchange| {
            let pings = &exchange.burst.pings;
            assert!(pings.iter().all(|ping| ping.outcome != Outcome::Ok), "{pings:?}");
            let is_too_low = |ping: &Ping| ping.timing == Timing::Measured && ping.rtt_ns < nanos(delay) * 18 / 10;
            assert!(!pings.iter().any(is_too_low), "{pings:?}");
            pings.last().is_some_and(|ping| ping.outcome == Outcome::Late && is_right(ping.rtt_ns))
        });
    }
}
