//! A bounded set of connections in which the oldest makes room for the newest. Connections that
//! merely wait can then fill it without keeping anybody out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::fault::lock;

type Places = Arc<Mutex<BTreeMap<u64, CancellationToken>>>;

pub(crate) struct Crowd {
    room: usize,
    entered: u64,
    places: Places,
}

/// Held for as long as a connection counts.
pub(crate) struct Place {
    number: u64,
    evicted: CancellationToken,
    places: Places,
}

impl Crowd {
    /// With room for `most`, and never for more than a quarter of the descriptors that this process may have.
    pub(crate) fn new(most: usize) -> Self {
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        Self { room: (descriptors / 4).clamp(1, most as u64) as usize, entered: 0, places: Places::default() }
    }

    pub(crate) fn enter(&mut self) -> Place {
        let (mut places, evicted) = (lock(&self.places), CancellationToken::new());
        if places.len() >= self.room {
            places.pop_first().inspect(|(_, oldest)| oldest.cancel());
        }
        self.entered += 1;
        places.insert(self.entered, evicted.clone());
        Place { number: self.entered, evicted, places: self.places.clone() }
    }
}

impl Place {
    /// Runs `work` in this place, unless it is needed for a newcomer first.
    pub(crate) async fn keep_for<T>(self, work: impl Future<Output = T>) -> Option<T> {
        self.evicted.run_until_cancelled(work).await
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.places).remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_goes_and_only_when_there_is_no_room() {
        let mut crowd = Crowd::new(2);
        let oldest = crowd.enter();
        drop(crowd.enter());
        let second = crowd.enter();
        assert!(!oldest.evicted.is_cancelled());
        let _third = crowd.enter();
        assert!(oldest.evicted.is_cancelled() && !second.evicted.is_cancelled());
    }
}
