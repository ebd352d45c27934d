//! Puts the verdict on a pair or a loop into words, with what to do next.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::state::Health;
use crate::base::text::{grouped, plural};
use crate::measure::fields::with_their_ends;
use crate::measure::recorder::Recorder;
use crate::measure::regression::identity::listed;
use crate::measure::regression::status::{BaselineState, BaselineStatus};
use crate::measure::stats::figures::Figures;
use crate::measure::verdict::{DEFAULT_OBJECTIVE, Objective, Reason, judge};

/// One thing that is wrong.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Concern {
    /// It reads on from the name of the pair or the loop.
    pub what: String,
    /// What to do next, in whole sentences.
    pub advice: String,
}

impl Concern {
    pub fn new(what: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { what: what.into(), advice: advice.into() }
    }
}

/// How a pair or a loop is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
pub struct Status {
    pub health: Health,
    /// Worst first. The first explains `health`, unless that is `ok`.
    pub concerns: Vec<Concern>,
}

/// What a recorder has found of a pair that is up, or of a loop that is running.
#[derive(Clone, Copy, Debug)]
pub struct Judgement {
    pub reason: Reason,
    pub objective: Objective,
    /// Whether the latest round trips meet the objective.
    pub has_recovered: bool,
}

impl Judgement {
    pub fn of(recorder: &Recorder, now: Instant) -> Self {
        let reason = recorder.judge(now);
        let has_recovered = reason == Reason::TooManyMisses && recorder.has_recovered(now);
        Self { reason, objective: recorder.objective(), has_recovered }
    }
}

/// The advice that differs between pairs and loops.
pub trait Advice {
    /// What one of its round trips is called.
    const ROUND_TRIP: &str;

    fn about_misses(&self) -> String;

    /// Why round trips went unjudged, as a clause that follows "because", and what to do about that.
    fn about_unjudged(&self) -> (&'static str, &'static str);
}

fn of_reason<A: Advice>(judgement: Judgement, figures: &Figures, subject: &A) -> Option<(Health, Concern)> {
    let share = judgement.objective.share;
    let percent = (share.unwrap_or(DEFAULT_OBJECTIVE) * 1e9).round() / 1e7;
    let count = |number| plural(number, A::ROUND_TRIP);
    let missed = || format!("missed {} of {}", grouped(figures.window.missed), count(figures.window.judged()));
    let (health, what, advice) = match judgement.reason {
        Reason::Corrupt { payloads } => (
            Health::Corrupt,
            format!("has seen corruption: {} differed from what had been sent", plural(payloads, "payload")),
            "Check PCIe and memory errors at both ends.".into(),
        ),
        Reason::TooManyMisses if judgement.has_recovered => (
            Health::Recovering,
            format!("is on time again, and still under {percent}% over the window: it {}", missed()),
            "This clears by itself as the misses leave the window. To keep them from coming back, see what changed then.".into(),
        ),
        Reason::TooManyMisses => {
            (Health::Missing, format!("is under its objective of {percent}% in time: it {}", missed()), subject.about_misses())
        }
        Reason::RunTooLong { longest, limit } => (
            Health::Runs,
            format!("missed {} in a row, and its limit is {limit}", grouped(longest)),
            "Look at the times of its runs of misses, and at what else ran on the host or the fabric then.".into(),
        ),
        Reason::MaybeChance { more } => (
            Health::Doubtful,
            format!("{}, which could be chance. A pass takes {} more in time", missed(), grouped(more)),
            "Wait. If the misses go on it will fail, and otherwise it will pass.".into(),
        ),
        Reason::TooFew { more } => (
            Health::Starting,
            format!("has had too few {}s judged. A pass takes {} more in time", A::ROUND_TRIP, grouped(more)),
            "Let it run for longer.".into(),
        ),
        Reason::Unseen { unseen } => {
            let (cause, advice) = subject.about_unjudged();
            let what = format!(
                "has {} that could not be judged, because {cause}. A pass must hold even if every such {} missed",
                count(unseen),
                A::ROUND_TRIP
            );
            (Health::Uncovered, what, advice.into())
        }
        Reason::LowCoverage => {
            let (cause, advice) = subject.about_unjudged();
            (Health::Uncovered, format!("had under half of its {}s judged, because {cause}", A::ROUND_TRIP), advice.into())
        }
        Reason::Met if share.is_none() && figures.attainment < DEFAULT_OBJECTIVE => {
            (Health::Misses, format!("has no objective, and is under {percent}% in time"), subject.about_misses())
        }
        Reason::Met => return None,
    };
    Some((health, Concern { what, advice }))
}

/// What is known against a baseline.
pub fn of_baseline(baseline: Option<&BaselineStatus>) -> Option<(Health, Concern)> {
    let BaselineStatus { state, suspects, reason, .. } = baseline?;
    let reason = reason.as_deref().unwrap_or("it is slower than its baseline");
    let (health, what, advice) = match state {
        BaselineState::Regressed if suspects.is_empty() => (
            Health::Regressed,
            format!("has regressed: {reason}"),
            "Nothing that this node can see has changed, so look at the load, the switches and the routes. \
             If this is the new normal, run `rdmapulse baseline accept`.",
        ),
        BaselineState::Regressed => (
            Health::Regressed,
            format!("has regressed: {reason}; {}", listed(&with_their_ends(suspects))),
            "Undo what changed, or run `rdmapulse baseline accept` if this is the new normal.",
        ),
        BaselineState::Unknown => (
            Health::Unproven,
            format!("may have regressed: {reason}"),
            "Once you trust its latency, run `rdmapulse baseline accept`.",
        ),
        BaselineState::Undecided => (
            Health::Unproven,
            format!("may have regressed: {reason}"),
            "Wait for the next window. If it stays undecided, look for what varies, or lengthen `baseline.window`.",
        ),
        _ => return None,
    };
    Some((health, Concern::new(what, advice)))
}

impl Status {
    pub fn new(health: Health, concern: Option<Concern>) -> Self {
        Self { health, concerns: concern.into_iter().collect() }
    }

    /// The status of a pair that is up, or of a loop that is running.
    pub fn of_measured(
        judgement: Judgement,
        figures: &Figures,
        baseline: Option<&BaselineStatus>,
        subject: &impl Advice,
    ) -> Self {
        let mut found = Vec::from_iter(of_reason(judgement, figures, subject));
        // Too many misses in all hide a run that is too long, which takes other advice.
        if judgement.reason == Reason::TooManyMisses
            && let reason @ Reason::RunTooLong { .. } =
                judge(&figures.tally, &Objective { share: None, ..judgement.objective })
        {
            found.extend(of_reason(Judgement { reason, ..judgement }, figures, subject));
        }
        found.extend(of_baseline(baseline));
        found.sort_by_key(|(health, _)| *health);
        let health = found.first().map_or(Health::Ok, |(health, _)| *health);
        Self { health, concerns: found.into_iter().map(|(_, concern)| concern).collect() }
    }
}
