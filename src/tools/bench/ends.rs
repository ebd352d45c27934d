//! The two ends of a run, as a report describes them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::names::PortName;
use crate::base::text::escaped;
use crate::measure::method::{Fabric, Method};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub node: String,
    /// The release of rdmapulse that this end runs.
    pub version: String,
    #[serde(flatten)]
    pub name: PortName,
    /// A [`crate::daemon::port::environment::Environment`], perhaps of another release.
    pub environment: Value,
}

/// The two ends, and the fabric between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ends {
    /// The end that keeps time.
    pub client: End,
    /// The end that answers.
    pub server: End,
    /// This is Soft-RoCE if either end uses Soft-RoCE.
    pub fabric: Fabric,
    /// The path MTU.
    pub mtu_bytes: u32,
    /// Why the figures are not those of hardware, if they are not.
    pub notice: Option<String>,
}

impl End {
    /// One field of its environment, if that is known.
    pub fn fact(&self, key: &str) -> Option<String> {
        match &self.environment[key] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// Every known field of its environment, with `prefix` before its name.
    pub fn facts<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (String, String)> {
        let names = self.environment.as_object().into_iter().flat_map(|fields| fields.keys());
        names.filter_map(move |name| Some((format!("{prefix}{name}"), self.fact(name)?)))
    }

    /// Its hardware and versions, on one line.
    pub fn description(&self) -> String {
        let facts = [
            ("nic_model", ""),
            ("firmware", "firmware "),
            ("gpu", "GPU "),
            ("gpu_model", ""),
            ("distance", "pairing "),
            ("memory", "memory "),
            ("driver", "driver "),
            ("cuda", "CUDA "),
            ("kernel", "Linux "),
        ];
        let known: String =
            facts.iter().filter_map(|(key, label)| Some(format!(", {label}{}", self.fact(key)?))).collect();
        escaped(&format!("{} {}{known}, rdmapulse {}", self.node, self.name, self.version))
    }
}

impl Ends {
    /// The rows of a report's list of facts.
    pub fn facts(&self) -> [(&'static str, String); 3] {
        let fabric = format!("{}, MTU {}", self.fabric, self.mtu_bytes);
        [("Client", self.client.description()), ("Server", self.server.description()), ("Fabric", fabric)]
    }
}

/// A [`Method`] as a benchmark's JSON has it, where the peer is called the server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BenchMethod {
    pub engine: String,
    pub server_engine: String,
    pub fabric: Fabric,
}

impl From<&Method> for BenchMethod {
    fn from(method: &Method) -> Self {
        Self { engine: method.engine.clone(), server_engine: method.peer_engine.clone(), fabric: method.fabric }
    }
}
