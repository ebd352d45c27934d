//! Where in a demo's fleet each fault strikes.

use std::sync::{Arc, Mutex};

use super::injection::InjectedFault;
use crate::base::sync::lock;
use crate::daemon::node::Node;

#[derive(Clone)]
pub struct FleetInjector {
    nodes: Arc<[Arc<Node>]>,
    in_force: Arc<Mutex<InjectedFault>>,
}

impl FleetInjector {
    /// Each node must have an emulated NIC of its own, with two ports.
    pub fn new(nodes: &[Arc<Node>]) -> Self {
        Self { nodes: nodes.into(), in_force: Arc::new(Mutex::new(InjectedFault::None)) }
    }

    /// Whether a fleet's one probe would show it.
    pub fn offers(fault: InjectedFault) -> bool {
        fault != InjectedFault::AdaptiveRouting
    }

    pub fn in_force(&self) -> InjectedFault {
        *lock(&self.in_force)
    }

    /// Ends the fault that was in force, and injects `fault`: into the second node's second port, into that whole
    /// node, or into the last zone.
    pub fn inject(&self, fault: InjectedFault) {
        *lock(&self.in_force) = fault;
        let last_zone = self.nodes.last().map(|node| node.config().zone.clone());
        for (index, node) in self.nodes.iter().enumerate() {
            let (nic, config) = (&node.hardware().emulated, node.config());
            let faulty = fault.applied_to(config.emulated.clone());
            nic.set(&config.emulated);
            match fault {
                InjectedFault::LateZone if Some(&config.zone) == last_zone.as_ref() => nic.set(&faulty),
                InjectedFault::SlowNode if index == 1 => nic.set(&faulty),
                InjectedFault::TailSpike | InjectedFault::DeadLink | InjectedFault::Congestion if index == 1 => {
                    nic.port(2).set_own(&faulty)
                }
                _ => {}
            }
        }
    }
}
