//! The requests of each operation. `kernels/requests.h` is the kernel's counterpart.

use std::sync::atomic::Ordering::Release;

use super::queue_pair::CpuQueuePair;
use crate::engine::message::{COUNTER_OFFSET, DISCARD_OFFSET, MESSAGE_OFFSET, NO_RESULT, Tag};
use crate::measure::ping::plan::Plan;
use crate::measure::ping::spec::Op;
use crate::rdma::needs::MAX_INLINE;
use crate::rdma::request::{Payload, Request, Segment, Verb};

impl CpuQueuePair {
    /// The offset of `slot` from the first slot, in either buffer.
    #[inline]
    pub(super) fn offset_of(&self, slot: u32) -> usize {
        slot as usize * self.buffers.slot_stride as usize
    }

    fn in_landing(&self, offset: usize, len: u32) -> Segment {
        Segment { iova: self.buffers.landing_iova + offset as u64, len, lkey: self.buffers.landing_lkey }
    }

    #[inline]
    fn stage(&mut self, index: u32, verb: Verb, offset: usize, payload: Payload<'_>) {
        let remote = self.buffers.remote.wrapping_add(offset as u64);
        let staged = self.qp.stage(index as usize, &Request { verb, remote, rkey: self.buffers.rkey, payload });
        self.note(staged);
    }

    #[inline]
    pub(crate) fn ring(&mut self, requests: u32) {
        if self.failure.is_none() {
            let posted = self.qp.ring(requests as usize);
            self.outstanding += u32::from(posted.is_ok());
            self.note(posted);
        }
    }

    pub(super) fn post_word(&mut self, word: u64) {
        self.stage(0, Verb::Write, 0, Payload::Inline(&word.to_ne_bytes()));
        self.ring(1);
    }

    /// Writes a part of the landing buffer to the same part of the peer's.
    pub(super) fn post_landing(&mut self, offset: usize, len: u32) {
        self.stage(0, Verb::Write, offset, Payload::Registered(self.in_landing(offset, len)));
        self.ring(1);
    }

    /// Posts the receive of one slot, with the slot's number as its id.
    pub(super) fn post_receive_slot(&mut self, plan: &Plan, slot: u32) {
        let posted = self.qp.post_receive(slot, self.in_landing(MESSAGE_OFFSET + self.offset_of(slot), plan.size));
        self.note(posted);
    }

    /// Writes the messages of one ping, and stages its requests.
    #[inline]
    pub(crate) fn stage_ping(&mut self, plan: &Plan, tags: &[Tag], ping: u32) {
        let (op, mut inline) = (plan.op(), [0; MAX_INLINE as usize]);
        for message in 0..plan.batch {
            let (seq, index) = (plan.seq_of(ping).wrapping_add(message.into()), message * op.requests());
            let offset = self.offset_of(plan.slot_of(ping) + message);
            let result = Payload::Registered(self.in_landing(MESSAGE_OFFSET + offset, plan.size));
            let verb = match op {
                Op::Write | Op::WriteFetchAdd => Verb::Write,
                Op::WriteImm => Verb::WriteImm(seq as u32),
                Op::Send => Verb::Send,
                Op::Read => {
                    tags.iter().for_each(|tag| tag.write(&self.landing, MESSAGE_OFFSET + offset, 0));
                    self.stage(index, Verb::Read, MESSAGE_OFFSET, result);
                    continue;
                }
                Op::FetchAdd => {
                    self.landing.u64(MESSAGE_OFFSET + offset).store(NO_RESULT, Release);
                    self.stage(index, Verb::FetchAdd(1), COUNTER_OFFSET, result);
                    continue;
                }
            };
            tags.iter().for_each(|tag| tag.write(&self.source, offset, seq));
            let payload = if plan.inlined != 0 {
                self.source.read_bytes(offset, &mut inline[..plan.size as usize]);
                Payload::Inline(&inline[..plan.size as usize])
            } else {
                Payload::Registered(Segment {
                    iova: self.buffers.source_iova + offset as u64,
                    len: plan.size,
                    lkey: self.buffers.lkey,
                })
            };
            self.stage(index, verb, MESSAGE_OFFSET + offset, payload);
            if op == Op::WriteFetchAdd {
                self.stage(
                    index + 1,
                    Verb::FetchAdd(1),
                    COUNTER_OFFSET,
                    Payload::Registered(self.in_landing(DISCARD_OFFSET, 8)),
                );
            }
        }
    }
}
