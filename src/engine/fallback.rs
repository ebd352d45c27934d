//! Finds the best engine, queues and memory that really work on a port.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use ts_rs::TS;

use super::gpu::queue_pair::Attachment;
use super::kinds::{Engine, QueueMemory, Registration};
use super::port_engine::{KernelSetup, PortEngine};
use super::self_test::self_test;
use crate::base::error::{ErrorKind, Fault, Result};
use crate::base::sync::lock;
use crate::rdma::route::Path;

/// The name under which queues in GPU memory are reported and barred.
const GPU_QUEUES: &str = "gpu-queues";

/// Something better that was tried, and why it is not used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Fallback {
    /// An engine, `gpu-queues`, or a kind of memory registration.
    #[serde(rename = "rung")]
    pub name: String,
    /// The cause and the fix.
    pub cause: Fault,
}

/// Groups consecutive fallbacks that have the same cause. Yields their names, joined by commas, with that cause.
pub fn by_cause(fallbacks: &[Fallback]) -> impl Iterator<Item = (String, &Fault)> {
    fallbacks.chunk_by(|a, b| a.cause == b.cause).map(|same| {
        let names: Vec<_> = same.iter().map(|fallback| fallback.name.as_str()).collect();
        (names.join(", "), &same[0].cause)
    })
}

/// What the config asks for. A value is the only one that is tried; with `None`, each is tried from the best down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EngineChoice {
    pub engine: Option<Engine>,
    /// The memory of a GPU engine.
    pub memory: Option<Registration>,
    /// Where the queues of a GPU engine are.
    pub queues: Option<QueueMemory>,
}

/// One combination of engine, queue memory and buffer memory to try.
#[derive(Clone, Copy)]
struct Candidate {
    engine: Engine,
    queues: QueueMemory,
    memory: Registration,
}

/// The state of one call of [`select_engine`].
struct Search<'a> {
    base: &'a PortEngine,
    open: &'a dyn Fn() -> Result<KernelSetup>,
    barred: &'a Mutex<BTreeSet<String>>,
    choice: EngineChoice,
    path: Path,
    /// The GPU, or why there is none, once it has been asked for.
    opened: Option<Result<KernelSetup>>,
}

impl Search<'_> {
    fn verify(&self, port_engine: &PortEngine) -> Result<()> {
        if port_engine.nic.needs_self_test() { self_test(port_engine, self.path).map(drop) } else { Ok(()) }
    }

    fn build(&mut self, Candidate { engine, queues, memory }: Candidate) -> Result<PortEngine> {
        // A candidate that breaks the context must not make the later candidates fail too.
        self.opened.take_if(|opened| opened.as_ref().is_ok_and(|kernel| kernel.attachment.gpu.is_broken()));
        let mut kernel = self.opened.get_or_insert_with(self.open).clone()?;
        kernel.attachment = Attachment { engine, queues, memory, ..kernel.attachment };
        Ok(PortEngine { kernel: Some(kernel), ..self.base.clone() })
    }

    fn is_barred(&self, name: &str) -> bool {
        lock(self.barred).contains(name)
    }

    /// Tests a candidate in which only `name` is new, so that `name` is to blame if the context breaks.
    fn attempt(&mut self, name: &str, candidate: Candidate) -> Result<()> {
        if self.is_barred(name) {
            return Err(ErrorKind::Cuda.because(format!(
                "the self-test of {name} made the GPU fault; see dmesg, and restart rdmapulse to try again"
            )));
        }
        let port_engine = self.build(candidate)?;
        let was_healthy = !port_engine.is_broken();
        let tested = self.verify(&port_engine);
        lock(self.barred).extend((was_healthy && port_engine.is_broken()).then(|| name.into()));
        tested
    }

    /// The best place for the queues of `engine`, with the buffers in host memory.
    fn choose_queues(&mut self, engine: Engine, fallbacks: &mut Vec<Fallback>) -> Result<Candidate> {
        let must_be_on_gpu = self.choice.queues == Some(QueueMemory::Gpu);
        if must_be_on_gpu && engine != Engine::Gpu {
            return Err(
                ErrorKind::Device.because("gpu.queues is \"gpu\", and only the gpu engine has its queues there")
            );
        }
        let plain = Candidate { engine, queues: QueueMemory::Host, memory: Registration::Host };
        let tested = self.attempt(&engine.to_string(), plain).map(|()| plain);
        if engine != Engine::Gpu || self.choice.queues == Some(QueueMemory::Host) || self.is_barred(&engine.to_string())
        {
            return tested;
        }
        // These queues have a doorbell page of another kind, so they may work where the driver's did not.
        let on_gpu = Candidate { queues: QueueMemory::Gpu, ..plain };
        match self.attempt(GPU_QUEUES, on_gpu) {
            Ok(()) => Ok(on_gpu),
            Err(cause) if must_be_on_gpu => Err(cause),
            Err(cause) => tested.inspect(|_| fallbacks.push(Fallback { name: GPU_QUEUES.into(), cause })),
        }
    }

    /// The best place for the buffers of `working`, which has passed with them in host memory.
    fn choose_memory(&mut self, working: Candidate, fallbacks: &mut Vec<Fallback>) -> Result<Candidate> {
        let is_offered = |memory: &Registration| match self.choice.memory {
            Some(named) => *memory == named,
            None => *memory != Registration::DataDirect || self.base.nic.data_direct().is_some(),
        };
        let offered: Vec<_> =
            Registration::iter().filter(|&memory| memory != Registration::Host).filter(is_offered).collect();
        for memory in offered {
            let (name, candidate) = (memory.to_string(), Candidate { memory, ..working });
            match self.attempt(&name, candidate) {
                Ok(()) => return Ok(candidate),
                Err(cause) if self.choice.memory.is_some() => return Err(cause),
                Err(cause) => fallbacks.push(Fallback { name, cause }),
            }
        }
        Ok(working)
    }

    /// The best working setup of `engine`, and the better queues and memory that failed.
    fn best_of(&mut self, engine: Engine) -> Result<(PortEngine, Vec<Fallback>)> {
        let mut fallbacks = Vec::new();
        let working = self.choose_queues(engine, &mut fallbacks)?;
        let best = self.choose_memory(working, &mut fallbacks)?;
        Ok((self.build(best)?, fallbacks))
    }
}

/// Tries the GPU engines from the best down, and falls back to `base`, which has the `cpu` engine. `open` gives the
/// GPU, or says why there is none. A candidate is used only after a self-test, and one that breaks the context is added
/// to `barred`.
pub fn select_engine(
    base: &PortEngine,
    open: &dyn Fn() -> Result<KernelSetup>,
    barred: &Mutex<BTreeSet<String>>,
    choice: EngineChoice,
    path: Path,
) -> Result<(PortEngine, Vec<Fallback>)> {
    let mut search = Search { base, open, barred, choice, path, opened: None };
    let mut fallbacks = Vec::new();
    for engine in Engine::iter().filter(|&engine| engine != Engine::Cpu && choice.engine.is_none_or(|it| it == engine))
    {
        match search.best_of(engine) {
            Ok((port_engine, within)) => return Ok((port_engine, [fallbacks, within].concat())),
            Err(cause) if choice.engine.is_some() => return Err(cause),
            Err(cause) => fallbacks.push(Fallback { name: engine.to_string(), cause }),
        }
    }
    search.opened = None;
    search.verify(base).map(|()| (base.clone(), fallbacks))
}
