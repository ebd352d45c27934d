use proptest::prelude::*;

use super::*;
use crate::config::Metrics;
use crate::measure::ping::bounds::Bounds;
use crate::measure::ping::outcome::{Outcome, Timing};
use crate::measure::stats::figures::QUANTILES;

fn recorder() -> Recorder {
    let Metrics { buckets, window, .. } = Metrics::default();
    Recorder::new(Settings {
        source: Source::Probe,
        window,
        buckets,
        pace: None,
        objective: Objective::new(Some(0.999), None),
    })
}

fn burst(pings: &[Ping]) -> Burst {
    Burst { pings: pings.into(), ..Burst::unsent(Unsent::Rearm, 0) }
}

fn record(recorder: &mut Recorder, pings: &[Ping], instant: Instant) {
    recorder.add_burst(&burst(pings), BurstDetails::default(), |_| 0.0, Moment { instant, wall_ns: 0 });
}

fn pings(times_ns: &[u64]) -> Vec<Ping> {
    times_ns.iter().map(|&rtt_ns| Ping::measured(Outcome::Ok, rtt_ns)).collect()
}

fn read(pings: &[Ping]) -> Figures {
    let (mut recorder, now) = (recorder(), Instant::now());
    record(&mut recorder, pings, now);
    recorder.figures(now)
}

fn exact(samples: &[u64], thousandths: u64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    let count = sorted.len() as u64;
    if count == 0 || thousandths < 1000 && count * (1000 - thousandths) < 5000 {
        return f64::NAN;
    }
    sorted[(count * thousandths).div_ceil(1000).max(1) as usize - 1] as f64 / 1e9
}

fn near(got: f64, wanted: f64, by: f64) -> bool {
    got.is_nan() && wanted.is_nan() || (got - wanted).abs() <= by
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]
    #[test]
    fn every_figure_agrees_with_an_exact_computation(
        bursts in prop::collection::vec(prop::collection::vec(prop_oneof![
            8 => 1000..30_000_u64, 1 => 1..200_u64, 1 => 30_000..5_000_000_000_u64
        ], 1..64), 0..250)
    ) {
        let (mut recorder, start) = (recorder(), Instant::now());
        for (second, burst) in (0..).zip(&bursts) {
            record(&mut recorder, &pings(burst), start + Duration::from_secs(second));
        }
        let reading = recorder.figures(start + Duration::from_secs(250));
        let all = bursts.concat();
        let first: Vec<_> = bursts.iter().map(|burst| burst[0]).collect();
        let later: Vec<_> = bursts.iter().flat_map(|burst| burst[1..].to_vec()).collect();
        for (got, samples) in [(reading.rtt_seconds, &all), (reading.first_rtt_seconds.unwrap(), &first), (reading.later_rtt_seconds.unwrap(), &later)] {
            for (got, quantile) in got.values().into_iter().zip(QUANTILES) {
                let wanted = exact(samples, quantile);
                prop_assert!(near(got, wanted, wanted / 200.0), "{quantile}: {got} is not {wanted}");
            }
        }

        let average = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
        let mean = average(all.iter().map(|&ns| ns as f64 / 1e9).collect());
        let variance = average(all.iter().map(|&ns| (ns as f64 / 1e9 - mean).powi(2)).collect());
        let stddev = if all.len() < 2 { f64::NAN } else { variance.sqrt() };
        let steps = bursts.iter().flat_map(|burst| burst.windows(2)).map(|two| two[0].abs_diff(two[1]) as f64 / 1e9);
        let (ipdv, jitter) = (average(steps.collect()), reading.jitter_seconds);
        prop_assert!(near(jitter.stddev, stddev, stddev * 1e-9 + 1e-18) && near(jitter.ipdv, ipdv, ipdv * 1e-9));
        prop_assert!(near(jitter.spread, exact(&all, 990) - exact(&all, 500), exact(&all, 990) / 100.0));
        for (bound, count) in reading.buckets {
            prop_assert_eq!(count, all.iter().filter(|&&ns| ns as f64 / 1e9 <= bound).count() as u64);
        }
    }
}

#[test]
fn a_quantile_is_unknown_until_five_samples_lie_beyond_it() {
    let known = |count| read(&pings(&vec![7000; count])).rtt_seconds.values().map(|value| u8::from(value == 7e-6));
    assert_eq!(known(0), [0; 6]);
    assert_eq!(known(4), [0, 0, 0, 0, 0, 1]);
    assert_eq!((known(49), known(50)), ([1, 1, 0, 0, 0, 1], [1, 1, 1, 0, 0, 1]));
    assert_eq!((known(4999), known(5000)), ([1, 1, 1, 1, 0, 1], [1; 6]));
}

#[test]
fn a_ping_of_unknown_length_is_in_no_figure_and_does_not_make_the_next_one_first() {
    let mut burst = pings(&[2_400_000, 10_000, 2_400_000, 20_000, 21_000]);
    (burst[0].timing, burst[2].timing) = (Timing::Unknown, Timing::Unknown);
    let reading = read(&burst);
    assert_eq!((reading.rtt_seconds.max, reading.rtt_seconds.total.count), (21e-6, 3));
    assert_eq!((reading.first_rtt_seconds.unwrap().samples, reading.jitter_seconds.ipdv), (0, 1e-6));
}

#[test]
fn a_quantile_that_lower_bounds_leave_open_is_withheld() {
    let with_interrupted = |count: u64| {
        let mut burst = pings(&vec![10_000; 1000 - count as usize]);
        burst.extend((1..=count).map(|step| 3_000_000 * step / count).map(|least_ns| Ping {
            timing: Timing::AtLeast(Bounds::at_least(least_ns)),
            ..Ping::measured(Outcome::Preempted, least_ns)
        }));
        read(&burst).rtt_seconds
    };
    let many = with_interrupted(300);
    assert!((many.median / 10e-6 - 1.0).abs() < 0.01 && many.p90.is_nan() && many.p99.is_nan(), "{many:?}");
    assert_eq!(many.max, 3e-3);
    assert!((with_interrupted(10).p99 / 10e-6 - 1.0).abs() < 0.01 && with_interrupted(11).p99.is_nan());
}

#[test]
fn the_window_forgets_and_the_buckets_do_not() {
    let (mut recorder, start) = (recorder(), Instant::now());
    record(&mut recorder, &pings(&[900_000]), start);
    record(&mut recorder, &pings(&[5000]), start + Duration::from_secs(100));
    let max_at = |seconds| recorder.figures(start + Duration::from_secs(seconds)).rtt_seconds.max;
    assert_eq!((max_at(299), max_at(300)), (9e-4, 5e-6));
    assert!(max_at(400).is_nan());
    assert_eq!(recorder.figures(start + Duration::from_secs(400)).buckets.last(), Some(&(1.0, 2)));
}

#[test]
fn the_default_buckets_show_five_and_a_half_microseconds_becoming_seven() {
    assert_ne!(read(&pings(&[5500])).buckets, read(&pings(&[7000])).buckets);
}

#[test]
fn a_wait_that_was_given_up_or_cut_off_is_shown_as_a_lower_bound() {
    let with = |count, last: Ping| read(&[pings(&[7000; 990]), vec![last; count]].concat());
    let timeouts = with(20, Ping::measured(Outcome::Timeout, 10_000_000));
    let rtt = timeouts.rtt_seconds;
    assert_eq!(
        [rtt.median, rtt.p99, rtt.max].map(|it| rtt.show(it)),
        ["7.00 us", "at least 10.0 ms", "at least 10.0 ms"]
    );
    assert!(timeouts.slowest[0].at_least);

    let late = Ping::measured(Outcome::Late, 4_290_000_000);
    let [timed, cut_off] = [Timing::Measured, Timing::AtLeast(Bounds::at_least(late.rtt_ns))]
        .map(|timing| with(1, Ping { timing, ..late }).rtt_seconds);
    assert_eq!([timed.show(timed.max), cut_off.show(cut_off.max)], ["4.29 s", "at least 4.29 s"]);
}

#[test]
fn the_slowest_of_the_window_are_kept_with_their_stages_and_then_forgotten() {
    let (mut recorder, start) = (recorder(), Moment::now());
    for second in 0..50 {
        let rtt_ns = 1000 * (1 + second * 7 % 50);
        let pings = [Ping::measured(Outcome::Ok, rtt_ns), Ping::measured(Outcome::Preempted, 999_000)];
        let stages = [Some(Stages { post: 100, turnaround: 200, transit: rtt_ns - 300 }), None];
        let details = BurstDetails { stages: &stages, flow_label: Some(9) };
        recorder.add_burst(&burst(&pings), details, |_| second as f64, start.shifted(second as i64 * 1_000_000_000));
    }
    let Figures { slowest, stage_seconds, .. } = recorder.figures(start.instant + Duration::from_secs(50));
    assert!(slowest.iter().map(|it| (it.rtt_seconds * 1e6).round() as u64).eq((31..=50).rev()));
    assert_eq!((slowest[0].time, slowest[0].transit_seconds, slowest[0].first), (7.0, Some(49.7e-6), true));
    assert_eq!(stage_seconds.map(|it| [it.post, it.turnaround, it.transit]), Some([1e-7, 2e-7, 25.2e-6]));
    let later = recorder.figures(start.instant + Duration::from_secs(600));
    assert!(later.slowest.is_empty() && later.stage_seconds.is_none() && later.stages.pings == 50);
}

#[test]
fn a_fault_has_ended_only_after_enough_good_pings() {
    let has_recovered_after = |misses: &[usize]| {
        let (mut recorder, mut now) = (recorder(), Instant::now());
        for &missed in misses {
            now += Duration::from_secs(3);
            let late = vec![Ping::measured(Outcome::Late, 90_000); missed];
            record(&mut recorder, &[late, pings(&vec![7000; 1000 - missed])].concat(), now);
        }
        recorder.has_recovered(now)
    };
    assert!(has_recovered_after(&[50, 0, 0, 1]));
    assert!(!has_recovered_after(&[50, 0, 0]) && !has_recovered_after(&[0, 0, 0, 50]));
}

fn paced(pings: &[(Outcome, u32)]) -> Burst {
    let ping = |&(outcome, overrun)| Ping { overrun, ..Ping::measured(outcome, 1000 + 1000 * u64::from(overrun)) };
    burst(&Vec::from_iter(pings.iter().map(ping)))
}

fn paced_bench(max_miss_run: u32) -> Recorder {
    Recorder::new(Settings::of_bench(Some(Duration::from_millis(1)), Objective::new(None, Some(max_miss_run))))
}

#[test]
fn overrun_slots_are_misses_and_slots_that_nobody_watched_are_neither_met_nor_missed() {
    use Outcome::{Late, Ok, Preempted};
    let (mut recorder, now) = (paced_bench(2), Moment::now());
    let overslept = Burst { overslept: 5, ..paced(&[(Ok, 0), (Late, 2)]) };
    recorder.add_burst(&overslept, BurstDetails::default(), |index| 100.0 + index as f64, now);
    let interrupted = paced(&[(Late, 0), (Preempted, 1), (Ok, 1), (Ok, 0)]);
    recorder.add_burst(&interrupted, BurstDetails::default(), |index| 200.0 + index as f64, now);

    let Figures { tally, miss_runs, slowest, .. } = recorder.figures(now.instant);
    let expected = Tally {
        met: 3,
        missed: 5,
        separate_misses: 2,
        unseen: 2,
        unwatched: 5,
        corrupt: 0,
        longest_run: 4,
        longest_possible_run: 6,
    };
    assert_eq!(tally, expected);
    assert_eq!((miss_runs.unwrap().longest.unwrap().time, slowest[0].time), (101.0, 101.0));
    assert_eq!(recorder.timeline(now.instant).iter().map(|point| point.missed).sum::<u64>(), 5);
}

#[test]
fn eight_hours_of_a_benchmark_take_bounded_memory_and_count_past_32_bits() {
    let (mut recorder, now, seconds) = (paced_bench(0), Moment::now(), 8 * 3600_u32);
    let burst = paced(&[(Outcome::Ok, 0), (Outcome::Late, 999_997), (Outcome::Ok, 0)]);
    for second in 0..seconds {
        recorder.add_burst(&burst, BurstDetails::default(), |index| f64::from(second) + index as f64 / 4.0, now);
    }
    let Figures { tally, miss_runs, slowest, .. } = recorder.figures(now.instant);
    let (runs, timeline) = (miss_runs.unwrap(), recorder.timeline(now.instant));
    assert_eq!((tally.scheduled(), runs.over_limit), (u64::from(seconds) * 1_000_000, seconds.into()));
    assert_eq!(timeline.iter().map(|point| point.missed).sum::<u64>(), tally.missed);
    assert!(timeline.len() <= 200 && runs.latest.len() <= 20 && slowest.len() <= 20);
}
