//! What an event or an incident concerns.

use std::fmt;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::base::names::PortName;

/// Whose environment it is, as seen from a local port.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// The environment of the port itself.
    Port,
    /// The environment of this peer's port.
    Peer(&'a str),
    /// What was agreed with this peer for this probe.
    Path(&'a str, &'a str),
    /// The switches on the way to this peer for this probe and flow label.
    Route(&'a str, &'a str, u32),
}

impl Scope<'_> {
    pub fn about(self, port: &PortName) -> About {
        let (peer, probe, flow_label) = match self {
            Self::Port => (None, None, None),
            Self::Peer(peer) => (Some(peer), None, None),
            Self::Path(peer, probe) => (Some(peer), Some(probe), None),
            Self::Route(peer, probe, flow_label) => (Some(peer), Some(probe), Some(flow_label)),
        };
        About::Port { port: port.to_string(), peer: peer.map(Into::into), probe: probe.map(Into::into), flow_label }
    }

    /// The key under which its environment is stored.
    pub(super) fn key(self, port: &PortName) -> String {
        self.about(port).to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum About {
    /// A local port, or those of its paths that have the peer, the probe and the flow label that are given.
    Port {
        port: String,
        peer: Option<String>,
        probe: Option<String>,
        flow_label: Option<u32>,
    },
    Loop(String),
    /// A fault that the demo has injected into everything.
    Demo,
}

impl About {
    /// The local port, if it has one.
    pub fn port(&self) -> Option<&str> {
        match self {
            Self::Port { port, .. } => Some(port),
            _ => None,
        }
    }

    /// Whether an event about this bears on `series`, which is one probe on one pair, or one loop.
    pub fn bears_on(&self, series: &Self) -> bool {
        match (self, series) {
            (Self::Demo, _) => true,
            (
                Self::Port { port, peer, probe, .. },
                Self::Port { port: its_port, peer: its_peer, probe: its_probe, .. },
            ) => port == its_port && (peer.is_none() || peer == its_peer) && (probe.is_none() || probe == its_probe),
            _ => self == series,
        }
    }
}

impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Demo => write!(f, "demo"),
            Self::Loop(name) => write!(f, "loop {name}"),
            Self::Port { port, peer, probe, flow_label } => {
                write!(f, "{port}")?;
                if let Some(peer) = peer {
                    write!(f, " > {peer}")?;
                }
                if let Some(probe) = probe {
                    write!(f, " {probe}")?;
                }
                if let Some(flow_label) = flow_label {
                    write!(f, ", flow label {flow_label}")?;
                }
                Ok(())
            }
        }
    }
}
