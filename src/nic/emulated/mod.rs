//! A NIC in software, for the demo and for tests. It writes straight into the peer's
//! shared memory, in this process or another, and only while its sender steps it.

mod conditions;
mod exposed;
mod queue_pair;
mod words;

use std::sync::Arc;

pub use conditions::Conditions;
pub use exposed::Locator;

use super::port::{Fabric, PortInfo, PortName};
use super::{Nic, Poster, QueuePair};
use crate::fault::Result;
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

    fn open(&self, poster: Poster, inline: u32) -> Result<Box<dyn QueuePair>> {
        let words = (poster == Poster::Kernel).then(|| self.words.take()).transpose()?;
        Ok(Box::new(queue_pair::EmulatedQp::new(self.conditions.clone(), inline, words)?))
    }

    fn allocate(&self, len: usize) -> Result<Span> {
        Span::shared(len)
    }
}
