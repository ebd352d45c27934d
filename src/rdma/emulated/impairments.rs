//! What the emulated wire does to requests.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use serde::Deserialize;

use crate::base::clock::nanos;
use crate::base::sync::lock;
use crate::base::units;
use crate::rdma::request::Verb;

/// Stands in for a `tail` of zero, where a fault needs a gap to be seen.
const DEFAULT_GAP: Duration = Duration::from_micros(50);

/// A WRITE of this size loads a port, for this long.
const LOAD_BYTES: usize = 16 << 10;
const LOADED_FOR: Duration = Duration::from_millis(20);
const SHARE_QUEUED_UNDER_LOAD: f64 = 0.2;

/// The `[emulated]` section of the config. It applies to what this node sends.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Impairments {
    /// Added to every request, and again to its acknowledgement.
    #[serde(deserialize_with = "units::duration")]
    pub delay: Duration,
    /// The share of transmissions that are lost and sent again after the ACK timeout.
    #[serde(deserialize_with = "units::share")]
    pub loss: f64,
    /// The share of requests that take `tail` longer.
    #[serde(deserialize_with = "units::share")]
    pub tail_share: f64,
    /// The extra delay of the requests that `tail_share` picks.
    #[serde(deserialize_with = "units::duration")]
    pub tail: Duration,
    /// The extra delay of one small request in five, for as long as the port also sends large WRITEs.
    #[serde(deserialize_with = "units::duration")]
    pub tail_under_load: Duration,
    /// A WRITE of several pieces has its last one placed first, and the others `tail` later.
    pub reorder: bool,
    /// An atomic leaves only when the WRITEs before it have been acknowledged.
    pub stall_atomics: bool,
    /// A receive completes `tail` before its data is placed.
    pub early_completions: bool,
    /// Neighbours in a batch of SENDs or WRITEs with an immediate change places.
    pub swap_completions: bool,
    /// The share of requests whose payload is damaged.
    #[serde(deserialize_with = "units::share")]
    pub corrupt: f64,
    /// Packets that carry more bytes than this are always lost, as at a switch with a small MTU.
    pub path_mtu: Option<u32>,
    /// The NIC has no atomics.
    pub no_atomics: bool,
    /// The firmware version that the NIC reports.
    pub firmware: Option<String>,
}

/// [`Impairments`] that can change under a running burst, without a lock.
#[derive(Default)]
pub(super) struct LiveImpairments {
    delay_ns: AtomicU64,
    loss: AtomicU64,
    tail_share: AtomicU64,
    tail_ns: AtomicU64,
    tail_under_load_ns: AtomicU64,
    loaded_until_ns: AtomicU64,
    corrupt: AtomicU64,
    /// Zero means no limit.
    path_mtu: AtomicU64,
    reorder: AtomicBool,
    stall_atomics: AtomicBool,
    early_completions: AtomicBool,
    swap_completions: AtomicBool,
    no_atomics: AtomicBool,
    /// This field can have a lock, since no burst reads it.
    firmware: Mutex<Option<String>>,
}

/// What the impairments do to one request.
pub(super) struct Effects {
    /// How many transmissions are lost.
    pub(super) losses: u32,
    /// Every transmission is lost, so the request fails.
    pub(super) is_lost: bool,
    pub(super) out_ns: u64,
    pub(super) back_ns: u64,
    /// The delay between the part that arrives out of order and the rest.
    pub(super) gap_ns: u64,
    pub(super) reorder: bool,
    pub(super) stall_atomics: bool,
    pub(super) early_completion: bool,
    pub(super) corrupt: bool,
}

impl LiveImpairments {
    pub(super) fn set(&self, impairments: &Impairments) {
        self.delay_ns.store(nanos(impairments.delay), Relaxed);
        self.loss.store(impairments.loss.to_bits(), Relaxed);
        self.tail_share.store(impairments.tail_share.to_bits(), Relaxed);
        self.tail_ns.store(nanos(impairments.tail), Relaxed);
        self.tail_under_load_ns.store(nanos(impairments.tail_under_load), Relaxed);
        self.corrupt.store(impairments.corrupt.to_bits(), Relaxed);
        self.path_mtu.store(impairments.path_mtu.unwrap_or(0).into(), Relaxed);
        self.reorder.store(impairments.reorder, Relaxed);
        self.stall_atomics.store(impairments.stall_atomics, Relaxed);
        self.early_completions.store(impairments.early_completions, Relaxed);
        self.swap_completions.store(impairments.swap_completions, Relaxed);
        self.no_atomics.store(impairments.no_atomics, Relaxed);
        lock(&self.firmware).clone_from(&impairments.firmware);
    }

    pub(super) fn firmware(&self) -> Option<String> {
        lock(&self.firmware).clone()
    }

    pub(super) fn swaps_completions(&self) -> bool {
        self.swap_completions.load(Relaxed)
    }

    pub(super) fn corrupts(&self) -> bool {
        f64::from_bits(self.corrupt.load(Relaxed)) > 0.0
    }

    pub(super) fn has_atomics(&self) -> bool {
        !self.no_atomics.load(Relaxed)
    }

    /// How long a request that is sent now waits behind the port's load. A large WRITE is a part of that load.
    pub(super) fn queueing_ns(&self, random: &mut fastrand::Rng, verb: Verb, bytes: usize, now_ns: u64) -> u64 {
        let tail_ns = self.tail_under_load_ns.load(Relaxed);
        if tail_ns == 0 {
            return 0;
        }
        if verb == Verb::Write && bytes >= LOAD_BYTES {
            self.loaded_until_ns.store(now_ns + nanos(LOADED_FOR), Relaxed);
            return 0;
        }
        let is_queued = now_ns < self.loaded_until_ns.load(Relaxed) && random.f64() < SHARE_QUEUED_UNDER_LOAD;
        if is_queued { tail_ns } else { 0 }
    }

    pub(super) fn draw(&self, random: &mut fastrand::Rng, tries: u32, packet_bytes: usize) -> Effects {
        let is_too_long = (1..packet_bytes as u64).contains(&self.path_mtu.load(Relaxed));
        let mut happens = |share: &AtomicU64| random.f64() < f64::from_bits(share.load(Relaxed));
        let (delay_ns, tail_ns) = (self.delay_ns.load(Relaxed), self.tail_ns.load(Relaxed));
        let losses = (0..tries).take_while(|_| is_too_long || happens(&self.loss)).count() as u32;
        Effects {
            losses,
            is_lost: losses == tries,
            out_ns: delay_ns + if happens(&self.tail_share) { tail_ns } else { 0 },
            back_ns: delay_ns,
            gap_ns: if tail_ns == 0 { nanos(DEFAULT_GAP) } else { tail_ns },
            reorder: self.reorder.load(Relaxed),
            stall_atomics: self.stall_atomics.load(Relaxed),
            early_completion: self.early_completions.load(Relaxed),
            corrupt: happens(&self.corrupt),
        }
    }
}
