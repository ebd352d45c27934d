//! Keeps calls into drivers and file systems off the thread that serves /metrics, and knows when one hangs.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::task;

use crate::fault::{ErrorKind, Result, lock};
use crate::ping::spec::MAX_RUN;
use crate::world;

/// Longer than any burst and its drain.
const PATIENCE: Duration = MAX_RUN.saturating_mul(4);

/// The task that asked for a job, and its closure.
type Errand = (Option<task::Id>, TypeId);

fn errand<F: 'static>(_: &F) -> Errand {
    (task::try_id(), TypeId::of::<F>())
}

/// The jobs that have not returned, by their start and number.
static AT_WORK: Mutex<BTreeMap<(Instant, u64), Errand>> = Mutex::new(BTreeMap::new());

struct Shift((Instant, u64));

impl Shift {
    fn begin(errand: Errand) -> Self {
        static JOBS: AtomicU64 = AtomicU64::new(0);
        let key = (Instant::now(), JOBS.fetch_add(1, Relaxed));
        lock(&AT_WORK).insert(key, errand);
        Self(key)
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        lock(&AT_WORK).remove(&self.0);
    }
}

/// The jobs that have taken longer than any should.
fn overdue(now: Instant) -> Vec<Errand> {
    let errands = |then| lock(&AT_WORK).range(..=(then, u64::MAX)).map(|(_, errand)| *errand).collect();
    now.checked_sub(PATIENCE).map(errands).unwrap_or_default()
}

/// Starts `work` on a thread that may block. Its result is an error if it panics.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let (span, shift, (sender, receiver)) = (tracing::Span::current(), Shift::begin(errand(&work)), oneshot::channel());
    world::current().work(Box::new(move || {
        // If nobody waits any more, the result is dropped here, where that may block too.
        drop(sender.send(span.in_scope(work)));
        drop(shift);
    }));
    receiver
}

/// Runs `work` on a thread that may block. If a driver never returns, that thread keeps what it holds, and the
/// caller goes on without it. Until then the same task is refused the same work, or each retry would lose a thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stalled = || ErrorKind::Stalled.because(format!("a driver has not returned in {PATIENCE:?}; see dmesg"));
    if overdue(Instant::now()).contains(&errand(&work)) {
        return Err(stalled());
    }
    match tokio::time::timeout(PATIENCE, spawn(work)).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(ErrorKind::Other.because("a worker has died; see the log")),
        Err(_) => Err(stalled()),
    }
}

/// The workers of this process that have been at one job for longer than any job takes.
pub fn stuck(now: Instant) -> u32 {
    overdue(now).len() as u32
}
