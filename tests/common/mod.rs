//! Runs the real binary, and reads it as an operator would.
#![allow(dead_code, unused_imports, reason = "each test crate uses a part")]

mod command;
pub mod control_loop;
mod daemon;
mod mentions;
mod metrics;

use std::fs::File;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use command::{Finished, Process, finish, new_key, rdmapulse, wrapped};
pub use daemon::{Daemon, NodeSetup, reserved_port, start_mesh};
pub use mentions::assert_mentions;
pub use metrics::Metrics;
use rustix::fs::{FlockOperation, flock};

/// Only a test that fails waits this long.
const WAIT_LIMIT: Duration = Duration::from_secs(60);

/// Keeps other tests that poll off the cores until it is dropped, even those of another process.
pub fn alone() -> File {
    let file = File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/polling.lock")).unwrap();
    flock(&file, FlockOperation::LockExclusive).unwrap();
    file
}

/// Calls `poll` until it returns a value, and fails after `WAIT_LIMIT`.
#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(began.elapsed() < WAIT_LIMIT, "waited {WAIT_LIMIT:?} for {what}");
        // The polls grow further apart, since each takes a core from one of the two ends.
        std::thread::sleep((began.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(500)));
    }
}

/// Runs `work` beside twelve spinning threads for each core.
pub fn on_a_busy_host<T>(work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let stopped = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&stopped);
        for _ in 0..12 * std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !stopped.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        work()
    })
}
