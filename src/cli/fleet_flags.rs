//! The flags of every command that asks daemons.

use std::path::PathBuf;
use std::time::Duration;

use super::output::NamedFile;
use crate::base::error::Invalid;
use crate::base::units::parse_duration;
use crate::tools::fleet::client::{Access, Fleet, THIS_HOST};

/// The daemons that a command asks.
#[derive(clap::Args)]
pub(super) struct Hosts {
    /// Hosts or URLs, with ranges such as gpu-[001-128] or "$SLURM_JOB_NODELIST".
    #[arg(id = "hosts", value_name = "HOSTS", default_value = THIS_HOST, help_heading = None)]
    pub(super) lists: Vec<String>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Reaching the daemons")]
pub(super) struct FleetOptions {
    /// A file with the daemons' token: that of http.token_file to read, of http.admin_token_file to change things.
    #[arg(long, env = "RDMAPULSE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The PEM certificates to trust, in place of the public ones. Hosts with no scheme are then asked over HTTPS.
    #[arg(long, env = "RDMAPULSE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// How long to wait for the hosts to begin their answers. [default: 10s to read, 60s to change something]
    #[arg(long, value_name = "D", value_parser = parse_timeout)]
    timeout: Option<Duration>,
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text)?;
    (!timeout.is_zero() && timeout.as_secs() <= 3600)
        .then_some(timeout)
        .ok_or("give more than zero, and 1h at most".into())
}

impl FleetOptions {
    /// The files that it reads, by their flags.
    pub(super) fn files(&self) -> [NamedFile<'_>; 2] {
        [("--token-file", self.token_file.as_deref()), ("--ca-file", self.ca_file.as_deref())]
    }

    /// A client for the hosts in `lists`.
    pub(super) fn fleet(&self, lists: &[String]) -> Result<Fleet, Invalid> {
        let Self { token_file, ca_file, timeout } = self.clone();
        Access { token_file, ca_file, timeout }.fleet(lists)
    }
}
