//! Runs a command, and prints what it took.

use std::fmt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::common::daemon::{proc_status, stat_seconds};
use crate::common::harness::rdmapulse;

/// The fields of /proc/PID/stat, counted from zero, at which the times of the children that have ended begin.
const TIMES_OF_CHILDREN: usize = 15;

pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub mebibytes: f64,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:8.3} s {:8.3} s of CPU {:6.0} MiB", self.seconds, self.cpu_seconds, self.mebibytes)
    }
}

/// Runs a command that must exit with one of `statuses`. Returns what it took and what it printed.
pub fn run(title: &str, arguments: &[&str], statuses: &[i32]) -> Result<(Cost, String)> {
    let output = tempfile::NamedTempFile::new()?;
    let cpu_of_children = || stat_seconds(std::process::id(), TIMES_OF_CHILDREN);
    let (cpu_before, began, mut mebibytes) = (cpu_of_children()?, Instant::now(), 0_f64);
    let mut child = rdmapulse(arguments).stdout(output.reopen()?).stderr(Stdio::null()).spawn()?;
    let status = loop {
        mebibytes = mebibytes.max(proc_status(child.id(), "VmHWM").unwrap_or(0.0) / 1024.0);
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    let cost = Cost { seconds: began.elapsed().as_secs_f64(), cpu_seconds: cpu_of_children()? - cpu_before, mebibytes };
    let said = std::fs::read_to_string(output)?;
    ensure!(status.code().is_some_and(|code| statuses.contains(&code)), "{title}: {status}: {said:.2000}");
    println!("{cost}  {title}");
    Ok((cost, said))
}
