//! An incident in words. Every page and report uses these.

use super::cause::Cause;
use super::evidence::{CounterRises, Evidence, Rise};
use super::finding::{Ending, Finding, IncidentKind, WorstRoundTrip};
use super::record::Incident;
use crate::base::text::{grouped, plural};
use crate::base::units::{Seconds, percent, span};
use crate::measure::counter_kind::CounterKind;

impl IncidentKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Regression => "regression",
            Self::UnderObjective => "spell under the objective",
            Self::MissRun => "run of misses",
            Self::Stall => "stall",
            Self::Outage => "outage",
        }
    }
}

impl Finding {
    /// Its length and its misses, as sentences.
    pub fn summary(&self) -> String {
        let length = span(self.seconds());
        let mut text = match self.ending {
            Ending::Ended => format!("It lasted {length}."),
            Ending::Unseen => format!("It had lasted {length} when the daemon stopped watching."),
            Ending::Ongoing => format!("It has lasted {length}, and goes on."),
        };
        if self.occurrences > 1 {
            text += &format!(" It came and went {} times.", grouped(self.occurrences));
        }
        if self.missed > 0 {
            text += &format!(" {} missed.", plural(self.missed, "round trip"));
        }
        if let Some(WorstRoundTrip { seconds, at_least }) = self.worst {
            text += &format!(" The worst took {}{}.", if at_least { "at least " } else { "" }, Seconds(seconds));
        }
        text
    }
}

fn counter_name(kind: CounterKind) -> &'static str {
    match kind {
        CounterKind::Retransmit => "retransmit",
        CounterKind::SequenceError => "sequence error",
        CounterKind::Congestion => "congestion notice",
        CounterKind::TransmitWait => "transmit-wait tick",
        CounterKind::LinkFlap => "link flap",
        CounterKind::Error => "error",
    }
}

fn counters_sentence(counters: &CounterRises) -> String {
    let events = counters.events.iter().map(|(&kind, &rise)| (counter_name(kind), rise));
    let describe = |(name, Rise { count, usual }): (&str, Rise)| match usual.map(|usual| usual.round() as u64) {
        Some(usual @ 1..) => format!("{} (usually {})", plural(count, name), grouped(usual)),
        _ => plural(count, name),
    };
    let moved = Vec::from_iter(events.chain(counters.pause_frames.map(|rise| ("pause frame", rise))).map(describe));
    if moved.is_empty() { "No NIC counter moved.".into() } else { format!("The NIC counted {}.", moved.join(", ")) }
}

impl Evidence {
    fn sentences(&self, start: f64) -> Vec<String> {
        let mut all = Vec::from_iter(self.counters.as_ref().map(counters_sentence));
        all.extend(self.load.map(|load| format!("The load was {} of the link's rate.", percent(load, 0))));
        let throttled = self.gpu_throttling.map(|reason| format!(", held down by {reason}")).unwrap_or_default();
        all.extend(self.gpu_clock_mhz.map(|mhz| format!("The GPU ran at {mhz} MHz{throttled}.")));
        let loopback = |was_slow| if was_slow { "The loopback was slow too." } else { "The loopback was in time." };
        all.extend(self.loopback_was_slow.map(loopback).map(String::from));
        all.extend(self.probes.map(|probes| {
            let (missed, judged) = (grouped(probes.pings.missed), plural(probes.pings.judged(), "ping"));
            let too = if probes.incidents > 0 { ", and an incident of theirs began with this one" } else { "" };
            format!("The probes missed {missed} of {judged}{too}.")
        }));
        all.extend(self.cpu_wait.map(|share| format!("Threads waited for a core {} of the time.", percent(share, 0))));
        all.extend(self.changes.iter().map(|change| match change.time {
            Some(time) if time < start => format!("Changed {} before: {}.", span(start - time), change.what),
            Some(_) => format!("Changed as it began: {}.", change.what),
            None => format!("Changed since the baseline: {}.", change.what),
        }));
        all
    }
}

impl Incident {
    /// Its likely cause, as a sentence.
    pub fn cause_sentence(&self) -> String {
        let cause = match self.cause {
            Cause::LinkFlap => "a link of this node that went down",
            Cause::PeerDaemon => "that the peer's daemon or its host was away",
            Cause::Stopped => "that the loop's program stopped recording",
            Cause::Error => &format!("this error: {}", self.finding.error.as_ref().map_or("", |error| &error.message)),
            Cause::Change => "what had just changed",
            Cause::Host => "in this host, since its loopback was slow too",
            Cause::PacketLoss => "lost packets",
            Cause::Congestion => "congestion",
            Cause::Throttling => "that the GPU was throttled",
            Cause::Path => "in the fabric or at the peer, since the loopback was in time",
            Cause::SharedWithProbes => "something that the loop shares with the probes, since they suffered too",
            Cause::Loop => "in the loop or on a path that is not probed, since the probes were in time",
            Cause::Unknown => return "The evidence does not tell the cause.".into(),
        };
        format!("The likely cause is {cause}.")
    }

    /// Its evidence as sentences. They begin with its error, unless that is its cause.
    pub fn evidence_sentences(&self) -> Vec<String> {
        let untold = self.finding.error.as_ref().filter(|_| self.cause != Cause::Error);
        untold
            .map(|error| format!("The error was: {error}."))
            .into_iter()
            .chain(self.evidence.sentences(self.finding.start))
            .collect()
    }
}
