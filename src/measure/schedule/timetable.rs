//! The ticks of one probe. They follow the wall clock, so that a whole fleet's launches
//! fall together and a synchronous job pays for them once.

use std::time::Duration;

use crate::base::clock::{Moment, nanos};

const SECOND_NS: i64 = 1_000_000_000;
/// Both ends are booked at least this long before a tick.
const LEAD: Duration = Duration::from_millis(20);

/// Where in its slot a tick falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// At its start.
    Fixed,
    /// At a pseudo-random point anywhere in it, the same for all who use this seed. A fixed point could fall in step
    /// with a job, and see only its quiet moments.
    Shuffled(u64),
}

impl Phase {
    /// The phase that all GPUs use.
    pub const FLEET: Self = Self::Shuffled(0);
}

/// SplitMix64's finaliser. Written out, since nodes of all releases must agree on it.
pub fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

/// A hash of names that is the same on every host and in every release.
pub fn stable_hash(names: &[&str]) -> u64 {
    names.iter().flat_map(|name| name.bytes().chain([0])).fold(1, |hash, byte| mix(hash ^ u64::from(byte)))
}

/// A point in the slot that starts at `start_ns`, with every point equally likely. Each second has a point of its own,
/// which any slot that holds it can take. So probes of different intervals share the launches that they can.
fn random_point(start_ns: i64, length_ns: i64, seed: u64) -> i64 {
    let within =
        |start_ns: i64, length_ns: i64, seed| start_ns + (mix(start_ns as u64 ^ seed) % length_ns as u64) as i64;
    let own = within(start_ns, length_ns, !seed);
    let of_its_second = within(own - own.rem_euclid(SECOND_NS), SECOND_NS, seed);
    if (start_ns..start_ns + length_ns).contains(&of_its_second) { of_its_second } else { own }
}

/// One tick for each interval of the monotonic clock. A step of the wall clock moves the
/// ticks by under half an interval, and neither adds nor drops any.
pub struct Timetable {
    interval_ns: i64,
    /// Where in their slots the coming ticks fall.
    pub phase: Phase,
    /// The least time from one tick to the next.
    min_gap_ns: i64,
    /// If a burst fills about half of its slot, its tick falls within this much of the start. It then ends within the slot.
    early_part_ns: Option<i64>,

    /// The timetable takes one slot in this many.
    stride: i64,
    /// The start of the next slot.
    slot: Moment,
}

impl Timetable {
    /// Starts with the slot that holds `now`, whose tick may have passed. `burst_length` is how long a burst is meant to
    /// take, and no tick comes sooner than that after the one before it.
    pub fn new(interval: Duration, burst_length: Duration, phase: Phase, now: Moment) -> Self {
        let interval_ns = nanos(interval) as i64;
        let min_gap_ns = nanos((burst_length + 2 * LEAD).min(interval / 2)) as i64;
        let taken = burst_length + (2 * LEAD).min(interval / 4);
        let early_part_ns = (taken > interval / 2).then(|| nanos(interval.saturating_sub(taken)).max(1) as i64);
        Self {
            interval_ns,
            phase,
            min_gap_ns,
            early_part_ns,
            stride: 1,
            slot: now.shifted(-now.wall_ns.rem_euclid(interval_ns)),
        }
    }

    /// Restricts it to one slot in `count`, for timetable number `index` of `count` that share the slots.
    pub fn shared(self, index: u32, count: u32) -> Self {
        let stride = i64::from(count);
        let ahead = (i64::from(index) - self.slot.wall_ns / self.interval_ns).rem_euclid(stride);
        Self { stride, slot: self.slot.shifted(ahead * self.interval_ns), ..self }
    }

    pub fn next(&self) -> Moment {
        let Phase::Shuffled(seed) = self.phase else { return self.slot };
        let start_ns = self.slot.wall_ns;
        let point_ns = random_point(start_ns, self.interval_ns, seed) - start_ns;
        if let Some(early_part_ns) = self.early_part_ns {
            return self.slot.shifted(point_ns % early_part_ns);
        }
        let earliest_ns =
            random_point(start_ns - self.interval_ns, self.interval_ns, seed) + self.min_gap_ns - start_ns;
        self.slot.shifted(point_ns.max(earliest_ns))
    }

    /// When to book the next tick. Pairs with phases of their own are booked in batches: most of a booking's cost is
    /// the waking of a thread whose caches are cold.
    pub fn booking(&self) -> Moment {
        let lead_ns = (nanos(LEAD) as i64).min(self.interval_ns / 2);
        let latest = self.next().shifted(-lead_ns);
        let is_batched = ![Phase::Fixed, Phase::FLEET].contains(&self.phase) && 4 * lead_ns <= self.interval_ns;
        latest.shifted(if is_batched { -latest.wall_ns.rem_euclid(lead_ns) } else { 0 })
    }

    /// Moves on by one tick, and lines up with the wall clock as it reads `now`.
    pub fn advance(&mut self, now: Moment) {
        let slot = now.at(self.slot.shifted(self.stride * self.interval_ns).instant);
        let half = self.interval_ns / 2;
        self.slot = slot.shifted(half - (slot.wall_ns + half).rem_euclid(self.interval_ns));
    }

    /// Moves past every tick up to `now`, and returns how many there were.
    pub fn skip_to(&mut self, now: Moment) -> u64 {
        let behind =
            nanos(now.instant.saturating_duration_since(self.slot.instant)) as i64 / (self.stride * self.interval_ns);
        self.slot = self.slot.shifted(behind * self.stride * self.interval_ns);
        let mut skipped = behind as u64;
        while self.next().instant <= now.instant {
            self.advance(now);
            skipped += 1;
        }
        skipped
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(wall_ns: i64) -> Moment {
        Moment { instant: Instant::now(), wall_ns: 1_800_000_000_000_000_000 + wall_ns }
    }

    fn ticks(interval: Duration, phase: Phase, start: Moment, count: usize) -> Vec<i64> {
        let mut timetable = Timetable::new(interval, Duration::ZERO, phase, start);
        let tick = |_| {
            let tick = timetable.next();
            timetable.advance(tick);
            tick.wall_ns
        };
        (0..count).map(tick).collect()
    }

    #[test]
    fn nodes_and_intervals_share_ticks_whose_phase_varies() {
        let early = ticks(SECOND, Phase::FLEET, at(1), 100);
        assert_eq!(early[7..], ticks(SECOND, Phase::FLEET, at(7_654_321_000), 93));
        assert!(ticks(5 * SECOND, Phase::FLEET, at(1), 20).iter().all(|tick| early.contains(tick)));
        let quarters = ticks(SECOND / 4, Phase::FLEET, at(1), 400);
        assert!(early.iter().filter(|tick| quarters.contains(tick)).count() >= 95);
        assert_ne!(early, ticks(SECOND, Phase::Shuffled(9), at(1), 100));
    }

    #[test]
    fn every_tenth_of_any_interval_gets_a_tenth_of_the_ticks() {
        for interval in [SECOND, SECOND * 7 / 10, 10 * SECOND, SECOND * 5 / 2, 3600 * SECOND] {
            let interval_ns = nanos(interval) as i64;
            let mut tenths = [0; 10];
            for tick in ticks(interval, Phase::FLEET, at(1), 20_000) {
                tenths[(tick % interval_ns * 10 / interval_ns) as usize] += 1;
            }
            assert!(tenths.iter().all(|count| (1820..2180).contains(count)), "{interval:?}: {tenths:?}");
        }
    }

    #[test]
    fn a_tick_leaves_room_for_the_burst_before_it() {
        for length in [SECOND * 4 / 10, SECOND / 2] {
            let mut timetable = Timetable::new(SECOND, length, Phase::FLEET, at(1));
            for _ in 0..1000 {
                let tick = timetable.next();
                timetable.advance(tick);
                assert!(timetable.booking().instant >= tick.instant + length);
            }
        }
    }

    /// Release 0.3.0 has its ticks in the first half of each second.
    #[test]
    fn half_of_the_ticks_are_those_of_the_last_release() {
        let is_shared = |tick: &&i64| {
            let start = **tick - **tick % SECOND_NS;
            **tick == start + (mix(start as u64) % 500_000_000) as i64
        };
        assert!((450..550).contains(&ticks(SECOND, Phase::FLEET, at(1), 1000).iter().filter(is_shared).count()));
    }

    #[test]
    fn paths_that_take_turns_use_every_tick_once() {
        let share = |index| {
            let mut timetable = Timetable::new(SECOND, Duration::ZERO, Phase::FLEET, at(1)).shared(index, 3);
            [(); 4].map(|()| (timetable.next().wall_ns, timetable.advance(timetable.next())).0)
        };
        let mut all = [0, 1, 2].map(share).concat();
        all.sort_unstable();
        assert_eq!(all, ticks(SECOND, Phase::FLEET, at(1), 12));
    }

    #[test]
    fn many_pairs_are_booked_at_few_moments_and_none_of_them_late() {
        let start = at(1);
        let lead = |interval, phase| {
            let timetable = Timetable::new(interval, Duration::ZERO, phase, start);
            (timetable.booking().wall_ns, timetable.next().instant - timetable.booking().instant)
        };
        let leads: Vec<_> = (1..=256).map(|seed| lead(SECOND, Phase::Shuffled(seed))).collect();
        assert!(leads.iter().all(|(_, lead)| (LEAD..2 * LEAD).contains(lead)));
        assert!(leads.iter().map(|(at, _)| at).collect::<std::collections::BTreeSet<_>>().len() <= 50);
        assert_eq!([Phase::FLEET, Phase::Fixed].map(|phase| lead(SECOND, phase).1), [LEAD; 2]);
        assert_eq!(lead(LEAD, Phase::Shuffled(1)).1, LEAD / 2);
    }

    #[test]
    fn the_mixer_is_splitmix64() {
        assert_eq!(mix(0x9e37_79b9_7f4a_7c15), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn a_step_of_the_wall_clock_neither_adds_nor_drops_ticks() {
        for step in [-3_600_300_000_000, 86_400_300_000_000] {
            let start = at(0);
            let mut timetable = Timetable::new(SECOND, Duration::ZERO, Phase::Fixed, start);
            let later = start.shifted(100_500_000_000);
            assert_eq!(timetable.skip_to(Moment { wall_ns: later.wall_ns + step, ..later }), 101);
            assert_eq!(timetable.next().wall_ns % 1_000_000_000, 0);
            assert!(timetable.next().instant - later.instant < SECOND);
        }
    }
}
