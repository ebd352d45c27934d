//! A GPU and a ConnectX that fail on request. Underneath are the CPU and the emulated NIC.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rdmapulse::fault::{ErrorKind, Result};
use rdmapulse::gpu::inventory::{GpuInfo, Inventory};
use rdmapulse::gpu::lane::Lane;
use rdmapulse::gpu::on_cpu::OnCpu;
use rdmapulse::gpu::{Driver, Gpu, Mapped};
use rdmapulse::memory::Span;
use rdmapulse::mlx5::Queues;
use rdmapulse::nic::emulated::Emulated;
use rdmapulse::nic::ordering::NicOrdering;
use rdmapulse::nic::port::{Path, PortInfo, PortName, Route};
use rdmapulse::nic::request::{Received, Request, Segment};
use rdmapulse::nic::status::{Completion, Failure};
use rdmapulse::nic::{Access, Address, Keys, Memory, Needs, Nic, Poster, QueuePair};
use rdmapulse::ping::trace::Stall;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    NotMlx5,
    DoorbellUnmappable,
    /// It maps, and stores to it go nowhere.
    DoorbellLost,
    /// A store to it ruins the context.
    DoorbellFaults,
    NoPinning,
    NoExport,
    NoDmaBuf,
    NoPeermem,
    /// GPU memory registers, and the NIC cannot read it.
    Acs,
    LaunchFails,
    DeadNic,
}

#[derive(Clone, Default)]
pub struct Flaws(pub HashSet<Flaw>);

impl Flaws {
    fn refuse(&self, flaw: Flaw, kind: ErrorKind) -> Result<()> {
        if self.0.contains(&flaw) { Err(kind.because(format!("{flaw:?}"))) } else { Ok(()) }
    }
}

pub struct FakeGpu {
    flaws: Flaws,
    pub broken: AtomicBool,
}

// SAFETY: every address is of a span of this process, which its owner holds.
unsafe impl Gpu for FakeGpu {
    fn map(&self, span: &Span, io: bool) -> Result<Mapped> {
        self.flaws.refuse(if io { Flaw::DoorbellUnmappable } else { Flaw::NoPinning }, ErrorKind::Cuda)?;
        self.broken.fetch_or(io && self.flaws.0.contains(&Flaw::DoorbellFaults), Relaxed);
        let lost = io && self.flaws.0.contains(&Flaw::DoorbellLost);
        OnCpu.map(&if lost { Span::private(8)? } else { span.clone() }, io)
    }

    fn allocate(&self, contents: &[u8], dma_buf: bool) -> Result<Memory> {
        let export =
            || self.flaws.refuse(Flaw::NoExport, ErrorKind::Cuda).map(|()| tempfile::tempfile().unwrap().into());
        let len = contents.len();
        let span = Emulated::default().allocate(len)?.filled(contents);
        Ok(Memory::Gpu {
            address: span.address(),
            len,
            dma_buf: dma_buf.then(export).transpose()?,
            owner: Arc::new(span),
        })
    }

    fn run(&self, lanes: &mut [Lane], limit: Duration) -> Result<()> {
        self.flaws.refuse(Flaw::LaunchFails, ErrorKind::Cuda)?;
        if self.is_broken() { Err(ErrorKind::Cuda.because("sticky")) } else { OnCpu.run(lanes, limit) }
    }

    fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    fn is_cpu(&self) -> bool {
        true
    }
}

pub struct FakeDriver {
    flaws: Flaws,
    pub inventory: Mutex<Inventory>,
    /// Every context that was ever made.
    pub contexts: Mutex<Vec<Weak<FakeGpu>>>,
}

impl FakeDriver {
    pub fn new(flaws: Flaws) -> Self {
        Self { flaws, inventory: OnCpu.inventory().unwrap().into(), contexts: Mutex::default() }
    }

    pub fn held(&self) -> Option<Arc<FakeGpu>> {
        self.contexts.lock().unwrap().iter().find_map(Weak::upgrade)
    }
}

impl Driver for FakeDriver {
    fn inventory(&self) -> Result<Inventory> {
        Ok(self.inventory.lock().unwrap().clone())
    }

    fn open(&self, _: &GpuInfo) -> Result<Arc<dyn Gpu>> {
        let context = Arc::new(FakeGpu { flaws: self.flaws.clone(), broken: false.into() });
        self.contexts.lock().unwrap().push(Arc::downgrade(&context));
        Ok(context)
    }
}

pub struct FakeNic(pub Flaws, pub Emulated);

impl Nic for FakeNic {
    fn name(&self) -> PortName {
        self.1.name()
    }

    fn describe(&self) -> Result<PortInfo> {
        self.1.describe()
    }

    fn open(&self, needs: &Needs) -> Result<Box<dyn QueuePair>> {
        self.0.refuse(Flaw::DeadNic, ErrorKind::Device)?;
        if needs.poster == Poster::Kernel {
            self.0.refuse(Flaw::NotMlx5, ErrorKind::Device)?;
        }
        Ok(Box::new(FakeQp(self.0.clone(), self.1.open(needs)?)))
    }

    fn allocate(&self, len: usize) -> Result<Span> {
        self.1.allocate(len)
    }
}

struct FakeQp(Flaws, Box<dyn QueuePair>);

impl QueuePair for FakeQp {
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys> {
        let Memory::Gpu { dma_buf, owner, .. } = memory else { return self.1.register(memory, access) };
        self.0.refuse(if dma_buf.is_some() { Flaw::NoDmaBuf } else { Flaw::NoPeermem }, ErrorKind::Device)?;
        let keys = self.1.register(Memory::Host(owner.downcast_ref::<Span>().unwrap().clone()), access)?;
        Ok(Keys { lkey: keys.lkey ^ u32::from(self.0.0.contains(&Flaw::Acs)), ..keys })
    }

    fn queues(&mut self) -> Result<Queues> {
        Ok(Queues { doorbell_is_io: true, ..self.1.queues()? })
    }

    fn address(&self) -> Address {
        self.1.address()
    }

    fn connect(&mut self, peer: &Address, route: &Route, path: &Path) -> Result<()> {
        self.1.connect(peer, route, path)
    }

    fn stage(&mut self, index: usize, request: &Request<'_>) -> Result<()> {
        self.1.stage(index, request)
    }

    fn ring(&mut self, count: usize) -> Result<()> {
        self.1.ring(count)
    }

    fn post_receive(&mut self, id: u32, into: Segment) -> Result<()> {
        self.1.post_receive(id, into)
    }

    fn poll_receive(&mut self) -> Option<std::result::Result<Received, Failure>> {
        self.1.poll_receive()
    }

    fn ordering(&self) -> NicOrdering {
        self.1.ordering()
    }

    fn poll(&mut self) -> Option<Completion> {
        self.1.poll()
    }

    fn needs_steps(&self) -> bool {
        true
    }

    fn step(&mut self, now_ns: u64) {
        self.1.step(now_ns);
    }

    fn take_stalls(&mut self, into: &mut Vec<Stall>) {
        self.1.take_stalls(into);
    }
}
