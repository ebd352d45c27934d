//! Other traffic between the two ends, since an idle fabric may never queue or reorder.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::burst::{self, next_burst_start};
use super::load_result::LoadResult;
use super::session::Session;
use crate::daemon::port::state::PortWatch;
use crate::measure::ping::spec::{MAX_SIZE, Spec};

/// The rates that may be asked for, in Gb/s each way.
pub const RATES: RangeInclusive<f64> = 0.01..=200.0;
const MIN_SIZE: u32 = 16 << 10;
const BURST_LENGTH: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_millis(500);

/// A running load. Dropping it stops it.
pub struct Load {
    task: JoinHandle<LoadResult>,
    asked_gbps: f64,
    stop: DropGuard,
}

/// WRITEs of about a millisecond's worth each, on a timetable that never exceeds `gbps`.
pub fn spec(gbps: f64) -> Spec {
    let size = ((gbps * 1e6 / 8.0) as u32).next_multiple_of(4096).clamp(MIN_SIZE, MAX_SIZE);
    let pace = Duration::from_nanos((f64::from(size) * 8.0 / gbps).ceil() as u64);
    let burst = BURST_LENGTH.div_duration_f64(pace).ceil() as u32;
    Spec { size, burst, pace: Some(pace), deadline: TIMEOUT, timeout: TIMEOUT, ..Spec::default() }
}

impl Load {
    /// Starts `gbps` each way. `session` has the [`spec`] for that rate, and the `cpu` engine at both ends. In a daemon,
    /// the load ends when the state of its `port` changes, as at a pause.
    pub fn start(session: Session, gbps: f64, port: Option<PortWatch>) -> Self {
        let stop = CancellationToken::new();
        Self {
            task: tokio::spawn(generate_load(session, gbps, port, stop.clone())),
            asked_gbps: gbps,
            stop: stop.drop_guard(),
        }
    }

    /// Stops it after the burst that is under way.
    pub async fn stop(self) -> LoadResult {
        drop(self.stop);
        let lost = |why: String| LoadResult { asked_gbps: self.asked_gbps, carried_gbps: f64::NAN, error: Some(why) };
        match tokio::time::timeout(2 * TIMEOUT, self.task).await {
            Ok(carried) => carried.unwrap_or_else(|panic| lost(panic.to_string())),
            Err(_) => lost("its last burst did not end".into()),
        }
    }
}

async fn generate_load(
    mut session: Session,
    asked_gbps: f64,
    port: Option<PortWatch>,
    stop: CancellationToken,
) -> LoadResult {
    // A pause waits for the last holder of the port's engine.
    let _held = port.as_ref().map(|port| port.borrow().clone());
    let (Spec { size, burst, .. }, since) = (session.settings.spec, Instant::now());
    let (mut messages, mut error) = (0, None);
    while error.is_none() && !stop.is_cancelled() {
        let start = next_burst_start();
        let result = burst::run(&mut session, start, burst).await;
        messages += result.burst.pings.len();
        let has_changed = port.as_ref().is_some_and(|port| port.has_changed().unwrap_or(true));
        error = result
            .ended
            .map(|ended| ended.into_fault().message)
            .or(has_changed.then(|| "its port was paused, or has changed".into()));
        // A burst ends with its last reply. Waiting out the rest of that slot keeps the rate at or below its target.
        let slots = session.settings.spec.pace.unwrap_or_default() * result.burst.pings.len() as u32;
        tokio::time::sleep_until((start.instant + slots).into()).await;
    }
    let bits = messages as f64 * f64::from(size) * 8.0;
    LoadResult { asked_gbps, carried_gbps: bits / since.elapsed().as_secs_f64() / 1e9, error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rate_has_a_valid_timetable_just_under_it() {
        for gbps in [*RATES.start(), 0.3, 1.0, 25.0, *RATES.end()] {
            let spec = spec(gbps);
            let rate = f64::from(spec.size) * 8.0 / spec.pace.unwrap().as_nanos() as f64;
            assert!(spec.check().is_ok() && rate <= gbps && rate > 0.999 * gbps, "{gbps}: {spec:?}");
        }
    }
}
