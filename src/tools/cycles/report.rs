//! Adds up cycles, and holds what was found. `--json` prints this.

use std::fs::File;
use std::time::Duration;

use serde::Serialize;

use crate::base::clock::Moment;
use crate::export::report::provenance::Provenance;
use crate::measure::ping::outcome::Burst;
use crate::measure::recorder::{BurstDetails, Recorder, Settings};
use crate::measure::verdict::{Objective, Verdict};
use crate::tools::acceptance::demand::{Demand, objective};
use crate::tools::acceptance::measured::{Axis, Measured};

/// What the user has asked of the cycles.
pub struct Request {
    pub deadline: Option<Duration>,
    pub share: f64,
    pub max_miss_run: Option<u64>,
    /// Where every cycle is to be written.
    pub samples: Option<File>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub provenance: Provenance,
    /// Such as `loop mirror`, or the name of a file.
    pub source: String,
    /// The column of a file that was read, with its unit.
    pub column: Option<String>,
    pub times: Axis,
    /// It is empty if no cycle was timed, and otherwise has one entry.
    pub results: Vec<Measured>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub demand: Demand,
    /// It is that of `result`, if there is a deadline.
    pub verdict: Option<Verdict>,
    /// Why the run broke off.
    pub error: Option<String>,
    #[serde(skip)]
    pub result: Verdict,
}

/// The cycles so far, in memory that does not grow with their number.
pub(super) struct Cycles {
    pub(super) recorder: Recorder,
    demand: Demand,
    axis: Axis,
    /// The times of the first cycle and of the last.
    period: Option<[f64; 2]>,
    samples: Option<csv::Writer<File>>,
    /// The first error in writing those.
    write_error: Option<csv::Error>,
}

impl Cycles {
    pub(super) fn new(request: Request, pace: Option<Duration>, axis: Axis) -> Self {
        let objective: Objective = objective(request.deadline, request.share, request.max_miss_run);
        let mut samples = request.samples.map(csv::Writer::from_writer);
        let header = [if axis == Axis::Lines { "line" } else { "time" }, "outcome", "rtt_ns"];
        Self {
            recorder: Recorder::new(Settings::of_bench(pace, objective)),
            demand: Demand::new(request.deadline, objective, pace),
            axis,
            period: None,
            write_error: samples.as_mut().and_then(|writer| writer.write_record(header).err()),
            samples,
        }
    }

    /// `time_of` gives the time of a cycle by its index.
    pub(super) fn add(&mut self, burst: &Burst, time_of: impl Fn(usize) -> f64) {
        let Some(last) = burst.pings.len().checked_sub(1) else { return };
        self.recorder.add_burst(burst, BurstDetails::default(), &time_of, Moment::now());
        self.period = Some([self.period.map_or(time_of(0), |[from, _]| from), time_of(last)]);
        if let Some(writer) = self.samples.as_mut().filter(|_| self.write_error.is_none()) {
            let decimals = if self.axis == Axis::Lines { 0 } else { 6 };
            let mut lines = burst.pings.iter().enumerate().map(|(index, ping)| {
                (format!("{:.decimals$}", time_of(index)), <&str>::from(ping.outcome), ping.rtt_ns)
            });
            self.write_error = lines.try_for_each(|line| writer.serialize(line)).err();
        }
    }

    /// When the last cycle began.
    pub(super) fn last_time(&self) -> Option<f64> {
        self.period.map(|[_, to]| to)
    }

    pub(super) fn finish(self, source: String) -> Report {
        let measured = Measured::of(&self.recorder, self.period);
        let result = measured.as_ref().map_or(Verdict::Undecided, Measured::result);
        let mut report = Report {
            provenance: Provenance::now(),
            source,
            column: None,
            times: self.axis,
            results: measured.into_iter().collect(),
            warnings: Vec::new(),
            demand: self.demand,
            verdict: self.demand.deadline_seconds.map(|_| result),
            error: None,
            result,
        };
        if let Some(error) = self.write_error.or(self.samples.and_then(|mut writer| Some(writer.flush().err()?.into())))
        {
            report.break_off(format!("cannot write --csv: {error}"));
        }
        report
    }
}

impl Report {
    /// A run that has broken off fails, as one of `bench` does.
    pub(super) fn break_off(&mut self, why: String) {
        self.error = Some(why);
        self.result = Verdict::Fail;
        self.verdict = self.verdict.map(|_| Verdict::Fail);
    }
}
