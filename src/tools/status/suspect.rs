//! A suspect as it is reported: what it is, its evidence, since when, what changed there, and what to do next.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::advice::{self, Symptom};
use super::changes::{self, UsualEnvironment};
use crate::base::error::{ErrorKind, Fault, Refusal};
use crate::base::text::plural;
use crate::base::units::Seconds;
use crate::daemon::health::state::Health;
use crate::daemon::loops::snapshot::LoopSnapshot;
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::slow_part::SlowPart;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::export::report::provenance::date;
use crate::measure::about::{About, Scope};
use crate::measure::incident::finding::IncidentKind;
use crate::measure::route::Hops;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::bandwidth::LowBandwidth;
use crate::tools::fleet::blame::Blamed;
use crate::tools::fleet::culprit::Culprit;
use crate::tools::fleet::diagnosis::{Diagnosis, diagnose};
use crate::tools::fleet::pair::{End, FleetPair};
use crate::tools::fleet::slower::{Basis, Slower};
use crate::tools::fleet::switch_links::{SuspectLinks, SwitchLink};

const MAX_NODES_NAMED: usize = 20;

/// `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Suspect {
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<SwitchLink>,
    /// The links that cannot be told apart, of which `link` is the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<SwitchLink>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub control_loop: Option<String>,
    pub symptom: Symptom,
    pub summary: String,
    pub evidence: Vec<String>,
    /// In RFC 3339.
    pub since: Option<String>,
    pub changes: Vec<String>,
    pub next: String,
}

fn link_name(SwitchLink { from, to }: &SwitchLink) -> String {
    from.map_or(format!("the link into {to}"), |from| format!("the link from {from} to {to}"))
}

fn is_down(it: &FleetPair) -> bool {
    it.pair.state == PairState::Down
}

/// The error that the most pairs are down with, and one pair that has it.
fn commonest_error<'a>(pairs: &[FleetPair<'a>]) -> Option<(FleetPair<'a>, &'a Fault)> {
    let mut by_kind = BTreeMap::new();
    for (it, fault) in pairs.iter().filter(|it| is_down(it)).filter_map(|it| Some((*it, it.pair.last_error.as_ref()?)))
    {
        by_kind.entry(fault.kind).or_insert((0, it, fault)).0 += 1;
    }
    by_kind.into_values().max_by_key(|it| it.0).map(|(_, it, fault)| (it, fault))
}

/// Why no switch link is named, if the routes of these pairs are not known.
fn unknown_route(pairs: &[FleetPair]) -> Option<String> {
    let routes = || pairs.iter().flat_map(|it| &it.pair.routes);
    let why = routes()
        .flat_map(|it| [&it.out, &it.back])
        .find_map(|hops| if let Hops::Unknown(why) = hops { Some(why) } else { None })?;
    routes().all(|it| it.known().is_none()).then(|| format!("the switch link is unknown: {why}"))
}

/// Where the time of a late pair goes, as the background probe beside it tells.
fn slow_part(it: &FleetPair) -> Option<SlowPart> {
    it.node.pairs.iter().filter(|pair| pair.has_ends_of(it.pair)).find_map(|pair| pair.slow_part)
}

/// The one host in which the loopbacks place the time of all the `late` pairs, if there is one.
fn slow_host<'a>(late: &[FleetPair<'a>]) -> Option<&'a str> {
    let host_of = |it: &FleetPair<'a>| match slow_part(it)? {
        SlowPart::Host => Some(it.node.node.as_str()),
        SlowPart::PeerHost => Some(it.pair.labels.peer.as_str()),
        _ => None,
    };
    host_of(late.first()?).filter(|first| late.iter().all(|it| host_of(it) == Some(first)))
}

/// When the regression of a pair or a loop was found.
fn regressed_since(node: &Snapshot, about: &About) -> Option<f64> {
    let mut own = node.latest_incidents().filter(|incident| incident.about == *about).map(|incident| &incident.finding);
    own.find(|finding| finding.kind == IncidentKind::Regression).map(|regression| regression.start)
}

impl Suspect {
    /// Whether it is slower than its peers, and is this port or this port's node.
    pub(super) fn is_slower_at(&self, (node, (device, port)): End) -> bool {
        let fits = |own: &Option<String>, name| own.as_deref().is_none_or(|own| own == name);
        self.symptom == Symptom::Slower
            && self.node.as_deref() == Some(node)
            && fits(&self.device, device)
            && fits(&self.port, port)
    }

    pub(super) fn at(culprit: Culprit, symptom: Symptom, pairs: &[FleetPair]) -> Self {
        let (node, peer) = match culprit {
            Culprit::Pair([(node, _), (peer, _)]) => (Some(node), Some(peer.into())),
            _ => (culprit.node(), None),
        };
        Self {
            kind: culprit.kind(),
            node: node.map(Into::into),
            device: culprit.rail().map(|rail| rail.0.into()),
            port: culprit.rail().map(|rail| rail.1.into()),
            peer,
            zone: culprit.zone().map(Into::into),
            symptom,
            summary: format!("{culprit}: {symptom}"),
            changes: changes::seen_on(pairs, culprit.node()),
            next: advice::next_step(culprit, symptom, false),
            ..Self::default()
        }
    }

    fn of_failing(Blamed { culprit, failing, pairs }: &Blamed) -> Self {
        let (down, late): (Vec<FleetPair>, Vec<_>) = failing.iter().partition(|it| is_down(it));
        let symptom = if down.len() >= late.len() { Symptom::Down } else { Symptom::Late };
        let (mut evidence, error) = (Vec::new(), commonest_error(failing));
        if !down.is_empty() {
            evidence.push(format!("pairs that are down: {} of its {pairs}", down.len()));
        }
        evidence.extend(error.map(|(it, fault)| format!("{it} says: {fault}")));
        if let Some(first) = late.first() {
            let missed: f64 = late.iter().map(|it| it.pair.figures.window.missed as f64).sum();
            let judged: f64 = late.iter().map(|it| it.pair.figures.window.judged() as f64).sum();
            let share = 100.0 * missed / judged;
            evidence.push(format!(
                "pairs that miss deadlines: {} of its {pairs}, with {share:.2}% of their pings",
                late.len()
            ));
            evidence.extend(first.pair.status.concerns.first().map(|concern| format!("{first} {}", concern.what)));
            evidence.extend(slow_part(first).map(|part| format!("seen from {}, {}", first.node.node, part.finding())));
        }
        let is_silent = symptom == Symptom::Down
            && error.is_some_and(|it| matches!(it.1.kind, ErrorKind::Connect | ErrorKind::Control));
        evidence.extend(unknown_route(failing).filter(|_| culprit.node().is_none() && !is_silent));

        // The median, since one pair may have had trouble of its own before.
        let mut onsets: Vec<_> = failing.iter().filter_map(|it| it.pair.figures.missing_since).collect();
        onsets.sort_by(f64::total_cmp);
        let since = onsets.get(onsets.len().saturating_sub(1) / 2).map(|&time| date(time));
        let next = match slow_host(&late).filter(|_| symptom == Symptom::Late) {
            Some(host) => advice::for_a_slow_host(host),
            None => advice::next_step(*culprit, symptom, is_silent),
        };
        let suspect = Self { evidence, since, next, ..Self::at(*culprit, symptom, failing) };
        match error.filter(|_| symptom == Symptom::Down) {
            Some((it, fault)) => suspect.with_lack_of_port(*culprit, fault, it.ends().map(|(node, _)| node)),
            None => suspect,
        }
    }

    /// Says so if `fault` is that `peer` has no port for one of `node`, since no cable is then to blame.
    fn with_lack_of_port(self, culprit: Culprit, fault: &Fault, [node, peer]: [&str; 2]) -> Self {
        let next = match fault.refusal {
            Some(Refusal::MissingPort) => advice::for_a_missing_port(peer),
            Some(Refusal::NoSuchPort) => advice::for_a_port_with_no_peer(node, peer),
            _ => return self,
        };
        Self { summary: format!("{culprit}: {peer} has no such port"), next, ..self }
    }

    fn of_daemon_that_was_away(blamed: &Blamed) -> Self {
        let Blamed { culprit, failing, .. } = blamed;
        let first = failing[0];
        let mut evidence =
            vec![format!("pairs that are up again, and missed while they had no daemon: {}", failing.len())];
        evidence.extend(first.pair.last_error.as_ref().map(|fault| format!("{first} said then: {fault}")));
        Self {
            summary: format!("{culprit}: its daemon was away"),
            evidence,
            next: advice::for_a_daemon_that_was_away(culprit.node().unwrap_or_default())
                + "; this clears as the misses leave the window",
            ..Self::of_failing(blamed)
        }
    }

    fn of_links(SuspectLinks { links, may_be_several_cables, paths: [bad, all], failing }: &SuspectLinks) -> Self {
        let common =
            Self::of_failing(&Blamed { culprit: Culprit::Fleet, failing: failing.clone(), pairs: failing.len() });
        let mut evidence = vec![format!("paths over it that are bad: {bad} of {all}, as on {}", failing[0])];
        let name = if let [only] = &links[..] {
            link_name(only)
        } else {
            let names = Vec::from_iter(links.iter().map(link_name)).join(", or ");
            evidence.push(format!("the same bad paths cross each, so it is {names}"));
            format!("one of {} links", links.len())
        };
        let cause = if common.symptom == Symptom::Down { "down" } else { "missing deadlines" };
        Self {
            kind: "link",
            link: Some(links[0]),
            candidates: links.clone(),
            summary: format!("{name}: {cause}"),
            evidence,
            next: if *may_be_several_cables { advice::FOR_CABLES_BETWEEN_SWITCHES } else { advice::FOR_A_LINK }.into(),
            ..common
        }
    }

    fn of_missing_daemons(failing: Vec<FleetPair>) -> Self {
        let nodes = Vec::from_iter(BTreeSet::from_iter(failing.iter().map(|it| it.pair.labels.peer.as_str())));
        let named = nodes[..nodes.len().min(MAX_NODES_NAMED)].join(", ")
            + if nodes.len() > MAX_NODES_NAMED { " and more" } else { "" };
        Self {
            kind: "daemons",
            summary: format!("daemons are missing on {} nodes", nodes.len()),
            evidence: vec![format!("their peers cannot reach {named}")],
            next: advice::FOR_MISSING_DAEMONS.into(),
            ..Self::of_failing(&Blamed { culprit: Culprit::Fleet, pairs: failing.len(), failing })
        }
    }

    fn of_failed_port(node: &Snapshot, port: &PortSnapshot) -> Self {
        let number = port.name.port.to_string();
        let about = Scope::Port.about(&port.name);
        let since = node.latest_incidents().find(|it| it.about == about).map(|outage| date(outage.finding.start));
        let evidence = port.problem.iter().map(|problem| problem.to_string()).collect();
        let culprit = Culprit::Nic((&node.node, (&port.name.device, &number)));
        let suspect = Self { evidence, since, ..Self::at(culprit, Symptom::Down, &[]) };
        match &port.problem {
            Some(problem) => suspect.with_lack_of_port(culprit, problem, [&node.node; 2]),
            None => suspect,
        }
    }

    fn of_loop(node: &Snapshot, listed: &LoopSnapshot) -> Self {
        let (health, concerns) = (listed.status.health, &listed.status.concerns);
        let (symptom, cause) = match health {
            Health::Stopped => (Symptom::Down, "stopped"),
            Health::Damaged => (Symptom::Down, "its ring is damaged"),
            Health::Regressed => (Symptom::Regressed, "slower than its baseline"),
            Health::Runs => (Symptom::Late, "too many misses in a row"),
            _ => (Symptom::Late, "missing deadlines"),
        };
        let since = match symptom {
            Symptom::Regressed => regressed_since(node, &About::Loop(listed.name.clone())),
            _ => listed.figures.missing_since,
        };
        Self {
            summary: format!("loop {} on {}: {cause}", listed.name, node.node),
            evidence: concerns.iter().map(|concern| format!("it {}", concern.what)).collect(),
            since: since.map(date),
            changes: listed.baseline.iter().flat_map(|baseline| &baseline.suspects).map(ToString::to_string).collect(),
            next: concerns.first().map(|concern| concern.advice.clone()).unwrap_or_default(),
            ..Self::at_loop(&node.node, &listed.name, symptom)
        }
    }

    pub(super) fn at_loop(node: &str, name: &str, symptom: Symptom) -> Self {
        Self {
            kind: "loop",
            node: Some(node.into()),
            control_loop: Some(name.into()),
            symptom,
            summary: format!("loop {name} on {node}: {symptom}"),
            next: format!("read the cycles around the incident, and the log of the loop's program on {node}"),
            ..Self::default()
        }
    }

    fn of_regressed(Blamed { culprit, failing, pairs }: &Blamed) -> Self {
        let evidence = vec![format!("pairs that have regressed: {} of its {pairs}", failing.len())];
        let since = failing.iter().filter_map(|it| regressed_since(it.node, &it.pair.about())).reduce(f64::min);
        Self { evidence, since: since.map(date), ..Self::at(*culprit, Symptom::Regressed, failing) }
    }

    fn of_low_bandwidth(LowBandwidth { blamed, gbps, usual_gbps }: &LowBandwidth) -> Self {
        let Blamed { culprit, failing, pairs } = blamed;
        let evidence = format!(
            "large READs move at {gbps:.1} Gb/s on {} of its {}, and at {usual_gbps:.1} Gb/s on similar pairs",
            failing.len(),
            plural(*pairs as u64, "pair")
        );
        Self {
            summary: format!("{culprit}: moves large messages far more slowly than its peers"),
            evidence: vec![evidence],
            ..Self::at(*culprit, Symptom::Slower, failing)
        }
    }

    fn of_slower(Slower { culprit, pairs, slowness }: &Slower) -> Self {
        let (own, like) = match slowness.basis {
            Basis::Loopback => ("its loopback, which crosses no switch,", "ports"),
            Basis::Pairs => ("its middle pair", "pairs"),
        };
        let (seconds, usual) = (Seconds(slowness.seconds), Seconds(slowness.usual_seconds));
        let rise = 100.0 * (slowness.ratio() - 1.0);
        let evidence =
            format!("{own} has a median of {seconds}, which is {rise:.0}% above the {usual} of similar {like}");
        Self { evidence: vec![evidence], ..Self::at(*culprit, Symptom::Slower, pairs) }
    }
}

/// Every suspect: first those that fail, then those that are only slower. `pairs` are all those of `nodes`.
pub fn suspects<'a>(nodes: &'a [Snapshot], pairs: Vec<FleetPair<'a>>) -> Vec<Suspect> {
    let Diagnosis { missing, away, links, failing, failed_ports, regressed, low_bandwidth, slower } =
        diagnose(nodes, pairs);
    let usual = std::cell::LazyCell::new(|| UsualEnvironment::of(nodes));
    let with_differences = |culprit: Culprit, mut suspect: Suspect| {
        suspect.evidence.extend(culprit.node().map(|_| usual.differences(nodes, culprit)).unwrap_or_default());
        suspect
    };
    let mut all = Vec::from_iter((!missing.is_empty()).then(|| Suspect::of_missing_daemons(missing)));
    all.extend(away.iter().map(Suspect::of_daemon_that_was_away));
    all.extend(links.iter().map(Suspect::of_links));
    all.extend(failing.iter().map(|it| with_differences(it.culprit, Suspect::of_failing(it))));
    all.extend(failed_ports.iter().map(|(node, port)| Suspect::of_failed_port(node, port)));
    for node in nodes {
        let failing = node.listed_loops().filter(|listed| listed.status.health.verdict() == Some(Verdict::Fail));
        all.extend(failing.map(|listed| Suspect::of_loop(node, listed)));
    }
    all.extend(regressed.iter().map(|it| with_differences(it.culprit, Suspect::of_regressed(it))));
    all.extend(low_bandwidth.iter().map(|it| with_differences(it.blamed.culprit, Suspect::of_low_bandwidth(it))));
    all.extend(slower.iter().map(|it| with_differences(it.culprit, Suspect::of_slower(it))));
    all
}
