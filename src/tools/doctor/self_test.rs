//! Tries every engine on every port, with the daemon's own code.

use std::collections::BTreeSet;

use strum::IntoEnumIterator;

use super::report::{Check, Status};
use crate::base::error::Invalid;
use crate::base::units::Seconds;
use crate::config::Config;
use crate::config::choice::Choice;
use crate::daemon::port::desired_state::PortHardware;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::state::pauses::Pauses;
use crate::engine::kinds::Engine;
use crate::engine::self_test::self_test;
use crate::rdma::nic::Nic;

/// One check for each engine on each port. A host with no port tries the emulated NIC, which
/// still proves the GPU.
pub fn run(hardware: &Hardware, config: &Config) -> Result<Vec<Check>, Invalid> {
    let pauses = Pauses::load(config.state_dir.as_deref())?;
    let mut ports = hardware.ports(&config.rdma, &BTreeSet::new());
    if ports.is_empty() {
        ports.insert(hardware.emulated.name());
    }
    let mut checks = Vec::new();
    for name in ports {
        let port_hardware =
            PortHardware { hardware: hardware.clone(), nic: hardware.nic(&name, config.rdma.gid_index) };
        // Each engine is kept while the next is built, so that one CUDA context serves them all.
        let mut _last = None;
        for engine in Engine::iter() {
            let mut config = config.clone();
            config.gpu.engine = Choice(Some(engine));
            if engine != Engine::Gpu {
                config.gpu.queues = Choice(None);
            }
            let tried = port_hardware
                .build_once(&config, &pauses)
                .and_then(|built| Ok((self_test(&built.port_engine, config.rdma.path(0))?, built)));
            let id = format!("selftest/{name}/{engine}");
            checks.push(match tried {
                Ok((rtt, built)) => {
                    let (it, rtt) = (&built.environment, Seconds(rtt.as_secs_f64()));
                    let mut detail = format!(
                        "{} with {} memory and {} queues: {rtt} round trip at best, in {} loopback",
                        it.engine, it.memory, it.queues, it.fabric
                    );
                    detail.extend(built.steps.iter().map(|step| format!("\nnot {}: {}", step.name, step.cause)));
                    _last = Some(built);
                    Check { id, status: Status::Pass, detail, fix: String::new() }
                }
                Err(fault) => {
                    let status = if engine == Engine::Cpu { Status::Fail } else { Status::Warn };
                    let fix = "mend the cause above, and what the other checks have found";
                    Check { id, status, detail: fault.message, fix: fix.into() }
                }
            });
        }
    }
    Ok(checks)
}
