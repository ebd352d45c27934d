//! Judges the facts. Nothing here reads the host.

mod fabric;
mod gpu;
mod placement;
mod system;

use std::collections::BTreeMap;
use std::fmt::Display;

use super::report::{Check, Status};
use super::survey::Facts;

type Judge = fn(&Facts) -> Finding;

const OF_ANY_HOST: [(&str, Judge); 11] = [
    ("rdma-ports", fabric::ports),
    ("verbs", system::verbs),
    ("gids", fabric::gids),
    ("pkeys", fabric::pkeys),
    ("mtu", fabric::mtu),
    ("link-rate", fabric::link_rate),
    ("firmware", fabric::firmware),
    ("nvswitch-management", fabric::nvswitch_management),
    ("memlock", system::memlock),
    ("versions", system::versions),
    ("gpu", gpu::presence),
];

const OF_GPUS: [(&str, Judge); 7] = [
    ("gpu-driver", gpu::fit),
    ("gpu-mode", gpu::mode),
    ("gpu-memory", gpu::memory),
    ("peer-mapping", gpu::peer_mapping),
    ("gpu-nic-pairing", placement::pairing),
    ("iommu", placement::iommu),
    ("acs", placement::acs),
];

/// Every check, whether or not it applies, so that scripts find the same ones on each host.
pub(super) fn all(facts: &Facts) -> Vec<Check> {
    let of_any_host = OF_ANY_HOST.map(|(id, judge)| (id, judge(facts)));
    let no_gpu = facts.report.gpus.is_empty();
    let of_gpus = OF_GPUS.map(|(id, judge)| (id, if no_gpu { Finding::unknown("no GPU") } else { judge(facts) }));
    let check = |(id, Finding { status, detail, fix }): (&str, _)| Check { id: id.into(), status, detail, fix };
    of_any_host.into_iter().chain(of_gpus).map(check).collect()
}

/// A check without its name, or a part of one.
struct Finding {
    status: Status,
    detail: String,
    fix: String,
}

impl Finding {
    fn new(status: Status, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), fix: String::new() }
    }

    fn pass(detail: impl Into<String>) -> Self {
        Self::new(Status::Pass, detail)
    }

    fn unknown(detail: impl Into<String>) -> Self {
        Self::new(Status::Unknown, detail)
    }

    fn warn(detail: impl Into<String>, fix: &str) -> Self {
        Self::new(Status::Warn, detail).with_fix(fix)
    }

    /// From a message of the form `cause; fix`.
    fn from_message(status: Status, message: &str, otherwise: &str) -> Self {
        let (cause, fix) = message.split_once("; ").unwrap_or((message, otherwise));
        Self::new(status, cause).with_fix(fix)
    }

    fn with_fix(self, fix: &str) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// The worst status of `findings` with all that they say, worst first, or `None` if there are none.
    fn merge(findings: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut findings: Vec<_> = findings.into_iter().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.status));
        findings.into_iter().reduce(|mut all, next| {
            all.detail = format!("{}\n{}", all.detail, next.detail);
            if !all.fix.contains(&next.fix) {
                all.fix = format!("{}\n{}", all.fix, next.fix).trim_start().into();
            }
            all
        })
    }

    /// Merges findings about several subjects, naming together those of which the same is said.
    fn about<S: Display>(findings: impl IntoIterator<Item = (S, Self)>) -> Option<Self> {
        let groups = group(findings.into_iter().map(|(subject, it)| ((it.status, it.detail, it.fix), subject)));
        let name = |((status, detail, fix), subjects)| Self { status, detail: format!("{subjects}: {detail}"), fix };
        Self::merge(groups.into_iter().map(name))
    }
}

/// For each key, its subjects as a list.
fn group<K: Ord, S: Display>(items: impl IntoIterator<Item = (K, S)>) -> BTreeMap<K, String> {
    let mut groups = BTreeMap::new();
    for (key, subject) in items {
        groups
            .entry(key)
            .and_modify(|list| *list = format!("{list}, {subject}"))
            .or_insert_with(|| subject.to_string());
    }
    groups
}

/// Lists `(kind, value, subject)` by value, and warns where subjects of one kind differ in it.
fn alike<K: Ord, S: Display>(
    items: impl IntoIterator<Item = (K, Option<String>, S)>,
    what: &str,
    fix: &str,
) -> Option<Finding> {
    let items: Vec<_> = items.into_iter().collect();
    let differs = |kind: &K, value: &String| {
        items.iter().any(|(other, theirs, _)| other == kind && theirs.as_ref().is_some_and(|theirs| theirs != value))
    };
    Finding::about(items.iter().map(|(kind, value, subject)| {
        let finding = match value {
            None => Finding::unknown(format!("{what} unknown")),
            Some(value) if differs(kind, value) => Finding::warn(format!("{what} {value}, unlike the others"), fix),
            Some(value) => Finding::pass(format!("{what} {value}")),
        };
        (subject, finding)
    }))
}
