//! A queue pair and its buffers, as the `cpu` engine uses them.

use crate::base::clock::now_ns;
use crate::base::error::{Fault, Result};
use crate::engine::buffers::BufferLayout;
use crate::engine::drain::SendQueue;
use crate::measure::ping::completion_timer::CompletionTimer;
use crate::measure::ping::plan::{Buffers, Plan};
use crate::measure::ping::trace::Stall;
use crate::rdma::memory::Span;
use crate::rdma::needs::Poster;
use crate::rdma::nic::{Access, Keys, Memory, Nic, QueuePair};
use crate::rdma::request::Received;

pub struct CpuQueuePair {
    pub(crate) qp: Box<dyn QueuePair>,
    pub(crate) buffers: Buffers,
    pub(crate) landing: Span,
    pub(super) source: Span,
    /// Doorbells whose last request has not completed.
    pub(crate) outstanding: u32,
    /// The receives of the ping that is arriving.
    pub(super) inbox: Vec<Received>,
    /// The number of messages sent as an initiator, which is also the sum that its atomics have added.
    pub(super) added: u64,
    /// The first failure. Any later ones are only flushes.
    pub(crate) failure: Option<Fault>,
    pub(super) timer: CompletionTimer,
}

impl CpuQueuePair {
    /// Makes a queue pair on `nic`. Returns the keys to its landing buffer too.
    pub fn open(nic: &dyn Nic, layout: &BufferLayout) -> Result<(Self, Keys)> {
        let mut qp = nic.open(&layout.needs(Poster::Driver, false))?;
        let (landing, source) = (layout.landing(), layout.source());
        let (landing, source) =
            (nic.allocate(landing.len())?.filled(&landing), Span::private(source.len())?.filled(&source));
        let landing_keys = qp.register(Memory::Host(landing.clone()), Access::Landing)?;
        let source_keys = qp.register(Memory::Host(source.clone()), Access::Source)?;
        let buffers = layout.buffers((landing.address(), landing_keys), (source.address(), source_keys));
        let inbox = Vec::with_capacity(layout.plan.batch as usize);
        let (failure, timer) = Default::default();
        Ok((Self { qp, buffers, landing, source, outstanding: 0, inbox, added: 0, failure, timer }, landing_keys))
    }

    /// Keeps the error, if it is the first.
    #[inline]
    pub(crate) fn note(&mut self, result: Result<()>) {
        if let Err(fault) = result {
            self.failure.get_or_insert(fault);
        }
    }

    /// Takes completed receives until the inbox holds `count`, and returns whether it does.
    #[inline]
    pub(super) fn receive(&mut self, count: u32) -> bool {
        while self.inbox.len() < count as usize {
            match self.qp.poll_receive() {
                Some(Ok(received)) => self.inbox.push(received),
                Some(Err(failure)) => {
                    // A failed request flushes the receives too, and its own completion has the cause.
                    self.reap();
                    self.note(Err(failure.into()));
                    return false;
                }
                None => return false,
            }
        }
        true
    }

    /// Reposts the receives in the inbox, and clears it.
    pub(super) fn empty_inbox(&mut self, plan: &Plan) {
        (0..self.inbox.len()).for_each(|place| self.post_receive_slot(plan, self.inbox[place].id % (2 * plan.batch)));
        self.inbox.clear();
    }

    #[inline]
    pub(crate) fn reap(&mut self) {
        while self.outstanding > 0
            && let Some(completion) = self.qp.poll()
        {
            self.outstanding -= 1;
            self.note(completion.map_err(Fault::from));
        }
    }
}

impl SendQueue for CpuQueuePair {
    fn offer(&mut self, plan: &Plan) {
        (0..2 * plan.batch).filter(|_| plan.op().is_received()).for_each(|slot| self.post_receive_slot(plan, slot));
    }

    fn post_write(&mut self, offset: usize, len: u32) {
        self.post_landing(offset, len);
    }

    fn outstanding(&mut self) -> Result<u32> {
        self.qp.step(now_ns());
        self.reap();
        self.failure.clone().map_or(Ok(self.outstanding), Err)
    }

    fn timer(&mut self) -> &mut CompletionTimer {
        &mut self.timer
    }

    fn is_stepped(&self) -> bool {
        self.qp.needs_steps()
    }

    fn take_stalls(&mut self, into: &mut Vec<Stall>) {
        self.qp.take_stalls(into);
    }
}
