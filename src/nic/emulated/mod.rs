//! A NIC in software, for the demo and for tests. It writes straight into the peer's
//! shared memory, in this process or another, and only while its sender steps it.

mod conditions;
mod exposed;
mod inbox;
mod queue_pair;
mod transfer;
mod words;

use std::sync::Arc;

pub use conditions::Conditions;
pub use exposed::Locator;

use super::port::{Fabric, PortInfo, PortName};
use super::{Needs, Nic, Poster, QueuePair};
use crate::fault::{ErrorKind, Result};
use crate::memory::Span;

/// Its name in `rdma.devices`.
pub const DEVICE: &str = "emulated";
const MTU: u32 = 4096;

/// The emulated NIC's one port.
#[derive(Default)]
pub struct Emulated {
    conditions: Arc<conditions::Live>,
    words: words::Pool,
}

impl Emulated {
    /// Changes what happens to requests sent from now on, on every queue pair.
    pub fn set(&self, conditions: &Conditions) {
        self.conditions.set(conditions);
    }
}

impl Nic for Emulated {
    fn name(&self) -> PortName {
        PortName { device: DEVICE.into(), port: 1 }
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

    fn open(&self, needs: &Needs) -> Result<Box<dyn QueuePair>> {
        if needs.atomics && !self.conditions.has_atomics() {
            return Err(ErrorKind::Unsupported.because("the emulated NIC has been told to lack atomics"));
        }
        if needs.out_of_order {
            return Err(ErrorKind::Unsupported.because("the emulated NIC has no ordering modes; set emulated.reorder"));
        }
        let words = (needs.poster == Poster::Kernel).then(|| self.words.take()).transpose()?;
        Ok(Box::new(queue_pair::EmulatedQp::new(self.conditions.clone(), *needs, words)?))
    }

    fn allocate(&self, len: usize) -> Result<Span> {
        Span::shared(len)
    }
}
