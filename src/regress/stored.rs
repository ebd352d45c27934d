//! The baselines and verdicts of a daemon, in a file that outlasts a reboot.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;
use tracing::warn;

use super::document::{FORMAT, MAX_BYTES, Unreadable, parse};
use super::watch::Watch;
use crate::config::Invalid;
use crate::files::{read_text, replace};

const FILE: &str = "baselines.json";

#[derive(Deserialize)]
struct Stored {
    pairs: Vec<Watch>,
}

/// Renames a file to a name that nothing has.
fn set_aside(path: &Path) -> std::io::Result<PathBuf> {
    let mut names = (1_u32..).map(|number| path.with_file_name(format!("{FILE}.damaged-{number}")));
    let free = names.find(|name| name.symlink_metadata().is_err()).ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(path, &free).map(|()| free)
}

/// What `directory` holds. A damaged file is set aside; any other that cannot be read is left alone, and is an error.
pub fn load(directory: &Path) -> Result<Vec<Watch>, Invalid> {
    let path = directory.join(FILE);
    let refused = |why: String| Invalid(format!("cannot read {}: {why}", path.display()));
    let damage = match read_text(&path, MAX_BYTES).map(|text| parse::<Stored>(&text)) {
        Ok(Ok(stored)) => return Ok(stored.pairs),
        Ok(Err(newer @ Unreadable::Newer(_))) => return Err(refused(format!("{newer}, or move the file away"))),
        Ok(Err(Unreadable::Damaged(why))) => why,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::FileTooLarge) => error.to_string(),
        Err(error) => return Err(refused(format!("{error}; check state_dir"))),
    };
    let kept = set_aside(&path)
        .map_err(|error| refused(format!("it is damaged ({damage}) and cannot be set aside: {error}; move it away")))?;
    warn!("{} is damaged ({damage}); it is kept as {}, and baselines are learnt anew", path.display(), kept.display());
    Ok(Vec::new())
}

/// Replaces what `directory` holds, whole or not at all. Each of `pairs` is a [`Watch`] as JSON.
pub fn store(directory: &Path, pairs: &[String]) -> anyhow::Result<()> {
    let text = format!("{{\"format\":{FORMAT},\"pairs\":[\n{}\n]}}\n", pairs.join(",\n"));
    let written = fs::create_dir_all(directory).and_then(|()| replace(&directory.join(FILE), text.as_bytes()));
    written.with_context(|| format!("cannot write {}; check state_dir and its disk", directory.join(FILE).display()))
}
