//! `rdmapulse doctor`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::Json;
use super::report_flags::ReportFlags;
use crate::base::error::Invalid;
use crate::config::load::Source;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::process::mps;
use crate::host::Host;
use crate::tools::doctor::facts::DriverFacts;
use crate::tools::doctor::{examine, self_test};

#[derive(clap::Args)]
pub(super) struct Options {
    /// Also run a loopback exchange on every engine. It briefly takes a context on each NIC's GPU.
    #[arg(long, conflicts_with_all = ["sysfs_root", "procfs_root"])]
    selftest: bool,
    /// The daemon's config, so that --selftest keeps to its devices and off its excluded GPUs.
    #[arg(long, env = "RDMAPULSE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Hide host names, addresses and GUIDs, for sharing.
    #[arg(long)]
    redact: bool,
    /// Examine this copy of /sys, and open no device.
    #[arg(long, value_name = "DIR")]
    sysfs_root: Option<PathBuf>,
    /// Examine this copy of /proc, and open no device.
    #[arg(long, value_name = "DIR")]
    procfs_root: Option<PathBuf>,
    #[command(flatten)]
    report: ReportFlags,
}

/// A root that is not given reads as empty, because this host's files say nothing about a copy of another host.
fn root(flag: &str, given: Option<PathBuf>) -> Result<PathBuf, Invalid> {
    match given {
        Some(path) if !path.is_dir() => Err(Invalid(format!("{flag} {} is not a directory", path.display()))),
        given => Ok(given.unwrap_or_else(|| "/dev/null".into())),
    }
}

#[allow(unsafe_code)]
pub(super) fn doctor(options: Options) -> anyhow::Result<ExitCode> {
    options.report.check(&[("--config", options.config.as_deref())])?;
    let mut report = if options.sysfs_root.is_some() || options.procfs_root.is_some() {
        examine(&Host::at(root("--sysfs-root", options.sysfs_root)?, root("--procfs-root", options.procfs_root)?), None)
    } else {
        let config = Source::new(options.config).load()?;
        // SAFETY: neither `main` nor this command has started a thread.
        unsafe { mps::join_as_allowed(&config)? };
        let hardware = Hardware::live(&config);
        let mut report = examine(&hardware.host, Some(&DriverFacts::query(&hardware, &config)));
        if options.selftest {
            report.checks.extend(self_test::run(&hardware, &config)?);
        }
        report
    };
    if options.redact {
        report.redact();
    }
    options.report.show(Json::Indented(&report), |form| report.draw(form))?;
    Ok(report.verdict().exit_status().into())
}
