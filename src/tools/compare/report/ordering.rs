//! Describes a comparison of two results of `ordering`.

use std::collections::BTreeSet;

use crate::export::report::Form;
use crate::export::report::document::{Block, Document};
use crate::measure::fields::with_their_ends;
use crate::measure::regression::identity::listed;
use crate::measure::verdict::Verdict;
use crate::tools::compare::conclusion::Conclusion;
use crate::tools::compare::ordering::{Answers, OrderingComparison};
use crate::tools::ordering::answers::Answer;

fn sentence(Answers { service_level, traffic_class, question, before, after, .. }: &Answers) -> String {
    let [before, after] = [*before, *after].map(|answer| match question.happens(answer) {
        Some(true) => "seen".into(),
        Some(false) => "not seen".into(),
        None => answer.as_ref().map_or("not asked".into(), Answer::to_string),
    });
    format!("{question} on SL {service_level}, traffic class {traffic_class}: {before} before, {after} after")
}

pub fn draw(comparison: &OrderingComparison, form: Form) -> String {
    let with = |conclusion| comparison.ordering.iter().filter(move |answers| answers.verdict == conclusion);
    let came = Vec::from_iter(BTreeSet::from_iter(with(Conclusion::Regressed).map(|answers| answers.question)));
    let verdict = comparison.verdict.verdict();
    let reason = match verdict {
        Verdict::Pass => "the fabric reorders in no new way.".into(),
        Verdict::Fail => format!("the fabric now shows {}. Has adaptive routing been switched on?", listed(&came)),
        Verdict::Undecided => {
            "run `ordering` to its end on both sides with the same flags, and with more --rounds if an \
                               answer is unclear."
                .into()
        }
    };
    let mut blocks = vec![Block::Verdict(verdict, reason)];
    blocks
        .extend(comparison.fabrics.iter().filter_map(|fabric| fabric.notice()).map(|text| Block::Notice(text.into())));
    blocks.extend([
        Block::Facts(comparison.provenance.facts(["Before", "After"].into_iter().zip(comparison.inputs.clone()))),
        Block::list("Why there is no pass", &comparison.flaws),
        Block::list("Came", with(Conclusion::Regressed).map(sentence)),
        Block::list("Went", with(Conclusion::Improved).map(sentence)),
        Block::list("Not known on both sides", with(Conclusion::TooLittleData).map(sentence)),
        Block::list("What changed", with_their_ends(&comparison.changes)),
        Block::list("Unchanged", with(Conclusion::Ok).map(sentence)),
    ]);
    Document { title: "Ordering before and after".into(), blocks }.draw(form)
}
