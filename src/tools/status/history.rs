//! What happened to a fleet in a span of time, as `status --at` and `status --since` report it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use super::document::{list, more, most_listed, not_reached};
use super::incident::ReportedIncident;
use super::report::{counted, serialize_verdict};
use crate::base::clock::Moment;
use crate::base::text::plural;
use crate::base::units::span;
use crate::daemon::node::incidents::NodeHistory;
use crate::export::http::incidents::INCIDENTS;
use crate::export::report::Form;
use crate::export::report::document::{Block, Document};
use crate::export::report::provenance::date;
use crate::measure::about::About;
use crate::measure::journal::entry::Span;
use crate::measure::journal::incidents::LONGEST_REVIEW_GAP_SECONDS;
use crate::measure::method::Fabric;
use crate::measure::regression::document::Unreachable;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::client::{Answer, Fleet, excerpt};
use crate::tools::fleet::overlap::FleetIncident;
use crate::tools::fleet::roll_call::RollCall;

/// A host whose clock is further from ours than this may have answered for another span than the one that is meant.
const MOST_CLOCK_ERROR_SECONDS: f64 = 5.0;
const MAX_INCIDENTS_ON_A_PAGE: usize = 200;

/// A change that a node has seen.
#[derive(Clone, Debug, Serialize)]
pub struct SeenChange {
    pub time: f64,
    pub node: String,
    pub subject: String,
    pub what: String,
}

/// `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct HistoryReport {
    #[serde(serialize_with = "serialize_verdict")]
    pub verdict: Verdict,
    pub since: f64,
    pub until: f64,
    pub nodes: usize,
    pub fabrics: BTreeSet<Fabric>,
    pub incidents: Vec<ReportedIncident>,
    pub changes: Vec<SeenChange>,
    pub unreachable: Vec<Unreachable>,
    /// Why an incident may be missing. There is no pass while this lists anything.
    pub gaps: Vec<String>,
    pub notes: Vec<String>,
}

/// Reads what `/api/v1/incidents` has answered.
pub fn read_history(text: &str) -> Answer<NodeHistory> {
    serde_json::from_str(text)
        .map_err(|error| format!("its answer is no list of incidents: {}", excerpt(&error.to_string())))
}

/// Says so if a host's clock is wrong. It answered at `its_time`, and was asked during `asked`.
fn clock_error(node: &str, its_time: f64, asked: Span) -> Option<String> {
    let error = its_time - its_time.max(asked.start).min(asked.end);
    let side = if error > 0.0 { "ahead of" } else { "behind" };
    (error.abs() > MOST_CLOCK_ERROR_SECONDS)
        .then(|| format!("the clock of {node} is {} {side} this host's; set both by NTP", span(error.abs())))
}

fn between(part: Span, whole: Span) -> String {
    format!("from {} to {}", date(part.start.max(whole.start)), date(part.end.min(whole.end)))
}

/// Why `node` cannot vouch for the whole of `asked`, if it cannot.
fn gaps_of(NodeHistory { node, time, history, .. }: &NodeHistory, asked: Span) -> impl Iterator<Item = String> {
    let mut unwatched = history.unwatched(asked);
    // The journal is always a moment behind.
    let has_just_begun = |gap: &Span| gap.start > asked.start && time - gap.start <= LONGEST_REVIEW_GAP_SECONDS;
    unwatched.pop_if(|last| last.end == asked.end && has_just_begun(last));
    let unwatched = unwatched.first().map(|&first| match unwatched.len() - 1 {
        0 => format!("{node} was not watching {}", between(first, asked)),
        others => {
            let times = plural(others as u64, "more time");
            format!("{node} was not watching {}, and {times} after that", between(first, asked))
        }
    });
    let lost = history.lost.iter().copied().reduce(Span::with);
    let lost = lost.map(|lost| format!("{node} has dropped incidents or cannot read them, {}", between(lost, asked)));
    unwatched.into_iter().chain(lost)
}

fn name_peers(answered: &mut RollCall<NodeHistory>) {
    let names = answered.names_by_alias();
    for node in &mut answered.nodes {
        let of_incidents = node.history.incidents.iter_mut().filter_map(|incident| match &mut incident.about {
            About::Port { peer, .. } => peer.as_mut(),
            _ => None,
        });
        for peer in of_incidents.chain(node.pairs.iter_mut().map(|labels| &mut labels.peer)) {
            if let Some(name) = names.get(peer) {
                peer.clone_from(name);
            }
        }
    }
}

impl HistoryReport {
    /// Asks every host.
    pub fn of(fleet: &Fleet, asked: Span) -> Self {
        let query =
            [("since", asked.start), ("until", asked.end)].map(|(key, time)| (key, Some(format!("@{time:.3}"))));
        let ask = |host: &str| {
            let start = Moment::now().unix_seconds();
            let answer = fleet.get(host, INCIDENTS, &query, read_history);
            let during = Span { start, end: Moment::now().unix_seconds() };
            let wrong_clock = answer.as_ref().ok().and_then(|node| clock_error(&node.node, node.time, during));
            (answer, wrong_clock)
        };
        let answers = fleet.each(ask).into_iter().map(|(host, (answer, wrong_clock))| ((host, answer), wrong_clock));
        let (answers, wrong_clocks): (Vec<_>, Vec<_>) = answers.unzip();
        Self::new(RollCall::of(answers), wrong_clocks.into_iter().flatten().collect(), asked)
    }

    /// `gaps` are those that are known already.
    pub fn new(mut answered: RollCall<NodeHistory>, mut gaps: Vec<String>, asked: Span) -> Self {
        name_peers(&mut answered);
        let RollCall { nodes, urls, unreachable } = answered;
        let (mut incidents, mut changes) = (Vec::new(), Vec::new());
        for answer @ NodeHistory { node, history, .. } in &nodes {
            gaps.extend(gaps_of(answer, asked));
            incidents.extend(history.incidents.iter().map(|incident| FleetIncident { node, incident }));
            changes.extend(history.changes.iter().map(|event| SeenChange {
                time: event.time,
                node: node.clone(),
                subject: event.subject.clone(),
                what: event.message.clone(),
            }));
        }
        changes.sort_by(|a, b| a.time.total_cmp(&b.time));
        let probed = nodes.iter().flat_map(|it| it.pairs.iter().map(|labels| (it.node.as_str(), labels)));
        let incidents = ReportedIncident::all(incidents, probed, &urls);
        let in_part = nodes.iter().filter(|it| it.history.watched.iter().any(|watched| watched.is_partial));
        let note =
            counted("nodes on which some pairs were paused or not judged for a while", in_part.map(|it| &it.node), "");
        Self {
            verdict: match (incidents.is_empty(), gaps.is_empty() && unreachable.is_empty()) {
                (false, _) => Verdict::Fail,
                (true, false) => Verdict::Undecided,
                (true, true) => Verdict::Pass,
            },
            since: asked.start,
            until: asked.end,
            nodes: nodes.len(),
            fabrics: nodes.iter().flat_map(|node| node.fabrics.iter().copied()).collect(),
            incidents,
            changes,
            unreachable,
            gaps,
            notes: Vec::from_iter(note),
        }
    }

    fn reason(&self) -> String {
        let when = format!("from {} to {}", date(self.since), date(self.until));
        match (self.verdict, &self.unreachable[..]) {
            (Verdict::Fail, _) => format!("{} {when}.", plural(self.incidents.len() as u64, "incident")),
            (Verdict::Pass, _) if self.nodes == 1 => format!("no incident {when}, and the daemon was watching."),
            (Verdict::Pass, _) => format!("no incident {when}, and all {} daemons were watching.", self.nodes),
            (Verdict::Undecided, []) => format!("no incident is known {when}, but one could have gone unseen."),
            (Verdict::Undecided, hosts) => {
                format!("no incident is known {when}, but {} gave no result.", plural(hosts.len() as u64, "host"))
            }
        }
    }

    pub fn draw(&self, form: Form) -> String {
        let mut blocks = vec![Block::Verdict(self.verdict, self.reason())];
        blocks.extend(self.fabrics.iter().filter_map(|fabric| fabric.notice()).map(|text| Block::Notice(text.into())));

        // If there is no room for all, those that the most nodes saw and that missed the most are shown.
        let most = most_listed(form).min(MAX_INCIDENTS_ON_A_PAGE);
        let mut shown = Vec::from_iter(&self.incidents);
        shown.sort_by_cached_key(|incident| Reverse((incident.node_count(), incident.finding.missed)));
        shown.truncate(most);
        shown.sort_by(|a, b| a.finding.start.total_cmp(&b.finding.start));
        blocks.extend(shown.into_iter().map(ReportedIncident::section));
        blocks.extend(more(self.incidents.len(), most).map(Block::Paragraph));

        let change = |it: &SeenChange| format!("{} {} {}: {}", date(it.time), it.node, it.subject, it.what);
        blocks.push(list("Changes", &Vec::from_iter(self.changes.iter().map(change)), form));
        blocks.push(not_reached(&self.unreachable, form));
        blocks.push(list("Not known", &self.gaps, form));
        blocks.push(list("Notes", &self.notes, form));
        Document { title: "Incidents".into(), blocks }.draw(form)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_wrong_only_beyond_the_time_that_the_answer_took() {
        let error = |its_time| clock_error("a", its_time, Span { start: 1000.0, end: 1020.0 });
        assert_eq!([996.0, 1019.0, 1024.0].map(error), [None, None, None]);
        assert_eq!(error(990.0).unwrap(), "the clock of a is 10.0 s behind this host's; set both by NTP");
    }
}
