//! Trials on pings that were recorded.

use anyhow::{Context, ensure};
use fastrand::Rng;
use rdmapulse::measure::ping::spec::Spec;
use rdmapulse::measure::regression::status::BaselineState;
use rdmapulse::tools::compare::comparison::{Rules, compare};
use serde::Deserialize;

use crate::common::verdict;
use crate::model::{Fault, burst_of};
use crate::simulated_pair::{SimulatedPair, setup};

const BURST: usize = 32;
const LEARN: usize = 900;
/// The most bursts that one trial takes.
const TRIAL: usize = LEARN + 900;

const STEP: Fault = Fault::Slower(1.1);

#[derive(Deserialize)]
struct Line {
    fabric: String,
    engine: String,
    outcome: String,
    rtt_ns: f64,
}

/// Replays `bursts` with a fault, as if one came each second. Returns whether the daemon ever raised the alarm.
fn replay(pair: &mut SimulatedPair, bursts: &[[f64; BURST]], fault: Fault, random: &mut Rng) -> bool {
    // The default deadline would make every ping of a slow NIC a miss.
    let spec = Spec { deadline: Spec::default().timeout, ..Spec::default() };
    let states = bursts.iter().copied().map(|mut times_ns| {
        fault.apply(&mut times_ns, random);
        pair.feed(&burst_of(&times_ns, &spec));
        pair.state()
    });
    states.filter(|&state| state == BaselineState::Regressed).count() > 0
}

/// Cuts the file of `bench --csv` into bursts, and those into trials that do not overlap.
pub fn judge(path: &str) -> anyhow::Result<()> {
    let lines = csv::Reader::from_path(path).and_then(|mut file| file.deserialize().collect::<Result<Vec<Line>, _>>());
    let lines = lines.with_context(|| format!("cannot read {path}; give a file of `rdmapulse bench --csv`"))?;
    let times_ns: Vec<_> = lines.iter().filter(|line| line.outcome != "preempted").map(|line| line.rtt_ns).collect();
    let trials: Vec<_> = times_ns.as_chunks::<BURST>().0.chunks_exact(TRIAL).collect();
    ensure!(!trials.is_empty(), "{path} has {} timed pings, and a trial takes {}", times_ns.len(), TRIAL * BURST);
    println!("{path}: {} engine, {} fabric, {} trials", lines[0].engine, lines[0].fabric, trials.len());

    let cases = [
        ("no change", Fault::None, 900),
        ("median up 10%", STEP, 300),
        ("median up 10%", STEP, 900),
        ("median doubled", Fault::Slower(2.0), 300),
        ("2% of pings 3x slower", Fault::SlowPings, 900),
    ];
    for (name, fault, length) in cases {
        let (mut alarms, mut exits, mut random) = (0, [0; 4], Rng::with_seed(1));
        for trial in &trials {
            let mut pair = SimulatedPair::new(0);
            replay(&mut pair, &trial[..LEARN], Fault::None, &mut random);
            let before = pair.save();
            pair.connect(setup(), "new");
            alarms += usize::from(replay(&mut pair, &trial[LEARN..][..length], fault, &mut random));
            exits[usize::from(compare(&before, &pair.save(), Rules::default()).verdict.verdict().exit_status())] += 1;
        }
        let [fine, regressed, _, undecided] = exits;
        let judged = |is_met| format!(" (target {})", verdict(is_met));
        let (of_daemon, of_compare) = match fault {
            Fault::None => (String::new(), judged(regressed == 0)),
            STEP if length == 900 => (judged(alarms * 20 >= 17 * trials.len()), judged(fine * 20 <= trials.len())),
            STEP => (String::new(), judged(fine * 20 <= trials.len())),
            _ => Default::default(),
        };
        println!(
            "  {name}, {length} bursts: daemon alarms in {alarms}{of_daemon}; \
             compare exits 0 in {fine}, 1 in {regressed}, 3 in {undecided}{of_compare}"
        );
    }
    Ok(())
}
