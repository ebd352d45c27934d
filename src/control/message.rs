//! What the two ends say to each other, as JSON. Unknown fields are ignored, so a field can
//! be added without a new version. `docs/architecture.md` gives the order.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::link::Endpoint;
use crate::fault::Fault;
use crate::nic::port::{Path, PortInfo};
use crate::ping::outcome::Unsent;
use crate::ping::spec::Spec;
use crate::ping::trace::Report;

/// The initiator asks for a path.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    /// Its name.
    pub node: String,
    /// Random for each process, so that a node knows itself.
    pub instance: u64,
    /// Its port.
    pub port: PortInfo,
    /// What it will send.
    pub spec: Spec,
    /// The queue pairs' settings.
    pub path: Path,
}

/// The responder has made its end.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    /// Its name.
    pub node: String,
    /// The port that it chose.
    pub port: PortInfo,
    /// Its engine's label.
    pub engine: String,
    /// Whether its bursts share launches, and so should keep to the fleet's ticks.
    pub launches: bool,
    /// How to write to it.
    pub endpoint: Endpoint,
}

/// Why the responder will not go on, or not begin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Farewell {
    /// It is paused, for this long at most.
    Paused(Duration),
    /// It is shutting down, starting, or changing its engine.
    Restarting,
    /// The initiator has dialled itself.
    Myself,
    /// It cannot.
    Failed(Fault),
}

/// One message. Not `Debug`, since endpoints hold keys to memory.
#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// From the initiator, first.
    Hello(Hello),
    /// The answer.
    Offer(Offer),
    /// The initiator's end.
    Accept(Endpoint),
    /// The responder is connected.
    Ready {
        /// Its wall clock.
        wall_ns: i64,
    },
    /// A burst is due.
    Prepare {
        /// Its first sequence number.
        first_seq: u64,
        /// When, on the responder's wall clock.
        start_ns: i64,
    },
    /// The answer.
    Booked {
        /// The responder's wall clock.
        wall_ns: i64,
        /// Why it will not take part, if it will not.
        declined: Option<Unsent>,
    },
    /// The responder's account of the burst.
    Report(Report),
    /// The initiator lets a tick pass.
    Idle,
    /// From the responder, last.
    Bye(Farewell),
}
