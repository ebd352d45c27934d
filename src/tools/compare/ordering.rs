//! Compares two results of `ordering --json`: which of the ways in which a fabric reorders came, and which went.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::verdict::Verdict;
use crate::base::files::read_text;
use crate::measure::fields::{Change, Fields, PEER, changes};
use crate::measure::method::Fabric;
use crate::tools::bench::ends::End;
use crate::tools::bench::provenance::Provenance;
use crate::tools::ordering::answers::Answer;

const MAX_BYTES: u64 = 16 << 20;

/// What a comparison needs of a result of `ordering --json`.
#[derive(Deserialize)]
pub struct Saved {
    /// Only this kind of result has a size of its own.
    size_bytes: u32,
    /// Releases up to 0.2.0 wrote no date.
    pub date: Option<String>,
    client: Option<End>,
    server: Option<End>,
    fabric: Option<Fabric>,
    results: Vec<SavedPath>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct SavedPath {
    service_level: u8,
    traffic_class: u8,
    engine: String,
    server_engine: String,
    load: Option<SavedLoad>,
    atomic_penalty: Option<SavedAnswer>,
    write_placement: Option<SavedAnswer>,
    write_imm_completions: Option<SavedAnswer>,
    send_completions: Option<SavedAnswer>,
    corrupt: u64,
}

#[derive(Clone, Copy, Deserialize)]
struct SavedAnswer {
    answer: Answer,
    /// For placement, how many messages it rests on.
    #[serde(default)]
    watched: u64,
}

#[derive(Deserialize)]
struct SavedLoad {
    asked_gbps: f64,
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
    pub verdict: Verdict,
}

/// All that was found. Every report is made from this, and the JSON is this.
#[derive(Clone, Debug, Serialize)]
pub struct OrderingComparison {
    pub verdict: Verdict,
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

impl Saved {
    /// Returns `None` if the file is anything else.
    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&read_text(path, MAX_BYTES).ok()?).ok()
    }

    fn answers(&self) -> BTreeMap<(u8, u8, Question), SavedAnswer> {
        let of_path = |path: &SavedPath| {
            let asked = [
                (Question::AtomicPenalty, path.atomic_penalty),
                (Question::WritePlacement, path.write_placement),
                (Question::WriteImmCompletions, path.write_imm_completions),
                (Question::SendCompletions, path.send_completions),
            ];
            asked.map(|(question, it)| Some(((path.service_level, path.traffic_class, question), it?)))
        };
        self.results.iter().flat_map(of_path).flatten().collect()
    }

    fn environment(&self) -> Fields {
        let ends = [(&self.client, ""), (&self.server, PEER)];
        ends.into_iter().flat_map(|(end, prefix)| end.iter().flat_map(move |end| end.facts(prefix))).collect()
    }

    /// What must be the same on both sides.
    fn method(&self) -> Fields {
        let of_path = |SavedPath { engine, server_engine, load, .. }: &SavedPath| {
            let load = load.as_ref().map_or(0.0, |load| load.asked_gbps).to_string();
            [("engine", engine.clone()), ("server_engine", server_engine.clone()), ("load_gbps", load)]
        };
        let own = [("size_bytes", Some(self.size_bytes.to_string())), ("fabric", self.fabric.map(|it| it.to_string()))];
        let own = own.into_iter().filter_map(|(name, text)| Some((name, text?)));
        own.chain(self.results.iter().flat_map(of_path)).map(|(name, text)| (name.into(), text)).collect()
    }

    fn flaws(&self, side: &str) -> Vec<String> {
        let broken = self.error.iter().map(|error| format!("{side} is of a run that broke off: {error}; run it again"));
        let has_corruption = self.results.iter().any(|path| path.corrupt > 0);
        broken.chain(has_corruption.then(|| format!("{side} has corrupt messages; find their cause first"))).collect()
    }
}

fn judge(question: Question, sides: [Option<SavedAnswer>; 2]) -> Verdict {
    let [before, after] = sides.map(|side| side.map(|it| it.answer));
    let [old, new] = sides.map(|side| side.map_or(0, |it| it.watched));
    // Not seeing it is evidence only after about as many messages as the other side had.
    let is_thin = |answer, own: u64, other: u64| answer == Some(Answer::NotSeen) && own < other / 2;
    match [before, after].map(|answer| question.happens(answer)) {
        _ if is_thin(before, old, new) || is_thin(after, new, old) => Verdict::TooLittleData,
        [Some(false), Some(true)] => Verdict::Regressed,
        [Some(true), Some(false)] => Verdict::Improved,
        [Some(_), Some(_)] => Verdict::Ok,
        _ if [before, after] == [Some(Answer::Unsupported); 2] => Verdict::Ok,
        _ => Verdict::TooLittleData,
    }
}

pub fn compare(before: &Saved, after: &Saved) -> OrderingComparison {
    let (old, new) = (before.answers(), after.answers());
    let pair_up = |key: &(u8, u8, Question)| {
        let ((service_level, traffic_class, question), sides) = (*key, [&old, &new].map(|side| side.get(key).copied()));
        let [before, after] = sides.map(|side| side.map(|it| it.answer));
        Answers { service_level, traffic_class, question, before, after, verdict: judge(question, sides) }
    };
    let ordering: Vec<_> = old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().map(pair_up).collect();
    let mut fabrics: Vec<_> = before.fabric.into_iter().chain(after.fabric).collect();
    fabrics.dedup();
    let mut flaws = [before.flaws("BEFORE"), after.flaws("AFTER")].concat();
    let unlike = changes(&before.method(), &after.method());
    flaws.extend(unlike.iter().map(|change| format!("the two were not measured alike: {change}")));
    let at_best = if ordering.is_empty() || !flaws.is_empty() { Verdict::TooLittleData } else { Verdict::Ok };
    OrderingComparison {
        provenance: Provenance::default(),
        inputs: Default::default(),
        verdict: if unlike.is_empty() {
            ordering.iter().map(|it| it.verdict).fold(at_best, Ord::max)
        } else {
            Verdict::NotComparable
        },
        changes: changes(&before.environment(), &after.environment()),
        fabrics,
        ordering,
        flaws,
    }
}
