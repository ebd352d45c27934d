//! Plays the ConnectX for a ring in plain memory: posts its WQEs on any queue pair, and
//! writes the completions back as CQEs. It is the judge of the kernel's bytes too.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::stalls::StallLog;
use super::{BLOCK_BYTES, CQE_BYTES, Doorbell, Queues, SEND_RECORD_OFFSET, wqe};
use crate::clock::now_ns;
use crate::fault::ErrorKind;
use crate::nic::QueuePair;
use crate::nic::status::Completion;

const REQUEST_DONE: u32 = 0;
const REQUEST_FAILED: u32 = 13;

/// The consumer of one ring. It owns no thread.
pub struct Proxy {
    queues: Queues,
    consumed: u16,
    /// The doorbell as last seen. The record must have caught up with it before the next.
    rung: u16,
    in_flight: VecDeque<u16>,
    written: u32,
    dead: bool,
    /// This thread's absences.
    pub stalls: StallLog,
}

impl Proxy {
    /// For a fresh ring.
    pub fn new(queues: Queues, jump_threshold: Duration) -> Self {
        let in_flight = VecDeque::with_capacity(queues.sq_blocks());
        Self { queues, consumed: 0, rung: 0, in_flight, written: 0, dead: false, stalls: StallLog::new(jump_threshold) }
    }

    /// Posts what has been rung, and completes what has ended.
    #[inline]
    pub fn step(&mut self, qp: &mut dyn QueuePair, now_ns: u64) {
        if self.dead {
            return;
        }
        let word = self.queues.doorbell.u64(0).load(Acquire);
        self.stalls.step(now_ns);
        let doorbell = Doorbell::decode(word);
        if doorbell.produced != self.rung
            && let Err(failure) = self.consume(doorbell, qp)
        {
            return self.complete(self.consumed, Err(failure));
        }
        if let Some(&index) = self.in_flight.front()
            && let Some(completion) = qp.poll()
        {
            self.in_flight.pop_front();
            self.complete(index, completion);
        }
    }

    fn consume(&mut self, doorbell: Doorbell, qp: &mut dyn QueuePair) -> Completion {
        let malformed = Err(ErrorKind::LocalQpOperation.into());
        let record = u32::from_be(self.queues.sq_record.u32(SEND_RECORD_OFFSET).load(Acquire));
        let room = self.queues.sq_blocks() as u16;
        let within_ring = |index: u16| index.wrapping_sub(self.rung) <= room;
        let record_follows = u16::try_from(record).is_ok_and(within_ring);
        if doorbell.qpn != self.queues.qpn || !within_ring(doorbell.produced) || !record_follows {
            return malformed;
        }
        self.rung = doorbell.produced;

        while self.consumed != self.rung {
            let mut bytes = [0; wqe::MAX_BYTES];
            self.read_block(0, &mut bytes);
            let blocks = wqe::blocks(&bytes);
            if blocks * BLOCK_BYTES > bytes.len() || blocks > self.rung.wrapping_sub(self.consumed).into() {
                return malformed;
            }
            (1..blocks).for_each(|block| self.read_block(block, &mut bytes));
            let Some(write) = wqe::decode(&bytes[..blocks * BLOCK_BYTES], self.consumed, self.queues.qpn) else {
                return malformed;
            };
            if qp.post(&write).is_err() {
                return malformed;
            }
            self.stalls.carried(now_ns());
            self.in_flight.push_back(self.consumed);
            self.consumed = self.consumed.wrapping_add(blocks as u16);
        }
        Ok(())
    }

    fn read_block(&self, block: usize, wqe: &mut [u8]) {
        let slot = (usize::from(self.consumed) + block) % self.queues.sq_blocks();
        self.queues.sq.read_bytes(slot * BLOCK_BYTES, &mut wqe[block * BLOCK_BYTES..][..BLOCK_BYTES]);
    }

    fn complete(&mut self, index: u16, completion: Completion) {
        let entries = self.queues.cq_entries() as u32;
        let reaped = u32::from_be(self.queues.cq_record.u32(0).load(Acquire));
        // A ConnectX stops for good at an overrun, and so does this.
        self.dead = self.written.wrapping_sub(reaped) & 0xff_ffff >= entries;
        if self.dead {
            return;
        }
        let cqe = (self.written % entries + 1) as usize * self.queues.cqe_size - CQE_BYTES;
        let (opcode, syndromes) = match completion {
            Ok(()) => (REQUEST_DONE, 0),
            Err(failure) => (REQUEST_FAILED, (failure.vendor & 0xff) << 8 | u32::from(failure.syndrome())),
        };
        let owner = (self.written / entries) & 1;
        self.queues.cq.u32(cqe + 52).store(syndromes.to_be(), Relaxed);
        self.queues.cq.u32(cqe + 56).store((u32::from(wqe::OP_WRITE) << 24 | self.queues.qpn).to_be(), Relaxed);
        self.queues.cq.u32(cqe + 60).store((u32::from(index) << 16 | opcode << 4 | owner).to_be(), Release);
        self.written = self.written.wrapping_add(1);
        self.dead = completion.is_err();
    }
}
