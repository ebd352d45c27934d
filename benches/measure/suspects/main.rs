//! How often the fleet commands name the right culprit on a simulated fleet, and what `probe` takes on many hosts.
//! Arguments pick parts by name.

mod clos;
#[path = "../../common/mod.rs"]
mod common;
#[path = "../regression/model.rs"]
#[allow(dead_code, reason = "the regression benchmark uses the rest")]
mod model;
mod scale;

use clos::Trial;
use common::verdict;
use rdmapulse::measure::verdict::Verdict;

const TRIALS: u64 = 500;
/// The tests use the seeds below this, so these figures are not of the trials that the thresholds were tried on.
const FIRST_SEED: u64 = 1000;

fn run(trial: fn(u64, usize) -> Trial) -> impl Fn(fn(&Trial) -> bool) -> f64 {
    let all: Vec<_> = (FIRST_SEED..FIRST_SEED + TRIALS).map(|seed| trial(seed, 8)).collect();
    move |has| 100.0 * all.iter().filter(|it| has(it)).count() as f64 / TRIALS as f64
}

fn verdicts() {
    let sound = run(clos::sound);
    let (passes, fails) = (sound(|it| it.verdict == Verdict::Pass), sound(|it| it.verdict == Verdict::Fail));
    println!(
        "a sound fleet of 512 nodes with 8 rails, simulated: passes {passes:.1}% of {TRIALS} looks, and fails {fails:.1}%; target 95% and 1% {}",
        verdict(passes >= 95.0 && fails < 1.0)
    );
    let missing = run(clos::missing_nic);
    let (fails, found) = (missing(|it| it.verdict == Verdict::Fail), missing(|it| it.is_found));
    println!(
        "one NIC in it at three times its allowed misses: fails within a window in {fails:.1}%, and is named in {found:.1}%; target 95% {}",
        verdict(fails >= 95.0)
    );
}

fn trials(name: &str, trial: fn(u64, usize) -> Trial) {
    let percent = run(trial);
    let (found, innocent) = (percent(|it| it.is_found), percent(|it| it.names_innocent));
    println!(
        "{name}, simulated among 512 nodes with 8 rails: named in {found:.1}% of {TRIALS} trials, and something else in {innocent:.1}%; \
         target 95% and 1% {}",
        verdict(found >= 95.0 && innocent < 1.0)
    );
}

fn cables() {
    trials("a bad link between switches that answer from their loopbacks", |seed, rails| {
        clos::bad_cable(seed, rails, 1)
    });
    let innocent = run(|seed, rails| clos::bad_cable(seed, rails, 4))(|it| it.names_innocent);
    println!(
        "one of four parallel cables there: a sound part is named in {innocent:.1}%; target 1% {}",
        verdict(innocent < 1.0)
    );
}

fn main() -> anyhow::Result<()> {
    let parts: [(&str, fn()); 5] = [
        ("verdicts", verdicts),
        ("nic", || trials("a NIC that is 20% slower", clos::slow_nic)),
        ("link", || trials("a bad link", clos::bad_link)),
        ("cable", cables),
        ("probe", || scale::probe().expect("the daemons can be probed")),
    ];
    common::chosen_parts(parts)?.into_iter().for_each(|part| part());
    Ok(())
}
