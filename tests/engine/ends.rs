//! Two ends of a path, and bursts between them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdmapulse::engine::loopback::{Exchange, Loopback};
use rdmapulse::engine::port_engine::{KernelSetup, PortEngine};
use rdmapulse::measure::ping::outcome::{Ping, Timing};
use rdmapulse::measure::ping::spec::Spec;
use rdmapulse::measure::ping::trace::End;
use rdmapulse::rdma::emulated::Emulated;
use rdmapulse::rdma::emulated::impairments::Impairments;

use crate::port_engines::{path, port_engine};

pub const MS: Duration = Duration::from_millis(1);

/// The initiator's end and the responder's.
pub struct Ends {
    pub nics: [Arc<Emulated>; 2],
    pub port_engines: [Arc<PortEngine>; 2],
}

impl Ends {
    pub fn new(kernels: [Option<KernelSetup>; 2]) -> Self {
        let nics = [(); 2].map(|()| Arc::new(Emulated::default()));
        Self { port_engines: [0, 1].map(|end| Arc::new(port_engine(nics[end].clone(), kernels[end].clone()))), nics }
    }

    /// Sets the same impairments at both ends.
    pub fn set(&self, impairments: Impairments) {
        self.nics.iter().for_each(|nic| nic.set(&impairments));
    }

    pub fn connect(&self, spec: Spec) -> Loopback {
        Loopback::connect(self.port_engines.clone(), spec, path()).unwrap()
    }
}

pub fn spec() -> Spec {
    Spec { burst: 8, deadline: 100 * MS, timeout: 200 * MS, ..Spec::default() }
}

/// Runs bursts until one is as `wanted`: on a loaded machine, some are preempted.
/// Every one of them must account for each of its slots.
pub fn until(loopback: &mut Loopback, slots: u32, wanted: impl Fn(&Exchange) -> bool) -> Exchange {
    let began = Instant::now();
    loop {
        let exchange = loopback.exchange().unwrap();
        let burst = &exchange.burst;
        assert_eq!(
            burst.pings.iter().map(|ping| 1 + ping.overrun).sum::<u32>() + burst.overslept + burst.rest.1,
            slots
        );
        if wanted(&exchange) {
            return exchange;
        }
        assert!(exchange.own.delivery.fault.is_none(), "{:?}", exchange.own.delivery);
        assert!(began.elapsed() < Duration::from_secs(60), "{burst:?} {:?} {:?}", exchange.own, exchange.peer);
    }
}

pub fn whole(loopback: &mut Loopback, pings: u32) -> Exchange {
    until(loopback, pings, |it| it.own.summary.end() == End::Done && it.burst.pings.len() == pings as usize)
}

/// The quickest of some replies that were not preempted. Load can only add to it.
pub fn quickest(loopback: &mut Loopback, pings: u32) -> Duration {
    let timed =
        |it: &Exchange| it.burst.pings.iter().filter(|ping| ping.has_timed_reply()).map(|ping| ping.rtt_ns).min();
    let times = (0..4).filter_map(|_| timed(&until(loopback, pings, |it| timed(it).is_some())));
    Duration::from_nanos(times.min().unwrap())
}

/// When the reply was seen. That of an interrupted ping may have come sooner.
pub fn seen_after_ns(ping: &Ping) -> u64 {
    if let Timing::AtLeast(bounds) = ping.timing { bounds.most_ns } else { ping.rtt_ns }
}
