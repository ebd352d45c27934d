//! Where to look first: at which pairs and loops, and at which change.

use std::collections::BTreeSet;

use super::snapshot::{LatestChange, Leads, Snapshot};
use super::subject::Subject;
use crate::base::text::plural;
use crate::daemon::pair::labels::{Labels, PairState};
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::measure::journal::event::Event;
use crate::measure::journal::incidents::CHANGES_WITHIN_SECONDS;

/// The most peers that are named.
const MAX_NAMED: usize = 3;
/// Changes within this many seconds are told as one.
const TOGETHER_SECONDS: f64 = 3.0;

/// Several pairs, by what they have in common that not all of this node's have.
fn describe_pairs(some: &[&Labels], all: &[PairSnapshot]) -> String {
    let shared = |label: fn(&Labels) -> String| {
        let value = label(some[0]);
        let is_telling = some.iter().all(|it| label(it) == value) && all.iter().any(|it| label(&it.labels) != value);
        (is_telling && !value.is_empty()).then_some(value)
    };
    let mut traits = Vec::new();
    if let Some(port) = shared(|it| format!("{}:{}", it.device, it.port)) {
        traits.push(format!("from {port}"));
    }
    if let Some(peer) = shared(|it| it.peer.clone()) {
        traits.push(format!("to {peer}"));
    } else if let Some(zone) = shared(|it| it.peer_zone.clone()) {
        traits.push(format!("to zone {zone}"));
    }
    if let Some(probe) = shared(|it| it.probe.clone()) {
        traits.push(format!("on probe {probe}"));
    }
    let number = plural(some.len() as u64, "pair");
    if !traits.is_empty() {
        return format!("{number}{} {}", if some.len() > 1 { ", all" } else { "" }, traits.join(", "));
    }
    let peers = Vec::from_iter(BTreeSet::from_iter(some.iter().map(|it| it.peer.as_str())));
    if peers.len() > MAX_NAMED {
        format!("{number} to {} peers", peers.len())
    } else {
        format!("{number} to {}", peers.join(", "))
    }
}

fn describe(some: &[Subject], all: &[PairSnapshot]) -> String {
    let pairs = Vec::from_iter(some.iter().filter_map(|subject| Some(&subject.pair?.labels)));
    let mut parts = Vec::new();
    if !pairs.is_empty() {
        parts.push(describe_pairs(&pairs, all));
    }
    if pairs.len() < some.len() {
        parts.push(plural((some.len() - pairs.len()) as u64, "loop"));
    }
    parts.join(", and ")
}

fn difference_from_baseline(some: &[Subject]) -> Option<LatestChange> {
    // The differences of a pair that is not up are from before it went down.
    let is_up = |subject: &Subject| subject.pair.is_none_or(|pair| pair.state == PairState::Up);
    let differs = |subject: &Subject| subject.baseline.is_some_and(|baseline| !baseline.suspects.is_empty());
    let differing = Vec::from_iter(some.iter().copied().filter(is_up).filter(differs));
    let changes = || differing.iter().filter_map(|subject| subject.baseline).flat_map(|baseline| &baseline.suspects);
    let first = changes().next()?;
    let place = if let [only] = differing[..] { only.about().to_string() } else { describe(&differing, &[]) };
    Some(LatestChange { what: first.to_string(), place, time: None, others: BTreeSet::from_iter(changes()).len() - 1 })
}

fn last_change(some: &[Subject], newest_first: &[Event]) -> Option<LatestChange> {
    // A change long before the trouble began is no lead, and is not in the evidence of its incidents either.
    let earliest = |subject: &Subject| match subject.figures.missing_since {
        Some(since) if subject.status.health.is_trouble() => since - CHANGES_WITHIN_SECONDS,
        _ => f64::MIN,
    };
    let series = Vec::from_iter(some.iter().map(|subject| (subject.about(), earliest(subject))));
    let bears =
        |event: &&Event| series.iter().any(|(about, earliest)| event.is_change_of(about) && event.time >= *earliest);
    let mut changes = newest_first.iter().filter(bears).peekable();
    let newest = changes.peek()?.time;
    let together = Vec::from_iter(changes.filter(|event| newest - event.time < TOGETHER_SECONDS));
    // Of changes that came together, the first is likeliest to be the cause.
    let Event { time, subject, message, .. } = together.last()?;
    Some(LatestChange { what: message.clone(), place: subject.clone(), time: Some(*time), others: together.len() - 1 })
}

pub(super) fn leads(node: &Snapshot) -> Option<Leads> {
    let mut subjects = Subject::all_of(node);
    let in_trouble = subjects.iter().filter(|subject| subject.status.health.is_trouble()).count();
    let nearness = |subject: &Subject| subject.figures.share_of_deadline(subject.deadline_seconds).unwrap_or(0.0);
    let worst = match subjects.iter().find(|subject| subject.status.health.is_trouble()) {
        Some(worst) => *worst,
        None => *subjects.iter().min_by(|a, b| nearness(b).total_cmp(&nearness(a)))?,
    };
    if in_trouble > 0 {
        subjects.retain(|subject| subject.status.health.tone() == worst.status.health.tone());
    }
    Some(Leads {
        worst: worst.id.into(),
        place: (in_trouble > 0 && subjects.len() > 1).then(|| describe(&subjects, &node.pairs)),
        in_trouble,
        change: difference_from_baseline(&subjects).or_else(|| last_change(&subjects, &node.events)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::names::PortName;
    use crate::daemon::health::state::Health;
    use crate::measure::about::Scope;
    use crate::measure::journal::event::EventKind;

    /// Two ports, each to four peers in two zones. The pairs that `is_bad` picks are missing their deadlines.
    fn node(is_bad: fn(&Labels) -> bool) -> Snapshot {
        let mut node = Snapshot::default();
        for (device, peer) in ["mlx5_0", "mlx5_1"].into_iter().flat_map(|device| (0..4).map(move |peer| (device, peer)))
        {
            let labels = Labels {
                device: device.into(),
                port: "1".into(),
                peer: format!("gpu{peer}"),
                peer_zone: format!("rack{}", peer / 2),
                ..Labels::default()
            };
            let mut pair = PairSnapshot { id: format!("{device} {peer}"), labels, ..PairSnapshot::default() };
            pair.status.health = if is_bad(&pair.labels) { Health::Missing } else { Health::Ok };
            node.pairs.push(pair);
        }
        node
    }

    #[test]
    fn pairs_in_trouble_are_told_by_what_only_they_share() {
        let place = |is_bad| leads(&node(is_bad)).unwrap().place;
        assert_eq!(place(|it| it.device == "mlx5_1").unwrap(), "4 pairs, all from mlx5_1:1");
        assert_eq!(place(|it| it.peer == "gpu2").unwrap(), "2 pairs, all to gpu2");
        assert_eq!(place(|it| it.peer_zone == "rack0").unwrap(), "4 pairs, all to zone rack0");
        assert_eq!(place(|_| true).unwrap(), "8 pairs to 4 peers");
        assert_eq!(place(|_| false), None);
    }

    #[test]
    fn the_change_is_the_first_of_the_latest_that_bear_on_the_pairs_in_trouble() {
        let mut node = node(|it| it.peer == "gpu0");
        let change = |pair: usize, message: &str, time| {
            Event::new(EventKind::Change, node.pairs[pair].about(), message.into(), time)
        };
        node.events = vec![
            change(1, "elsewhere", 99.0),
            change(0, "mtu", 51.0),
            change(4, "firmware", 50.0),
            change(0, "old", 9.0),
        ];
        let LatestChange { what, time, others, .. } = leads(&node).unwrap().change.unwrap();
        assert_eq!((&*what, time, others), ("firmware", Some(50.0), 1));
    }

    #[test]
    fn a_route_that_moves_is_a_change_of_its_pair_unless_that_was_long_before_the_trouble() {
        let mut node = node(|it| it.peer == "gpu0" && it.device == "mlx5_0");
        let route = Scope::Route("gpu0", "", 7).about(&PortName { device: "mlx5_0".into(), port: 1 });
        node.events = vec![Event::new(EventKind::Change, route, "route a to b".into(), 1000.0)];
        let changes = [1010.0, 5000.0].map(|since| {
            node.pairs[0].figures.missing_since = Some(since);
            leads(&node).unwrap().change.map(|change| change.what)
        });
        assert_eq!(changes, [Some("route a to b".into()), None]);
    }
}
