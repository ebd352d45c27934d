//! A NIC in software, for the demo and for tests. It writes straight into the peer's
//! shared memory, in this process or another, and only while its sender steps it.

mod conditions;
mod exposed;
mod inbox;
mod queue_pair;
mod transfer;
mod words;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use conditions::Conditions;
pub use exposed::Locator;

use super::counters::{ACK_TIMEOUTS, FAILED_REQUESTS, LINK_DOWNS, Readings};
use super::port::{Fabric, PortInfo, PortName};
use super::{Needs, Nic, NicFacts, Poster, QueuePair};
use crate::fault::{ErrorKind, Result};
use crate::memory::Span;

/// Its name in `rdma.devices`.
pub const DEVICE: &str = "emulated";
/// How many ports it has, so that a node can have as many rails as a real one.
pub const PORTS: u8 = 8;
const MTU: u32 = 4096;

#[derive(Default)]
struct Counts {
    retransmits: AtomicU64,
    failures: AtomicU64,
}

/// One port of the emulated NIC, by default the first.
#[derive(Default)]
pub struct Emulated {
    conditions: Arc<conditions::Live>,
    words: words::Pool,
    /// From 0.
    index: u8,
    counts: Arc<Counts>,
}

impl Emulated {
    /// Its port of this number, under the same conditions.
    pub fn port(&self, number: u8) -> Self {
        Self {
            conditions: self.conditions.clone(),
            words: self.words.clone(),
            index: number - 1,
            counts: Arc::default(),
        }
    }

    /// Changes what happens to requests sent from now on, on every queue pair.
    pub fn set(&self, conditions: &Conditions) {
        self.conditions.set(conditions);
    }
}

impl Nic for Emulated {
    fn name(&self) -> PortName {
        PortName { device: DEVICE.into(), port: self.index + 1 }
    }

    fn describe(&self) -> Result<PortInfo> {
        Ok(PortInfo {
            name: self.name(),
            fabric: Fabric::Emulated,
            mtu: MTU,
            lid: 0,
            needs_grh: false,
            gids: Vec::new(),
            pkeys: vec![0xffff],
        })
    }

    fn facts(&self) -> NicFacts {
        NicFacts { firmware: self.conditions.firmware(), port_mtu: Some(MTU), ..NicFacts::default() }
    }

    fn counters(&self) -> Readings {
        let Counts { retransmits, failures } = &*self.counts;
        [(ACK_TIMEOUTS, retransmits.load(Relaxed)), (FAILED_REQUESTS, failures.load(Relaxed)), (LINK_DOWNS, 0)].into()
    }

    fn open(&self, needs: &Needs) -> Result<Box<dyn QueuePair>> {
        if needs.atomics && !self.conditions.has_atomics() {
            return Err(ErrorKind::Unsupported.because("the emulated NIC has been told to lack atomics"));
        }
        if needs.out_of_order {
            return Err(ErrorKind::Unsupported.because("the emulated NIC has no ordering modes; set emulated.reorder"));
        }
        let words = (needs.poster == Poster::Kernel).then(|| self.words.take()).transpose()?;
        Ok(Box::new(queue_pair::EmulatedQp::new(self.conditions.clone(), self.counts.clone(), *needs, words)?))
    }

    fn allocate(&self, len: usize) -> Result<Span> {
        Span::shared(len)
    }
}
