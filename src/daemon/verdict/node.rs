//! The verdict on a whole node: that of its worst pairs and loops, in words.

use super::concerns::{advice_when_down, is_of_control_channel};
use super::health::{Health, Tone};
use super::status::{Status, Verdict};
use crate::daemon::loops::snapshot::{LoopSnapshot, RefusedLoop};
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::snapshot::{PortSnapshot, Readiness};
use crate::measure::stats::counts::Slo;

/// The most peers or loops that a sentence names.
const MAX_NAMED: usize = 3;

/// The part of a snapshot that the verdict rests on.
pub struct NodeState<'a> {
    pub name: &'a str,
    pub members: usize,
    pub window_seconds: f64,
    pub paused_until: Option<&'a str>,
    pub ports: &'a [PortSnapshot],
    pub pairs: &'a mut [PairSnapshot],
    pub loops: &'a mut [LoopSnapshot],
    pub refused_loops: &'a [RefusedLoop],
}

/// A pair or a loop.
struct Subject<'a> {
    /// The name of the peer, or of the loop.
    name: &'a str,
    pair: Option<&'a PairSnapshot>,
    status: &'a Status,
    window: Slo,
}

impl Subject<'_> {
    fn miss_share(&self) -> f64 {
        self.window.missed as f64 / (self.window.met + self.window.missed).max(1) as f64
    }

    /// Its worst concern as a sentence.
    fn sentence(&self) -> Option<String> {
        let kind = if self.pair.is_some() { "The pair to" } else { "Loop" };
        Some(format!("{kind} {} {}.", self.name, self.status.concerns.first()?.what))
    }
}

fn verdict(tone: Tone, title: &str, text: impl Into<String>, advice: Option<&str>) -> Verdict {
    Verdict { tone, title: title.into(), text: text.into(), advice: advice.map(Into::into) }
}

/// A count with commas between its thousands.
fn grouped(count: u64) -> String {
    let digits = count.to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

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
        let windows = subjects.iter().filter(|it| it.pair.is_some() == is_pair).map(|it| it.window);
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
    let pairs = affected.iter().filter(|it| it.pair.is_some()).count();
    let is_of_fabric = matches!(worst.status.health, Health::Down | Health::Missing | Health::Regressed)
        && !affected.iter().any(|it| fault(it).is_some_and(|fault| is_of_control_channel(&fault)));
    let is_everywhere = peers.len() > 1 && pairs == all.iter().filter(|it| it.pair.is_some()).count();
    let hint =
        if is_of_fabric && is_everywhere { "Every peer is affected, so suspect this node or its switch. " } else { "" };
    Some(format!("{hint}{advice}"))
}

/// The verdict of `all`, which come worst first. One that is not measured takes nothing from those that are on time.
fn of_subjects(all: &[Subject], window_seconds: f64) -> Verdict {
    let having = |health| Vec::from_iter(all.iter().filter(|it| it.status.health == health));
    let worst = all[0].status.health;
    let worst = if worst.tone() == Tone::Idle && !having(Health::Ok).is_empty() { Health::Ok } else { worst };
    let (affected, tally) = (having(worst), tally(all, window_seconds));
    let (some, are) = (share_of(&affected, all), if affected.len() == 1 { "is" } else { "are" });
    let subject = format!("{}{} {are}", some[..1].to_uppercase(), &some[1..]);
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
        Health::Missing => ("Missing deadlines".into(), format!("{subject} under the objective. {tally}")),
        Health::Runs => (on("Too many misses in a row"), worst_and_tally()),
        Health::Regressed => (on("Slower than the baseline"), worst_and_tally()),
        Health::Unproven => (on("Not known to match the baseline"), worst_and_tally()),
        Health::Misses => (on("Some deadlines missed"), worst_and_tally()),
        Health::Away => (format!("rdmapulse has stopped on {}", names(&distinct(&affected))), each()),
        Health::Recovering => (on("Recovering"), format!("The latest round trips are on time again. {tally}")),
        Health::Uncovered => (on("Too few round trips judged"), worst_and_tally()),
        Health::Starting => ("Starting".into(), "Waiting for the first round trips.".into()),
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
    Verdict { tone: worst.tone(), title, text: text.trim().into(), advice }
}

/// What is said of a node that has no pair and no loop to speak of, or whose pairs cannot run.
fn of_node(node: &NodeState) -> Option<Verdict> {
    let NodeState { ports, pairs, loops, .. } = node;
    if let Some(until) = node.paused_until {
        let text = format!("No probe runs until {until}, and no ping counts as missed.");
        return Some(verdict(Tone::Idle, "This node is paused", text, Some("`rdmapulse resume` ends the pause now.")));
    }
    // A node that only watches loops needs no port and no peer.
    if node.members <= 1 && pairs.is_empty() && !loops.is_empty() {
        return None;
    }
    if ports.iter().all(|port| port.state == Readiness::Failed) {
        let problem = ports.iter().find_map(|port| Some(format!("{}: {}.", port.name, port.problem.as_ref()?)));
        let advice = "Run `rdmapulse doctor`, and follow the fix of each check that fails.";
        let text = problem.unwrap_or("This host has no usable port.".into());
        return Some(verdict(Tone::Bad, "No RDMA port works", text, Some(advice)));
    }
    let advice =
        "To measure from here, set `peers.static`, `peers.file` or `peers.dns`, or have a control loop report.";
    match ports.iter().any(|port| port.state == Readiness::Starting) {
        _ if !pairs.is_empty() || !loops.is_empty() => None,
        true => Some(verdict(Tone::Idle, "Starting", "Each port is testing its engines.", None)),
        false => Some(verdict(Tone::Idle, "This node has no peers", "It answers other nodes.", Some(advice))),
    }
}

fn of_all(node: &NodeState) -> Verdict {
    let pairs = node.pairs.iter().map(|it| Subject {
        name: &it.labels.peer,
        pair: Some(it),
        status: &it.status,
        window: it.window,
    });
    let loops =
        node.loops.iter().map(|it| Subject { name: &it.name, pair: None, status: &it.status, window: it.window });
    let mut all: Vec<_> = loops.chain(pairs).collect();
    all.sort_by(|a, b| a.status.health.cmp(&b.status.health).then(b.miss_share().total_cmp(&a.miss_share())));
    let of_worst = (!all.is_empty()).then(|| of_subjects(&all, node.window_seconds));
    let refused = node.refused_loops.first().map(|it| {
        let advice = "Until that is put right, nothing is known of the loop. If it is no loop, delete its file.";
        verdict(Tone::Warn, "A loop is not being read", format!("{}: {}.", it.name, it.cause), Some(advice))
    });
    let is_trouble = |it: &Verdict| matches!(it.tone, Tone::Bad | Tone::Warn);
    let candidates = Vec::from_iter([of_node(node), of_worst, refused].into_iter().flatten());
    candidates.iter().find(|it| is_trouble(it)).or(candidates.first()).cloned().unwrap_or_default()
}

/// Fills in the status of each pair of the node with this `name`.
pub fn judge_pairs(pairs: &mut [PairSnapshot], name: &str) {
    pairs.iter_mut().for_each(|pair| pair.status = Status::of_pair(pair, name));
}

/// Fills in the status of each pair and loop, and returns the verdict on the node.
pub fn judge(node: NodeState) -> Verdict {
    judge_pairs(node.pairs, node.name);
    node.loops.iter_mut().for_each(|it| it.status = Status::of_loop(it));
    of_all(&node)
}
