//! A fleet's pairs as coloured cells: by zone, by node and rail, and for a small fleet from node to node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use strum::{EnumIter, IntoEnumIterator};

use super::report::{RankedPair, label};
use super::suspect::Suspect;
use crate::base::text::{escaped, natural_key};
use crate::daemon::health::state::Health;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::client::has_tls;
use crate::tools::fleet::pair::{End, FleetPair, Rail};
use crate::tools::fleet::survey::Survey;

/// A square matrix of more rows than this cannot be read.
const MAX_SIDE: usize = 64;
/// A matrix is made of tables with this many columns, since no more fit on a phone. A wide screen joins them.
const COLUMNS_IN_A_TABLE: usize = 8;

/// The colour of a cell. Its name is its class in the style sheet.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, EnumIter)]
#[strum(serialize_all = "lowercase")]
enum Level {
    Well,
    Near,
    Undecided,
    Slower,
    Failing,
    Down,
    Idle,
}

impl Level {
    fn of(RankedPair { pair, is_slower }: &RankedPair) -> Self {
        match pair.health().verdict() {
            None => Self::Idle,
            Some(Verdict::Fail) if pair.health() == Health::Down => Self::Down,
            Some(Verdict::Fail) => Self::Failing,
            _ if *is_slower => Self::Slower,
            Some(Verdict::Undecided) => Self::Undecided,
            Some(Verdict::Pass) if pair.pair.share_of_deadline().is_some_and(|share| share < 0.5) => Self::Well,
            Some(Verdict::Pass) => Self::Near,
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Well => "pass, with a p99 under half the deadline",
            Self::Near => "pass",
            Self::Undecided => "undecided",
            Self::Slower => "fail: a NIC is slower than its peers",
            Self::Failing => "fail",
            Self::Down => "fail: down",
            Self::Idle => "not probed",
        }
    }

    /// What a cell shows if it has no figure, for those who cannot tell the colours apart.
    fn mark(self) -> &'static str {
        match self {
            Self::Well | Self::Idle => "",
            Self::Near => "\u{b7}",
            Self::Undecided => "?",
            Self::Slower => "\u{2191}",
            Self::Failing => "\u{203c}",
            Self::Down => "\u{d7}",
        }
    }

    fn is_fail(self) -> bool {
        matches!(self, Self::Slower | Self::Failing | Self::Down)
    }
}

fn status_of(it: &RankedPair) -> String {
    label(it.pair.health(), it.is_slower)
}

/// The p99 of a pair as a percentage of its deadline.
fn percent_of_deadline(it: &RankedPair) -> Option<String> {
    it.pair.pair.share_of_deadline().map(|share| format!("{:.0}", (100.0 * share).min(999.0)))
}

/// A cell in the colour of a pair. `role` says what that pair is to the cell.
fn cell(it: &RankedPair, role: &str, text: &str) -> Markup {
    let figure = percent_of_deadline(it).map(|percent| format!(", {percent}% of the deadline")).unwrap_or_default();
    let tooltip = format!("{role} is {}: {}{figure}", it.pair, status_of(it));
    html! { span.cell.(Level::of(it)) title=(escaped(&tooltip)) { (text) } }
}

fn matrix_cell(worst: Option<&RankedPair>) -> Markup {
    let Some(worst) = worst else { return html! { span.cell.none {} } };
    let level = Level::of(worst);
    let figure = percent_of_deadline(worst).filter(|_| level != Level::Down);
    cell(worst, "The worst pair", figure.as_deref().unwrap_or(level.mark()))
}

fn name(text: &str) -> String {
    if text.is_empty() { "no zone".into() } else { escaped(text) }
}

/// A row for each initiator and a column for each peer. A cell shows its worst pair.
fn square<'a>(title: &str, pairs: &[RankedPair<'a>], key: impl Fn(&FleetPair<'a>) -> [&'a str; 2]) -> Markup {
    let mut worst = BTreeMap::<_, &RankedPair>::new();
    for it in pairs {
        let old = worst.entry(key(&it.pair)).or_insert(it);
        *old = std::cmp::max_by_key(*old, it, |it| it.severity());
    }
    let mut names = Vec::from_iter(worst.keys().flatten().copied().collect::<BTreeSet<_>>());
    names.sort_by_cached_key(|name| natural_key(name));
    html! {
        @if (2..=MAX_SIDE).contains(&names.len()) {
            section.square {
                h2 { (title) }
                div.scroll tabindex="0" { @for columns in names.chunks(COLUMNS_IN_A_TABLE) { table.matrix {
                    thead { tr { td {} @for column in columns { th scope="col" { span { (name(column)) } } } } }
                    tbody { @for &row in &names { tr {
                        th scope="row" { (name(row)) }
                        @for &column in columns { td { (matrix_cell(worst.get(&[row, column]).copied())) } }
                    } } }
                } } }
            }
        }
    }
}

/// The address of each node's own page, where that is known and safe to follow.
fn node_pages<'a>(urls: &'a BTreeMap<String, String>, pairs: &[RankedPair<'a>]) -> BTreeMap<&'a str, String> {
    let told_by_peer =
        |RankedPair { pair, .. }: &RankedPair<'a>| Some((pair.ends()[1].0, pair.pair.peer_page.clone()?));
    let mut pages: BTreeMap<_, _> = pairs.iter().filter_map(told_by_peer).collect();
    // A browser asks for the token at the page that a link leads to.
    let wants_tls = urls.values().any(|url| has_tls(url));
    pages.retain(|_, url| has_tls(url) || !wants_tls);
    pages.extend(urls.iter().map(|(node, url)| (node.as_str(), format!("{url}/"))));
    pages.retain(|_, url| url.starts_with("http://") || url.starts_with("https://"));
    pages
}

/// The pair that stands for each NIC of each node. It is the NIC's middle pair, so that one bad peer does not colour it.
fn middle_pairs<'a>(
    pairs: &[RankedPair<'a>],
    suspects: &[Suspect],
) -> BTreeMap<&'a str, BTreeMap<Rail<'a>, RankedPair<'a>>> {
    let mut by_nic = BTreeMap::<End, Vec<_>>::new();
    for it in pairs {
        for end in it.pair.ends() {
            let is_slower = it.is_slower && suspects.iter().any(|suspect| suspect.is_slower_at(end));
            by_nic.entry(end).or_default().push(RankedPair { is_slower, ..*it });
        }
    }
    let mut nodes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for ((node, rail), mut own) in by_nic {
        own.sort_by_cached_key(RankedPair::severity);
        nodes.entry(node).or_default().insert(rail, own[own.len() / 2]);
    }
    nodes
}

/// Each NIC's name with the letter that stands for it in a cell. A fleet with over 26 names numbers the rest.
fn letters<'a>(rails: impl Iterator<Item = Rail<'a>>) -> Vec<(Rail<'a>, String)> {
    let mut rails = Vec::from_iter(BTreeSet::from_iter(rails));
    rails.sort_by_cached_key(|(device, port)| (natural_key(device), natural_key(port)));
    let letters = ('A'..='Z').map(String::from).chain((1..).map(|number: u32| number.to_string()));
    rails.into_iter().zip(letters).collect()
}

/// Each node with a cell for each NIC, and with the names of the NICs that fail.
fn tiles(Survey { nodes, urls, .. }: &Survey, pairs: &[RankedPair], suspects: &[Suspect]) -> Markup {
    let mut zone_of: BTreeMap<_, _> =
        pairs.iter().map(|it| (it.pair.ends()[1].0, it.pair.pair.labels.peer_zone.as_str())).collect();
    zone_of.extend(nodes.iter().map(|it| (&*it.node, &*it.zone)));
    let mut zones = BTreeMap::<&str, Vec<_>>::new();
    for (node, zone) in zone_of {
        zones.entry(zone).or_default().push(node);
    }
    let mut zones = Vec::from_iter(zones);
    zones.sort_by_cached_key(|(zone, _)| natural_key(zone));
    for (_, nodes) in &mut zones {
        nodes.sort_by_cached_key(|node| natural_key(node));
    }
    let has_zones = zones.len() > 1;
    let (pages, middles) = (node_pages(urls, pairs), middle_pairs(pairs, suspects));
    let letters = letters(middles.values().flat_map(|rails| rails.keys().copied()));
    let nic_name = |(device, port): &Rail| escaped(&format!("{device}:{port}"));

    let tile = |node: &str| {
        let nics = || letters.iter().filter_map(|(rail, letter)| Some((rail, letter, middles.get(node)?.get(rail)?)));
        html! { li {
            a href=[pages.get(node)] rel="noreferrer" { (escaped(node)) }
            div { @for (_, letter, middle) in nics() { (cell(middle, "Its middle pair", letter)) } }
            @for (rail, _, middle) in nics().filter(|(_, _, middle)| Level::of(middle).is_fail()) {
                p { b { (nic_name(rail)) } " " (status_of(middle)) }
            }
        } }
    };
    html! {
        section.wide {
            h2 { "Nodes, with a cell for each NIC" }
            ul.letters { @for (rail, letter) in &letters { li { b { (letter) } " " (nic_name(rail)) } } }
            @for (zone, nodes) in zones {
                @if has_zones { h3 { (name(zone)) } }
                ul.nodes { @for node in nodes { (tile(node)) } }
            }
        }
    }
}

pub(super) fn matrices(survey: &Survey, suspects: &[Suspect]) -> Markup {
    // The probes between two ports count as one, with the worst of them. An unsupported one may not know its peer's name.
    let mut pairs = RankedPair::all(FleetPair::all(&survey.nodes), suspects);
    pairs.retain(|it| it.pair.health() != Health::Unsupported);
    pairs.sort_by_cached_key(|it| (it.pair.ends(), Reverse(it.severity())));
    pairs.dedup_by_key(|it| it.pair.ends());
    html! {
        ul.levels { @for level in Level::iter() { li { span.cell.(level) { (level.mark()) } " " (level.meaning()) } } }
        p.legend { "In a matrix, a row probes a column, and the number is the p99 of their worst pair as a percentage of its deadline." }
        div.matrices {
            (square("From zone to zone", &pairs, |it| [&it.pair.labels.zone, &it.pair.labels.peer_zone]))
            (square("From node to node", &pairs, |it| it.ends().map(|end| end.0)))
            (tiles(survey, &pairs, suspects))
        }
    }
}
