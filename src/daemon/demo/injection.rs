//! The faults that the demo can give its emulated NIC.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::base::clock::Moment;
use crate::base::sync::lock;
use crate::daemon::node::Node;
use crate::measure::about::About;
use crate::measure::journal::event::{Event, EventKind};
use crate::rdma::emulated::impairments::Impairments;

/// A fault that the demo can inject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display, TS)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum InjectedFault {
    /// No fault, until one is picked on the status page.
    None,
    /// One request in twenty takes 300 us longer.
    TailSpike,
    /// Every packet is lost.
    DeadLink,
    /// New firmware, under which atomics wait for WRITEs and pieces land out of order.
    AdaptiveRouting,
    /// New firmware, under which every request takes 10 us longer and still meets its deadline.
    SlowNode,
    /// With --nodes, the paths of a whole zone have the tail spike.
    LateZone,
    /// While large WRITEs load a port, one small request in five waits 2 ms. With --nodes, `probe --load` shows it.
    Congestion,
}

impl InjectedFault {
    pub(crate) fn applied_to(self, usual: Impairments) -> Impairments {
        match self {
            Self::None => usual,
            Self::SlowNode => Impairments {
                delay: usual.delay + Duration::from_micros(10),
                firmware: Some("emulated-slow".into()),
                ..usual
            },
            Self::TailSpike | Self::LateZone => {
                Impairments { tail_share: 0.05, tail: Duration::from_micros(300), ..usual }
            }
            Self::Congestion => Impairments { tail_under_load: Duration::from_millis(2), ..usual },
            Self::DeadLink => Impairments { loss: 1.0, ..usual },
            Self::AdaptiveRouting => {
                let firmware = Some("emulated-adaptive-routing".into());
                Impairments { stall_atomics: true, reorder: true, firmware, ..usual }
            }
        }
    }
}

/// The fault that is in force, and those that a demo offers.
#[derive(Clone, Debug, Serialize, TS)]
pub struct InjectorState {
    pub fault: InjectedFault,
    /// The faults that the demo's probes would show.
    pub faults: Vec<InjectedFault>,
}

/// Switches a demo's emulated NIC from one fault to another.
#[derive(Clone)]
pub struct Injector(Arc<Mutex<InjectorState>>);

impl Injector {
    /// Offers the faults that the probes of `node` would show.
    pub fn new(node: &Node) -> Self {
        let mut faults = vec![InjectedFault::None, InjectedFault::TailSpike, InjectedFault::DeadLink];
        // The probes that show these faults come together.
        if node.config().probes.iter().any(|probe| probe.op.is_atomic()) {
            faults.extend([InjectedFault::SlowNode, InjectedFault::AdaptiveRouting, InjectedFault::Congestion]);
        }
        Self(Arc::new(Mutex::new(InjectorState { fault: InjectedFault::None, faults })))
    }

    pub fn state(&self) -> InjectorState {
        lock(&self.0).clone()
    }

    /// Injects `fault`, and ends the one that was in force.
    pub fn inject(&self, node: &Node, fault: InjectedFault) {
        node.hardware().emulated.set(&fault.applied_to(node.config().emulated.clone()));
        let old = std::mem::replace(&mut lock(&self.0).fault, fault);
        if old != fault {
            let (time, message) = (Moment::now().unix_seconds(), format!("injected fault {old} to {fault}"));
            node.note(Event::new(EventKind::Change, About::Demo, message, time));
        }
    }
}
