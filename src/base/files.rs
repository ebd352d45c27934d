//! Reads users' files up to a size limit, and replaces files atomically.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use bytesize::ByteSize;
use rustix::fs::{Mode, OFlags, fcntl_setfl};

use super::error::Invalid;

/// This many bytes are read before the rest, so that a large binary file is refused at once.
const FIRST_READ_BYTES: u64 = 4096;

/// The text of a file, without a byte-order mark. One over `limit` bytes is refused, and not held in memory.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    // A plain `open` of a pipe would wait for ever for a writer. Reads still wait for one that is there.
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    fcntl_setfl(&file, OFlags::empty())?;
    let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {}", ByteSize(limit)));
    let not_text = || io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text; save it as UTF-8");
    let metadata = file.metadata()?;
    let length = metadata.len();
    if length > limit {
        return Err(too_large());
    }
    let mut file = file.take(limit + 1);
    file.by_ref().take(FIRST_READ_BYTES).read_to_end(&mut bytes)?;
    if bytes.is_empty() && metadata.file_type().is_fifo() {
        return Err(io::Error::other(
            "it is a pipe, and nothing is written to it; start its writer first, or give a file",
        ));
    }
    if bytes.contains(&0) {
        return Err(not_text());
    }
    bytes.try_reserve_exact(length as usize)?;
    file.read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    let mut text = String::from_utf8(bytes).map_err(|_| not_text())?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// Reads and parses the file that `setting` names. For error messages, `what` says what it should hold.
pub fn read_secret<T>(setting: &str, path: &Path, what: &str, parse: fn(&str) -> Option<T>) -> Result<T, Invalid> {
    let shown = path.display();
    let why = match read_text(path, 16 << 10).map(|text| parse(&text)) {
        Ok(Some(secret)) => return Ok(secret),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let fix = format!("let this user read it, as with `chgrp rdmapulse {shown}; chmod 640 {shown}`");
            return Err(Invalid(format!("{setting} {shown}: {error}; {fix}")));
        }
        Err(error) => error.to_string(),
        Ok(None) => format!("it does not hold {what}"),
    };
    Err(Invalid(format!(
        "{setting} {shown}: {why}; copy it from another node, or on the first make one with `rdmapulse keygen --output {shown}`"
    )))
}

/// The lines of a list that hold something, numbered from 1 and without their comments.
pub fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // A carriage return ends a line too, or a comment would take all that follows it.
    let lines = text.split('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'));
    let lines = lines.map(|line| line.split_once('#').map_or(line, |(entry, _)| entry).trim());
    (1..).zip(lines).filter(|(_, entry)| !entry.is_empty())
}

/// The first of `PATH.LABEL-1`, `PATH.LABEL-2` and so on that no file has.
pub fn unused_name(path: &Path, label: &str) -> PathBuf {
    let name = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{label}-{number}"));
        PathBuf::from(name)
    };
    (1..).map(name).find(|name| name.symlink_metadata().is_err()).expect("a directory has fewer files than that")
}

/// Lets `write` write to `out` through a buffer, and flushes that.
pub fn write_buffered<W: Write>(out: W, write: impl FnOnce(&mut BufWriter<W>) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    write(&mut out)?;
    out.flush()
}

/// Replaces a file, and keeps its permissions. A crash or a full disk leaves either the old one or the new one.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&mut AtomicWriteFile>) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    write_buffered(&mut file, write)?;
    file.commit()
}
