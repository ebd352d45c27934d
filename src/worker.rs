//! Keeps calls into drivers and file systems off the thread that serves /metrics, and knows when one hangs.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::fault::{ErrorKind, Result, lock};
use crate::ping::spec::MAX_RUN;
use crate::world;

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

/// Starts `work` on a thread that may block. Its result is an error if it panics.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let (span, (sender, receiver)) = (tracing::Span::current(), oneshot::channel());
    world::current().work(Box::new(move || {
        let _shift = Shift::begin();
        // If nobody waits any more, the result is dropped here, where that may block too.
        drop(sender.send(span.in_scope(work)));
    }));
    receiver
}

/// Runs `work` on a thread that may block. If a driver never returns, that thread keeps what
/// it holds, and the caller goes on without it.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::time::timeout(PATIENCE, spawn(work)).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(ErrorKind::Other.because("a worker has died; see the log")),
        Err(_) => Err(ErrorKind::Stalled.because(format!("a driver has not returned in {PATIENCE:?}; see dmesg"))),
    }
}

/// The workers of this process that have been at one job for longer than any job takes.
pub fn stuck(now: Instant) -> u32 {
    now.checked_sub(PATIENCE).map_or(0, |then| lock(&AT_WORK).range(..then).map(|(_, count)| count).sum())
}
