//! A NIC in software, for the demo and for tests. It writes straight into the peer's
//! shared memory, in this process or another, and only while its sender steps it.

mod counts;
mod doorbell_pages;
pub mod impairments;
mod queue_pair;
mod receive_queue;
pub mod shared_buffer;
mod transfer;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use counts::Counts;
use doorbell_pages::DoorbellPool;
use impairments::{Impairments, LiveImpairments};
use queue_pair::{EmulatedQp, MTU};

use super::memory::Span;
use super::needs::{Poster, QueuePairNeeds};
use super::nic::{Nic, NicFacts, QueuePair};
use super::route::PortInfo;
use crate::base::error::{ErrorKind, Result};
use crate::base::names::PortName;
use crate::host::counters::{ACK_TIMEOUTS, FAILED_REQUESTS, LINK_DOWNS, Readings};
use crate::measure::method::Fabric;

/// The emulated NIC's name in `rdma.devices`.
pub const DEVICE: &str = "emulated";
/// The number of emulated ports, which lets a node have as many rails as a real one.
pub const PORTS: u8 = 8;

/// One port of the emulated NIC, by default the first.
#[derive(Default)]
pub struct Emulated {
    /// Those of every port.
    impairments: [Arc<LiveImpairments>; PORTS as usize],
    doorbells: DoorbellPool,
    /// The port's number, counted from 0.
    index: u8,
    counts: Arc<Counts>,
}

impl Emulated {
    /// Another port of the same NIC. Ports are numbered from 1.
    pub fn port(&self, number: u8) -> Self {
        Self {
            impairments: self.impairments.clone(),
            doorbells: self.doorbells.clone(),
            index: number.clamp(1, PORTS) - 1,
            counts: Arc::default(),
        }
    }

    /// Changes what happens to requests sent from now on, on every queue pair.
    pub fn set(&self, impairments: &Impairments) {
        self.impairments.iter().for_each(|port| port.set(impairments));
    }

    /// Like [`Self::set`], for this port alone.
    pub fn set_own(&self, impairments: &Impairments) {
        self.own().set(impairments);
    }

    fn own(&self) -> &Arc<LiveImpairments> {
        &self.impairments[usize::from(self.index)]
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
            forced_traffic_class: None,
        })
    }

    fn facts(&self) -> NicFacts {
        NicFacts { firmware: self.own().firmware(), port_mtu: Some(MTU), ..NicFacts::default() }
    }

    fn counters(&self) -> Readings {
        let Counts { retransmits, failures } = &*self.counts;
        [(ACK_TIMEOUTS, retransmits.load(Relaxed)), (FAILED_REQUESTS, failures.load(Relaxed)), (LINK_DOWNS, 0)].into()
    }

    fn open(&self, needs: &QueuePairNeeds) -> Result<Box<dyn QueuePair>> {
        if needs.atomics && !self.own().has_atomics() {
            return Err(ErrorKind::Unsupported.because("the emulated NIC has been told to lack atomics"));
        }
        if needs.out_of_order {
            return Err(ErrorKind::Unsupported.because("the emulated NIC has no ordering modes; set emulated.reorder"));
        }
        let doorbell_slot = (needs.poster == Poster::Kernel).then(|| self.doorbells.take()).transpose()?;
        Ok(Box::new(EmulatedQp::new(self.own().clone(), self.counts.clone(), *needs, doorbell_slot)?))
    }

    /// The self-test is skipped while corruption is injected. That stands for damage in a fabric, which a real loopback
    /// would not cross.
    fn needs_self_test(&self) -> bool {
        !self.own().corrupts()
    }

    fn allocate(&self, len: usize) -> Result<Span> {
        Span::shared(len)
    }
}
