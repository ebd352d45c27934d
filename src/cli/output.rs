//! Writes results to stdout or to a file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;
use atomic_write_file::AtomicWriteFile;
use serde::Serialize;

use crate::base::error::Invalid;
use crate::base::files::{replace, write_buffered};

/// The name of a file that stands for stdout.
pub(super) const STDOUT: &str = "-";

/// A file that a command may have been given, with what the user calls it.
pub(super) type NamedFile<'a> = (&'a str, Option<&'a Path>);

/// A result that can be written out.
pub(super) trait Output {
    fn write_to(&self, out: impl Write) -> io::Result<()>;
}

impl<T: Display> Output for T {
    fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        write!(out, "{self}")
    }
}

/// A result as JSON. It is written piece by piece, since that of a fleet may have hundreds of megabytes.
pub(super) enum Json<'a, T> {
    Indented(&'a T),
    Compact(&'a T),
}

impl<T: Serialize> Output for Json<'_, T> {
    fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        match self {
            Self::Indented(value) => serde_json::to_writer_pretty(&mut out, value)?,
            Self::Compact(value) => serde_json::to_writer(&mut out, value)?,
        }
        writeln!(out)
    }
}

/// Writes a result to stdout. A closed pipe, as under `head`, is no error.
pub(super) fn print(result: impl Output) -> io::Result<()> {
    write_to_stdout(&result)
}

fn write_to_stdout(result: &impl Output) -> io::Result<()> {
    match write_buffered(io::stdout().lock(), |out| result.write_to(out)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A link, a pipe or a device is written through, since replacing it would turn it into a plain file.
fn is_written_through(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_file())
}

/// Writes the result of `flag` to a file atomically, or to stdout if the path is `-`.
pub(super) fn write(flag: &str, path: &Path, result: &impl Output) -> anyhow::Result<()> {
    let written = if path == Path::new(STDOUT) {
        write_to_stdout(result)
    } else if is_written_through(path) {
        File::create(path).and_then(|file| write_buffered(file, |out| result.write_to(out)))
    } else {
        replace(path, |out| result.write_to(out))
    };
    written.with_context(|| format!("cannot write {flag} {}", path.display()))
}

/// Refuses a path that [`write`] could not replace, and leaves any file there as it is.
pub(super) fn check_writable(flag: &str, path: &Path) -> Result<(), Invalid> {
    let tried = if path.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else if path == Path::new(STDOUT) || is_written_through(path) {
        Ok(())
    } else {
        AtomicWriteFile::open(path).and_then(AtomicWriteFile::discard)
    };
    tried.map_err(|error| Invalid(format!("cannot write {flag} {}: {error}", path.display())))
}

/// Refuses an output that is one of the command's other files, under any name.
pub(super) fn refuse_to_overwrite(output: NamedFile, others: &[NamedFile]) -> Result<(), Invalid> {
    let identity = |path: Option<&Path>| path?.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    match others.iter().find(|other| identity(other.1).is_some_and(|it| Some(it) == identity(output.1))) {
        Some((other, _)) => Err(Invalid(format!("{} is the same file as {other}; give another name", output.0))),
        None => Ok(()),
    }
}
