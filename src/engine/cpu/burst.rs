//! One end of one burst on a CPU thread. `kernels/ping.h` is the same loop for the kernel,
//! and `tests/engines` holds both to the same behaviour.

use std::sync::atomic::Ordering::Acquire;

use super::CpuEnd;
use crate::clock::now_ns;
use crate::nic::{MAX_INLINE, Payload};
use crate::ping::message::{MESSAGE_OFFSET, Signal, Tag};
use crate::ping::plan::Plan;
use crate::ping::trace::{End, Record, Summary, Trace};

/// `Err` stops the loop, and says why.
type Flow = Result<(), End>;

struct Burst<'a> {
    end: &'a mut CpuEnd,
    plan: &'a Plan,
    tags: &'a [Tag],
    stepped: bool,
    inline: [u8; MAX_INLINE as usize],
    records: Vec<Record>,
    summary: Summary,
    started: u64,
    limit: u64,
    /// When this thread last looked at its clock.
    last: u64,
}

pub(super) fn run(end: &mut CpuEnd, plan: &Plan) -> Trace {
    let tags: Vec<_> = Tag::all(plan).collect();
    // A short tag could match by chance what an earlier burst left behind.
    for tag in tags.last().iter().filter(|tag| tag.is_short()) {
        tag.write(&end.landing, MESSAGE_OFFSET, plan.first_seq.wrapping_sub(1));
    }
    let records = Vec::with_capacity(plan.count as usize);
    let (stepped, started) = (end.qp.needs_steps(), now_ns());
    let mut burst = Burst {
        end,
        plan,
        tags: &tags,
        stepped,
        inline: [0; _],
        records,
        summary: Summary::default(),
        started,
        limit: started + plan.limit_ns,
        last: started,
    };
    let end = if plan.initiates() { burst.initiate() } else { burst.respond() }.err().unwrap_or(End::Done);
    burst.leave(end);
    let (pings, elapsed_ns) = (burst.records.len() as u32, now_ns() - started);
    Trace {
        summary: Summary { end: end as u32, pings, elapsed_ns, ..burst.summary },
        records: burst.records,
        ..Trace::default()
    }
}

impl Burst<'_> {
    #[inline]
    fn idle(&mut self) {
        if self.stepped {
            self.end.qp.step(now_ns());
        }
    }

    fn signal(&self) -> u64 {
        self.end.landing.u64(0).load(Acquire)
    }

    fn next_seq(&self) -> u64 {
        self.plan.first_seq.wrapping_add(self.records.len() as u64)
    }

    fn check(&self) -> Flow {
        if self.end.failure.is_some() { Err(End::Fault) } else { Ok(()) }
    }

    fn expiry(&self, until: u64) -> End {
        if until < self.limit { End::Timeout } else { End::Limit }
    }

    /// A long gap between two looks at the clock means that this thread was not running.
    #[inline]
    fn look(&mut self, since: u64, record: &mut Record) -> bool {
        let now = now_ns();
        let jumped = now - self.last > self.plan.jump_ns;
        if jumped {
            if record.jump_ns == 0 {
                record.jump_at_ns = self.last.saturating_sub(since);
            }
            record.jump_ns += now - self.last;
        }
        self.last = now;
        jumped
    }

    /// Payloads alternate between two slots, so one may be written while the other is in flight.
    fn slot(&self, seq: u64) -> usize {
        ((seq & 1) * self.end.buffers.slot_stride) as usize
    }

    #[inline]
    fn stage(&mut self, seq: u64) {
        let slot = self.slot(seq);
        self.tags.iter().for_each(|tag| tag.write(&self.end.source, slot, seq));
        if self.plan.inlined != 0 {
            self.end.source.read_bytes(slot, &mut self.inline[..self.plan.size as usize]);
        }
    }

    /// Frees the other payload slot, then stages the next message unless that is to be timed.
    fn prepare(&mut self) -> Flow {
        let until = self.limit.min(self.last + self.plan.timeout_ns);
        while self.end.outstanding > 1 {
            let overdue = now_ns() >= until;
            self.idle();
            self.end.reap();
            self.check()?;
            if overdue && self.end.outstanding > 1 {
                return Err(self.expiry(until));
            }
        }
        if self.plan.built == 0 {
            self.stage(self.next_seq());
        }
        self.check()
    }

    #[inline]
    fn send(&mut self, seq: u64) {
        if self.plan.built != 0 {
            self.stage(seq);
        }
        let (len, buffers) = (self.plan.size, &self.end.buffers);
        let payload = match self.plan.inlined {
            0 => Payload::Registered { iova: buffers.source_iova + self.slot(seq) as u64, len, lkey: buffers.lkey },
            _ => Payload::Inline(&self.inline[..len as usize]),
        };
        self.end.post(MESSAGE_OFFSET, payload);
    }

    /// Polls until every piece of message `seq` is here. The clock is read after the load
    /// that decides, and a wait expires only after one more poll than it was due.
    #[inline]
    fn await_message(&mut self, seq: u64, since: u64, until: u64, record: &mut Record) -> Flow {
        let mut peer_left = false;
        for (piece, tag) in self.tags.iter().enumerate() {
            loop {
                let signal = self.signal();
                if tag.holds(&self.end.landing, MESSAGE_OFFSET, seq) {
                    break;
                }
                let overdue = self.last >= until;
                // A responder that was away before the request came has delayed nothing.
                if !self.look(since, record) && !self.plan.initiates() && piece == 0 {
                    record.jump_ns = 0;
                }
                if self.last - since > self.plan.deadline_ns {
                    self.end.reap();
                }
                self.check()?;
                if peer_left || overdue {
                    return Err(if peer_left { End::PeerLeft } else { self.expiry(until) });
                }
                peer_left = signal == Signal::Left.word(self.plan);
                self.idle();
            }
        }
        self.look(since, record);
        Ok(())
    }

    fn await_responder(&mut self) -> Flow {
        loop {
            let overdue = self.summary.meeting_ns >= self.plan.meet_ns;
            let signal = self.signal();
            self.last = now_ns();
            self.summary.meeting_ns = self.last - self.started;
            match signal {
                _ if signal == Signal::Armed.word(self.plan) => return Ok(()),
                _ if signal == Signal::Left.word(self.plan) => return Err(End::PeerLeft),
                _ if overdue => return Err(End::NoMeeting),
                _ => std::hint::spin_loop(),
            }
        }
    }

    /// Moves `due` past the slots that had begun by `time`, and returns how many they were.
    fn skip_slots(&self, slot: &mut u32, due: &mut u64, time: u64) -> u32 {
        if self.plan.pace_ns == 0 {
            return 0;
        }
        let skipped = time.saturating_sub(*due).div_ceil(self.plan.pace_ns).min((self.plan.count - *slot).into());
        *slot += skipped as u32;
        *due += skipped * self.plan.pace_ns;
        skipped as u32
    }

    fn initiate(&mut self) -> Flow {
        self.await_responder()?;
        let plan = self.plan;
        // A ping is begun only with time to judge it against the deadline.
        let last_start = self.limit - plan.deadline_ns.min(plan.limit_ns / 8);
        let (mut slot, mut due) = (0, 0);
        while slot < plan.count {
            self.prepare()?;
            self.last = now_ns();
            while self.last < due.min(last_start) {
                self.idle();
                self.last = now_ns();
            }
            if slot == 0 {
                due = self.last;
            }
            self.summary.overslept += self.skip_slots(&mut slot, &mut due, self.last.saturating_sub(plan.pace_ns));
            if slot == plan.count {
                break;
            }
            if self.last >= last_start {
                return Err(End::Limit);
            }

            let (seq, posted, mut record) = (self.next_seq(), self.last, Record::default());
            self.send(seq);
            let reply = self.await_message(seq, posted, self.limit.min(posted + plan.timeout_ns), &mut record);
            record.elapsed_ns = self.last - posted;
            slot += 1;
            due += plan.pace_ns;
            if reply.is_ok() {
                record.overrun = self.skip_slots(&mut slot, &mut due, self.last).into();
            }
            self.records.push(record);
            self.summary.open = reply.is_err().into();
            reply?;
        }
        Ok(())
    }

    fn respond(&mut self) -> Flow {
        let plan = self.plan;
        self.end.post_word(Signal::Armed.word(plan));
        let mut until = self.limit.min(self.started + plan.meet_ns);
        for ping in 0..plan.count {
            if ping > 0 && self.last >= self.limit {
                return Err(End::Limit);
            }
            self.prepare()?;
            let (seq, since, mut record) = (self.next_seq(), self.last, Record::default());
            let request = self.await_message(seq, since, until, &mut record);
            if ping == 0 {
                self.summary.meeting_ns = self.last - self.started;
            }
            request.map_err(|end| if ping == 0 && end == End::Timeout { End::NoMeeting } else { end })?;
            self.send(seq);
            self.look(since, &mut record);
            self.records.push(record);
            until = self.limit.min(self.last + plan.pace_ns + plan.timeout_ns);
        }
        Ok(())
    }

    /// Tells a peer that still expects messages that none will come.
    fn leave(&mut self, end: End) {
        let open = self.summary.open != 0;
        if self.records.len() == self.plan.count as usize && !open {
            return;
        }
        self.end.reap();
        self.summary.unacknowledged = (self.end.outstanding != 0).into();
        if end != End::PeerLeft && !open && self.end.failure.is_none() {
            self.end.post_word(Signal::Left.word(self.plan));
        }
    }
}
