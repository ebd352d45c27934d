//! The likely cause of an incident, from its evidence.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::evidence::Evidence;
use super::finding::{Finding, IncidentKind};
use crate::base::error::ErrorKind;
use crate::measure::about::About;
use crate::measure::conditions::Throttling;
use crate::measure::counter_kind::CounterKind;
use crate::measure::ping::spec::BACKGROUND;

/// A change this shortly before an incident is a likelier cause than what the counters show.
const JUST_BEFORE_SECONDS: f64 = 60.0;
/// A probe's pings are far apart, so their being in time clears a part only of an incident that lasts this long.
const CLEARS_FROM_SECONDS: f64 = 1.0;

/// `docs/reference/incidents.md` describes each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    LinkFlap,
    /// The peer's daemon could not be reached.
    PeerDaemon,
    /// The program of a loop recorded nothing that could be judged.
    Stopped,
    /// The incident's own error names it.
    Error,
    Change,
    /// The loopback was slow too.
    Host,
    PacketLoss,
    Congestion,
    Throttling,
    /// The background probe missed, and the loopback did not.
    Path,
    /// A loop and the probes had incidents at once.
    SharedWithProbes,
    /// A loop missed, and the probes did not.
    Loop,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Cause {
    /// The rules are tried in order, from the most telling sign to the least.
    pub fn of(about: &About, finding: &Finding, evidence: &Evidence) -> Self {
        let rise = |kind| evidence.counters.as_ref().and_then(|counters| counters.events.get(&kind));
        let stands_out = |kind| rise(kind).is_some_and(|rise| rise.stands_out());
        let was_paused = evidence.counters.as_ref().and_then(|it| it.pause_frames).is_some_and(|it| it.stands_out());
        let is_just_before = |time: Option<f64>| time.is_none_or(|time| finding.start - time < JUST_BEFORE_SECONDS);
        let is_long = finding.seconds() >= CLEARS_FROM_SECONDS;
        let is_background = matches!(about, About::Port { probe: Some(probe), .. } if probe == BACKGROUND);

        if finding.kind == IncidentKind::Regression {
            return if evidence.changes.is_empty() { Self::Unknown } else { Self::Change };
        }
        match finding.error.as_ref().map(|error| error.kind) {
            _ if rise(CounterKind::LinkFlap).is_some() => Self::LinkFlap,
            Some(_) if matches!(about, About::Loop(_)) => Self::Stopped,
            Some(ErrorKind::Connect | ErrorKind::Control) => Self::PeerDaemon,
            Some(kind) if kind != ErrorKind::RetryExceeded => Self::Error,
            _ if evidence.changes.iter().any(|change| is_just_before(change.time)) => Self::Change,
            Some(_) => Self::PacketLoss,
            None if evidence.loopback_was_slow == Some(true) => Self::Host,
            None if stands_out(CounterKind::Retransmit) || stands_out(CounterKind::SequenceError) => Self::PacketLoss,
            None if stands_out(CounterKind::Congestion) || stands_out(CounterKind::TransmitWait) || was_paused => {
                Self::Congestion
            }
            None if evidence.gpu_throttling > Some(Throttling::PowerCap) => Self::Throttling,
            None => match evidence.probes {
                Some(probes) if probes.incidents > 0 => Self::SharedWithProbes,
                Some(probes) if is_long && probes.pings.missed == 0 => Self::Loop,
                _ if is_long && is_background && evidence.loopback_was_slow == Some(false) => Self::Path,
                _ => Self::Unknown,
            },
        }
    }
}
