//! Puts the verdict on a whole node into words.

use super::snapshot::{Snapshot, Summary};
use super::subject::Subject;
use crate::base::text::{capitalised, grouped, plural};
use crate::daemon::health::state::{Health, Tone};
use crate::daemon::pair::concerns::{advice_when_down, is_of_control_channel};
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::snapshot::Readiness;
use crate::measure::stats::counts::Slo;
use crate::measure::verdict::Verdict;

/// The most peers or loops that a sentence names.
const MAX_NAMED: usize = 3;

/// The first of `subjects` with each name.
fn distinct<'a>(subjects: &[&'a Subject<'a>]) -> Vec<&'a Subject<'a>> {
    let mut seen = std::collections::BTreeSet::new();
    subjects.iter().copied().filter(|it| seen.insert((it.pair.is_some(), it.name))).collect()
}

fn names(subjects: &[&Subject]) -> String {
    let mut names: Vec<_> = subjects.iter().take(MAX_NAMED).map(|it| it.name.to_owned()).collect();
    names.extend((subjects.len() > MAX_NAMED).then(|| format!("{} more", subjects.len() - MAX_NAMED)));
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// Such as `the pair`, or `2 of 8 pairs and 1 of 2 loops`.
fn share_of(some: &[&Subject], all: &[Subject]) -> String {
    let part = |is_pair: bool, noun: &str| {
        let among = |it: &&Subject| it.pair.is_some() == is_pair;
        match (some.iter().copied().filter(among).count(), all.iter().filter(among).count()) {
            (0, _) => None,
            (_, 1) => Some(format!("the {noun}")),
            (count, of) => Some(format!("{count} of {}", plural(of as u64, noun))),
        }
    };
    Vec::from_iter(part(true, "pair").into_iter().chain(part(false, "loop"))).join(" and ")
}

/// The misses of the window. Cycles are counted apart from pings, since one loop has more than a whole node's probes.
fn tally(subjects: &[Subject], window_seconds: f64) -> String {
    let part = |is_pair: bool, noun: &str| {
        let windows = subjects.iter().filter(|it| it.pair.is_some() == is_pair).map(|it| it.figures.window);
        let Slo { met, missed, .. } = windows.reduce(Slo::plus)?;
        Some(format!("{} of {}", grouped(missed), plural(met + missed, noun)))
    };
    let parts = Vec::from_iter(part(true, "judged ping").into_iter().chain(part(false, "cycle")));
    let span = if window_seconds < 120.0 {
        format!("{window_seconds} s")
    } else {
        format!("{:.0} min", window_seconds / 60.0)
    };
    format!("{} missed in the last {span}.", parts.join(" and "))
}

/// The advice for `affected`, which share the worst state and come worst first.
fn advice(affected: &[&Subject], all: &[Subject]) -> Option<String> {
    let (worst, peers) = (affected[0], Vec::from_iter(distinct(affected).into_iter().filter(|it| it.pair.is_some())));
    let fault = |it: &Subject<'_>| it.pair?.last_error.clone().filter(|_| it.status.health == Health::Down);
    let advice = match fault(worst) {
        Some(worst) => {
            let is_alike = |it: &&Subject| fault(it).is_some_and(|fault| fault.kind == worst.kind);
            advice_when_down(&worst, &names(&Vec::from_iter(peers.iter().copied().filter(is_alike))))
        }
        None => worst.status.concerns.first()?.advice.clone(),
    };

    let is_of_fabric = matches!(worst.status.health, Health::Down | Health::Missing | Health::Regressed)
        && !affected.iter().any(|it| fault(it).is_some_and(|fault| is_of_control_channel(&fault)));
    let is_affected = |pair: &PairSnapshot| affected.iter().any(|it| it.pair.is_some_and(|it| it.has_ends_of(pair)));
    let is_everywhere = peers.len() > 1
        && all.iter().filter_map(|it| it.pair).filter(|pair| pair.status.health.verdict().is_some()).all(is_affected);
    let hint =
        if is_of_fabric && is_everywhere { "Every peer is affected, so suspect this node or its switch. " } else { "" };
    Some(format!("{hint}{advice}"))
}

/// The summary of `all`, which come worst first. One that has no verdict takes nothing from those that have.
fn of_subjects(all: &[Subject], window_seconds: f64) -> Summary {
    let having = |health| Vec::from_iter(all.iter().filter(|it| it.status.health == health));
    let worst = all.iter().find(|it| it.status.health.verdict().is_some()).unwrap_or(&all[0]).status.health;
    let (affected, tally) = (having(worst), tally(all, window_seconds));
    let (some, are) = (share_of(&affected, all), if affected.len() == 1 { "is" } else { "are" });
    let subject = format!("{} {are}", capitalised(&some));
    let on = |title: &str| if all.len() == 1 { title.into() } else { format!("{title} on {some}") };
    let each = || {
        let named = distinct(&affected);
        let rest = (named.len() > MAX_NAMED).then(|| format!("So are {} more.", named.len() - MAX_NAMED));
        Vec::from_iter(named.iter().take(MAX_NAMED).filter_map(|it| it.sentence()).chain(rest)).join(" ")
    };
    let worst_and_tally = || format!("{} {tally}", affected[0].sentence().unwrap_or_default());
    let (title, text) = match worst {
        Health::Down => (format!("{subject} down"), each()),
        Health::Damaged => (format!("{subject} damaged"), each()),
        Health::Stopped => (format!("{subject} stopped"), each()),
        Health::Corrupt => (on("Corrupt payloads"), each()),
        Health::Missing => ("Missing deadlines".into(), format!("{subject} under the objective. {tally}")),
        Health::Runs => (on("Too many misses in a row"), worst_and_tally()),
        Health::Regressed => (on("Slower than the baseline"), worst_and_tally()),
        Health::Unproven => (on("Not known to match the baseline"), worst_and_tally()),
        Health::Doubtful => (on("Some deadlines missed"), worst_and_tally()),
        Health::Misses => (on("Deadlines missed with no objective"), worst_and_tally()),
        Health::Away => (format!("rdmapulse has stopped on {}", names(&distinct(&affected))), each()),
        Health::Recovering => (on("Recovering"), format!("The latest round trips are on time again. {tally}")),
        Health::Uncovered => (on("Too few round trips judged"), worst_and_tally()),
        Health::Starting => (on("Too few round trips so far"), worst_and_tally()),
        Health::Unsupported | Health::Paused if affected.len() < all.len() => {
            ("No pair is being measured".into(), each())
        }
        Health::Unsupported => ("No probe can run".into(), each()),
        Health::Paused => ("Every pair is paused".into(), format!("{} No ping counts as missed.", each())),
        Health::Ok => {
            let paused = having(Health::Paused);
            let rest = if paused.is_empty() { String::new() } else { format!(" Paused: {}.", share_of(&paused, all)) };
            ("Meeting deadlines".into(), tally.clone() + &rest)
        }
    };
    let advice = if worst == Health::Ok { None } else { advice(&affected, all) };
    Summary { result: worst.verdict().unwrap_or_default(), tone: worst.tone(), title, text: text.trim().into(), advice }
}

fn undecided(title: &str, text: impl Into<String>, advice: &str) -> Summary {
    Summary {
        result: Verdict::Undecided,
        tone: Tone::Idle,
        title: title.into(),
        text: text.into(),
        advice: Some(advice.into()),
    }
}

/// What is said of ports that have failed. A node that only watches loops needs no port.
fn of_failed_ports(node: &Snapshot) -> Option<Summary> {
    let failed = Vec::from_iter(node.ports.iter().filter(|port| port.state == Readiness::Failed));
    let needs_a_port = node.members > 1 || node.loops.is_empty();
    if failed.is_empty() && !(node.ports.is_empty() && needs_a_port) {
        return None;
    }
    let title = if failed.len() == node.ports.len() {
        "No RDMA port works".into()
    } else {
        format!("{} of {} failed", failed.len(), plural(node.ports.len() as u64, "port"))
    };
    let problem = failed.iter().find_map(|port| Some(format!("{}: {}.", port.name, port.problem.as_ref()?)));
    Some(Summary {
        result: Verdict::Fail,
        tone: Tone::Bad,
        title,
        text: problem.unwrap_or("This host has no usable port.".into()),
        advice: Some("Run `rdmapulse doctor`, and follow the fix of each check that fails.".into()),
    })
}

pub(super) fn summarise(node: &Snapshot) -> Summary {
    let subjects = Subject::all_of(node);
    let verdict = node.worst_verdict();
    if let Some(until) = node.paused_until.as_ref().filter(|_| verdict != Some(Verdict::Fail)) {
        let text = format!("No probe runs until {until}, and no ping counts as missed.");
        return undecided("This node is paused", text, "`rdmapulse resume` ends the pause now.");
    }
    if let Some(summary) = of_failed_ports(node).filter(|_| node.paused_until.is_none()) {
        return summary;
    }
    let is_starting = node.ports.iter().any(|port| port.state == Readiness::Starting);
    if is_starting && verdict != Some(Verdict::Fail) {
        return undecided("Starting", "A port is testing its engines.", "Wait a few seconds.");
    }
    if subjects.is_empty() {
        let advice =
            "To measure from here, set `peers.static`, `peers.file` or `peers.dns`, or have a control loop report.";
        return undecided("This node has no peers", "It answers other nodes.", advice);
    }
    let summary = of_subjects(&subjects, node.window_seconds);
    if summary.result == Verdict::Fail && verdict.is_none() {
        let text = format!("{} Only a loop that is listed in `[[loops]]` can fail this node.", summary.text);
        return Summary { result: Verdict::Undecided, tone: Tone::Warn, text, ..summary };
    }
    summary
}
