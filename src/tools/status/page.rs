//! A fleet's report as one page.

use maud::{Markup, PreEscaped, html};

use super::matrix::matrices;
use super::report::{Report, Verdict};
use super::text::{HEADER, cells, details, lists};
use crate::base::text::escaped;
use crate::measure::fleet::view::NodeView;
use crate::tools::html::frame;

/// What keeps a served page up to date.
pub const SCRIPT: &str = include_str!("live.js");
const MAX_SUSPECTS: usize = 100;

/// What a served page has that a saved one does not.
#[derive(Default)]
pub struct Live {
    /// The faults that a demo offers, each with whether it is in force.
    pub faults: Vec<(String, bool)>,
}

fn suspects(report: &Report, nodes: &[NodeView]) -> Markup {
    let page_of = |name: &Option<String>| {
        nodes.iter().find(|it| Some(&it.node) == name.as_ref()).map(|it| format!("{}/", it.url))
    };
    html! {
        @for suspect in report.suspects.iter().take(MAX_SUSPECTS) {
            section.suspect {
                h2 { a href=[page_of(&suspect.node)] rel="noreferrer" { (escaped(&suspect.summary)) } }
                dl { @for (label, line) in details(suspect) { dt { (label) } dd { (line) } } }
            }
        }
        @if report.suspects.len() > MAX_SUSPECTS { p { "There are " (report.suspects.len() - MAX_SUSPECTS) " more, which --json lists." } }
    }
}

/// Every name in it is escaped. Unless it is `live`, it needs no other file, no script and no network.
pub fn page(report: &Report, nodes: &[NodeView], live: Option<&Live>) -> String {
    let class = match report.verdict {
        Verdict::Healthy => "pass",
        Verdict::Suspect => "fail",
        Verdict::Undecided => "undecided",
    };
    let body = html! {
        style { (PreEscaped(include_str!("fleet.css"))) }
        @if live.is_some() {
            p.banner.fail #stale hidden { "This page has lost its server, and shows what it last had. It keeps trying." }
            script src="live.js" defer {}
        }
        main {
            p.banner.(class) #verdict { (escaped(&report.headline())) }
            @for notice in report.notices() { p.banner { (notice) } }
            p.legend { (report.nodes) " nodes and " (report.pairs) " pairs, as of " (report.time) "." }
            @if let Some(Live { faults }) = live.filter(|it| !it.faults.is_empty()) {
                form method="post" {
                    "Inject a fault: "
                    @for (fault, is_on) in faults { button formaction={ "-/inject?fault=" (fault) } aria-pressed=(is_on) { (fault) } " " }
                }
            }
            (suspects(report, nodes))
            @for (title, items) in lists(report) { h2 { (title) } ul { @for item in items { li { (item) } } } }
            @if !report.worst_pairs.is_empty() {
                div.scroll tabindex="0" { table.worst {
                    thead { tr { @for name in HEADER { th { (name.to_lowercase()) } } } }
                    tbody { @for pair in report.worst_pairs.iter().take(5) { tr { @for cell in cells(pair) { td { (cell) } } } } }
                } }
            }
            (matrices(nodes))
        }
    };
    frame("Fleet status", body)
}
