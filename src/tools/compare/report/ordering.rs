//! A comparison of two results of `ordering`, in each format.

use maud::html;

use super::html::{css_class, lists_html};
use super::markdown::{escape_markdown, facts_markdown, lists_markdown};
use super::text::{facts_text, lists_text};
use super::wording::List;
use crate::base::text::escaped;
use crate::measure::regression::identity::listed;
use crate::tools::compare::ordering::{Answers, OrderingComparison};
use crate::tools::compare::verdict::Verdict;
use crate::tools::html::{facts, frame};
use crate::tools::ordering::answers::Answer;

const TITLE: &str = "Ordering before and after";

fn sentence(Answers { service_level, traffic_class, question, before, after, .. }: &Answers) -> String {
    let [before, after] = [*before, *after].map(|answer| match question.happens(answer) {
        Some(true) => "seen".into(),
        Some(false) => "not seen".into(),
        None => answer.as_ref().map_or("not asked".into(), Answer::to_string),
    });
    format!("{question} on SL {service_level}, traffic class {traffic_class}: {before} before, {after} after")
}

fn lists(comparison: &OrderingComparison) -> Vec<List> {
    let with = |verdict| comparison.ordering.iter().filter(|it| it.verdict == verdict).map(sentence).collect();
    let all: [List; 6] = [
        ("Why there is no pass", comparison.flaws.clone()),
        ("Came", with(Verdict::Regressed)),
        ("Went", with(Verdict::Improved)),
        ("Not known on both sides", with(Verdict::TooLittleData)),
        ("What changed", comparison.changes.iter().map(ToString::to_string).collect()),
        ("Unchanged", with(Verdict::Ok)),
    ];
    all.into_iter().filter(|(_, items)| !items.is_empty()).collect()
}

fn conclusion(comparison: &OrderingComparison) -> String {
    let came = comparison.ordering.iter().filter(|it| it.verdict == Verdict::Regressed);
    let came = Vec::from_iter(came.map(|it| it.question).collect::<std::collections::BTreeSet<_>>());
    match comparison.verdict.status() {
        0 => "NO REGRESSION: the fabric reorders in no new way.".into(),
        1 => format!("REGRESSED: the fabric now shows {}. Has adaptive routing been switched on?", listed(&came)),
        _ => "UNDECIDED: run `ordering` to its end on both sides with the same flags, and with more --rounds if an \
              answer is unclear."
            .into(),
    }
}

fn notices(comparison: &OrderingComparison) -> impl Iterator<Item = &'static str> {
    comparison.fabrics.iter().filter_map(|fabric| fabric.notice())
}

fn about(comparison: &OrderingComparison) -> Vec<(&'static str, String)> {
    comparison.provenance.facts(["Before", "After"].into_iter().zip(comparison.inputs.clone()))
}

pub fn text(comparison: &OrderingComparison) -> String {
    let top = [conclusion(comparison)].into_iter().chain(facts_text(about(comparison)));
    let lines = top.chain(notices(comparison).map(String::from)).chain(lists_text(lists(comparison)));
    lines.map(|line| escaped(&line) + "\n").collect()
}

pub fn markdown(comparison: &OrderingComparison) -> String {
    let notices: String = notices(comparison).map(|notice| format!("\n> {notice}\n")).collect();
    let (conclusion, lists) = (escape_markdown(&conclusion(comparison)), lists_markdown(lists(comparison)));
    format!("# {TITLE}\n\n**{conclusion}**\n\n{}{notices}{lists}", facts_markdown(about(comparison)))
}

pub fn html(comparison: &OrderingComparison) -> String {
    let body = html! {
        p.banner.(css_class(comparison.verdict)) { (conclusion(comparison)) }
        (facts(&about(comparison)))
        @for notice in notices(comparison) { p.banner { (notice) } }
        (lists_html(lists(comparison)))
    };
    frame(TITLE, body)
}
