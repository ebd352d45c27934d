//! Gives each job to the thread that was last at work, so that the others fall idle and end. Tokio's own pool lets
//! its threads take turns, and a steady trickle of jobs then keeps all that the busiest moment ever needed.

use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::fault::lock;

/// How long a thread waits for another job before it goes back to tokio. Every port has one each second.
const LINGER: Duration = Duration::from_millis(1200);

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    /// Threads that have worked for this one's runtime, the latest last. Some may have left.
    static WAITING: Arc<Mutex<Vec<SyncSender<Job>>>> = Arc::default();
}

pub(crate) fn work(mut job: Job) {
    let waiting = WAITING.with(Arc::clone);
    while let Some(thread) = { lock(&waiting).pop() } {
        match thread.try_send(job) {
            Ok(()) => return,
            Err(TrySendError::Full(back) | TrySendError::Disconnected(back)) => job = back,
        }
    }
    tokio::task::spawn_blocking(move || {
        let next = || {
            // With no room in it, so that no job is left there when this thread stops waiting.
            let (sender, receiver) = sync_channel(0);
            lock(&waiting).push(sender);
            receiver.recv_timeout(LINGER).ok()
        };
        [job].into_iter().chain(std::iter::from_fn(next)).for_each(|job| job());
    });
}

/// Sends those that wait back to tokio, whose shutdown would otherwise wait for them.
pub(crate) fn dismiss() {
    WAITING.with(|waiting| lock(waiting).clear());
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::sync::mpsc::channel;

    use super::*;

    #[tokio::test]
    async fn after_a_rush_a_trickle_of_jobs_keeps_few_threads_at_work() {
        const RUSH: usize = 16;
        let (together, (sender, threads)) = (Arc::new(Barrier::new(RUSH + 1)), channel());
        for together in [(); RUSH].map(|()| together.clone()) {
            work(Box::new(move || _ = together.wait()));
        }
        together.wait();
        let run_one = |_| {
            std::thread::sleep(Duration::from_millis(10));
            let sender = sender.clone();
            work(Box::new(move || sender.send(std::thread::current().id()).unwrap()));
            threads.recv().unwrap()
        };
        assert!((0..2 * RUSH).map(run_one).collect::<HashSet<_>>().len() < RUSH / 2);
        dismiss();
    }
}
