//! Finds the best engine and memory that really work on a port.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde::Serialize;
use strum::IntoEnumIterator;

use super::loopback::self_test;
use super::rig::{Kernel, Rig};
use super::{Engine, Registration};
use crate::fault::{ErrorKind, Fault, Result, lock};
use crate::nic::port::Path;

/// Something better that was tried, and why it is not used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepDown {
    /// An engine or a kind of memory registration.
    pub rung: String,
    /// The cause and the fix.
    pub cause: Fault,
}

/// Each run of steps that have one cause: their rungs with commas between, and that cause.
pub fn by_cause(steps: &[StepDown]) -> impl Iterator<Item = (String, &Fault)> {
    steps.chunk_by(|a, b| a.cause == b.cause).map(|same| {
        let rungs: Vec<_> = same.iter().map(|step| step.rung.as_str()).collect();
        (rungs.join(", "), &same[0].cause)
    })
}

/// What to try. `None` is each in turn; what is named is the only choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wish {
    /// The engine.
    pub engine: Option<Engine>,
    /// The memory of a GPU engine.
    pub memory: Option<Registration>,
}

/// Goes down the ladder from `base`, a `cpu` rig. `open` gives the GPU, or says why there is
/// none. A rung counts only after a self-test, and one that faults the context joins `barred`.
pub fn climb(
    base: &Rig,
    open: &dyn Fn() -> Result<Kernel>,
    barred: &Mutex<BTreeSet<String>>,
    wish: Wish,
    path: Path,
) -> Result<(Rig, Vec<StepDown>)> {
    let prove = |rig: &Rig| if rig.nic.needs_self_test() { self_test(rig, path).map(drop) } else { Ok(()) };
    let mut steps = Vec::new();
    let mut held: Option<Result<Kernel>> = None;
    let mut attempt = |engine: Engine, memory: Registration| {
        let rung = if memory == Registration::Host { engine.to_string() } else { memory.to_string() };
        if lock(barred).contains(&rung) {
            return Err(ErrorKind::Cuda
                .because("its self-test made the GPU fault; see dmesg, and restart rdmapulse to try again"));
        }
        // A rung that faults the context must not take the lower ones with it.
        held.take_if(|held| held.as_ref().is_ok_and(|kernel| kernel.attachment.gpu.is_broken()));
        let mut kernel = held.get_or_insert_with(open).clone()?;
        (kernel.attachment.engine, kernel.attachment.memory) = (engine, memory);
        let rig = Rig { kernel: Some(kernel), ..base.clone() };
        let was_sound = !rig.is_broken();
        let tested = prove(&rig);
        lock(barred).extend((was_sound && rig.is_broken()).then_some(rung));
        tested.map(|()| rig)
    };
    for engine in Engine::iter().filter(|&engine| engine != Engine::Cpu && wish.engine.is_none_or(|it| it == engine)) {
        // Host memory first, so that a failure is pinned on the engine or the memory, not on both.
        let mut result = attempt(engine, wish.memory.unwrap_or(Registration::Host));
        if result.is_ok() && wish.memory.is_none() {
            drop(result);
            let mut better = |memory: Registration| {
                attempt(engine, memory).map_err(|cause| steps.push(StepDown { rung: memory.to_string(), cause })).ok()
            };
            let best = better(Registration::DmaBuf).or_else(|| better(Registration::Peermem));
            result = best.map_or_else(|| attempt(engine, Registration::Host), Ok);
        }
        match result {
            Ok(rig) => return Ok((rig, steps)),
            Err(cause) if wish.engine.is_some() => return Err(cause),
            Err(cause) => steps.push(StepDown { rung: engine.to_string(), cause }),
        }
        // Memory is tried again with the next engine.
        steps.retain(|step| Engine::iter().any(|engine| engine.to_string() == step.rung));
    }
    drop(held);
    prove(base).map(|()| (base.clone(), steps))
}
