//! The answers in words, each with its evidence.

use std::fmt;

use super::answers::{Answer, Completions, Finding, Placement};
use super::penalty::Penalty;
use super::report::{PathReport, Report};
use crate::base::text::columns;
use crate::base::units::Seconds;

const NOT_MEASURED: &str = "Not measured: the run broke off.";
const NOTHING_ARRIVED: &str = "UNCLEAR: no message arrived.";

fn finding<T>(finding: &Option<Finding<T>>, describe: fn(&T) -> String) -> String {
    match finding {
        Some(Finding::Measured(it)) => describe(it),
        Some(Finding::Unsupported { cause, .. }) => format!("Unsupported: {cause}"),
        None => NOT_MEASURED.into(),
    }
}

fn penalty(it: &Penalty) -> String {
    // Adding zero turns -0.00 into 0.00.
    let shown = |value: f64| (value * 100.0).round() / 100.0 + 0.0;
    let [round_trips, low, high] = [it.round_trips, it.interval[0], it.interval[1]].map(shown);
    let word = match it.answer {
        Answer::Yes => "YES",
        Answer::No => "NO",
        _ => "UNCLEAR (raise -n and --rounds)",
    };
    format!(
        "{word}: the penalty is {round_trips:.2} round trips (95% interval {low:.2} to {high:.2}, {} rounds).\n   \
         Medians: write-fetch-add {}, two writes {}, fetch-add {}.",
        it.rounds_seconds.len(),
        Seconds(it.mean_of(|round| round.write_fetch_add)),
        Seconds(it.mean_of(|round| round.two_writes)),
        Seconds(it.mean_of(|round| round.fetch_add)),
    )
}

fn placement(it: &Placement, loaded: bool) -> String {
    let Placement { watched, displaced, farthest_pieces, .. } = *it;
    match it.answer {
        Answer::Yes => format!(
            "YES: in {displaced} of {watched} messages ({:.2}%). At most, a piece overtook {farthest_pieces} others.",
            100.0 * displaced as f64 / watched as f64
        ),
        Answer::NotSeen if loaded => format!("Not seen in {watched} messages."),
        Answer::NotSeen => format!("Not seen in {watched} messages. An idle fabric may never reorder; try --load."),
        _ => NOTHING_ARRIVED.into(),
    }
}

fn completions(it: &Completions) -> String {
    let Completions { completions, misordered, torn, .. } = *it;
    match it.answer {
        Answer::Yes => format!("YES, in all of {completions} completions."),
        Answer::No => format!("NO: of {completions} completions, {misordered} were out of order and {torn} torn."),
        _ => NOTHING_ARRIVED.into(),
    }
}

fn claims(answers: &PathReport) -> String {
    let mut rows = Vec::new();
    for (end, nic) in [("client", &answers.client_nic), ("server", &answers.server_nic)] {
        for (name, claim) in nic.claims() {
            let how: Vec<_> = [&*claim.method, &*claim.detail].into_iter().filter(|it| !it.is_empty()).collect();
            rows.push([format!("   {end}"), name.replace('_', " "), claim.state.to_string(), how.join(": ")]);
        }
    }
    columns(&rows)
}

fn write_path(f: &mut fmt::Formatter<'_>, answers: &PathReport, size: u32) -> fmt::Result {
    let PathReport { path, method, load, .. } = answers;
    write!(f, "\nSL {}, traffic class {}: ", path.service_level, path.traffic_class)?;
    write!(f, "{} engine against {}, {} fabric", method.engine, method.peer_engine, method.fabric)?;
    if path.out_of_order {
        write!(f, ", out-of-order placement asked for")?;
    }
    load.iter().try_for_each(|load| write!(f, ", load {load}"))?;
    writeln!(f, "\n1. Does an atomic behind a WRITE cost an extra round trip?")?;
    writeln!(f, "   {}", finding(&answers.atomic_penalty, penalty))?;
    writeln!(f, "2. Are the pieces of a WRITE of {size} B placed out of order?")?;
    writeln!(
        f,
        "   {}",
        answers.write_placement.as_ref().map_or(NOT_MEASURED.into(), |it| placement(it, load.is_some()))
    )?;
    writeln!(f, "3. Do WRITE-with-immediate and SEND complete in order, with their data whole?")?;
    writeln!(f, "   write-imm  {}", finding(&answers.write_imm_completions, completions))?;
    writeln!(f, "   send       {}", finding(&answers.send_completions, completions))?;
    write!(f, "What the NICs say of themselves:\n{}", claims(answers))?;
    if answers.corrupt > 0 {
        writeln!(f, "FAILED: {} messages arrived corrupt.", answers.corrupt)?;
    }
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "date    {}\ncommand {}", self.provenance.date, self.provenance.command)?;
        self.ends.iter().try_for_each(|ends| write!(f, "{ends}"))?;
        self.results.iter().try_for_each(|it| write_path(f, it, self.size_bytes))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}
