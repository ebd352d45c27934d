//! Files in `state_dir`: JSON objects with a `format`, which are never half written and never lost.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use super::error::Invalid;
use super::files::{read_text, replace, unused_name};

const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Header {
    /// `pause.json` calls it its version.
    #[serde(alias = "version")]
    format: u64,
}

/// Gives a file a second name that nothing has yet.
fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let free = unused_name(path, "damaged");
    fs::hard_link(path, &free).or_else(|_| fs::copy(path, &free).map(drop)).map(|()| free)
}

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// It has been cut short or altered.
    #[error("it is damaged ({0})")]
    Damaged(String),
    /// A later release wrote it.
    #[error("it has format {format}, and this release reads up to {newest}; upgrade rdmapulse, or move the file away")]
    Newer { format: u64, newest: u64 },
    /// The system would not read it.
    #[error("{0}; check state_dir")]
    Io(io::Error),
}

/// Reads a file of format `newest` or older. Returns `None` if it does not exist.
pub fn read<T: DeserializeOwned>(path: &Path, newest: u64) -> Result<Option<T>, Unreadable> {
    let text = match read_text(path, MAX_BYTES) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::FileTooLarge) => {
            return Err(Unreadable::Damaged(error.to_string()));
        }
        Err(error) => return Err(Unreadable::Io(error)),
    };
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    match serde_json::from_str(&text).map_err(damaged)? {
        Header { format } if format > newest => Err(Unreadable::Newer { format, newest }),
        _ => serde_json::from_str(&text).map(Some).map_err(damaged),
    }
}

/// Like [`read`], but a damaged file is copied to a name of its own, and `if_damaged` stands in for what it held. The
/// file itself stays until it is replaced, so that a crash before then cannot make it pass for one that never was.
pub fn load<T: DeserializeOwned>(path: &Path, newest: u64, if_damaged: T) -> Result<Option<T>, Invalid> {
    let refused = |why: String| Invalid(format!("cannot read {}: {why}", path.display()));
    let damage = match read(path, newest) {
        Err(Unreadable::Damaged(damage)) => damage,
        other => return other.map_err(|why| refused(why.to_string())),
    };
    let kept = set_aside(path)
        .map_err(|error| refused(format!("it is damaged ({damage}) and cannot be set aside: {error}; move it away")))?;
    warn!("{} is damaged ({damage}), and is kept as {}", path.display(), kept.display());
    Ok(Some(if_damaged))
}

/// Keeps other daemons out of `directory` for as long as the file is open. `WouldBlock` means that one is in it.
pub fn lock_directory(directory: &Path) -> io::Result<fs::File> {
    fs::create_dir_all(directory)?;
    let file = fs::File::open(directory)?;
    match flock(&file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK) => Err(Errno::WOULDBLOCK.into()),
        // A network file system may have no such locks, and that is no reason to store nothing.
        _ => Ok(file),
    }
}

/// Replaces a file, whole or not at all.
pub fn store(path: &Path, text: &str) -> anyhow::Result<()> {
    store_in_pieces(path, |file| file.write_all(text.as_bytes()))
}

/// The same for a file that is too large to hold in memory. The C library would keep that memory for each thread that
/// had once written the file.
pub fn store_in_pieces(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| replace(path, |file| write(file)));
    written.with_context(|| format!("cannot write {}; check state_dir and its disk", path.display()))
}
