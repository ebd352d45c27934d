//! Files in `state_dir`: JSON objects with a `format`, which are never half written and never lost.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::config::Invalid;
use crate::files::{read_text, replace};

const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Header {
    format: u64,
}

/// Renames a file to a name that nothing has.
fn set_aside(path: &Path) -> std::io::Result<PathBuf> {
    let mut names = (1_u32..).map(|number| path.with_extension(format!("json.damaged-{number}")));
    let free = names.find(|name| name.symlink_metadata().is_err()).ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(path, &free).map(|()| free)
}

/// What a file of format `newest` or older holds, if it is there. A damaged one is set aside. Any other that
/// cannot be read is left alone, and is an error.
pub fn load<T: DeserializeOwned>(path: &Path, newest: u64) -> Result<Option<T>, Invalid> {
    let refused = |why: String| Invalid(format!("cannot read {}: {why}", path.display()));
    let damage = match read_text(path, MAX_BYTES) {
        Ok(text) => match serde_json::from_str(&text) {
            Ok(Header { format }) if format > newest => {
                let why = format!("it has format {format}, and this release reads up to {newest}");
                return Err(refused(format!("{why}; upgrade rdmapulse, or move the file away")));
            }
            header => match header.and_then(|_| serde_json::from_str(&text)) {
                Ok(held) => return Ok(Some(held)),
                Err(error) => error.to_string(),
            },
        },
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::FileTooLarge) => error.to_string(),
        Err(error) => return Err(refused(format!("{error}; check state_dir"))),
    };
    let kept = set_aside(path)
        .map_err(|error| refused(format!("it is damaged ({damage}) and cannot be set aside: {error}; move it away")))?;
    warn!(
        "{} is damaged ({damage}); it is kept as {}, and what it held is learnt anew",
        path.display(),
        kept.display()
    );
    Ok(None)
}

/// Replaces a file, whole or not at all.
pub fn store(path: &Path, text: &str) -> anyhow::Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| replace(path, text.as_bytes()));
    written.with_context(|| format!("cannot write {}; check state_dir and its disk", path.display()))
}
