//! The counters that pairs and their sums both have.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use ts_rs::TS;

use crate::base::error::ErrorKind;
use crate::measure::stats::counts::Counts;

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Totals {
    /// Every scheduled ping.
    #[serde(flatten)]
    #[ts(skip)]
    pub counts: Counts,
    /// The count of each kind of error, with zero for those that have not occurred.
    #[ts(type = "Record<string, number>")]
    pub errors: BTreeMap<ErrorKind, u64>,
    /// Times that a path came up again.
    pub reconnects: u64,
}

impl Default for Totals {
    fn default() -> Self {
        let counted = ErrorKind::iter().filter(|&kind| kind != ErrorKind::Unsupported);
        Self { counts: Counts::default(), errors: counted.map(|kind| (kind, 0)).collect(), reconnects: 0 }
    }
}

impl Totals {
    pub fn add(&mut self, more: &Self) {
        self.counts = self.counts.plus(more.counts);
        for (&kind, &count) in &more.errors {
            self.add_errors(kind, count);
        }
        self.reconnects += more.reconnects;
    }

    /// A probe that a NIC does not support is no error, and is not counted.
    pub fn add_errors(&mut self, kind: ErrorKind, count: u64) {
        if let Some(sum) = self.errors.get_mut(&kind) {
            *sum += count;
        }
    }

    pub fn path_errors(&self) -> u64 {
        self.errors.iter().filter(|(kind, _)| kind.is_path_error()).map(|(_, count)| count).sum()
    }
}
