//! What `ordering` found. The text is made from this, and `--json` is this.

use serde::Serialize;

use super::answers::{Answer, Completions, Finding, Placement};
use super::penalty::Penalty;
use crate::measure::method::Method;
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::Path;
use crate::tools::bench::ends::{Ends, serialize_method};
use crate::tools::bench::load::LoadResult;
use crate::tools::bench::provenance::Provenance;
use crate::tools::bench::verdict::Verdict;

/// A whole run, or as much of it as there was.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub provenance: Provenance,
    #[serde(flatten)]
    pub ends: Option<Ends>,
    pub size_bytes: u32,
    pub results: Vec<PathReport>,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

/// The answers for one service level with one traffic class. What the run did not get to is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct PathReport {
    #[serde(flatten)]
    pub path: Path,
    #[serde(flatten, serialize_with = "serialize_method")]
    pub method: Method,
    pub load: Option<LoadResult>,
    pub atomic_penalty: Option<Finding<Penalty>>,
    pub write_placement: Option<Placement>,
    pub write_imm_completions: Option<Finding<Completions>>,
    pub send_completions: Option<Finding<Completions>>,
    pub corrupt: u64,
    pub client_nic: NicOrdering,
    pub server_nic: NicOrdering,
}

impl PathReport {
    fn is_unclear(&self) -> bool {
        let completions = self.write_imm_completions.iter().chain(&self.send_completions);
        let mut answers: Vec<_> = completions.filter_map(|it| Some(it.measured()?.answer)).collect();
        answers.extend(self.atomic_penalty.iter().filter_map(|it| Some(it.measured()?.answer)));
        answers.extend(self.write_placement.iter().map(|it| it.answer));
        answers.contains(&Answer::Unclear)
    }
}

impl Report {
    /// The exit status. An answer is never a failure, whichever it is; corrupt data is.
    pub fn status(&self) -> u8 {
        match () {
            () if self.error.is_some() || self.results.iter().any(|answers| answers.corrupt > 0) => Verdict::Fail,
            () if self.results.iter().any(PathReport::is_unclear) => Verdict::Undecided,
            () => Verdict::Pass,
        }
        .status()
    }
}
