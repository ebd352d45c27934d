//! What the two ends say to each other, as JSON. Unknown fields are ignored, so a field can
//! be added without a new version. `docs/development/architecture.md` gives the order.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::{Fault, Refusal};
use crate::base::names::PortName;
use crate::config::probe::MAX_PATHS;
use crate::engine::kinds::Engine;
use crate::engine::link::Endpoint;
use crate::measure::conditions::PortConditions;
use crate::measure::fields::Fields;
use crate::measure::ping::outcome::Unsent;
use crate::measure::ping::spec::Spec;
use crate::measure::ping::trace::Report;
use crate::measure::route::Hops;
use crate::measure::stats::counts::Slo;
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::{Path, PortInfo};

/// The initiator asks for a path.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub node: String,
    /// Random for each process, so that a node knows itself.
    pub instance: u64,
    pub port: PortInfo,
    /// That port's name in `rdma.rails`.
    pub rail: Option<String>,
    /// What it will send.
    pub spec: Spec,
    /// The queue pairs' settings.
    pub path: Path,
    /// How many paths share the probe's ticks in rotation. This connection is one of them.
    pub paths: u32,
    /// Set if this is a benchmark, whose bursts come back to back.
    pub bench: Option<BenchRequest>,
}

impl Hello {
    /// The time from one burst on this path to the next.
    pub fn period(&self) -> Duration {
        self.spec.interval * self.paths.clamp(1, MAX_PATHS)
    }
}

/// What a benchmark wants of the responder.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BenchRequest {
    /// The responder's engine, or `None` for its best.
    pub engine: Option<Engine>,
    /// Messages up to this size travel inside their request.
    pub inline: u32,
    /// Pings in the whole run, so that one over a cap is refused before it starts.
    pub pings: u64,
    /// If this path only loads the link, the load in gigabits a second each way.
    pub load_gbps: f64,
}

/// What a node tells of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeInfo {
    pub node: String,
    /// Empty if the node has no zone.
    pub zone: String,
    pub version: String,
    /// Its ports that are ready.
    pub ports: Vec<NodePort>,
    /// The longest that its kernels run.
    pub launch_limit: Duration,
}

/// A port of a node that is ready.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodePort {
    pub name: PortName,
    /// Its best engine's label.
    pub engine: String,
    /// What it runs on, as in the snapshot.
    pub environment: serde_json::Value,
}

/// The responder's answer to [`Hello`], once it has made its end of the path.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub node: String,
    /// Empty if the node has no zone.
    pub zone: String,
    /// What its port runs on.
    pub environment: Fields,
    /// The port that it chose.
    pub port: PortInfo,
    /// Set if that port is only a guess. It says whether the responder has lost the right port, or never had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_unreachable: Option<Refusal>,
    /// Its engine's label.
    pub engine: String,
    /// Whether its bursts share kernel launches, and so should keep to the fleet's ticks.
    pub launches: bool,
    /// Whether it knows the background probe. Release 0.3.0 does not, and would not count it against its limits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// Where its status page is, if it serves one.
    pub page: Option<PageAddress>,
    /// The responder's queue pair and memory.
    pub endpoint: Endpoint,
    /// What its NIC says of its ordering. It is known only from `Ready` on.
    #[serde(skip)]
    pub ordering: NicOrdering,
}

/// Where a node serves HTTP.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PageAddress {
    pub port: u16,
    pub has_tls: bool,
    /// Whether only its own host can reach it.
    pub is_loopback: bool,
}

impl PageAddress {
    /// The page of a peer that is known as `host`, if this host can reach it.
    pub fn url(&self, host: &str) -> Option<String> {
        let is_reachable =
            !self.is_loopback || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let (scheme, host) = (
            if self.has_tls { "https" } else { "http" },
            if host.contains(':') { format!("[{host}]") } else { host.into() },
        );
        is_reachable.then(|| format!("{scheme}://{host}:{}/", self.port))
    }
}

/// The responder's environment, when it has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvironmentUpdate {
    /// What its port runs on.
    pub environment: Fields,
    /// What its NIC says of its ordering.
    pub ordering: NicOrdering,
}

/// Why the responder will not go on, or not begin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    /// It is paused, for this long at most.
    Paused(Duration),
    /// It is shutting down, starting, or changing its engine.
    Restarting,
    /// The initiator has dialled itself.
    Myself,
    /// It has failed, or refuses what was asked.
    Failed(Fault),
}

/// One message. Not `Debug`, since endpoints hold keys to memory.
#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Sent in place of `Hello`, to learn who a node is. A benchmark keeps the connection open for its whole run.
    Meet,
    /// The answer to `Meet`.
    About(NodeInfo),
    /// The initiator's first message.
    Hello(Hello),
    /// The answer to `Hello`.
    Offer(Box<Offer>),
    /// The initiator's answer to `Offer`, with its own end of the path.
    Accept(Endpoint),
    /// The responder is connected.
    Ready {
        /// Its wall clock.
        wall_ns: i64,
        /// What its NIC says of its ordering.
        ordering: NicOrdering,
    },
    /// The initiator has proven its direction of the path, and asks the responder to prove the other.
    Prove,
    /// The answer to `Prove`.
    Proven,
    /// A burst is due.
    Prepare {
        first_seq: u64,
        count: u32,
        /// When the burst starts, on the responder's wall clock.
        start_ns: i64,
        /// The last burst had misses, so the responder should trace its direction again.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        retrace: bool,
    },
    /// The answer to `Prepare`.
    Booked {
        /// The responder's wall clock.
        wall_ns: i64,
        /// Why the responder declines the burst, if it does.
        declined: Option<Unsent>,
        /// Set if the responder's environment or ordering has changed since it was last sent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        news: Option<Box<EnvironmentUpdate>>,
        /// The switches on the way back, if they have changed since they were last sent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hops: Option<Hops>,
        /// What the responder's port runs under, unless it knows nothing of that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        conditions: Option<PortConditions>,
        /// For the background probe: what has become of the pings of the responder's loopback over its window.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        loopback: Option<Slo>,
    },
    /// The responder's account of the burst.
    Report(Report),
    /// The initiator lets a tick pass, or has ended a burst that the responder's NIC answered alone.
    Idle,
    /// The responder's last message.
    Bye(CloseReason),
}
