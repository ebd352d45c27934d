//! Draws a report for a terminal.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};

use super::document::{Block, Document, Layout, Section, Table, headline};
use crate::base::text::escaped;

/// The width within which sentences in a table are wrapped.
const WIDTH: u16 = 110;

fn table(Table { layout, header, rows, .. }: &Table) -> Vec<String> {
    let mut drawn = comfy_table::Table::new();
    drawn.load_style(presets::NOTHING);
    if !header.is_empty() {
        drawn.add_row(header.iter().map(|name| escaped(name)));
    }
    for row in rows {
        drawn.add_row(row.iter().map(|cell| escaped(&cell.line())));
    }
    if *layout == Layout::Sentences {
        drawn.set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);
    }
    let last = drawn.column_count() - 1;
    for (index, column) in drawn.column_iter_mut().enumerate() {
        column.set_padding((0, if index == last { 0 } else { 2 }));
        if index < last {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
        if *layout == Layout::Right {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    drawn.trim_fmt().lines().map(Into::into).collect()
}

fn under(title: String, lines: Vec<String>) -> Vec<String> {
    [title].into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}

fn lines_of(block: &Block) -> Vec<String> {
    match block {
        _ if block.is_empty() => Vec::new(),
        Block::Verdict(verdict, reason) => vec![escaped(&headline(*verdict, reason))],
        Block::Notice(text) | Block::Paragraph(text) | Block::Legend(text) => vec![escaped(text)],
        Block::Facts(facts) => {
            table(&Table::new([""; 0], facts.iter().map(|(name, value)| [name.to_string(), value.clone()])))
        }
        Block::List(title, items) => under(format!("{title}:"), items.iter().map(|item| escaped(item)).collect()),
        Block::Table(figures) => figures.title.iter().map(|title| escaped(title) + ":").chain(table(figures)).collect(),
        Block::Section(Section { title, blocks, .. }) => {
            under(escaped(title), blocks.iter().flat_map(lines_of).collect())
        }
        Block::Plots(..) | Block::PageOnly(_) => Vec::new(),
    }
}

pub(super) fn draw(document: &Document) -> String {
    let mut text = String::new();
    let mut is_after_legend = false;
    for block in &document.blocks {
        let lines = lines_of(block);
        let runs_on = match block {
            Block::Notice(_) | Block::Paragraph(_) => true,
            Block::Legend(_) => is_after_legend,
            _ => false,
        };
        if !runs_on && !text.is_empty() && !lines.is_empty() {
            text.push('\n');
        }
        is_after_legend = matches!(block, Block::Legend(_));
        for line in lines {
            text += &line;
            text.push('\n');
        }
    }
    text
}
