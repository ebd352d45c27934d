//! Reads a config from its file, and lays the environment over it.

use std::path::PathBuf;

use toml::{Table, Value};

use super::{Config, DEFAULT_OBJECTIVE, Invalid};
use crate::files;

const PREFIX: &str = "RDMAPULSE_";
/// Other variables with the prefix and no `__` are not ours: Kubernetes makes some from a Service's name.
const TOP_LEVEL_KEYS: [&str; 4] = ["node", "zone", "state_dir", "dedicated"];
const MAX_FILE_BYTES: u64 = 1 << 20;
const LONGEST_LINE_SHOWN: usize = 500;

/// Where a config comes from. A reload reads it again.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Source {
    /// `file` and this process's environment.
    pub fn new(file: Option<PathBuf>) -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            (name.to_string_lossy().into(), value.to_string_lossy().into())
        };
        Self { file, environment: std::env::vars_os().map(text).collect() }
    }

    /// The config, checked.
    pub fn load(&self) -> Result<Config, Invalid> {
        let Some(path) = &self.file else { return self.parse("") };
        let failed = |error| Invalid(format!("cannot read the config {}: {error}; check --config", path.display()));
        self.parse(&files::read_text(path, MAX_FILE_BYTES).map_err(failed)?)
    }

    /// The config that this text gives, checked.
    pub fn parse(&self, text: &str) -> Result<Config, Invalid> {
        let place = self.file.as_ref().map_or("the config".into(), |path| path.display().to_string());
        let in_file = |error: toml::de::Error| Invalid(format!("{place}: {}", abridged(&error.to_string())));
        // The file alone comes first, since only its own text gives an error a line number.
        let mut config: Config = toml::from_str(text).map_err(in_file)?;
        let mut tree = Value::Table(toml::from_str(text).map_err(in_file)?);

        let mut overrides: Vec<_> =
            self.environment.iter().filter_map(|(name, value)| Some((key_of(name)?, name, value))).collect();
        overrides.sort_by_key(|(key, ..)| (key.get(1).and_then(|index| index.parse::<usize>().ok()), key.clone()));
        for (key, name, value) in &overrides {
            (tree, config) = overlay(&tree, key, value).map_err(|why| Invalid(format!("{name}: {why}")))?;
        }

        let systemd = self.environment.iter().find(|(name, value)| name == "STATE_DIRECTORY" && !value.is_empty());
        config.state_dir = config.state_dir.or(systemd.and_then(|(_, value)| value.split(':').next()).map(Into::into));
        let note = if overrides.is_empty() { "" } else { " with the environment's overrides" };
        config.check().map_err(|why| Invalid(format!("{place}{note}: {why}")))?;
        Ok(config)
    }
}

/// An error quotes its line of the file, however long that is.
fn abridged(message: &str) -> String {
    let cut = |line: &str| line.chars().take(LONGEST_LINE_SHOWN).collect::<String>();
    message.trim_end().lines().map(cut).collect::<Vec<_>>().join("\n")
}

fn key_of(variable: &str) -> Option<Vec<String>> {
    let key: Vec<_> = variable.strip_prefix(PREFIX)?.split("__").map(str::to_ascii_lowercase).collect();
    (key.len() > 1 || TOP_LEVEL_KEYS.contains(&&*key[0])).then_some(key)
}

/// A variable has no type, so it is tried as TOML, as a string, and as a list with commas.
fn overlay(tree: &Value, key: &[String], text: &str) -> Result<(Value, Config), String> {
    let typed = |text: &str| text.parse().unwrap_or_else(|_| Value::from(text));
    let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let readings =
        [typed(text), text.into(), Value::Array(items().map(typed).collect()), items().collect::<Vec<_>>().into()];
    let mut errors = Vec::new();
    for reading in readings {
        let mut tree = tree.clone();
        *slot(&mut tree, key)? = reading;
        match tree.clone().try_into() {
            Ok(config) => return Ok((tree, config)),
            Err(error) => errors.push(toml::de::Error::message(&error).to_owned()),
        }
    }
    Err(errors.swap_remove(if errors[0].contains("expected a sequence") { 2 } else { 0 }))
}

/// The place of `key`, made if need be. A number picks a probe, or adds the next one.
fn slot<'a>(mut value: &'a mut Value, key: &[String]) -> Result<&'a mut Value, String> {
    for part in key {
        value = match value {
            Value::Array(items) => {
                let index = part.parse().ok().filter(|&index: &usize| index <= items.len());
                let index =
                    index.ok_or_else(|| format!("after {} comes a number from 0 to {}", key[0], items.len()))?;
                items.resize(items.len().max(index + 1), Table::new().into());
                &mut items[index]
            }
            Value::Table(table) => table.entry(part).or_insert_with(|| match part.as_str() {
                "probes" => vec![Table::from_iter([("objective".into(), DEFAULT_OBJECTIVE.into())])].into(),
                _ => Table::new().into(),
            }),
            _ => return Err(format!("there is no key {}", key.join("."))),
        };
    }
    Ok(value)
}
