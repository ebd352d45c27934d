//! Logs the runs of misses that were over their limit.

use std::time::{Duration, UNIX_EPOCH};

use tracing::warn;

use crate::measure::about::About;
use crate::measure::stats::miss_runs::{EndedRuns, MissRun};

fn began(run: &MissRun) -> String {
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_secs_f64(run.time)).to_string()
}

/// Logs the runs that have ended.
pub(crate) fn log_ended(ended: EndedRuns, about: impl FnOnce() -> About) {
    let EndedRuns { listed, count, longest } = ended;
    if count == 0 {
        return;
    }
    let subject = about().to_string();
    for run in &listed {
        warn!(subject, began = began(run), length = run.length, "a run of misses was over max_miss_run");
    }
    if let unlisted @ 1.. = count - listed.len() as u64 {
        warn!(subject, unlisted, longest = longest.length, began = began(&longest), "more runs were over max_miss_run");
    }
}
