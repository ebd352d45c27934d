//! The `RDMAPULSE_` variables: the key that each one sets, or the key that a misspelt one was meant to set.

use config::{Map, Value};
use serde_aux::serde_introspection::serde_introspect;

use super::background::Background;
use super::bench::Bench;
use super::control_loop::ControlLoop;
use super::limits::Limits;
use super::peers::Peers;
use super::probe::Probe;
use super::{Config, Control, Cpu, Gpu, Http, Metrics, Rdma};
use crate::measure::regression::settings::{Settings, Thresholds};
use crate::rdma::emulated::impairments::Impairments;

const PREFIX: &str = "RDMAPULSE_";
/// Other variables with the prefix and no `__` are not ours: Kubernetes makes some from a Service's name.
const TOP_LEVEL_KEYS: [&str; 5] = ["node", "zone", "state_dir", "loop_dir", "dedicated"];
/// The keys that hold a list of tables.
const LISTS: [&str; 2] = ["probes", "loops"];
/// The tables whose keys are the user's own.
const MAPS: [&str; 3] = ["gpu__map", "rdma__rails", "peers__zones"];

/// A variable that sets a key.
pub(super) struct Variable<'a> {
    pub(super) name: &'a str,
    /// The parts of the key, of which there is at least one.
    key: Vec<String>,
    text: &'a str,
}

fn key_of(name: &str) -> Option<Vec<String>> {
    let key: Vec<_> = name.strip_prefix(PREFIX)?.split("__").map(str::to_ascii_lowercase).collect();
    (key.len() > 1 || TOP_LEVEL_KEYS.contains(&&*key[0])).then_some(key)
}

/// The variables that set keys, with the tables of a list in the order of their numbers. Of two with one name, the later wins.
pub(super) fn overrides(environment: &[(String, String)]) -> Vec<Variable<'_>> {
    let variables = environment.iter().filter_map(|(name, text)| Some(Variable { name, key: key_of(name)?, text }));
    let mut variables: Vec<_> = variables.collect();
    variables.sort_by_key(|variable| (variable.table_number(), variable.key.clone()));
    variables
}

/// The `config` crate would round a float to fit a key that takes an integer. As text it is refused there.
fn with_floats_as_text(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Array(items) => items.into_iter().map(with_floats_as_text).collect::<Vec<_>>().into(),
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| (key, with_floats_as_text(value))).collect::<Map<_, _>>().into()
        }
        other => other.to_string().into(),
    }
}

impl Variable<'_> {
    fn table_number(&self) -> Option<usize> {
        self.key.get(1).filter(|_| LISTS.contains(&&*self.key[0]))?.parse().ok()
    }

    /// A number picks one of the tables that a list has, or adds the next one.
    pub(super) fn check_table_number(&self, config: &Config) -> Result<(), String> {
        let mut lengths = LISTS.into_iter().zip([config.probes.len(), config.loops.len()]);
        match lengths.find(|(list, _)| *list == self.key[0]) {
            Some((list, length)) if self.table_number().is_none_or(|number| number > length) => {
                Err(format!("after {list} comes a number from 0 to {length}"))
            }
            _ => Ok(()),
        }
    }

    /// The `config` crate turns text into the type of its key. It has no syntax for lists, tables or hexadecimal.
    fn value(&self) -> Value {
        let toml = |text: &str| text.parse::<toml::Value>().ok().map(with_floats_as_text);
        let items = self.text.split(',').map(str::trim).filter(|item| !item.is_empty());
        let value = match &*self.key[self.key.len() - 1] {
            _ if self.text.starts_with(['[', '{', '"', '\'']) => toml(self.text),
            "devices" | "exclude" | "affinity" | "buckets" => Some(items.collect::<Vec<_>>().into()),
            "flow_labels" if self.text.contains(',') => toml(&format!("[{}]", self.text)),
            "flow_labels" | "flow_label" | "pkey" | "traffic_class" => toml(self.text),
            _ => None,
        };
        value.unwrap_or_else(|| self.text.into())
    }

    /// A path as the `config` crate writes it, and what to merge there. The rest of the key goes into the value,
    /// since a path cannot hold a name such as `mlx5_0:1`.
    pub(super) fn setting(&self) -> (String, Value) {
        let (path, rest) = match self.table_number() {
            Some(number) => (format!("{}[{number}]", self.key[0]), &self.key[2..]),
            None => (self.key[0].clone(), &self.key[1..]),
        };
        (path, rest.iter().rfold(self.value(), |value, part| Map::from([(part.clone(), value)]).into()))
    }
}

/// The keys of each table. Those of a list are given for the table with this number.
fn tables(number: usize) -> [(String, &'static [&'static str]); 15] {
    [
        ("http".into(), serde_introspect::<Http>()),
        ("control".into(), serde_introspect::<Control>()),
        ("rdma".into(), serde_introspect::<Rdma>()),
        ("gpu".into(), serde_introspect::<Gpu>()),
        ("cpu".into(), serde_introspect::<Cpu>()),
        ("peers".into(), serde_introspect::<Peers>()),
        ("metrics".into(), serde_introspect::<Metrics>()),
        ("baseline".into(), serde_introspect::<Settings>()),
        ("baseline__thresholds".into(), serde_introspect::<Thresholds>()),
        ("limits".into(), serde_introspect::<Limits>()),
        ("bench".into(), serde_introspect::<Bench>()),
        ("background".into(), serde_introspect::<Background>()),
        ("emulated".into(), serde_introspect::<Impairments>()),
        (format!("probes__{number}"), serde_introspect::<Probe>()),
        (format!("loops__{number}"), serde_introspect::<ControlLoop>()),
    ]
}

/// Every key, with `__` between its parts.
fn all_keys(number: usize) -> Vec<String> {
    let mut all = Vec::from(TOP_LEVEL_KEYS.map(String::from));
    for (table, keys) in tables(number) {
        all.extend(keys.iter().map(|key| format!("{table}__{key}")));
    }
    all
}

/// The right name for a variable that sets no key, but nearly spells one.
pub(super) fn meant_by(name: &str) -> Option<String> {
    let letters = |text: &str| text.replace(|letter: char| !letter.is_alphabetic(), "").to_ascii_lowercase();
    let spelt = letters(name).strip_prefix(&letters(PREFIX)).filter(|_| key_of(name).is_none())?.to_owned();
    let entry_of = |map: &str| {
        let entry = name.strip_prefix(&format!("{PREFIX}{}_", map.replace("__", "_").to_ascii_uppercase()))?;
        Some(format!("{map}__{entry}"))
    };
    let nearest = || {
        let number = name.split('_').find_map(|part| part.parse().ok()).unwrap_or(0);
        let mistakes = |key: String| (strsim::osa_distance(&spelt, &letters(&key)), key);
        let (mistakes, key) = all_keys(number).into_iter().map(mistakes).min()?;
        // Two letters turn a short key into another word.
        (mistakes <= if key.len() < 8 { 1 } else { 2 }).then_some(key)
    };
    let key = MAPS.into_iter().find_map(entry_of).or_else(nearest)?;
    Some(format!("{PREFIX}{}", key.to_ascii_uppercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_and_table_of_the_config_can_be_suggested() {
        let all = all_keys(0);
        for name in serde_introspect::<Config>() {
            assert!(all.iter().any(|key| key.split("__").next() == Some(name)), "{name}");
        }
    }
}
