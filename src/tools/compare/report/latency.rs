//! Describes a comparison of latency.

use super::summary;
use super::wording::{self, HEADER};
use crate::export::report::Form;
use crate::export::report::axis::percentile_ticks;
use crate::export::report::document::{Block, Document, Section, Table};
use crate::export::report::plot::{FLATTENING_TAIL, Line, Plot};
use crate::measure::regression::identity::listed;
use crate::tools::compare::comparison::Comparison;
use crate::tools::compare::pair::Pair;

/// Only this many pairs, the worst, get a plot. Thousands would stall a browser.
const MAX_PLOTS: usize = 100;
/// Just past the p99, on the axis of `1 / (1 - quantile)`.
const PAST_P99: f64 = 110.0;
/// A report with more pairs than this does not fit on a screen.
const PAIRS_ON_A_SCREEN: usize = 2;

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

fn section(comparison: &Comparison, pair: &Pair, has_plot: bool) -> Block {
    let subject = if pair.id.is_loop() {
        "a control loop".into()
    } else {
        format!("{} fabric", listed(&Vec::from_iter(&comparison.fabrics)))
    };
    Block::Section(Section {
        title: pair.id.to_string(),
        link: None,
        class: "pair",
        blocks: vec![
            Block::Verdict(pair.verdict.verdict(), wording::conclusion(pair)),
            Block::Legend(wording::background(pair)),
            Block::Table(Table::new(HEADER, wording::rows(pair, comparison.rules.thresholds))),
        ],
        plot: if has_plot { plot(pair).map(|plot| (plot, subject)) } else { None },
    })
}

/// The verdict, the lists, and the pairs, worst first.
pub fn draw(comparison: &Comparison, form: Form) -> String {
    let verdict = || Block::Verdict(comparison.verdict.verdict(), summary::reason(comparison));
    let mut blocks = vec![verdict()];
    blocks.extend(wording::notices(comparison).map(|notice| Block::Notice(notice.into())));
    blocks.push(Block::Facts(summary::facts(comparison)));
    blocks.extend(wording::lists(comparison));
    let (pairs, healthy) = summary::shown_pairs(comparison);
    for (rank, pair) in pairs.iter().enumerate() {
        blocks.push(section(comparison, pair, form == Form::Html && rank < MAX_PLOTS));
    }
    blocks.extend(healthy.into_iter().chain(wording::legend(comparison)).map(Block::Legend));
    if form == Form::Text && pairs.len() > PAIRS_ON_A_SCREEN {
        // At the end, the verdict stays on the screen.
        blocks.push(verdict());
    }
    Document { title: "Latency before and after".into(), blocks }.draw(form)
}
