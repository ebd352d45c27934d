//! Compares two results of `ordering --json`: which of the ways in which a fabric reorders came, and which went.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::conclusion::Conclusion;
use crate::base::error::Invalid;
use crate::base::files::read_text;
use crate::base::text::printable;
use crate::export::report::provenance::Provenance;
use crate::measure::fields::{Change, Fields, PEER, changes};
use crate::measure::method::Fabric;
use crate::tools::ordering::answers::{Answer, Finding};
use crate::tools::ordering::report::{PathReport, Report};

const MAX_BYTES: u64 = 16 << 20;

/// An answer, and for placement how many messages it rests on.
#[derive(Clone, Copy)]
struct Observation {
    answer: Answer,
    watched: u64,
}

/// What a fabric may do to the order of requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    #[strum(to_string = "the atomic penalty")]
    AtomicPenalty,
    #[strum(to_string = "out-of-order placement")]
    WritePlacement,
    #[strum(to_string = "torn or misordered write-imm completions")]
    WriteImmCompletions,
    #[strum(to_string = "torn or misordered send completions")]
    SendCompletions,
}

impl Question {
    /// Whether `answer` says that it happens, if it says either.
    pub fn happens(self, answer: Option<Answer>) -> Option<bool> {
        let asks_for_order = matches!(self, Self::WriteImmCompletions | Self::SendCompletions);
        match answer? {
            Answer::Yes => Some(!asks_for_order),
            Answer::No | Answer::NotSeen => Some(asks_for_order),
            Answer::Unclear | Answer::Unsupported => None,
        }
    }
}

/// One question on one service level and traffic class. An answer is `None` if that run did not ask.
#[derive(Clone, Debug, Serialize)]
pub struct Answers {
    pub service_level: u8,
    pub traffic_class: u8,
    pub question: Question,
    pub before: Option<Answer>,
    pub after: Option<Answer>,
    pub verdict: Conclusion,
}

/// All that was found. Every report is made from this, and the JSON is this.
#[derive(Clone, Debug, Serialize)]
pub struct OrderingComparison {
    pub verdict: Conclusion,
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The two files, each with the date of its run if it gives one.
    pub inputs: [String; 2],
    pub fabrics: Vec<Fabric>,
    pub ordering: Vec<Answers>,
    pub changes: Vec<Change>,
    /// Why a side cannot be trusted as a whole. There is no pass while this lists anything.
    pub flaws: Vec<String>,
}

/// Reads a result of `ordering --json`. It is `None` if the file is of another kind.
pub fn read(path: &Path) -> Result<Option<Report>, Invalid> {
    /// Only this kind of result has a size of its own.
    #[derive(Deserialize)]
    struct Kind {
        size_bytes: Option<u32>,
    }
    let Ok(text) = read_text(path, MAX_BYTES) else { return Ok(None) };
    if !matches!(serde_json::from_str(&text), Ok(Kind { size_bytes: Some(_) })) {
        return Ok(None);
    }
    serde_json::from_str(&text).map(Some).map_err(|error| {
        Invalid(format!(
            "cannot read {}: it is damaged ({}); run `ordering --json` again",
            path.display(),
            printable(&error.to_string())
        ))
    })
}

fn answers(report: &Report) -> BTreeMap<(u8, u8, Question), Observation> {
    fn of<T>(finding: &Option<Finding<T>>, answer: fn(&T) -> Answer) -> Option<Observation> {
        finding
            .as_ref()
            .map(|finding| Observation { answer: finding.measured().map_or(Answer::Unsupported, answer), watched: 0 })
    }
    let mut all = BTreeMap::new();
    for result in &report.results {
        let placement =
            result.write_placement.as_ref().map(|it| Observation { answer: it.answer, watched: it.watched });
        for (question, observation) in [
            (Question::AtomicPenalty, of(&result.atomic_penalty, |it| it.answer)),
            (Question::WritePlacement, placement),
            (Question::WriteImmCompletions, of(&result.write_imm_completions, |it| it.answer)),
            (Question::SendCompletions, of(&result.send_completions, |it| it.answer)),
        ] {
            if let Some(observation) = observation {
                all.insert((result.path.service_level, result.path.traffic_class, question), observation);
            }
        }
    }
    all
}

fn environment(report: &Report) -> Fields {
    report.ends.iter().flat_map(|ends| ends.client.facts("").chain(ends.server.facts(PEER))).collect()
}

/// What must be the same on both sides.
fn method(report: &Report) -> Fields {
    let mut fields = Fields::from([("size_bytes".into(), report.size_bytes.to_string())]);
    fields.extend(report.ends.iter().map(|ends| ("fabric".into(), ends.fabric.to_string())));
    for PathReport { method, load, .. } in &report.results {
        fields.insert("engine".into(), method.engine.clone());
        fields.insert("server_engine".into(), method.server_engine.clone());
        fields.insert("load_gbps".into(), load.as_ref().map_or(0.0, |load| load.asked_gbps).to_string());
    }
    fields
}

fn flaws(side: &str, report: &Report) -> Vec<String> {
    let mut flaws = Vec::from_iter(
        report.error.iter().map(|error| format!("{side} is of a run that broke off: {error}; run it again")),
    );
    if report.corrupt() > 0 {
        flaws.push(format!("{side} has corrupt messages; find their cause first"));
    }
    flaws
}

fn judge(question: Question, sides: [Option<Observation>; 2]) -> Conclusion {
    let [before, after] = sides.map(|side| side.map(|it| it.answer));
    let [old, new] = sides.map(|side| side.map_or(0, |it| it.watched));
    // Not seeing it is evidence only after about as many messages as the other side had.
    let is_thin = |answer, own: u64, other: u64| answer == Some(Answer::NotSeen) && own < other / 2;
    match [before, after].map(|answer| question.happens(answer)) {
        _ if is_thin(before, old, new) || is_thin(after, new, old) => Conclusion::TooLittleData,
        [Some(false), Some(true)] => Conclusion::Regressed,
        [Some(true), Some(false)] => Conclusion::Improved,
        [Some(_), Some(_)] => Conclusion::Ok,
        _ if [before, after] == [Some(Answer::Unsupported); 2] => Conclusion::Ok,
        _ => Conclusion::TooLittleData,
    }
}

pub fn compare(before: &Report, after: &Report) -> OrderingComparison {
    let (old, new) = (answers(before), answers(after));
    let pair_up = |key: &(u8, u8, Question)| {
        let ((service_level, traffic_class, question), sides) = (*key, [&old, &new].map(|side| side.get(key).copied()));
        let [before, after] = sides.map(|side| side.map(|it| it.answer));
        Answers { service_level, traffic_class, question, before, after, verdict: judge(question, sides) }
    };
    let ordering: Vec<_> = old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().map(pair_up).collect();
    let mut fabrics: Vec<_> = before.ends.iter().chain(&after.ends).map(|ends| ends.fabric).collect();
    fabrics.dedup();
    let mut flaws = [flaws("BEFORE", before), flaws("AFTER", after)].concat();
    let unlike = changes(&method(before), &method(after));
    flaws.extend(unlike.iter().map(|change| format!("the two were not measured alike: {change}")));
    let at_best = if ordering.is_empty() || !flaws.is_empty() { Conclusion::TooLittleData } else { Conclusion::Ok };
    OrderingComparison {
        provenance: Provenance::default(),
        inputs: Default::default(),
        verdict: if unlike.is_empty() {
            ordering.iter().map(|it| it.verdict).fold(at_best, Ord::max)
        } else {
            Conclusion::NotComparable
        },
        changes: changes(&environment(before), &environment(after)),
        fabrics,
        ordering,
        flaws,
    }
}
