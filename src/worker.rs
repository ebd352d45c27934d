//! Keeps calls into drivers and file systems off the thread that serves /metrics, and knows when one hangs.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use crate::fault::{ErrorKind, Result, lock};
use crate::ping::spec::MAX_RUN;

/// Longer than any burst and its drain.
const PATIENCE: Duration = MAX_RUN.saturating_mul(4);

/// How many workers began at each moment, of those that have not returned.
static AT_WORK: Mutex<BTreeMap<Instant, u32>> = Mutex::new(BTreeMap::new());

struct Shift(Instant);

impl Shift {
    fn begin() -> Self {
        let now = Instant::now();
        *lock(&AT_WORK).entry(now).or_default() += 1;
        Self(now)
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        let mut at_work = lock(&AT_WORK);
        if let Some(others @ 1..) = at_work.remove(&self.0).map(|count| count - 1) {
            at_work.insert(self.0, others);
        }
    }
}

/// Starts `work` on a thread that may block.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || {
        let _shift = Shift::begin();
        span.in_scope(work)
    })
}

/// Runs `work` on a thread that may block. If a driver never returns, that thread keeps what
/// it holds, and the caller goes on without it.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::time::timeout(PATIENCE, spawn(work)).await {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Err(ErrorKind::Other.because(format!("a worker died: {panic}"))),
        Err(_) => Err(ErrorKind::Stalled.because(format!("a driver has not returned in {PATIENCE:?}; see dmesg"))),
    }
}

/// The workers of this process that have been at one job for longer than any job takes.
pub fn stuck(now: Instant) -> u32 {
    now.checked_sub(PATIENCE).map_or(0, |then| lock(&AT_WORK).range(..then).map(|(_, count)| count).sum())
}
