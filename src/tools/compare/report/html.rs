//! A comparison as one page that needs no other file, no script and no network.

use maud::{Markup, html};

use super::summary;
use super::wording::{self, HEADER, List};
use crate::base::text::escaped;
use crate::measure::regression::identity::listed;
use crate::measure::regression::settings::Thresholds;
use crate::tools::compare::comparison::Comparison;
use crate::tools::compare::pair::Pair;
use crate::tools::compare::verdict::Verdict;
use crate::tools::html::axis::percentile_ticks;
use crate::tools::html::plot::{FLATTENING_TAIL, Line, Plot};
use crate::tools::html::{facts, frame};

/// Only this many pairs, the worst, get a plot. Thousands would stall a browser.
const MAX_PLOTS: usize = 100;
/// Just past the p99, on the axis of `1 / (1 - quantile)`.
const PAST_P99: f64 = 110.0;

pub(super) fn css_class(verdict: Verdict) -> &'static str {
    match verdict.status() {
        0 => "pass",
        1 => "fail",
        _ => "undecided",
    }
}

/// Whether both curves end in much the same tail, which is so high that it would flatten their difference below it.
fn has_flattening_tail(pair: &Pair) -> bool {
    let top =
        |curve: &Vec<(f64, f64)>, one_in| curve.iter().rfind(|point| point.0 <= one_in).map_or(f64::NAN, |it| it.1);
    let [before, after] = pair.percentiles.each_ref().map(|curve| top(curve, f64::INFINITY));
    let bulk = pair.percentiles.iter().map(|curve| top(curve, PAST_P99)).fold(f64::NAN, f64::max);
    before.min(after) > FLATTENING_TAIL * bulk && before.max(after) < 2.0 * before.min(after)
}

fn plot(pair: &Pair) -> Option<Plot> {
    let max_one_in = pair.percentiles.iter().flatten().map(|point| point.0).reduce(f64::max)?;
    let max_one_in = if has_flattening_tail(pair) { PAST_P99 } else { max_one_in };
    let sides = ["before", "after"].into_iter().zip(&pair.percentiles).enumerate();
    let line = |(colour, (name, points)): (_, (&str, &Vec<(f64, f64)>))| Line {
        name: name.into(),
        colour,
        dashed: colour == 0,
        points: points.iter().copied().filter(|point| point.0 <= max_one_in).collect(),
    };
    Some(Plot {
        title: "Round trip by percentile".into(),
        x_label: if pair.id.is_loop() { "Percentile" } else { "Percentile, without the first ping of each burst" }
            .into(),
        x_ticks: percentile_ticks(max_one_in).skip(1).collect(),
        lines: sides.map(line).collect(),
        ..Plot::default()
    })
}

/// A cell with its interval on a line of its own.
fn cell_html(cell: &str) -> Markup {
    let (value, interval) = cell.split_at(cell.find('(').unwrap_or(cell.len()));
    // A line may break within an interval, but not between a number and its unit.
    let interval = interval.replace(' ', "\u{a0}").replace("\u{a0}to\u{a0}", " to\u{a0}");
    html! { (value) small { (interval) } }
}

fn section(pair: &Pair, thresholds: Thresholds, plot: Option<Plot>, watermark: &str) -> Markup {
    let rows: Vec<_> = wording::rows(pair, thresholds).collect();
    html! {
        section.pair {
            div {
                h2 { (escaped(&pair.id.to_string())) }
                p.banner.(css_class(pair.verdict)) { (escaped(&wording::verdict(pair))) }
                p.legend { (escaped(&wording::background(pair))) }
                @if !rows.is_empty() {
                    table {
                        thead { tr { @for name in &HEADER[..4] { th { (name) } } } }
                        tbody {
                            @for [statistic, before, after, change, mark] in &rows {
                                tr.worse[mark == "worse"] {
                                    td { (statistic) }
                                    td { (cell_html(before)) }
                                    td { (cell_html(after)) }
                                    td { (cell_html(change)) em { (mark) } }
                                }
                            }
                        }
                    }
                }
            }
            @if let Some(plot) = plot { (plot.render(if pair.id.is_loop() { "a control loop" } else { watermark })) }
        }
    }
}

pub(super) fn lists_html(lists: Vec<List>) -> Markup {
    html! {
        @for (title, items) in lists {
            h2 { (title) }
            ul.list { @for item in items { li { (escaped(&item)) } } }
        }
    }
}

/// The conclusion, the lists, and each pair with its two curves, worst first.
pub fn html(comparison: &Comparison) -> String {
    let watermark = format!("{} fabric", listed(&Vec::from_iter(&comparison.fabrics)));
    let (pairs, healthy) = summary::shown_pairs(comparison);
    let body = html! {
        p.banner.(css_class(comparison.verdict)) { (escaped(&summary::conclusion(comparison))) }
        (facts(&summary::facts(comparison)))
        @for notice in wording::notices(comparison) { p.banner { (notice) } }
        (lists_html(wording::lists(comparison)))
        @for (rank, pair) in pairs.into_iter().enumerate() {
            (section(pair, comparison.rules.thresholds, plot(pair).filter(|_| rank < MAX_PLOTS), &watermark))
        }
        @if let Some(healthy) = healthy { p.banner.pass { (escaped(&healthy)) } }
        p.legend { (wording::legend(comparison).join(" ")) }
    };
    frame("Latency before and after", body)
}
