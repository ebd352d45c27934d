//! Draws a report as one page.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::{Block, Cell, Document, Layout, Section, Table, headline};
use crate::base::text::escaped;

fn cell(Cell { text, detail, is_bad }: &Cell, column: Option<&String>) -> Markup {
    html! {
        td.fail[*is_bad] data-title=[column] {
            (escaped(text))
            // A line may break within a detail, but not between a number and its unit.
            @if let Some(detail) = detail { " " small { (escaped(detail).replace(' ', "\u{a0}").replace("\u{a0}to\u{a0}", " to\u{a0}")) } }
        }
    }
}

fn table(Table { title, class, layout, header, rows }: &Table) -> Markup {
    html! {
        @if let Some(title) = title { h2 { (escaped(title)) } }
        div.scroll tabindex="0" { table.(class).sentences[*layout == Layout::Sentences] {
            thead { tr { @for name in header { th { (name) } } } }
            tbody { @for row in rows { tr { @for (index, one) in row.iter().enumerate() { (cell(one, header.get(index))) } } } }
        } }
    }
}

fn section(Section { title, link, class, blocks, plot }: &Section) -> Markup {
    html! {
        section class=(class) {
            div {
                h2 { @match link { Some(link) => a href=(link) rel="noreferrer" { (escaped(title)) }, None => (escaped(title)) } }
                @for block in blocks { (markup_of(block, false)) }
            }
            @if let Some((plot, subject)) = plot { (plot.render(subject)) }
        }
    }
}

fn markup_of(block: &Block, is_first: bool) -> Markup {
    match block {
        _ if block.is_empty() => html! {},
        Block::Verdict(verdict, reason) => {
            html! { p.banner.(verdict) id=[is_first.then_some("verdict")] { (escaped(&headline(*verdict, reason))) } }
        }
        Block::Notice(text) => html! { p.banner { (escaped(text)) } },
        Block::Paragraph(text) => html! { p { (escaped(text)) } },
        Block::Legend(text) => html! { p.legend { (escaped(text)) } },
        Block::Facts(facts) => html! { dl { @for (name, value) in facts { dt { (name) } dd { (escaped(value)) } } } },
        Block::List(title, items) => html! { h2 { (title) } ul.list { @for item in items { li { (escaped(item)) } } } },
        Block::Table(figures) => table(figures),
        Block::Section(part) => section(part),
        Block::Plots(plots, subject) => html! { div.plots { @for plot in plots { (plot.render(subject)) } } },
        Block::PageOnly(markup) => markup.clone(),
    }
}

pub(super) fn draw(document: &Document) -> String {
    let title = escaped(&document.title);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                h1 { (title) }
                main { @for (index, block) in document.blocks.iter().enumerate() { (markup_of(block, index == 0)) } }
                footer.legend { "Dates and times of day are in UTC, which a Z marks." }
            }
        }
    };
    page.into_string() + "\n"
}
