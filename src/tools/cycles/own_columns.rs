//! The files of cycles that rdmapulse writes itself tell more than each cycle's time.

use super::heading::cells;

/// Where such a file has its further columns.
pub(super) struct OwnColumns {
    delimiter: u8,
    outcome: usize,
    /// Only the cycles around an incident have these two.
    cycle: Option<usize>,
    skipped_before: Option<usize>,
    last_cycle: Option<u64>,
}

/// What one row says beyond its time.
#[derive(Default)]
pub(super) struct Remarks {
    /// Its time is then only the deadline.
    pub(super) had_no_reply: bool,
    /// How many cycles before it never ran, and how many ran and have no row.
    pub(super) skipped_before: u64,
    pub(super) unlisted_before: u64,
}

impl OwnColumns {
    pub(super) fn of(heading: &str, delimiter: u8) -> Option<Self> {
        let names = cells(heading, delimiter);
        let find = |wanted: &str| names.iter().position(|name| name == wanted);
        let (outcome, skipped_before) = (find("rtt_ns").and(find("outcome"))?, find("skipped_before"));
        Some(Self { delimiter, outcome, cycle: skipped_before.and(find("cycle")), skipped_before, last_cycle: None })
    }

    /// It must be given the rows in their order.
    pub(super) fn read(&mut self, line: &str) -> Result<Remarks, String> {
        let cell = |column| line.split(char::from(self.delimiter)).nth(column).unwrap_or("").trim_matches([' ', '"']);
        let count = |column: Option<usize>| {
            let parsed = column.map(|column| cell(column).parse::<u64>().map_err(|_| column + 1)).transpose();
            parsed.map_err(|number| format!("its column {number} holds no whole number; mend the row, or remove it"))
        };
        let (cycle, skipped_before) = (count(self.cycle)?, count(self.skipped_before)?.unwrap_or(0));
        let had_no_reply = cell(self.outcome) == "timeout";
        let last = std::mem::replace(&mut self.last_cycle, cycle);
        let unlisted_before = cycle.zip(last).map_or(0, |(cycle, last)| cycle.saturating_sub(last).saturating_sub(1));
        let [skipped_before, unlisted_before] =
            [skipped_before, unlisted_before].map(|count| count.min(u32::MAX.into()));
        Ok(Remarks { had_no_reply, skipped_before, unlisted_before })
    }
}
