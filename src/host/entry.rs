//! Reads of sysfs and procfs, any of which may fail.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use crate::base::names::is_unprintable;
use crate::base::text::natural_key;

/// More than any file that is read here holds.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A file or directory under a root. It need not exist.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    root: Arc<Path>,
    path: PathBuf,
    /// The tree may be a copy from anywhere: follow no link out of it, and open plain files only.
    confined: bool,
}

impl Entry {
    /// The root of one of the kernel's own trees.
    pub fn system(root: &str) -> Self {
        Self { confined: false, ..Self::confined(root.into()) }
    }

    /// The root of a tree that a user named.
    pub fn confined(root: PathBuf) -> Self {
        Self { root: root.as_path().into(), path: root, confined: true }
    }

    pub fn join(&self, relative: impl AsRef<Path>) -> Self {
        Self { root: self.root.clone(), path: self.path.join(relative), confined: self.confined }
    }

    /// The entry `name` of this directory, or `None` if `name` is a path and not a plain name.
    pub fn child(&self, name: &str) -> Option<Self> {
        (!matches!(name, "" | "." | "..") && !name.contains('/')).then(|| self.join(name))
    }

    /// Where it is below the root, once every link is followed.
    pub fn location(&self) -> io::Result<PathBuf> {
        let (path, root) = (self.path.canonicalize()?, self.root.canonicalize()?);
        path.strip_prefix(root).map(Path::to_owned).map_err(|_| io::ErrorKind::NotFound.into())
    }

    /// The target of a symbolic link, even if it leads nowhere.
    pub fn link(&self) -> Option<PathBuf> {
        fs::read_link(&self.path).ok()
    }

    pub fn exists(&self) -> bool {
        if self.confined { self.location().is_ok() } else { self.path.exists() }
    }

    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        if self.confined && self.location().map(|_| !self.path.is_file())? {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut bytes = Vec::new();
        File::open(&self.path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The file's text, trimmed and without terminal codes. An empty file gives `None`.
    pub fn text(&self) -> Option<String> {
        let mut text = String::from_utf8_lossy(&self.bytes().ok()?).into_owned();
        text.retain(|c| !is_unprintable(c) || matches!(c, '\n' | '\t'));
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn parse<T: FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }

    /// A hexadecimal number, with or without `0x`.
    pub fn hex(&self) -> Option<u32> {
        u32::from_str_radix(self.text()?.trim_start_matches("0x"), 16).ok()
    }

    /// The names in this directory, `mlx5_2` before `mlx5_10`.
    pub fn names(&self) -> Vec<String> {
        let entries = self.exists().then(|| fs::read_dir(&self.path).ok()).flatten().into_iter().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        names.sort_by_cached_key(|name| natural_key(name));
        names
    }

    /// The entries whose names are numbers of type `T`, in order.
    pub fn numbered<T: FromStr>(&self) -> impl Iterator<Item = (T, Self)> {
        self.names().into_iter().filter_map(|name| Some((name.parse().ok()?, self.join(name))))
    }
}

/// What follows `key` on the first line that starts with it.
pub(super) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}
