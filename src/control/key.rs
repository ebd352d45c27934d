//! The key that all nodes share.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::config::Invalid;

/// Thirty-two bytes. Not `Debug`, so that it cannot reach a log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(pub(super) [u8; 32]);

impl Key {
    /// What nodes with no key file use. It is no secret, which is why they listen on loopback only.
    pub const NONE: Self = Self([0; 32]);

    /// A new key from the system's random source.
    pub fn generate() -> std::io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self(bytes))
    }

    /// As a key file holds it.
    pub fn to_text(self) -> String {
        hex::encode(self.0) + "\n"
    }

    /// The key in `file`, or [`Key::NONE`].
    pub fn load(file: Option<&Path>) -> Result<Self, Invalid> {
        let Some(path) = file else { return Ok(Self::NONE) };
        let refuse = |why: &dyn std::fmt::Display| {
            let path = path.display();
            Invalid(format!("control.key_file {path}: {why}; make one with `rdmapulse keygen --output {path}`"))
        };
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(4096).read_to_end(&mut bytes)).map_err(|error| refuse(&error))?;
        Self::parse(&String::from_utf8_lossy(&bytes))
            .ok_or_else(|| refuse(&"it does not hold one key of 64 hex digits"))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let key = Self(hex::decode(lines.next()?).ok()?.try_into().ok()?);
        (lines.next().is_none() && key != Self::NONE).then_some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_survives_an_editor_and_nothing_else_passes_for_one() {
        let key = Key::generate().unwrap();
        let text = key.to_text();
        assert!(key != Key::generate().unwrap());
        assert!(Key::parse(&format!("\u{feff}# prod\r\n {} \r\n", text.trim().to_uppercase())) == Some(key));
        for bad in ["", "hunter2", &text[2..], &text.repeat(2), &Key::NONE.to_text()] {
            assert!(Key::parse(bad).is_none());
        }
    }
}
