//! What the HTML reports share.

pub mod axis;
pub mod plot;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::base::text::escaped;

/// Names with their values, side by side.
pub fn facts(facts: &[(&str, String)]) -> Markup {
    html! { dl { @for (name, value) in facts { dt { (name) } dd { (escaped(value)) } } } }
}

/// A whole page around `body`, with the style of all reports.
pub fn frame(title: &str, body: Markup) -> String {
    let title = escaped(title);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string() + "\n"
}
