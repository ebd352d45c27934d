//! Draws a report as Markdown.

use super::document::{Block, Document, Section, Table, headline};
use crate::base::text::escaped;

/// Escapes text so that no renderer takes it for markup, a table's edge, a link or a mention.
fn escape(text: &str) -> String {
    let letters: Vec<_> = escaped(text).chars().collect();
    let is_word =
        |index: Option<usize>| index.and_then(|index| letters.get(index)).is_some_and(|it| it.is_alphanumeric());
    let spell = |(index, &letter): (usize, &char)| match letter {
        '<' => "&lt;".into(),
        '&' => "&amp;".into(),
        // An underscore within a word is no markup, and many names have one.
        '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => letter.to_string(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => format!("\\{letter}"),
        '>' | '-' | '+' if index == 0 && !letters.get(1).is_some_and(char::is_ascii_digit) => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    letters.iter().enumerate().map(spell).collect()
}

fn row(cells: impl Iterator<Item = String>) -> String {
    cells.map(|cell| format!("| {} ", escape(&cell))).collect::<String>() + "|\n"
}

fn table(Table { title, header, rows, .. }: &Table) -> String {
    let mut text = title.as_ref().map(|title| format!("## {}\n\n", escape(title))).unwrap_or_default();
    // Markdown has no table without a header, so that may be blank.
    let width = header.len().max(rows[0].len());
    text += &row((0..width).map(|column| header.get(column).cloned().unwrap_or_default()));
    text += &format!("{}|\n", "|---".repeat(width));
    text.extend(rows.iter().map(|cells| row(cells.iter().map(|cell| cell.line()))));
    text
}

fn paragraph_of(block: &Block) -> Option<String> {
    Some(match block {
        _ if block.is_empty() => return None,
        Block::Verdict(verdict, reason) => format!("**{}**\n", escape(&headline(*verdict, reason))),
        Block::Notice(text) => format!("> {}\n", escape(text)),
        Block::Paragraph(text) | Block::Legend(text) => escape(text) + "\n",
        Block::Facts(facts) => facts.iter().map(|(name, value)| format!("- **{name}:** {}\n", escape(value))).collect(),
        Block::List(title, items) => {
            let items: String = items.iter().map(|item| format!("- {}\n", escape(item))).collect();
            format!("## {title}\n\n{items}")
        }
        Block::Table(figures) => table(figures),
        Block::Section(Section { title, blocks, .. }) => format!("## {}\n\n{}", escape(title), paragraphs(blocks)),
        Block::Plots(..) | Block::PageOnly(_) => return None,
    })
}

fn paragraphs(blocks: &[Block]) -> String {
    Vec::from_iter(blocks.iter().filter_map(paragraph_of)).join("\n")
}

pub(super) fn draw(document: &Document) -> String {
    format!("# {}\n\n{}", escape(&document.title), paragraphs(&document.blocks))
}
