//! A probe as both ends must know it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::base::clock::nanos;

/// The name of the background probe. No other probe may have it.
pub const BACKGROUND: &str = "background";
/// The longest message.
pub const MAX_SIZE: u32 = 1 << 20;
/// The most messages for one doorbell.
pub const MAX_BATCH: u32 = 64;
/// The most bytes for one doorbell.
pub const MAX_BATCH_BYTES: u32 = 8 << 20;
/// The most pings in a burst.
pub const MAX_BURST: u32 = 10_000;
/// The longest that a ping loop runs.
pub const MAX_RUN: Duration = Duration::from_secs(10);
/// A continuous probe rests for this long in each interval, to collect its results and start again.
pub const REARM_GAP: Duration = Duration::from_millis(5);
/// A typical round trip of a GPU engine, and a typical link of 100 Gb/s. Costs are estimated from them.
pub const ASSUMED_RTT: Duration = Duration::from_micros(20);
const ASSUMED_BYTES_PER_SECOND: f64 = 12.5e9;
const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_secs(86_400);
/// The longest timeout, and so the longest deadline.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(5);

/// What a ping does. Numbered as in `kernels/abi.h`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumIter,
    strum::FromRepr,
    TS,
    Default,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[repr(u32)]
pub enum Op {
    /// An RDMA WRITE each way, seen in memory.
    #[default]
    Write,
    /// A WRITE with an immediate each way, seen by its receive completion.
    WriteImm,
    /// A SEND each way, seen by its receive completion.
    Send,
    /// An RDMA READ, until its own completion.
    Read,
    /// An atomic addition, until its own completion.
    FetchAdd,
    /// A WRITE with an atomic straight behind it each way, seen by the counter.
    WriteFetchAdd,
}

impl Op {
    /// Whether the responder runs a loop and replies. Otherwise its NIC answers alone, and
    /// a time cannot be halved.
    pub fn is_ping_pong(self) -> bool {
        !matches!(self, Self::Read | Self::FetchAdd)
    }

    /// Whether each message uses up a receive.
    pub fn is_received(self) -> bool {
        matches!(self, Self::WriteImm | Self::Send)
    }

    /// Whether it needs atomics.
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::FetchAdd | Self::WriteFetchAdd)
    }

    /// Work requests for one message.
    pub fn requests(self) -> u32 {
        1 + u32::from(self == Self::WriteFetchAdd)
    }
}

/// When a request is prepared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Posting {
    /// Before the clock starts.
    Staged,
    /// Inside the timed span.
    Built,
}

/// What is sent, and how often. `docs/reference/configuration.md` describes each field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    pub op: Op,
    pub size: u32,
    pub batch: u32,
    pub burst: u32,
    pub interval: Duration,
    pub pace: Option<Duration>,
    pub deadline: Duration,
    pub timeout: Duration,
    pub posting: Posting,
    pub continuous: bool,
    /// Whether its pings are single READs at random moments. `burst` is then how many an interval has on average.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            op: Op::Write,
            size: 8,
            batch: 1,
            burst: 32,
            interval: Duration::from_secs(1),
            pace: None,
            deadline: Duration::from_micros(50),
            timeout: Duration::from_millis(10),
            posting: Posting::Staged,
            continuous: false,
            background: false,
        }
    }
}

impl Spec {
    /// How many slots of the pace fit in `span`.
    pub fn slots_in(&self, span: Duration) -> u32 {
        let slots = self.pace.and_then(|pace| nanos(span).checked_div(nanos(pace)));
        slots.unwrap_or(0).try_into().unwrap_or(u32::MAX)
    }

    /// The pings scheduled in one interval. A continuous probe schedules more than its burst holds.
    pub fn scheduled(&self) -> u32 {
        if self.continuous { self.slots_in(self.interval).max(self.burst) } else { self.burst }
    }

    /// How far the sequence moves from one burst to the next. The gap keeps a burst's signals
    /// and short tags from matching anything of the one before.
    pub fn seq_stride(&self) -> u64 {
        u64::from(self.burst) * u64::from(self.batch) + 1
    }

    /// From the first slot of a paced burst to the end of its last.
    pub fn paced_length(&self) -> Duration {
        self.pace.unwrap_or_default().saturating_mul(self.burst)
    }

    /// A guess at the round trip of one ping.
    pub fn assumed_rtt(&self) -> Duration {
        ASSUMED_RTT + Duration::from_secs_f64(2.0 * f64::from(self.size * self.batch) / ASSUMED_BYTES_PER_SECOND)
    }

    /// A guess at how long a burst keeps each end polling.
    pub fn assumed_length(&self) -> Duration {
        self.paced_length().max(self.assumed_rtt() * self.burst)
    }

    /// Refuses what cannot work, naming the key and the fix.
    pub fn check(&self) -> Result<(), String> {
        let Self { size, batch, burst, interval, deadline, timeout, .. } = *self;
        let length = self.paced_length();
        let max_length = if self.continuous { interval } else { interval / 2 }.min(MAX_RUN / 2);
        Err(match () {
            () if !(1..=MAX_SIZE).contains(&size) => format!("size is {size}; it must be from 1 B to 1 MiB"),
            () if self.op == Op::FetchAdd && size != 8 => format!("size is {size}; a fetch-add is always of 8 B"),
            () if self.background && self.op != Op::Read => "the background probe sends only READs".into(),
            () if !(1..=MAX_BATCH).contains(&batch) => format!("batch is {batch}; it must be from 1 to {MAX_BATCH}"),
            () if size * batch > MAX_BATCH_BYTES => "size times batch is over 8 MiB; lower either".into(),
            () if !(MIN_INTERVAL..=MAX_INTERVAL).contains(&interval) => {
                format!("interval is {interval:?}; it must be from 10ms to 1 day. For faster pings set pace")
            }
            () if self.pace.is_some_and(|pace| pace < Duration::from_micros(1)) => {
                "pace must be at least 1us; leave it out to ping back to back".into()
            }
            () if self.continuous && self.pace.is_none() => "continuous needs a pace, such as \"100us\"".into(),
            () if self.continuous && !(1..=MAX_BURST).contains(&burst) => {
                format!("interval holds {burst} pings at this pace; change either so that it holds 1 to {MAX_BURST}")
            }
            () if !(1..=MAX_BURST).contains(&burst) => format!("burst is {burst}; it must be from 1 to {MAX_BURST}"),
            () if timeout > MAX_TIMEOUT => format!("timeout is {timeout:?}; it must be at most {MAX_TIMEOUT:?}"),
            () if deadline.is_zero() || deadline > timeout => {
                format!("deadline is {deadline:?}; it must be above zero and at most the timeout, {timeout:?}")
            }
            () if length > max_length => format!(
                "burst times pace is {length:?}, and at this interval may be {max_length:?} at most; \
                 lower burst, or set continuous = true"
            ),
            () => return Ok(()),
        })
    }
}
