//! The file that `baseline save` and `bench --json` write, and that `compare` and the daemon read.

use std::fs::File;
use std::io::BufReader;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::block::{Block, bursts, unix_ms};
use super::estimate::MIN_P99_SAMPLES;
use super::identity::PairId;
use super::since::Since;
use crate::base::error::Invalid;
use crate::base::files::read_text;
use crate::base::text::printable;
use crate::measure::fields::Fields;

/// The format that this release writes, and the newest that it reads.
const FORMAT: u64 = 1;
/// The largest file that is read: some 30,000 pairs.
const MAX_BYTES: u64 = 1 << 30;
/// The fewest bursts that anything is concluded from.
pub const MIN_BURSTS: u64 = 24;

/// The samples of one probe on one pair. `docs/reference/files.md` describes each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Flat")]
pub struct Series {
    #[serde(flatten)]
    pub id: PairId,
    pub saved_ms: u64,
    pub method: Fields,
    pub environment: Fields,
    pub blocks: Vec<Block>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried_gbps: Option<f64>,
}

/// A series as it is read. `flatten` would hold every unknown key in memory, at sixteen times its size.
#[derive(Deserialize)]
struct Flat {
    node: String,
    device: String,
    port: String,
    peer: String,
    peer_device: String,
    peer_port: String,
    probe: String,
    saved_ms: u64,
    method: Fields,
    environment: Fields,
    blocks: Vec<Block>,
    carried_gbps: Option<f64>,
}

impl From<Flat> for Series {
    fn from(flat: Flat) -> Self {
        let Flat { node, device, port, peer, peer_device, peer_port, probe, .. } = flat;
        let id = PairId { node, device, port, peer, peer_device, peer_port, probe };
        let Flat { saved_ms, method, environment, mut blocks, carried_gbps, .. } = flat;
        blocks.shrink_to_fit();
        Self { id, saved_ms, method, environment, blocks, carried_gbps }
    }
}

/// A host that gave no answer that could be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unreachable {
    /// As it was given.
    pub host: String,
    pub cause: String,
}

/// The samples of any number of pairs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    format: u64,
    /// By the clock of whoever wrote it. A series has its own host's.
    pub saved_ms: u64,
    /// One for each probe on each pair.
    pub pairs: Vec<Series>,
    /// The hosts that were asked and gave no usable answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreachable: Vec<Unreachable>,
    /// Why the benchmark that wrote it broke off. That is a key of the benchmark's own report.
    #[serde(default, skip_serializing)]
    pub error: Option<String>,
}

/// Why a document cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// A later release wrote it.
    #[error("it has format {0}, and this release reads format {FORMAT}; use a newer rdmapulse")]
    Newer(u64),
    /// It is something else, or has been cut short or altered.
    #[error("it is damaged, or is not a baseline: {0}")]
    Damaged(String),
}

/// This is read first, since a newer format may have any shape.
#[derive(Deserialize)]
struct Header {
    format: Option<NonZeroU64>,
    /// A result of `probe --load` has no format of its own, and holds a document here.
    samples: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Format {
    format: NonZeroU64,
}

impl Series {
    /// Drops the blocks that began more than `age` before it was saved.
    pub fn keep_last(&mut self, age: Duration) {
        let from_ms = self.saved_ms.saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
        self.blocks.retain(|block| block.start_ms >= from_ms);
    }

    /// Makes it what it would have been had it been saved `age` earlier.
    pub fn drop_last(&mut self, age: Duration) {
        self.saved_ms = self.saved_ms.saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
        self.blocks.retain(|block| block.end_ms <= self.saved_ms);
    }

    /// Whether it has enough bursts to be judged, or to be judged against.
    pub fn is_enough(&self) -> bool {
        bursts(&self.blocks) >= MIN_BURSTS
    }

    /// Whether it also has enough pings for a p99, without which there is no pass.
    pub fn is_comparable(&self) -> bool {
        self.is_enough() && self.blocks.iter().map(|block| block.later.count()).sum::<f64>() >= MIN_P99_SAMPLES
    }
}

impl Document {
    pub fn new(pairs: Vec<Series>, now: SystemTime) -> Self {
        Self { format: FORMAT, saved_ms: unix_ms(now), pairs, unreachable: Vec::new(), error: None }
    }

    pub fn from_json(text: &str) -> Result<Self, Unreadable> {
        if let Ok(document @ Self { format: FORMAT, .. }) = serde_json::from_str(text) {
            return Ok(document);
        }
        // It is of another format, holds a document within it, or is damaged.
        let damaged = |error: serde_json::Error| Unreadable::Damaged(printable(&error.to_string()));
        let header: Header = serde_json::from_str(text).map_err(damaged)?;
        let text = header.samples.as_ref().filter(|_| header.format.is_none()).map_or(text, |samples| samples.get());
        let format = match header.format {
            None => serde_json::from_str::<Format>(text).map_err(damaged)?.format,
            Some(format) => format,
        };
        match format.get() {
            FORMAT => serde_json::from_str(text).map_err(damaged),
            newer => Err(Unreadable::Newer(newer)),
        }
    }

    /// Reads a plain file as `baseline save` wrote it, and never holds its text, which is twice as large as its samples.
    fn read_as_it_comes(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
        let reader = BufReader::with_capacity(1 << 16, File::open(path).ok()?);
        serde_json::from_reader(reader).ok().filter(|document: &Self| document.format == FORMAT)
    }

    pub fn read(path: &Path) -> Result<Self, Invalid> {
        let failed = |why: String| Invalid(format!("cannot read the baseline {}: {why}", path.display()));
        if let Some(document) = Self::read_as_it_comes(path) {
            return Ok(document);
        }
        let text = read_text(path, MAX_BYTES).map_err(|error| failed(error.to_string()))?;
        Self::from_json(&text).map_err(|why| match why {
            Unreadable::Newer(_) => failed(why.to_string()),
            Unreadable::Damaged(_) => failed(format!(
                "{why}; give a file of `baseline save`, `bench --json`, `ordering --json` or `probe --load`"
            )),
        })
    }

    /// Drops the samples from after `until`. A duration counts back from when it was saved.
    pub fn cut_at(&mut self, until: Since) {
        let age = until.age_at(self.saved_ms);
        self.pairs.iter_mut().for_each(|series| series.drop_last(age));
    }

    /// Drops the samples from before `since`. A duration counts back from when it was saved.
    pub fn keep(&mut self, since: Since) {
        let age = since.age_at(self.saved_ms);
        self.pairs.iter_mut().for_each(|series| series.keep_last(age));
    }
}
