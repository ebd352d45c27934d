//! The results of the background probe on one queue pair, as a task takes them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;

use super::reader::{Log, Shared};
use crate::base::blocking;
use crate::base::clock::{Moment, now_ns};
use crate::base::error::Fault;
use crate::base::runtime;
use crate::base::sync::lock;
use crate::engine::link::ReadLink;
use crate::measure::ping::censoring::Estimator;
use crate::measure::ping::outcome::{Burst, Unsent};
use crate::measure::ping::trace::Findings;

/// READs are sent for as long as this lives.
pub struct BackgroundReads {
    shared: Arc<Shared>,
    returned: Option<Receiver<ReadLink>>,
    estimator: Estimator,
}

/// The pings of a stretch of time, in the form that the statistics of any probe take.
pub struct Results {
    pub burst: Burst,
    /// Why the queue pair must be replaced, if it must.
    pub fault: Option<Fault>,
    /// When each ping was posted, in seconds since the Unix epoch.
    times: Vec<f64>,
    pub taken: Moment,
}

impl Results {
    /// When a ping was posted, in seconds since the Unix epoch. Past the last ping, it is when the results were taken.
    pub fn time_of(&self, ping: usize) -> f64 {
        self.times.get(ping).copied().unwrap_or(self.taken.unix_seconds())
    }
}

impl BackgroundReads {
    pub(super) fn new(shared: Arc<Shared>, returned: Receiver<ReadLink>) -> Self {
        Self { shared, returned: Some(returned), estimator: Estimator::default() }
    }

    /// What has happened since the last call.
    pub fn take(&mut self) -> Results {
        let Log { mut pings, posted_ns, overslept, missed, corrupt, fault } =
            std::mem::take(&mut *lock(&self.shared.log));
        self.estimator.complete(&mut pings);
        let (taken, taken_ns) = (Moment::now(), now_ns());
        let time_of = |posted_ns: u64| taken.shifted(-((taken_ns - posted_ns) as i64)).wall_ns as f64 / 1e9;
        let rest = (if fault.is_some() { Unsent::Error } else { Unsent::Overrun }, missed);
        Results {
            burst: Burst { pings, overslept, rest, findings: Findings { corrupt, ..Findings::default() } },
            fault,
            times: posted_ns.into_iter().map(time_of).collect(),
            taken,
        }
    }
}

impl Drop for BackgroundReads {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Relaxed);
        if let (Some(returned), Ok(_)) = (self.returned.take(), tokio::runtime::Handle::try_current()) {
            drop(blocking::spawn(move || drop(runtime::receive(&returned))));
        }
    }
}
