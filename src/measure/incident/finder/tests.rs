use super::*;
use crate::base::clock::Moment;
use crate::base::error::ErrorKind;
use crate::measure::recorder::{BurstDetails, Recorder, Settings, Source};

const IN_TIME: u64 = 10_000;
const LATE: u64 = 60_000;
const STALLED: u64 = 500_000;

/// A pair with a deadline of 50 us, whose pings are 10 ms apart. Its times count from 1,000.
struct Pair {
    recorder: Recorder,
    now: Moment,
    finished: Vec<Finding>,
}

impl Pair {
    fn new(objective: Objective) -> Self {
        let window = Duration::from_secs(300);
        let settings = Settings { source: Source::Probe, window, buckets: Vec::new(), pace: None, objective };
        let now = Moment { wall_ns: 1_000_000_000_000, ..Moment::now() };
        Self { recorder: Recorder::new(settings).with_incidents(Duration::from_micros(50)), now, finished: Vec::new() }
    }

    fn usual() -> Self {
        Self::new(Objective::new(Some(0.999), None))
    }

    fn finder(&mut self) -> &mut IncidentFinder {
        self.recorder.incidents.as_mut().unwrap()
    }

    /// Runs for `seconds`, each with 100 pings. The pings from the eleventh on take the times of `slow`.
    fn run(&mut self, seconds: u32, slow: &[u64]) -> &mut Self {
        let ping = |index: usize| match index.checked_sub(10).and_then(|index| slow.get(index)) {
            Some(&ns) if ns > IN_TIME => Ping::measured(Outcome::Late, ns),
            _ => Ping::measured(Outcome::Ok, IN_TIME),
        };
        let burst = Burst { pings: (0..100).map(ping).collect(), ..Burst::unsent(Unsent::Preempted, 0) };
        for _ in 0..seconds {
            let start = self.now.unix_seconds();
            self.now = self.now.shifted(1_000_000_000);
            self.recorder.add_burst(&burst, BurstDetails::default(), |index| start + index as f64 / 100.0, self.now);
            let updates = self.finder().take_updates(start + 1.0);
            self.finished.extend(updates.into_iter().filter(|it| it.is_final).map(|it| it.finding));
        }
        self
    }

    /// The kind of each incident that is over, its start and its end in ms, and its misses.
    fn incidents(&mut self) -> Vec<(IncidentKind, i64, i64, u64)> {
        self.run(400, &[]);
        let ms = |time: f64| (1e3 * (time - 1000.0)).round() as i64;
        self.finished.iter().map(|it| (it.kind, ms(it.start), ms(it.end), it.missed)).collect()
    }
}

#[test]
fn a_stall_or_a_run_is_an_incident_and_a_stray_miss_is_none() {
    use IncidentKind::{MissRun, Stall};
    let found = |slow: &[u64]| Pair::usual().run(100, &[]).run(1, slow).incidents();
    assert_eq!(found(&[LATE, LATE, IN_TIME, STALLED - 1]), []);
    assert_eq!(found(&[LATE, LATE, LATE]), [(MissRun, 100_100, 100_120, 3)]);
    assert_eq!(found(&[LATE, 7_000_000]), [(Stall, 100_100, 100_117, 2)]);
}

#[test]
fn the_objective_decides_which_misses_are_incidents() {
    let count = |share, limit, slow: &[u64]| Pair::new(Objective::new(share, limit)).run(1, slow).incidents().len();
    assert_eq!([count(Some(0.9), Some(4), &[LATE; 4]), count(Some(0.9), Some(4), &[LATE; 5])], [0, 1]);
    assert_eq!([count(Some(1.0), None, &[LATE]), count(None, None, &[STALLED; 9])], [1, 0]);
}

#[test]
fn a_spell_lasts_from_its_first_miss_to_its_last_and_leaves_out_earlier_strays() {
    let mut pair = Pair::usual();
    pair.run(1, &[LATE]).run(59, &[]).run(40, &[LATE]);
    assert_eq!(pair.finder().trouble_since(), Some(1060.1));
    assert_eq!(pair.incidents(), [(IncidentKind::UnderObjective, 60_100, 99_100, 40)]);
    assert_eq!(pair.finder().trouble_since(), None);
}

#[test]
fn misses_that_the_objective_allows_make_no_spell_in_a_day() {
    let (mut pair, mut random) = (Pair::usual(), fastrand::Rng::with_seed(1));
    for _ in 0..86_400 {
        pair.run(1, if random.f64() < 0.05 { &[LATE] } else { &[] });
    }
    assert_eq!(pair.incidents(), []);
}

#[test]
fn an_outage_starts_with_the_misses_that_led_to_it_and_outweighs_earlier_trouble() {
    let mut pair = Pair::usual();
    pair.run(1, &[STALLED; 50]).run(9, &[]).run(1, &[[IN_TIME; 88].as_slice(), &[LATE, LATE]].concat());
    let error = ErrorKind::RetryExceeded.because("no answer");
    pair.finder().set_down(Some(error.clone()), 1011.0, 1011.0);
    assert_eq!(pair.finder().trouble_since(), Some(1010.98));
    pair.run(5, &[]).finder().end_outage(Ending::Ended, 1016.0);
    assert_eq!(pair.incidents()[1], (IncidentKind::Outage, 10_980, 16_000, 2));
    assert_eq!(pair.finished[1].error, Some(error));
}

#[test]
fn a_pair_that_flaps_for_an_hour_has_few_incidents_and_they_hold_every_miss() {
    let mut pair = Pair::usual();
    (0..720).for_each(|_| _ = pair.run(1, &[STALLED]).run(4, &[]));
    assert_eq!(pair.incidents().len(), 22);
    let sum = |count: fn(&Finding) -> u64| pair.finished.iter().map(count).sum::<u64>();
    assert_eq!([sum(|it| it.missed), sum(|it| it.occurrences)], [720, 720]);
    assert_eq!(pair.run(3600, &[]).run(1, &[STALLED]).run(4, &[]).run(1, &[STALLED]).incidents().len(), 24);
}

#[test]
fn whatever_times_a_loop_claims_one_batch_has_few_incidents() {
    let pings = (0..4096).map(|index| Ping::measured([Outcome::Timeout, Outcome::Ok][index % 2], IN_TIME)).collect();
    let mut pair = Pair::usual();
    pair.finder().add_burst(&Burst { pings, ..Burst::unsent(Unsent::Preempted, 0) }, |index| 100.0 * index as f64, 1e6);
    assert_eq!(pair.finder().unfinished().count(), 40);
}

#[test]
fn a_regression_lasts_while_the_baseline_says_so_and_has_its_worst_round_trip() {
    let mut pair = Pair::usual();
    pair.finder().set_regressed(true, 1000.0);
    pair.run(60, &[]).finder().set_regressed(true, 1060.0);
    pair.finder().set_regressed(false, 1061.0);
    assert_eq!(pair.incidents(), [(IncidentKind::Regression, 0, 60_000, 0)]);
    assert_eq!(pair.finished[0].worst, Some(WorstRoundTrip { seconds: 1e-5, at_least: false }));
}
