//! What the emulated wire does to requests.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use serde::Deserialize;

use crate::clock::nanos;
use crate::config::units;

/// The `[emulated]` section of the config. It applies to what this node sends.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    /// Added to every request, and again to its acknowledgement.
    #[serde(deserialize_with = "units::duration")]
    pub delay: Duration,
    /// The share of transmissions that are lost and sent again after the ACK timeout.
    #[serde(deserialize_with = "units::share")]
    pub loss: f64,
    /// The share of requests that take `tail` longer.
    #[serde(deserialize_with = "units::share")]
    pub tail_share: f64,
    /// See `tail_share`.
    #[serde(deserialize_with = "units::duration")]
    pub tail: Duration,
    /// A message of several pieces has its last one placed first, and the others `tail` later.
    pub reorder: bool,
}

/// [`Conditions`] that can change under a running burst, without a lock.
#[derive(Default)]
pub(super) struct Live {
    delay_ns: AtomicU64,
    loss: AtomicU64,
    tail_share: AtomicU64,
    tail_ns: AtomicU64,
    reorder: AtomicBool,
}

/// What will happen to one request.
pub(super) struct Fate {
    /// Transmissions lost, up to the number asked about.
    pub(super) losses: u32,
    pub(super) out_ns: u64,
    pub(super) back_ns: u64,
    /// If its last piece comes first: how much later the others do.
    pub(super) reorder_ns: Option<u64>,
}

impl Live {
    pub(super) fn set(&self, conditions: &Conditions) {
        self.delay_ns.store(nanos(conditions.delay), Relaxed);
        self.loss.store(conditions.loss.to_bits(), Relaxed);
        self.tail_share.store(conditions.tail_share.to_bits(), Relaxed);
        self.tail_ns.store(nanos(conditions.tail), Relaxed);
        self.reorder.store(conditions.reorder, Relaxed);
    }

    pub(super) fn draw(&self, random: &mut fastrand::Rng, tries: u32) -> Fate {
        let mut happens = |share: &AtomicU64| random.f64() < f64::from_bits(share.load(Relaxed));
        let (delay_ns, tail_ns) = (self.delay_ns.load(Relaxed), self.tail_ns.load(Relaxed));
        Fate {
            losses: (0..tries).take_while(|_| happens(&self.loss)).count() as u32,
            out_ns: delay_ns + if happens(&self.tail_share) { tail_ns } else { 0 },
            back_ns: delay_ns,
            reorder_ns: self.reorder.load(Relaxed).then_some(tail_ns),
        }
    }
}
