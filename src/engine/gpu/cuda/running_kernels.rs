//! Counts this process's running kernels, so that it can wait for them before it ends.
//!
//! NVIDIA's MPS manual warns that a client which ends with work on the GPU leaves the server and every other client in
//! an undefined state.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::base::error::{ErrorKind, Result};
use crate::base::sync::lock;

/// Longer than any kernel may run.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub static KERNELS: RunningKernels = RunningKernels::new();

pub struct RunningKernels {
    /// How many there are, and whether new ones are refused.
    state: Mutex<(usize, bool)>,
    one_ended: Condvar,
}

/// A kernel counts as running until this is dropped.
pub(super) struct LaunchPermit<'a>(&'a RunningKernels);

impl RunningKernels {
    const fn new() -> Self {
        Self { state: Mutex::new((0, false)), one_ended: Condvar::new() }
    }

    pub(super) fn permit(&self) -> Result<LaunchPermit<'_>> {
        let (running, is_closed) = &mut *lock(&self.state);
        if *is_closed {
            return Err(ErrorKind::Cuda.because("rdmapulse is stopping"));
        }
        *running += 1;
        Ok(LaunchPermit(self))
    }

    /// Refuses every later launch, and waits until no kernel is running. Only a GPU that hangs outlasts the wait.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.1 = true;
        drop(self.one_ended.wait_timeout_while(state, LONGEST_WAIT, |(running, _)| *running > 0));
    }
}

impl Drop for LaunchPermit<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).0 -= 1;
        self.0.one_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closing_refuses_new_kernels_and_waits_for_those_that_run() {
        let kernels = RunningKernels::new();
        let permit = kernels.permit().unwrap();
        std::thread::scope(|scope| {
            let closing = scope.spawn(|| kernels.close());
            while kernels.permit().is_ok() {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_millis(20));
            assert!(!closing.is_finished());
            drop(permit);
        });
    }
}
