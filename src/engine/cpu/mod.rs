//! The `cpu` engine: a CPU thread posts through the driver, as perftest does.

mod burst;

use super::{Shape, Wire};
use crate::clock::now_ns;
use crate::fault::{Fault, Result};
use crate::memory::Span;
use crate::nic::{Access, Keys, Memory, Nic, Payload, Poster, QueuePair, Write};
use crate::ping::plan::{Buffers, Plan};
use crate::ping::trace::{Stall, Trace};

/// One queue pair and its buffers.
pub struct CpuEnd {
    pub(super) qp: Box<dyn QueuePair>,
    pub(super) buffers: Buffers,
    landing: Span,
    source: Span,
    outstanding: u32,
    /// The first failure. Those behind it are flushes.
    failure: Option<Fault>,
}

impl CpuEnd {
    /// Makes a queue pair on `nic`. Returns the keys to its landing buffer too.
    pub fn open(nic: &dyn Nic, shape: &Shape) -> Result<(Self, Keys)> {
        let mut qp = nic.open(Poster::Driver, shape.inline)?;
        let (landing, source) = (nic.allocate(shape.landing_bytes())?, Span::private(shape.source_bytes())?);
        let landing_keys = qp.register(Memory::Host(landing.clone()), Access::Landing)?;
        let source_keys = qp.register(Memory::Host(source.clone()), Access::Source)?;
        let buffers = shape.buffers(landing.address(), source.address(), source_keys);
        Ok((Self { qp, buffers, landing, source, outstanding: 0, failure: None }, landing_keys))
    }

    /// Runs one end of a burst on this thread, now.
    pub fn run(&mut self, plan: &Plan) -> Trace {
        burst::run(self, plan)
    }

    #[inline]
    fn post(&mut self, offset: usize, payload: Payload<'_>) {
        let remote = self.buffers.remote.wrapping_add(offset as u64);
        match self.qp.post(&Write { remote, rkey: self.buffers.rkey, payload }) {
            Ok(()) => self.outstanding += 1,
            Err(fault) => drop(self.failure.get_or_insert(fault)),
        }
    }

    fn post_word(&mut self, word: u64) {
        self.post(0, Payload::Inline(&word.to_ne_bytes()));
    }

    #[inline]
    fn reap(&mut self) {
        while self.outstanding > 0
            && let Some(completion) = self.qp.poll()
        {
            self.outstanding -= 1;
            if let Err(failure) = completion {
                self.failure.get_or_insert_with(|| failure.into());
            }
        }
    }
}

impl Wire for CpuEnd {
    fn knock(&mut self) {
        self.post_word(0);
    }

    fn drained(&mut self) -> Result<bool> {
        self.qp.step(now_ns());
        self.reap();
        self.failure.clone().map_or(Ok(self.outstanding == 0), Err)
    }

    fn is_stepped(&self) -> bool {
        self.qp.needs_steps()
    }

    fn take_stalls(&mut self, into: &mut Vec<Stall>) {
        self.qp.take_stalls(into);
    }
}
