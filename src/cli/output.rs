//! Writes results to stdout or to a file.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;
use atomic_write_file::AtomicWriteFile;

use crate::base::error::Invalid;
use crate::base::files::replace;

/// Writes a result to stdout. A closed pipe, as under `head`, is no error.
pub(super) fn print(text: impl std::fmt::Display) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// A link, a pipe or a device is written through, since replacing it would turn it into a plain file.
fn is_written_through(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_file())
}

/// Writes the result of `flag` to a file atomically, or to stdout if the path is `-`.
pub(super) fn write(flag: &str, path: &Path, text: &str) -> anyhow::Result<()> {
    let written = if path == Path::new("-") {
        print(text)
    } else if is_written_through(path) {
        std::fs::write(path, text)
    } else {
        replace(path, text.as_bytes())
    };
    written.with_context(|| format!("cannot write {flag} {}", path.display()))
}

/// Like [`write`], for a command whose exit status is a verdict. `Invalid` exits with status 2, which is none.
pub(super) fn write_report(flag: &str, path: &Path, text: &str) -> Result<(), Invalid> {
    write(flag, path, text).map_err(|error| Invalid(format!("{error:#}")))
}

/// Refuses a path that [`write`] could not replace, and leaves any file there as it is.
pub(super) fn check_writable(flag: &str, path: &Path) -> Result<(), Invalid> {
    let tried = if path.is_dir() {
        Err(std::io::ErrorKind::IsADirectory.into())
    } else if is_written_through(path) {
        Ok(())
    } else {
        AtomicWriteFile::open(path).and_then(AtomicWriteFile::discard)
    };
    tried.map_err(|error| Invalid(format!("cannot write {flag} {}: {error}", path.display())))
}

/// Refuses an output that is one of the command's other files, under any name. Each comes with what the user calls it.
pub(super) fn refuse_to_overwrite(
    output: (&str, Option<&Path>),
    others: &[(&str, Option<&Path>)],
) -> Result<(), Invalid> {
    let identity = |path: Option<&Path>| path?.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    match others.iter().find(|other| identity(other.1).is_some_and(|it| Some(it) == identity(output.1))) {
        Some((other, _)) => Err(Invalid(format!("{} is the same file as {other}; give another name", output.0))),
        None => Ok(()),
    }
}
