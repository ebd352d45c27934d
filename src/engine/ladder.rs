//! Finds the best engine and memory that really work on a port.

use serde::Serialize;
use strum::IntoEnumIterator;

use super::loopback::self_test;
use super::rig::{Kernel, Rig};
use super::{Engine, Registration};
use crate::fault::{Fault, Result};
use crate::nic::port::Path;

/// Something better that was tried, and why it is not used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepDown {
    /// An engine or a kind of memory registration.
    pub rung: String,
    /// The cause and the fix.
    pub cause: Fault,
}

/// What to try. `None` is each in turn; what is named is the only choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wish {
    /// The engine.
    pub engine: Option<Engine>,
    /// The memory of a GPU engine.
    pub memory: Option<Registration>,
}

/// Goes down the ladder from `base`, a `cpu` rig. `kernel` is the GPU or why there is none,
/// unless none is wanted. A rung counts only after a self-test.
pub fn climb(base: &Rig, kernel: Option<Result<Kernel>>, wish: Wish, path: Path) -> Result<(Rig, Vec<StepDown>)> {
    let mut steps = Vec::new();
    let on_cpu = |steps| self_test(base, path).map(|_| (base.clone(), steps));
    let Some(kernel) = kernel else { return on_cpu(steps) };
    let attempt = |engine, memory| {
        let mut kernel = kernel.clone()?;
        (kernel.attachment.engine, kernel.attachment.memory) = (engine, memory);
        let rig = Rig { kernel: Some(kernel), ..base.clone() };
        self_test(&rig, path).map(|_| rig)
    };
    for engine in Engine::iter().filter(|&engine| engine != Engine::Cpu && wish.engine.is_none_or(|it| it == engine)) {
        // Host memory first, so that a failure is pinned on the engine or the memory, not on both.
        let plain = match attempt(engine, wish.memory.unwrap_or(Registration::Host)) {
            Ok(rig) => rig,
            Err(cause) if wish.engine.is_some() => return Err(cause),
            Err(cause) => {
                steps.push(StepDown { rung: engine.to_string(), cause });
                continue;
            }
        };
        for memory in [Registration::DmaBuf, Registration::Peermem].into_iter().filter(|_| wish.memory.is_none()) {
            match attempt(engine, memory) {
                Ok(rig) => return Ok((rig, steps)),
                Err(cause) => steps.push(StepDown { rung: memory.to_string(), cause }),
            }
        }
        return Ok((plain, steps));
    }
    drop(kernel);
    on_cpu(steps)
}
