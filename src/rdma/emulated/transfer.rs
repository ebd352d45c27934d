//! One request on the emulated wire, carried out a piece at a time.

use std::sync::atomic::Ordering::AcqRel;

use super::impairments::Effects;
use super::shared_buffer::RemoteBuffer;
use crate::base::error::ErrorKind;
use crate::rdma::memory::Span;
use crate::rdma::needs::MAX_INLINE;
use crate::rdma::request::Verb;

/// A request as it was staged.
#[derive(Clone, Copy)]
pub(super) struct Staged {
    pub(super) verb: Verb,
    pub(super) remote: u64,
    pub(super) rkey: u32,
    pub(super) len: usize,
    /// The registration and offset of its payload, unless that is inline, or why it has none.
    pub(super) local: Result<Option<(usize, usize)>, ErrorKind>,
    pub(super) inline: [u8; MAX_INLINE as usize],
}

pub(super) struct Transfer {
    request: Staged,
    pub(super) effects: Effects,
    /// The number of the doorbell that posted it.
    pub(super) number: u32,
    pub(super) signalled: bool,
    /// When its next step is due. After the last step, when its completion is due.
    pub(super) due_ns: u64,
    posted_ns: u64,
    /// For how long after it was posted it was seen to be still in flight.
    pub(super) in_flight_ns: u64,
    /// The error with which it has failed, or will fail.
    pub(super) error: Option<ErrorKind>,
    /// Where it lies in the peer's landing buffer, once that is known.
    base: Option<usize>,
    pieces_done: usize,
}

/// What a transfer needs of its queue pair.
pub(super) struct StepContext<'a> {
    pub(super) target: &'a mut RemoteBuffer,
    pub(super) registered: &'a [(u32, Span)],
    /// Scratch space of the MTU's length.
    pub(super) packet: &'a mut [u8],
}

pub(super) enum StepResult {
    /// The next step is due after this many nanoseconds.
    Again(u64),
    Done,
}

impl Transfer {
    pub(super) fn new(
        request: Staged,
        effects: Effects,
        number: u32,
        signalled: bool,
        [posted_ns, due_ns]: [u64; 2],
    ) -> Self {
        let error = request.local.err().or(effects.is_lost.then_some(ErrorKind::RetryExceeded));
        Self {
            request,
            effects,
            number,
            signalled,
            due_ns,
            posted_ns,
            in_flight_ns: 0,
            error,
            base: None,
            pieces_done: 0,
        }
    }

    /// Notes that it was not due at `now_ns`. Later steps are due from when the thread got round to the first.
    pub(super) fn note_in_flight(&mut self, now_ns: u64) {
        if self.base.is_none() {
            self.in_flight_ns = now_ns.saturating_sub(self.posted_ns);
        }
    }

    /// Completes the peer's receive, if the request uses one.
    fn complete_receive(&self, target: &mut RemoteBuffer) {
        match self.request.verb {
            Verb::WriteImm(immediate) => target.inbox.fill(self.request.len, Some(immediate)),
            Verb::Send => target.inbox.fill(self.request.len, None),
            _ => {}
        }
    }

    pub(super) fn step(
        &mut self,
        StepContext { target, registered, packet }: StepContext<'_>,
    ) -> Result<StepResult, ErrorKind> {
        let Staged { verb, remote, rkey, len, local, .. } = self.request;
        self.error.map_or(Ok(()), Err)?;
        target.check_alive()?;
        let early = self.effects.early_completion && matches!(verb, Verb::WriteImm(_) | Verb::Send);
        let Some(base) = self.base else {
            self.base = Some(target.admit(verb, remote, rkey, len)?);
            if early {
                self.complete_receive(target);
                return Ok(StepResult::Again(self.effects.gap_ns));
            }
            return self.step(StepContext { target, registered, packet });
        };

        let pieces = len.div_ceil(packet.len());
        let reorder = self.effects.reorder && verb == Verb::Write;
        let start = packet.len() * if reorder { (self.pieces_done + pieces - 1) % pieces } else { self.pieces_done };
        let piece_len = packet.len().min(len - start);
        let packet = &mut packet[..piece_len];
        let local = local?.map(|(index, offset)| (&registered[index].1, offset + start));
        match (verb, local) {
            (Verb::FetchAdd(addend), _) => {
                packet.copy_from_slice(&target.landing.u64(base).fetch_add(addend, AcqRel).to_ne_bytes());
            }
            (Verb::Read, _) => target.landing.read_bytes(base + start, packet),
            (_, Some((span, offset))) => span.read_bytes(offset, packet),
            (_, None) => packet.copy_from_slice(&self.request.inline[..len]),
        }
        if self.effects.corrupt {
            // A tag is spared: with a wrong one the message would only be lost.
            let spared = if matches!(verb, Verb::FetchAdd(_)) { 0 } else { 8 };
            packet[..piece_len.saturating_sub(spared)].iter_mut().for_each(|byte| *byte = !*byte);
        }
        match (verb, local) {
            (Verb::Read | Verb::FetchAdd(_), Some((span, offset))) => span.place(offset, packet),
            _ => target.landing.place(base + start, packet),
        }

        self.pieces_done += 1;
        if self.pieces_done < pieces {
            return Ok(StepResult::Again(if reorder && self.pieces_done == 1 { self.effects.gap_ns } else { 0 }));
        }
        if !early {
            self.complete_receive(target);
        }
        Ok(StepResult::Done)
    }
}
