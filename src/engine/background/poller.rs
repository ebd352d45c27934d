//! The loop of a thread of the background probe.
//!
//! Waking a thread costs more than a READ, so all its queue pairs share the same random moments. At each of those it
//! posts a few READs together, polls them until they are back, and goes on to the next few.

use std::time::Duration;

use super::READS_AT_ONCE;
use super::reader::Reader;
use crate::base::clock::{nanos, now_ns, polling};
use crate::measure::schedule::random_moments::RandomMoments;

/// The thread spins for a READ that is younger than this, and sleeps between its looks at an older one.
const SPIN_FOR: Duration = Duration::from_micros(500);
/// While the thread spins, it looks for a READ this many times within its age. So slow READs do not blur quick ones.
const LOOKS_WHILE_SPINNING: u64 = 64;
/// Likewise while it sleeps. That still times a stall to within a few percent.
const LOOKS_WHILE_SLEEPING: u64 = 16;
const LONGEST_SLEEP_IN_A_STALL: Duration = Duration::from_millis(10);
/// How soon the thread notices that a queue pair has come or gone.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub(super) struct Poller {
    pub(super) readers: Vec<Reader>,
    moments: RandomMoments,
    /// The indices of the readers whose READs are in flight.
    in_flight: Vec<usize>,
}

impl Poller {
    /// `rate` is in pings a second for each queue pair.
    pub(super) fn new(rate: u32) -> Self {
        Self { readers: Vec::new(), moments: RandomMoments::new(rate, now_ns()), in_flight: Vec::new() }
    }

    /// Sends what is due, and then sleeps until there is more to do.
    pub(super) fn turn(&mut self) {
        let passed = self.moments.take(now_ns());
        for reader in &mut self.readers {
            reader.add(passed);
        }
        self.in_flight.clear();
        self.in_flight.extend((0..self.readers.len()).filter(|&index| self.readers[index].waiting_ns(0).is_some()));
        self.look_once();
        self.readers.iter_mut().for_each(Reader::publish);
        if self.readers.iter().any(Reader::is_ready) {
            polling(|| self.send_round());
            self.readers.iter_mut().for_each(Reader::publish);
        }
        if !self.readers.iter().any(Reader::is_ready) {
            std::thread::sleep(self.time_to_sleep());
        }
    }

    /// Sends one READ on each queue pair that has one due.
    fn send_round(&mut self) {
        let mut ready = Vec::from_iter((0..self.readers.len()).filter(|&index| self.readers[index].is_ready()));
        // The first READ after a sleep meets the coldest caches, so no pair is always the first.
        fastrand::shuffle(&mut ready);
        for &index in &ready {
            self.readers[index].stage();
        }
        let jump = ready.iter().map(|&index| self.readers[index].jump()).max().unwrap_or_default();
        while !ready.is_empty() {
            self.post_some(&mut ready);
            self.spin_while_any_is_younger_than(jump);
        }
        self.spin_while_any_is_younger_than(SPIN_FOR);
    }

    /// Posts a few READs, but only as many as can be posted before any of them may be back.
    fn post_some(&mut self, ready: &mut Vec<usize>) {
        let began_ns = now_ns();
        let mut spare_ns = u64::MAX;
        for _ in 0..READS_AT_ONCE {
            let Some(index) = ready.pop() else { return };
            self.in_flight.push(index);

            spare_ns = spare_ns.min(self.readers[index].spare_ns());
            if self.readers[index].post() - began_ns >= spare_ns {
                return;
            }
        }
    }

    fn spin_while_any_is_younger_than(&mut self, age: Duration) {
        while self.look_once().is_some_and(|youngest_ns| youngest_ns < nanos(age)) {}
    }

    /// Looks for the last READ, and for each other whose turn it is. Returns the age of the youngest that is still in flight.
    fn look_once(&mut self) -> Option<u64> {
        let mut clock_ns = now_ns();
        let mut youngest_ns = u64::MAX;
        let last = self.in_flight.last().copied();
        self.in_flight.retain(|&index| {
            let reader = &mut self.readers[index];
            let Some((age_ns, since_last_look_ns)) = reader.waiting_ns(clock_ns) else { return false };
            if Some(index) == last || since_last_look_ns >= age_ns / LOOKS_WHILE_SPINNING {
                clock_ns = reader.look(clock_ns);
            }
            reader.waiting_ns(clock_ns).inspect(|_| youngest_ns = youngest_ns.min(age_ns)).is_some()
        });
        (!self.in_flight.is_empty()).then_some(youngest_ns)
    }

    fn time_to_sleep(&self) -> Duration {
        let now_ns = now_ns();
        let ages_ns = self.in_flight.iter().filter_map(|&index| Some(self.readers[index].waiting_ns(now_ns)?.0));
        let to_next_look = match ages_ns.min() {
            Some(age_ns) => Duration::from_nanos(age_ns / LOOKS_WHILE_SLEEPING).min(LONGEST_SLEEP_IN_A_STALL),
            None => LONGEST_SLEEP,
        };
        to_next_look.min(Duration::from_nanos(self.moments.next_ns().saturating_sub(now_ns)))
    }
}
