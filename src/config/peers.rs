//! The `[peers]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::base::address::{self, PeerAddress};
use crate::base::host_ranges::MAX_HOSTS;
use crate::base::names::check_name;
use crate::base::units;

/// The most peers that one node probes, and what `fanout = "all"` stands for.
const MAX_FANOUT: usize = 1024;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Peers {
    #[serde(rename = "static", deserialize_with = "hosts")]
    pub listed: Vec<PeerAddress>,
    pub file: Option<PathBuf>,
    pub dns: Option<PeerAddress>,
    pub topology_file: Option<PathBuf>,
    #[serde(deserialize_with = "fanout")]
    pub fanout: usize,
    #[serde(deserialize_with = "units::duration")]
    pub refresh: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub linger: Duration,
    /// The zone of each host.
    #[serde(deserialize_with = "zones")]
    pub zones: BTreeMap<String, String>,
}

impl Default for Peers {
    fn default() -> Self {
        let (listed, file, dns, zones) = Default::default();
        Self {
            listed,
            file,
            dns,
            fanout: 4,
            refresh: Duration::from_secs(10),
            linger: Duration::from_secs(60),
            topology_file: None,
            zones,
        }
    }
}

impl Peers {
    /// The zone of a peer as it is listed, or of a node's name. A domain and a port may be left out of `zones`.
    pub fn zone_of(&self, name: &str) -> Option<&String> {
        let name = name.to_lowercase();
        let host = name.parse().map_or(name.clone(), |address: PeerAddress| address.host);
        [&*name, &host, host.split('.').next()?].into_iter().find_map(|key| self.zones.get(key))
    }
}

/// One list with ranges, or an array of them.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of hosts, like [\"gpu-[001-128]\", \"192.0.2.7:18585\"]")]
enum HostLists {
    One(String),
    Many(Vec<String>),
}

impl HostLists {
    fn addresses(self) -> Result<Vec<PeerAddress>, String> {
        match self {
            Self::One(list) => address::addresses(&list),
            Self::Many(lists) => address::addresses(&lists.join(" ")),
        }
    }
}

fn hosts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PeerAddress>, D::Error> {
    HostLists::deserialize(from)?.addresses().map_err(D::Error::custom)
}

fn zones<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let mut zones = BTreeMap::new();
    for (zone, hosts) in BTreeMap::<String, HostLists>::deserialize(from)? {
        check_name("a zone", &zone).map_err(D::Error::custom)?;
        for host in hosts.addresses().map_err(D::Error::custom)? {
            if let Some(other) = zones.insert(host.to_string(), zone.clone()).filter(|other| *other != zone) {
                return Err(D::Error::custom(format!("{host} is in both {other} and {zone}; give it one zone")));
            }
        }
        if zones.len() > MAX_HOSTS {
            return Err(D::Error::custom(format!("the zones hold more than {MAX_HOSTS} hosts")));
        }
    }
    Ok(zones)
}

fn fanout<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let value = Value::deserialize(from)?;
    let count = match value.as_str().map_or(value.to_string(), |text| text.trim().to_ascii_lowercase()).as_str() {
        "all" => Some(MAX_FANOUT),
        number => number.parse().ok().filter(|count| (1..=MAX_FANOUT).contains(count)),
    };
    count.ok_or_else(|| D::Error::custom(format!("{value} is not a fanout; give 1 to {MAX_FANOUT} peers, or \"all\"")))
}
