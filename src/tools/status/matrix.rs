//! A fleet's pairs as coloured cells: by zone, by node and rail, and for a small fleet from node to node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::report::severity;
use crate::base::text::{escaped, natural_key};
use crate::daemon::health::state::Health;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::client::has_tls;
use crate::tools::fleet::pair::{FleetPair, Rail};
use crate::tools::fleet::survey::Survey;

/// A square matrix of more rows than this cannot be read.
const MAX_SIDE: usize = 64;
/// Each class of cell with its mark, for those who cannot tell the colours apart, and its meaning.
const LEVELS: [(&str, &str, &str); 6] = [
    ("well", "", "pass, with a p99 under half the deadline"),
    ("near", "\u{b7}", "pass"),
    ("over", "?", "undecided"),
    ("failing", "\u{203c}", "fail"),
    ("down", "\u{d7}", "fail: down"),
    ("idle", "", "not probed"),
];

fn cell(pair: Option<&FleetPair>, place: &str, shows_figure: bool) -> Markup {
    let Some(it) = pair else { return html! { span.cell.none {} } };
    let (state, share) = (it.health().label(), it.pair.share_of_deadline());
    let (class, mark, _) = LEVELS[match it.health().verdict() {
        Some(Verdict::Pass) if share.is_some_and(|share| share < 0.5) => 0,
        Some(Verdict::Pass) => 1,
        Some(Verdict::Undecided) => 2,
        Some(Verdict::Fail) if it.health() == Health::Down => 4,
        Some(Verdict::Fail) => 3,
        None => 5,
    }];
    let percent = share.map(|share| format!("{:.0}", (100.0 * share).min(999.0)));
    let figure = percent.as_ref().map(|percent| format!(", {percent}% of the deadline")).unwrap_or_default();
    let text = percent.filter(|_| shows_figure && class != "down").unwrap_or(mark.into());
    html! { span.cell.(class) title=(escaped(&format!("{place}{it}: {state}{figure}"))) { (text) } }
}

fn name(text: &str) -> String {
    if text.is_empty() { "no zone".into() } else { escaped(text) }
}

/// The entries with `rack2` before `rack10`.
fn in_order<'a, T>(entries: impl IntoIterator<Item = (&'a str, T)>) -> Vec<(&'a str, T)> {
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_cached_key(|(name, _)| natural_key(name));
    entries
}

/// A row for each initiator and a column for each peer. A cell shows its worst pair.
fn square<'a>(title: &str, pairs: &[FleetPair<'a>], key: impl Fn(&FleetPair<'a>) -> [&'a str; 2]) -> Markup {
    let mut worst = BTreeMap::<_, &FleetPair>::new();
    for it in pairs {
        worst.entry(key(it)).and_modify(|old| *old = std::cmp::max_by_key(*old, it, |it| severity(it))).or_insert(it);
    }
    let mut names = Vec::from_iter(worst.keys().flatten().copied().collect::<BTreeSet<_>>());
    names.sort_by_cached_key(|name| natural_key(name));
    html! {
        @if (2..=MAX_SIDE).contains(&names.len()) {
            section {
                h2 { (title) }
                div.scroll tabindex="0" { table.matrix {
                    tr { td {} @for column in &names { th scope="col" { span { (name(column)) } } } }
                    @for &row in &names { tr {
                        th scope="row" { (name(row)) }
                        @for &column in &names { td { (cell(worst.get(&[row, column]).copied(), "worst is ", true)) } }
                    } }
                } }
            }
        }
    }
}

/// Each node with a cell for each rail. The cell shows the NIC's middle pair, so that a bad peer does not colour it.
fn tiles(Survey { nodes, urls, .. }: &Survey, pairs: &[FleetPair]) -> Markup {
    let mut zones = BTreeMap::<&str, BTreeMap<&str, BTreeMap<Rail, Vec<FleetPair>>>>::new();
    let mut zone_of: BTreeMap<_, _> =
        pairs.iter().map(|it| (it.ends()[1].0, it.pair.labels.peer_zone.as_str())).collect();
    zone_of.extend(nodes.iter().map(|it| (&*it.node, &*it.zone)));
    let mut pages: BTreeMap<_, _> =
        pairs.iter().filter_map(|it| Some((it.ends()[1].0, it.pair.peer_page.clone()?))).collect();
    // A browser asks for the token at the page that a link leads to.
    let wants_tls = urls.values().any(|url| has_tls(url));
    pages.retain(|_, url| has_tls(url) || !wants_tls);
    pages.extend(urls.iter().map(|(node, url)| (node.as_str(), format!("{url}/"))));
    pages.retain(|_, url| url.starts_with("http://") || url.starts_with("https://"));
    for (node, zone) in &zone_of {
        zones.entry(zone).or_default().entry(node).or_default();
    }
    for (it, (node, rail)) in pairs.iter().flat_map(|it| it.ends().map(|end| (it, end))) {
        zones.entry(zone_of[node]).or_default().entry(node).or_default().entry(rail).or_default().push(*it);
    }
    let has_zones = zones.len() > 1;
    let middle = |pairs: &[FleetPair]| {
        let mut pairs = pairs.to_vec();
        pairs.sort_by_cached_key(severity);
        cell(pairs.get(pairs.len() / 2), "its middle pair is ", false)
    };
    html! {
        section.wide {
            h2 { "Nodes, with a cell for each NIC" }
            @for (zone, nodes) in in_order(zones) {
                @if has_zones { h3 { (name(zone)) } }
                ul.nodes { @for (node, rails) in in_order(nodes) { li {
                    a href=[pages.get(node)] rel="noreferrer" { (escaped(node)) }
                    div { @for pairs in rails.values() { (middle(pairs)) } }
                } } }
            }
        }
    }
}

pub(super) fn matrices(survey: &Survey) -> Markup {
    // The probes between two ports count as one, with the worst of them. An unsupported one may not know its peer's name.
    let mut pairs = FleetPair::all(&survey.nodes);
    pairs.retain(|it| it.health() != Health::Unsupported);
    pairs.sort_by_cached_key(|it| (it.ends(), Reverse(severity(it))));
    pairs.dedup_by_key(|it| it.ends());
    html! {
        ul.levels { @for (class, mark, meaning) in LEVELS { li { span.cell.(class) { (mark) } " " (meaning) } } }
        p.legend { "In a matrix, a row probes a column, and the number is the p99 of their worst pair as a percentage of its deadline." }
        div.matrices {
            (square("From zone to zone", &pairs, |it| [&it.pair.labels.zone, &it.pair.labels.peer_zone]))
            (square("From node to node", &pairs, |it| it.ends().map(|end| end.0)))
            (tiles(survey, &pairs))
        }
    }
}
