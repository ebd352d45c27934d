//! The series of a control loop. They are the same at both levels of detail.

use super::families::{Families, Labels};
use super::figures;
use super::names::*;
use crate::config::Detail;
use crate::daemon::loops::snapshot::{LoopSnapshot, LoopState};

pub(super) fn control_loop(out: &mut Families, node: &Labels, it: &LoopSnapshot) {
    let labels = &node.with("loop", &it.name);
    let runs_on = ["gpu", "mps"].map(|field| (field, it.environment.get(field).cloned().unwrap_or_default()));
    out.gauge(LOOP_UP, labels, it.state == LoopState::Running);
    out.gauge(LOOP_INFO, &labels.with("configured", it.configured).with_all(runs_on), 1);
    out.gauge(LOOP_DEADLINE, labels, it.deadline_seconds);
    out.gauge(LOOP_OBJECTIVE, labels, it.objective);
    it.period_seconds.inspect(|&period| out.gauge(LOOP_PERIOD, labels, period));

    figures::slo(out, LOOP_CYCLES, labels, it.cycles);
    out.counter(LOOP_SKIPPED, labels, it.skipped as f64);
    out.histogram(LOOP_RTT, labels, it.figures.rtt_seconds.total, &it.figures.buckets);
    figures::quantiles(out, LOOP_WINDOW, labels, it.figures.rtt_seconds);
    figures::jitter(out, LOOP_JITTER, labels, it.figures.jitter_seconds);

    let run_names = [LOOP_MISS_RUN, LOOP_MISS_RUN_TIME, LOOP_MISS_RUN_LIMIT, LOOP_MISS_RUNS];
    if let Some(runs) = &it.figures.miss_runs {
        figures::miss_runs(out, run_names, labels, runs);
        out.gauge(LOOP_MISS_RUN_EVER, labels, runs.longest_since_start.map_or(0.0, |run| run.length as f64));
    }
    if let Some(status) = &it.baseline {
        figures::baseline(out, [LOOP_BASELINE, LOOP_REGRESSED, LOOP_RATIO], labels, status, Detail::Full);
    }
}
