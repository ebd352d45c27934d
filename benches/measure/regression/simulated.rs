//! Trials on the model.

use std::time::{Duration, Instant, UNIX_EPOCH};

use rdmapulse::measure::regression::document::Document;
use rdmapulse::measure::regression::status::BaselineState;
use rdmapulse::tools::compare::comparison::{Rules, compare};
use rdmapulse::tools::compare::conclusion::Conclusion;

use crate::common::verdict;
use crate::model::{DAY, Fault};
use crate::simulated_pair::{SimulatedPair, setup};

const TRIALS: u64 = 1000;
const LEARN: u64 = 900;
const FLEET: u64 = 1000;
const FAULTS: [(&str, Fault, u64); 3] = [
    ("median up 10%", Fault::Slower(1.1), 300),
    ("2% of pings 3x slower", Fault::SlowPings, 900),
    ("2% of bursts 3x slower", Fault::SlowBursts(0.02), 900),
];

/// Runs the trials of seeds `0..count` on every core.
fn in_parallel<T: Send>(count: u64, trial: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let (threads, trial) = (std::thread::available_parallelism().map_or(1, usize::from), &trial);
    std::thread::scope(|scope| {
        let part = |first| scope.spawn(move || (first..count).step_by(threads).map(trial).collect::<Vec<_>>());
        let parts: Vec<_> = (0..threads as u64).map(part).collect();
        parts.into_iter().flat_map(|part| part.join().unwrap()).collect()
    })
}

fn share(count: usize, of: u64) -> String {
    format!("{count} of {of} ({:.1}%)", 100.0 * count as f64 / of as f64)
}

/// The daemon learns, and the fault comes at any other time of day: as it runs, or with a new firmware
/// after a gap of up to an hour.
pub fn daemon_finds() {
    for ((name, fault, limit), has_gap) in FAULTS.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let trial = |seed| {
            let mut pair = SimulatedPair::new(seed);
            pair.run(LEARN, Fault::None);
            pair.second += pair.model.random.u64(..DAY);
            // The hours that are skipped would have pushed these samples out of the history.
            pair.connect(setup(), "old");
            let lead = pair.model.random.u64(3600..3840);
            pair.run(lead, Fault::None);
            if has_gap {
                pair.second += pair.model.random.u64(..3600);
                pair.connect(setup(), "new");
            }
            (pair.state() == BaselineState::Healthy).then(|| pair.until(BaselineState::Regressed, limit, fault))?
        };
        let mut times: Vec<_> = in_parallel(TRIALS, trial).into_iter().flatten().collect();
        times.sort_unstable();
        let has_target = !matches!(fault, Fault::SlowBursts(_));
        println!(
            "daemon, {name}{}: found within {limit} s in {}, typically after {} s; {}",
            if has_gap { ", after a gap" } else { "" },
            share(times.len(), TRIALS),
            times.get(times.len() / 2).map_or("-".into(), u64::to_string),
            if has_target { verdict(times.len() as u64 * 100 >= 95 * TRIALS) } else { "no target" },
        );
    }
}

/// Saves `before` seconds of bursts, skips a maintenance of up to `longest` seconds, and saves `after` seconds more.
fn maintenance(pair: &mut SimulatedPair, longest: u64, (before, after): (u64, u64), fault: Fault) -> [Document; 2] {
    pair.run(before, Fault::None);
    let saved = pair.save();
    pair.second += pair.model.random.u64(..longest);
    pair.connect(setup(), "new");
    pair.run(after, fault);
    [saved, pair.save()]
}

/// How often `compare` finds a fault in one pair, judged alone and as strictly as one of a fleet.
pub fn compare_finds() {
    let among_fleet =
        Rules { confidence: 1.0 - (1.0 - Rules::default().confidence) / FLEET as f64, ..Rules::default() };
    for ((name, fault, after), hours) in FAULTS.into_iter().flat_map(|case| [(case, 2), (case, 24)]) {
        let verdicts = in_parallel(TRIALS, |seed| {
            let [before, after] = maintenance(&mut SimulatedPair::new(seed), hours * 3600, (3600, after), fault);
            [Rules::default(), among_fleet].map(|rules| compare(&before, &after, rules).verdict)
        });
        let [alone, in_fleet] = [0, 1].map(|index| {
            let count = |status| verdicts.iter().filter(|it| it[index].verdict().exit_status() == status).count();
            format!("exits 1 in {} and 3 in {}", share(count(1), TRIALS), count(3))
        });
        println!("compare, {name}, {after} s of it, up to {hours} h later: {alone}; among {FLEET} pairs, {in_fleet}");
    }
}

/// How `compare` ends when nothing changes, with 15 minutes a side at any two times of day.
pub fn compare_is_quiet(runs: u64) {
    let run = |run| {
        let mut fleet = [(); 2].map(|()| Document::new(Vec::new(), UNIX_EPOCH));
        for seed in run * FLEET..(run + 1) * FLEET {
            let sides = maintenance(&mut SimulatedPair::new(seed), DAY, (LEARN, LEARN), Fault::None);
            fleet.iter_mut().zip(sides).for_each(|(all, one)| all.pairs.extend(one.pairs));
        }
        compare(&fleet[0], &fleet[1], Rules::default()).verdict
    };
    let verdicts = in_parallel(runs, run);
    let count = |verdict| verdicts.iter().filter(|&&it| it == verdict).count();
    let (alarms, passes) = (count(Conclusion::Regressed), count(Conclusion::Ok));
    let judged = |is_met| if runs >= 100 { verdict(is_met) } else { "too few runs for the target" };
    println!(
        "compare, no change, {FLEET} pairs: exits 0 in {}, {}; exits 1 in {}, {}",
        share(passes, runs),
        judged(passes as u64 * 100 >= 90 * runs),
        share(alarms, runs),
        judged(alarms as u64 * 100 <= runs),
    );
}

/// The alarms of pairs that each learn, and are then watched for a day, with `usual` all along.
fn false_alarms(days: u64, usual: Fault) -> u64 {
    let alarms_of = |seed| {
        let mut pair = SimulatedPair::new(seed);
        pair.run(LEARN, usual);
        assert_eq!(pair.state(), BaselineState::Healthy);
        let (mut alarms, mut state) = (0, BaselineState::Healthy);
        for _ in 0..DAY / 20 {
            pair.run(20, usual);
            let was = std::mem::replace(&mut state, pair.state());
            alarms += u64::from(was != state && state == BaselineState::Regressed);
        }
        alarms
    };
    in_parallel(days, alarms_of).into_iter().sum()
}

/// How often the daemon raises a false alarm when nothing changes.
pub fn daemon_is_quiet(days: u64) {
    let alarms = false_alarms(days, Fault::None);
    let verdict = if days >= 3000 { verdict(alarms * 1000 < days) } else { "too few for the target" };
    println!("daemon, no change: {alarms} false alarms in {days} pair-days; {verdict}");
}

/// False alarms when nothing changes, and slow bursts are just so common that the p99 moves in and out of them.
pub fn daemon_with_slow_bursts() {
    for share in [0.005, 0.01] {
        let alarms = false_alarms(100, Fault::SlowBursts(share));
        println!(
            "daemon, {}% of bursts always 3x slower: {alarms} false alarms in 100 pair-days; no target",
            share * 100.0
        );
    }
}

/// The memory and time that a pair takes over three hours, if its pings are as in the model or spread from 1 us to 10
/// ms.
pub fn cost() {
    const PAIRS: u64 = 100;
    let resident_kb = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse::<u64>().ok())
            .unwrap()
    };
    let mut kept = Vec::new();
    for is_wide in [false, true] {
        let (before_kb, mut spent) = (resident_kb(), Duration::ZERO);
        for mut pair in (0..PAIRS).map(SimulatedPair::new) {
            for _ in 0..3 * 3600 {
                let mut burst = pair.model.burst(pair.second, Fault::None);
                for ping in burst.pings.iter_mut().filter(|_| is_wide) {
                    ping.rtt_ns = 10_f64.powf(3.0 + 4.0 * pair.model.random.f64()) as u64;
                }
                let began = Instant::now();
                pair.feed(&burst);
                spent += began.elapsed();
            }
            kept.push(pair);
        }
        let (kb, each) = ((resident_kb() - before_kb) / PAIRS, spent / (PAIRS * 3 * 3600) as u32);
        println!("daemon, {} pings: {kb} KiB a pair, {each:.1?} a burst", if is_wide { "scattered" } else { "usual" });
    }
}
