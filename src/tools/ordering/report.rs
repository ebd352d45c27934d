//! What `ordering` found. The text is made from this, and `--json` is this.

use serde::{Deserialize, Serialize};

use super::answers::{Answer, Completions, Finding, Placement};
use super::penalty::Penalty;
use crate::daemon::pair::load_result::LoadResult;
use crate::export::report::provenance::Provenance;
use crate::measure::verdict::Verdict;
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::Path;
use crate::tools::bench::ends::{BenchMethod, Ends};

/// A whole run, or as much of it as there was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    pub provenance: Provenance,
    #[serde(flatten)]
    pub ends: Option<Ends>,
    pub size_bytes: u32,
    pub results: Vec<PathReport>,
    pub warnings: Vec<String>,
    pub error: Option<String>,
    /// What `error` says of the path.
    #[serde(skip)]
    pub verdict_of_error: Option<Verdict>,
}

/// The answers for one service level with one traffic class. What the run did not get to is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PathReport {
    #[serde(flatten)]
    pub path: Path,
    #[serde(flatten)]
    pub method: BenchMethod,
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
    pub fn corrupt(&self) -> u64 {
        self.results.iter().map(|answers| answers.corrupt).sum()
    }

    /// An answer is never a failure, whichever it is. Corrupt data is one.
    pub fn verdict(&self) -> Verdict {
        let of_answers = if self.corrupt() > 0 {
            Verdict::Fail
        } else if self.results.iter().any(PathReport::is_unclear) {
            Verdict::Undecided
        } else {
            Verdict::Pass
        };
        of_answers.max(self.verdict_of_error.unwrap_or(Verdict::Pass))
    }
}
