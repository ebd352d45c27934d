//! Describes a fleet's report for people.

use maud::{Markup, PreEscaped, html};

use super::incident::ReportedIncident;
use super::matrix::matrices;
use super::report::{Report, WorstPair, label};
use super::suspect::Suspect;
use super::{latency, under_load};
use crate::base::units::Seconds;
use crate::daemon::node::snapshot::Snapshot;
use crate::export::report::Form;
use crate::export::report::document::{Block, Cell, Document, Layout, Section, Table};
use crate::measure::regression::document::Unreachable;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::overlap::FleetIncident;
use crate::tools::fleet::pair::FleetPair;
use crate::tools::fleet::survey::Survey;

const HEADER: [&str; 7] = ["WORST PAIRS", "PROBE", "STATUS", "MEDIAN", "P99", "DEADLINE", "MISSED"];
/// A terminal gets this many of each list. The JSON has them all.
const MAX_IN_A_TERMINAL: usize = 10;
const MAX_SUSPECTS_ON_A_PAGE: usize = 100;
const MAX_RECENT_INCIDENTS: usize = 5;

fn cells(pair: &WorstPair) -> [Cell; 7] {
    // Rounded up, so that a miss never reads as none.
    let missed = if pair.miss_ratio.is_nan() {
        "-".into()
    } else {
        format!("{:.2}%", (pair.miss_ratio * 1e4 - 1e-6).ceil().abs() / 100.0)
    };
    let mut cells = [
        format!("{} {}:{} > {}", pair.node, pair.device, pair.port, pair.peer),
        pair.probe.clone(),
        label(pair.state, pair.slower_than_peers),
        pair.rtt.show(pair.median_seconds),
        pair.rtt.show(pair.p99_seconds),
        Seconds(pair.deadline_seconds).to_string(),
        missed,
    ]
    .map(Cell::from);
    let [_, _, status, ..] = &mut cells;
    status.is_bad = pair.slower_than_peers || pair.state.verdict() == Some(Verdict::Fail);
    cells
}

/// What is known of a suspect, each line with its label.
fn details(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut lines = Vec::from_iter(suspect.evidence.iter().map(|line| ("evidence", line.clone())));
    lines.push(("since", suspect.since.clone().unwrap_or("not known".into())));
    lines.extend(suspect.changes.iter().map(|line| ("changed", line.clone())));
    if suspect.changes.is_empty() {
        lines.push(("changed", "nothing that the daemons have seen".into()));
    }
    lines.push(("next", suspect.next.clone()));
    lines
}

pub(super) fn more(count: usize, shown: usize) -> Option<String> {
    (count > shown).then(|| format!("and {} more, which --json lists", count - shown))
}

/// How many items of a list are shown.
pub(super) fn most_listed(form: Form) -> usize {
    if form == Form::Html { usize::MAX } else { MAX_IN_A_TERMINAL }
}

pub(super) fn list(title: &str, items: &[String], form: Form) -> Block {
    let most = most_listed(form);
    Block::list(title, items.iter().take(most).cloned().chain(more(items.len(), most)))
}

pub(super) fn not_reached(hosts: &[Unreachable], form: Form) -> Block {
    list(
        "Hosts that gave no result",
        &Vec::from_iter(hosts.iter().map(|it| format!("{}: {}", it.host, it.cause))),
        form,
    )
}

/// The latest incidents of all nodes, newest first.
fn recent_incidents(Survey { nodes, urls, .. }: &Survey) -> Table {
    let of_node = |node| Snapshot::latest_incidents(node).map(|incident| FleetIncident { node: &node.node, incident });
    let probed = FleetPair::all(nodes).into_iter().map(|it| (it.node.node.as_str(), &it.pair.labels));
    let incidents = ReportedIncident::all(nodes.iter().flat_map(of_node).collect(), probed, urls);
    let rows = incidents.iter().rev().take(MAX_RECENT_INCIDENTS).map(ReportedIncident::row);
    Table { class: "incidents", layout: Layout::Sentences, ..Table::new(["RECENT INCIDENTS", "WHAT"], rows) }
}

/// The verdict, then the suspects, then the worst pairs. A page that is served has `controls` too.
pub(super) fn describe(report: &Report, survey: &Survey, form: Form, controls: Option<Markup>) -> Document {
    let is_page = form == Form::Html;
    let mut blocks = vec![Block::Verdict(report.verdict, report.reason())];
    blocks.extend(report.fabrics.iter().filter_map(|fabric| fabric.notice()).map(|text| Block::Notice(text.into())));
    if is_page {
        blocks.push(Block::PageOnly(html! { style { (PreEscaped(include_str!("fleet.css"))) } }));
        blocks.push(Block::Legend(format!("{}, as of {}.", report.scope(), report.time)));
        blocks.extend(controls.map(Block::PageOnly));
    }

    let most_suspects = if is_page { MAX_SUSPECTS_ON_A_PAGE } else { MAX_IN_A_TERMINAL };
    for (number, suspect) in (1..).zip(&report.suspects).take(most_suspects) {
        blocks.push(Block::Section(Section {
            title: format!("{number}. {}", suspect.summary),
            link: suspect.node.as_ref().and_then(|node| survey.urls.get(node)).map(|url| format!("{url}/")),
            class: "suspect",
            blocks: vec![Block::Facts(details(suspect))],
            plot: None,
        }));
    }
    blocks.extend(more(report.suspects.len(), most_suspects).map(Block::Paragraph));

    let most_pairs = if is_page {
        5
    } else if report.verdict == Verdict::Pass {
        3
    } else {
        MAX_IN_A_TERMINAL
    };
    let worst = Table::new(HEADER, report.worst_pairs.iter().take(most_pairs).map(cells));
    let worst = Block::Table(Table { class: "pairs cards", ..worst });
    // After a pass, the reader's next question is how fast the fleet is. Otherwise it is which pairs are at fault.
    if report.verdict == Verdict::Pass {
        blocks.extend(latency::describe(&report.latency));
        blocks.push(worst);
    } else {
        blocks.push(worst);
        blocks.extend(latency::describe(&report.latency));
    }

    if is_page {
        blocks.push(Block::Table(recent_incidents(survey)));
    }

    let most_listed = most_listed(form);
    let loaded = &report.loaded_paths;
    blocks.push(Block::Table(under_load::table(&loaded[..loaded.len().min(most_listed)])));
    blocks.extend(more(loaded.len(), most_listed).map(Block::Paragraph));

    blocks.push(not_reached(&report.unreachable, form));
    let is_all_in_headline =
        report.verdict == Verdict::Undecided && report.unreachable.is_empty() && report.gaps.len() == 1;
    if !is_all_in_headline {
        blocks.push(list("Undecided", &report.gaps, form));
    }
    blocks.push(list("Notes", &report.notes, form));
    if is_page {
        blocks.push(Block::PageOnly(matrices(survey, &report.suspects)));
    }
    Document { title: "Fleet status".into(), blocks }
}

pub fn draw(report: &Report, survey: &Survey, form: Form) -> String {
    describe(report, survey, form, None).draw(form)
}
