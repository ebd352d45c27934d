//! The files in `loop_dir`. Any user may have put anything there.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::measure::loops::layout::{self, Header};
use crate::measure::loops::reader::{RingBytes, read_header};

const ENDING: &str = ".ring";
/// No more of the folder than this is listed, so that a full one costs little.
const MAX_ENTRIES: usize = 1024;

/// An open file with a valid header.
pub(crate) struct RingFile {
    file: File,
    /// The file's device and inode.
    id: (u64, u64),
    pub(crate) header: Header,
}

impl RingBytes for File {
    fn read(&self, offset: u64, into: &mut [u8]) -> bool {
        self.read_exact_at(into, offset).is_ok()
    }
}

impl RingFile {
    pub(crate) fn new(file: File) -> Result<Self, String> {
        let found = file.metadata().ok().filter(|it| it.is_file()).ok_or("it is not a plain file; remove it")?;
        Ok(Self { header: read_header(&file)?, id: (found.dev(), found.ino()), file })
    }

    /// Opens the ring of the loop `name`, if there is one. It follows no link, and waits for no pipe or lease.
    pub(crate) fn open(directory: &Path, name: &str) -> Option<Result<Self, String>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        match rustix::fs::open(directory.join(format!("{name}{ENDING}")), flags, Mode::empty()) {
            Ok(file) => Some(Self::new(file.into())),
            Err(rustix::io::Errno::NOENT) => None,
            Err(error) => Some(Err(format!("it cannot be opened: {error}; make it a plain file that all may read"))),
        }
    }

    pub(crate) fn bytes(&self) -> &File {
        &self.file
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (self.id, self.header) == (other.id, other.header)
    }
}

/// The names of the loops in `directory`, and why that may not be all of them. A missing folder has none.
pub(crate) fn list(directory: &Path) -> (BTreeSet<String>, Option<String>) {
    let mut entries = match directory.read_dir() {
        Ok(entries) => entries,
        Err(error) if error.kind() == ErrorKind::NotFound => return Default::default(),
        Err(error) => return (BTreeSet::new(), Some(format!("it cannot be listed: {error}; check loop_dir"))),
    };
    let name = |entry: std::fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(ENDING)?.to_owned());
    let names = entries.by_ref().take(MAX_ENTRIES).flatten().filter_map(name);
    let names = names.filter(|name| layout::check_name(name).is_ok()).collect();
    (names, entries.next().map(|_| format!("it has over {MAX_ENTRIES} files, and the rest are not read; remove some")))
}
