//! The series that pairs and loops both have, each under names of their own.

use super::families::{Families, Labels, Name};
use crate::config::Detail;
use crate::measure::regression::status::{BaselineState, BaselineStatus};
use crate::measure::stats::counts::Slo;
use crate::measure::stats::distribution::WHOLE;
use crate::measure::stats::figures::{Jitter, QUANTILES, Quantiles};
use crate::measure::stats::miss_runs::MissRunSummary;

pub(super) fn slo(out: &mut Families, name: Name, labels: &Labels, Slo { met, missed, unjudged }: Slo) {
    out.counters(name, labels, "result", [("met", met), ("missed", missed), ("unjudged", unjudged)]);
}

pub(super) fn quantiles(out: &mut Families, name: Name, labels: &Labels, quantiles: Quantiles) {
    let shares = QUANTILES.map(|thousandths| thousandths as f64 / WHOLE as f64);
    out.summary(name, labels, quantiles.total, shares.into_iter().zip(quantiles.values()));
}

pub(super) fn median_and_p99(out: &mut Families, name: Name, labels: &Labels, quantiles: Quantiles) {
    out.summary(name, labels, quantiles.total, [(0.5, quantiles.median), (0.99, quantiles.p99)]);
}

pub(super) fn jitter(out: &mut Families, name: Name, labels: &Labels, Jitter { stddev, ipdv, spread }: Jitter) {
    for (kind, value) in [("stddev", stddev), ("ipdv", ipdv), ("spread", spread)] {
        out.gauge(name, &labels.with("kind", kind), value);
    }
}

pub(super) fn miss_runs(
    out: &mut Families,
    [longest, time, limit, over]: [Name; 4],
    labels: &Labels,
    runs: &MissRunSummary,
) {
    out.gauge(longest, labels, runs.longest_length() as f64);
    runs.longest.inspect(|run| out.gauge(time, labels, run.time));
    if let Some(allowed) = runs.limit {
        out.gauge(limit, labels, allowed as f64);
        out.counter(over, labels, runs.over_limit as f64);
    }
}

pub(super) fn baseline(
    out: &mut Families,
    [info, regressed, ratio_name]: [Name; 3],
    labels: &Labels,
    BaselineStatus { state, suspects, ratios, .. }: &BaselineStatus,
    detail: Detail,
) {
    let suspects: Vec<_> = suspects.iter().map(|change| change.field.as_str()).collect();
    out.gauge(info, &labels.with("state", state).with("suspects", suspects.join(",")), 1);
    if matches!(state, BaselineState::Healthy | BaselineState::Regressed) {
        out.gauge(regressed, labels, *state == BaselineState::Regressed);
    }
    if matches!(state, BaselineState::Healthy | BaselineState::Regressed | BaselineState::Undecided) {
        let all = [
            ("median", ratios.median),
            ("p99", ratios.p99),
            ("first_median", ratios.first_median),
            ("jitter", ratios.jitter),
        ];
        for (statistic, ratio) in all.into_iter().take(if detail == Detail::Full { all.len() } else { 2 }) {
            out.gauge(ratio_name, &labels.with("statistic", statistic), ratio);
        }
    }
}
