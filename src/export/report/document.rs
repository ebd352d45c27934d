//! What a report is made of.

use maud::Markup;

use super::plot::Plot;
use crate::measure::verdict::Verdict;

#[derive(Default)]
pub struct Document {
    /// A terminal does not show it.
    pub title: String,
    pub blocks: Vec<Block>,
}

pub enum Block {
    /// The verdict, and its reason in a sentence or two.
    Verdict(Verdict, String),
    /// What must be known before any figure is believed.
    Notice(String),
    Paragraph(String),
    /// How to read the figures.
    Legend(String),
    /// Names with their values.
    Facts(Vec<(&'static str, String)>),
    /// A title and its items. It is left out if it has none.
    List(String, Vec<String>),
    /// It is left out if it has no rows.
    Table(Table),
    Section(Section),
    /// Plots, and what they are of. Only a page shows them.
    Plots(Vec<Plot>, String),
    /// Something else that only a page can show.
    PageOnly(Markup),
}

/// A part of a report with a title of its own.
#[derive(Default)]
pub struct Section {
    pub title: String,
    /// Where its title leads on a page.
    pub link: Option<String>,
    /// Its class in the style sheet.
    pub class: &'static str,
    pub blocks: Vec<Block>,
    /// What a page draws beside it, and what that is of.
    pub plot: Option<(Plot, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    Left,
    Right,
    /// Like `Left`, but the last column holds sentences, which a terminal wraps.
    Sentences,
}

#[derive(Default)]
pub struct Table {
    pub title: Option<String>,
    /// Its class in the style sheet.
    pub class: &'static str,
    pub layout: Layout,
    /// It may be empty.
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: String,
    /// A page shows it in small print, under the text.
    pub detail: Option<String>,
    /// Whether a page shows it in red.
    pub is_bad: bool,
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Cell {
    /// Its text and its detail on one line.
    pub(super) fn line(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{} {detail}", self.text),
            None => self.text.clone(),
        }
    }
}

impl Table {
    pub fn new<Row: IntoIterator<Item: Into<Cell>>>(
        header: impl IntoIterator<Item: ToString>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        Self {
            header: header.into_iter().map(|name| name.to_string()).collect(),
            rows: rows.into_iter().map(|row| row.into_iter().map(Into::into).collect()).collect(),
            ..Self::default()
        }
    }
}

impl Block {
    pub fn list(title: &str, items: impl IntoIterator<Item: ToString>) -> Self {
        Self::List(title.into(), items.into_iter().map(|item| item.to_string()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Facts(facts) => facts.is_empty(),
            Self::List(_, items) => items.is_empty(),
            Self::Table(table) => table.rows.is_empty(),
            _ => false,
        }
    }
}

/// A verdict with its reason, as every form words it.
pub(super) fn headline(verdict: Verdict, reason: &str) -> String {
    format!("{}: {reason}", verdict.capitals())
}
