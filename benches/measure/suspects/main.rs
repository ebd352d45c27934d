//! How often the fleet commands name the right culprit on a simulated fleet, and what they take on many hosts.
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

const TRIALS: u64 = 500;
/// The tests use the seeds below this, so these figures are not of the trials that the thresholds were tried on.
const FIRST_SEED: u64 = 1000;

fn trials(name: &str, trial: fn(u64, usize) -> Trial) {
    let all: Vec<_> = (FIRST_SEED..FIRST_SEED + TRIALS).map(|seed| trial(seed, 8)).collect();
    let percent = |has: fn(&Trial) -> bool| 100.0 * all.iter().filter(|it| has(it)).count() as f64 / TRIALS as f64;
    let (found, innocent) = (percent(|it| it.is_found), percent(|it| it.names_innocent));
    println!(
        "{name}, simulated among 512 nodes with 8 rails: named in {found:.1}% of {TRIALS} trials, and something else in {innocent:.1}%; \
         target 95% and 1% {}",
        verdict(found >= 95.0 && innocent < 1.0)
    );
}

fn main() -> anyhow::Result<()> {
    let (parts, all) = (common::arguments(), ["nic", "link", "status", "probe"].map(String::from));
    for part in if parts.is_empty() { &all[..] } else { &parts } {
        match part.as_str() {
            "nic" => trials("a NIC that is 20% slower", clos::slow_nic),
            "link" => trials("a bad link", clos::bad_link),
            "status" => scale::status()?,
            "probe" => scale::probe()?,
            other => anyhow::bail!("there is no part {other}; there are {}", all.join(", ")),
        }
    }
    Ok(())
}
