//! A comparison for a terminal.

use super::summary;
use super::wording::{self, HEADER, List};
use crate::base::text::{columns, escaped};
use crate::tools::compare::comparison::Comparison;

const SCREEN_LINES: usize = 40;

pub(super) fn lists_text(lists: Vec<List>) -> impl Iterator<Item = String> {
    lists.into_iter().flat_map(|(title, items)| {
        [String::new(), format!("{title}:")].into_iter().chain(items.into_iter().map(|item| format!("  {item}")))
    })
}

pub(super) fn facts_text(facts: Vec<(&str, String)>) -> Vec<String> {
    let rows: Vec<_> = facts.into_iter().map(|(name, text)| [format!("{name}:"), escaped(&text)]).collect();
    columns(&rows).lines().map(Into::into).collect()
}

/// The conclusion, the lists, and the pairs, worst first. A long report repeats its conclusion at the end, where it
/// stays on the screen.
pub fn text(comparison: &Comparison) -> String {
    let mut lines = vec![summary::conclusion(comparison)];
    lines.extend(facts_text(summary::facts(comparison)));
    lines.extend(wording::notices(comparison).map(Into::into));
    lines.extend(lists_text(wording::lists(comparison)));
    let (pairs, healthy) = summary::shown_pairs(comparison);
    for pair in pairs {
        lines.extend([String::new(), format!("{}  {}", pair.id, wording::verdict(pair))]);
        lines.push(format!("  {}", wording::background(pair)));
        let rows = wording::rows(pair, comparison.rules.thresholds);
        let rows: Vec<_> = [HEADER.map(String::from)].into_iter().chain(rows).collect();
        if rows.len() > 1 {
            lines.extend(columns(&rows).lines().map(|line| format!("  {line}")));
        }
    }
    lines.push(String::new());
    lines.extend(healthy.into_iter().chain(wording::legend(comparison)));
    if lines.len() > SCREEN_LINES {
        lines.extend([String::new(), lines[0].clone()]);
    }
    lines.iter().map(|line| escaped(line) + "\n").collect()
}
