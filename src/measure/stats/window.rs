//! A sliding window, kept as slices that expire whole.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const SLICES: u32 = 10;

/// For how long one slice of `window` takes what happens.
pub(crate) fn slice_length(window: Duration) -> Duration {
    window / SLICES
}

/// Holds all of the last nine tenths of the window, and nothing older than the window.
pub(crate) struct SlidingWindow<T> {
    window: Duration,
    slices: VecDeque<(Instant, T)>,
}

impl<T: Default> SlidingWindow<T> {
    pub(crate) fn new(window: Duration) -> Self {
        Self { window, slices: VecDeque::new() }
    }

    pub(crate) fn clear(&mut self) {
        self.slices.clear();
    }

    pub(crate) fn slices_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slices.iter_mut().map(|(_, slice)| slice)
    }

    /// The slice that takes what happens `now`.
    pub(crate) fn current(&mut self, now: Instant) -> &mut T {
        self.slices.retain(|(opened, _)| now < *opened + self.window);
        if self.slices.back().is_none_or(|(opened, _)| now >= *opened + slice_length(self.window)) {
            self.slices.push_back((now, T::default()));
        }
        let last = self.slices.len() - 1;
        &mut self.slices[last].1
    }

    /// The slices that have not expired.
    pub(crate) fn live(&self, now: Instant) -> impl Iterator<Item = &T> {
        self.slices.iter().filter(move |(opened, _)| now < *opened + self.window).map(|(_, slice)| slice)
    }
}
