//! The pages of the manual, and their fenced blocks.

use std::fs;
use std::path::{Path, PathBuf};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    /// From the root of the repository.
    pub path: PathBuf,
    pub text: String,
}

pub struct Block {
    /// The words after the opening fence, such as `sh` or `sh not-run`.
    pub kind: String,
    pub text: String,
}

impl Page {
    pub fn read(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { text: fs::read_to_string(Path::new(ROOT).join(&path)).unwrap(), path }
    }

    pub fn all() -> Vec<Self> {
        let mut paths = vec![PathBuf::from("README.md"), "CHANGELOG.md".into()];
        for folder in ["docs", "docs/guides", "docs/reference", "docs/development"] {
            let names = fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
            paths.extend(names.map(|name| Path::new(folder).join(name)));
        }
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
        paths.sort();
        paths.into_iter().map(Self::read).collect()
    }

    pub fn is_for_users(&self) -> bool {
        !self.path.starts_with("docs/development")
    }

    /// What stands outside the fenced blocks.
    pub fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }

    pub fn blocks(&self) -> Vec<Block> {
        let block = |fenced: &str| {
            let (kind, text) = fenced.split_once('\n').unwrap();
            Block { kind: kind.into(), text: text.into() }
        };
        self.text.split("```").skip(1).step_by(2).map(block).collect()
    }
}
