//! One description of a report, which is drawn as text, as Markdown or as a page.
//!
//! Names in a report come from files and from other hosts. A description holds them as they are, and each of the three
//! forms escapes them.

pub mod axis;
pub mod document;
mod html;
mod markdown;
pub mod plot;
pub mod provenance;
mod text;

use document::Document;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// For a terminal.
    Text,
    /// For a ticket or a pull request.
    Markdown,
    /// One page that needs no other file.
    Html,
}

impl Document {
    pub fn draw(&self, form: Form) -> String {
        match form {
            Form::Text => text::draw(self),
            Form::Markdown => markdown::draw(self),
            Form::Html => html::draw(self),
        }
    }
}
