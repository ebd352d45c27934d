//! What one check has found, and how findings about several devices are merged.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::base::error::Problem;
use crate::tools::doctor::report::Status;

/// The result of a check, or the part of it that concerns one device.
pub(super) struct Finding {
    pub(super) status: Status,
    pub(super) detail: String,
    pub(super) fix: String,
}

impl Finding {
    pub(super) fn new(status: Status, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), fix: String::new() }
    }

    pub(super) fn pass(detail: impl Into<String>) -> Self {
        Self::new(Status::Pass, detail)
    }

    pub(super) fn unknown(detail: impl Into<String>) -> Self {
        Self::new(Status::Unknown, detail)
    }

    pub(super) fn warn(detail: impl Into<String>, fix: &str) -> Self {
        Self::new(Status::Warn, detail).with_fix(fix)
    }

    pub(super) fn of_problem(status: Status, problem: &Problem) -> Self {
        Self::new(status, &problem.cause).with_fix(&problem.fix)
    }

    pub(super) fn with_fix(self, fix: &str) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// The worst status of `findings` with all that they say, worst first, or `None` if there are none.
    pub(super) fn merge(findings: impl IntoIterator<Item = Self>) -> Option<Self> {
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

    /// Merges findings about several subjects. Subjects with the same finding share one line.
    pub(super) fn about<S: Display>(findings: impl IntoIterator<Item = (S, Self)>) -> Option<Self> {
        let groups = group(findings.into_iter().map(|(subject, it)| ((it.status, it.detail, it.fix), subject)));
        let name = |((status, detail, fix), subjects)| Self { status, detail: format!("{subjects}: {detail}"), fix };
        Self::merge(groups.into_iter().map(name))
    }
}

/// Joins the subjects of each key with commas.
pub(super) fn group<K: Ord, S: Display>(items: impl IntoIterator<Item = (K, S)>) -> BTreeMap<K, String> {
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
pub(super) fn check_uniform<K: Ord, S: Display>(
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
