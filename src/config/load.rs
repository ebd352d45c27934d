//! Reads a config from its file, and lays the environment over it.

use std::path::PathBuf;

use config::{ConfigError, File, FileFormat, Map};

use super::variables::{self, Variable};
use super::{Config, slurm_topology};
use crate::base::error::Invalid;
use crate::base::files;
use crate::measure::verdict::DEFAULT_OBJECTIVE;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_LINE_SHOWN: usize = 500;

/// Where a config comes from. A reload reads it again.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
    /// Where the state is kept if neither the config nor systemd says.
    pub default_state_dir: Option<PathBuf>,
}

impl Source {
    /// The source that is made of `file` and this process's environment.
    pub fn new(file: Option<PathBuf>) -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            (name.to_string_lossy().into(), value.to_string_lossy().into())
        };
        Self { file, environment: std::env::vars_os().map(text).collect(), default_state_dir: None }
    }

    /// Reads and checks the config, and the file of zones that it names.
    pub fn load(&self) -> Result<Config, Invalid> {
        let mut config = self.read()?;
        if let Some(path) = &config.peers.topology_file {
            let zones = slurm_topology::read_zones(path);
            let zones = zones.map_err(|why| Invalid(format!("peers.topology_file {}: {why}", path.display())))?;
            config.peers.zones = zones.into_iter().chain(config.peers.zones).collect();
        }
        Ok(config)
    }

    fn read(&self) -> Result<Config, Invalid> {
        let Some(path) = &self.file else { return self.parse("") };
        let failed = |error| Invalid(format!("cannot read the config {}: {error}; check --config", path.display()));
        self.parse(&files::read_text(path, MAX_FILE_BYTES).map_err(failed)?)
    }

    /// Like [`Self::load`], with `text` as the content of the file.
    pub fn parse(&self, text: &str) -> Result<Config, Invalid> {
        let place = self.file.as_ref().map_or("the config".into(), |path| path.display().to_string());
        let in_file = |error: toml::de::Error| Invalid(format!("{place}: {}", abridged(&error.to_string())));
        // The file alone comes first, since only its own text gives an error a line number.
        let mut config: Config = toml::from_str(text).map_err(in_file)?;
        let mut layers = over_defaults(text).map_err(|error| Invalid(format!("{place}: {error}")))?;

        // One variable at a time, so that an error can name it.
        let overrides = variables::overrides(&self.environment);
        for variable in &overrides {
            let refused = |why: String| Invalid(format!("{}: {why}", variable.name));
            variable.check_table_number(&config).map_err(refused)?;
            (layers, config) = overlay(layers, variable).map_err(|error| refused(error.to_string()))?;
        }

        let systemd = self.environment.iter().find(|(name, value)| name == "STATE_DIRECTORY" && !value.is_empty());
        config.state_dir = config.state_dir.or(systemd.and_then(|(_, value)| value.split(':').next()).map(Into::into));
        config.state_dir = config.state_dir.or(self.default_state_dir.clone());
        let note = if overrides.is_empty() { "" } else { " with the environment's overrides" };
        config.check().map_err(|why| Invalid(format!("{place}{note}: {why}")))?;
        Ok(config)
    }

    /// A warning for each variable that is ignored although it nearly spells a key.
    pub fn warnings(&self) -> Vec<String> {
        let warning = |(name, _): &(String, String)| {
            Some(format!("{name} is ignored, since it names no key; did you mean {}?", variables::meant_by(name)?))
        };
        self.environment.iter().filter_map(warning).collect()
    }
}

/// Shortens the lines of an error, which quotes its line of the file however long that is.
fn abridged(message: &str) -> String {
    let cut = |line: &str| line.chars().take(MAX_LINE_SHOWN).collect::<String>();
    message.trim_end().lines().map(cut).collect::<Vec<_>>().join("\n")
}

/// The file as a layer. Beneath it lies the default probe, which a variable may change.
fn over_defaults(text: &str) -> Result<config::Config, ConfigError> {
    let probes = vec![Map::from([("objective".to_owned(), DEFAULT_OBJECTIVE)])];
    config::Config::builder().set_default("probes", probes)?.add_source(File::from_str(text, FileFormat::Toml)).build()
}

/// The layers with `variable` on top, and the config that they give.
fn overlay(below: config::Config, variable: &Variable) -> Result<(config::Config, Config), ConfigError> {
    let (path, value) = variable.setting();
    let layers = config::Config::builder().add_source(below).set_override(path, value)?.build()?;
    Ok((layers.clone(), layers.try_deserialize()?))
}
