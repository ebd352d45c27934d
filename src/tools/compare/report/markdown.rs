//! A comparison for a ticket or a pull request.

use super::summary;
use super::wording::{self, HEADER, List};
use crate::base::text::escaped;
use crate::tools::compare::comparison::Comparison;

/// Escapes text so that no renderer takes it for markup, a table's edge, a link or a mention.
pub(super) fn escape_markdown(text: &str) -> String {
    let letters: Vec<_> = escaped(text).chars().collect();
    let is_word =
        |index: Option<usize>| index.and_then(|index| letters.get(index)).is_some_and(|it| it.is_alphanumeric());
    let escape = |(index, &letter): (usize, &char)| match letter {
        '<' => "&lt;".into(),
        '&' => "&amp;".into(),
        // An underscore within a word is no markup, and many names have one.
        '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => letter.to_string(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => format!("\\{letter}"),
        '>' | '-' | '+' if index == 0 && !letters.get(1).is_some_and(char::is_ascii_digit) => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    letters.iter().enumerate().map(escape).collect()
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    cells.into_iter().map(|cell| format!("| {} ", escape_markdown(&cell))).collect::<String>() + "|\n"
}

pub(super) fn lists_markdown(lists: Vec<List>) -> String {
    let mut text = String::new();
    for (title, items) in lists {
        text += &format!("\n## {title}\n\n");
        text.extend(items.iter().map(|item| format!("- {}\n", escape_markdown(item))));
    }
    text
}

pub(super) fn facts_markdown(facts: Vec<(&str, String)>) -> String {
    facts.iter().map(|(name, text)| format!("- **{name}:** {}\n", escape_markdown(text))).collect()
}

/// The conclusion, the lists, and one table of the pairs, worst first.
pub fn markdown(comparison: &Comparison) -> String {
    let mut text =
        format!("# Latency before and after\n\n**{}**\n\n", escape_markdown(&summary::conclusion(comparison)));
    text += &facts_markdown(summary::facts(comparison));
    text.extend(wording::notices(comparison).map(|notice| format!("\n> {notice}\n")));
    text += &format!("{}\n## {}\n", lists_markdown(wording::lists(comparison)), summary::kinds(comparison));
    let (pairs, healthy) = summary::shown_pairs(comparison);
    if !pairs.is_empty() {
        text += &format!("\n{}", row(["pair", "verdict"].into_iter().chain(HEADER).map(String::from)));
        text += &format!("{}|\n", "|---".repeat(2 + HEADER.len()));
    }
    for pair in pairs {
        let mut lead = [pair.id.to_string(), wording::verdict(pair)];
        let mut rows = wording::rows(pair, comparison.rules.thresholds);
        for cells in [rows.next().unwrap_or_default()].into_iter().chain(rows) {
            text += &row(std::mem::take(&mut lead).into_iter().chain(cells));
        }
    }
    text.extend(healthy.map(|line| format!("\n{}\n", escape_markdown(&line))));
    text + &format!("\n{}\n", wording::legend(comparison).join("\n"))
}
