//! The files in which the journal keeps its entries. `docs/reference/files.md` describes them.
//!
//! Final entries are appended to a file for each day and owner, so damage stays within a line and room is made by deleting a
//! file. The entries that can still change are in one file, which is replaced whole.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::journal_space::{Day, FileName, Holds, Space};
use crate::base::error::Invalid;
use crate::base::files::{read_text, replace};
use crate::base::state_file;
use crate::measure::about::About;
use crate::measure::journal::entry::{Cycles, Entry, Span};
use crate::measure::journal::incidents::LONGEST_WATCH_SECONDS;

const FOLDER: &str = "incidents";
const OPEN_FILE: &str = "open.json";
const FORMAT: u64 = 1;
const MAX_CSV_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Line<E> {
    format: u64,
    entry: E,
}

#[derive(Default, Serialize, Deserialize)]
struct OpenFile {
    format: u64,
    entries: Vec<Entry>,
}

/// The folder, as anyone may read it.
#[derive(Clone)]
pub struct JournalFolder(PathBuf);

/// The folder, for its one writer.
pub struct JournalWriter {
    folder: JournalFolder,
    space: Space,
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// The lines of a file, one at a time, up to and with the first error. A file that does not exist has none.
fn lines_of(path: &Path) -> impl Iterator<Item = io::Result<Vec<u8>>> + use<> {
    let (lines, error) = match File::open(path) {
        Ok(file) => (Some(BufReader::new(file).split(b'\n')), None),
        Err(error) => (None, Some(error).filter(|error| error.kind() != io::ErrorKind::NotFound)),
    };
    let mut has_failed = false;
    let all = lines.into_iter().flatten().chain(error.map(Err));
    all.take_while(move |line| !std::mem::replace(&mut has_failed, line.is_err()))
}

/// Adds whole lines to a file, or nothing. Returns its new length.
fn append(path: &Path, lines: &[u8]) -> io::Result<u64> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let length = file.metadata()?.len();
    let mut last = [b'\n'];
    file.read_at(&mut last, length.saturating_sub(1))?;
    // A loss of power may have cut the last line short.
    let separator: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
    let bytes = [separator, lines].concat();
    file.write_all(&bytes).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(length)))?;
    if let Some(folder) = path.parent().filter(|_| length == 0) {
        File::open(folder)?.sync_all()?;
    }
    Ok(length + bytes.len() as u64)
}

impl JournalFolder {
    pub fn of(state_dir: &Path) -> Self {
        Self(state_dir.join(FOLDER))
    }

    /// Every file of a day, oldest first. Whatever else the folder holds is left alone.
    fn files(&self) -> Vec<FileName> {
        let days = names_in(&self.0).filter_map(|name| name.parse::<Day>().ok());
        let of_day =
            |day: Day| names_in(&self.0.join(day.to_string())).filter_map(move |name| FileName::parse(day, &name));
        let mut files = Vec::from_iter(days.flat_map(of_day));
        files.sort();
        files
    }

    /// A line that cannot be read may have been an incident at any time of its day.
    fn entries_of(&self, name: &FileName) -> impl Iterator<Item = Entry> + use<> {
        let mut lost =
            (name.holds() == Holds::Incidents || name.holds() == Holds::Watching).then(|| Entry::Lost(name.day.span()));
        lines_of(&self.0.join(name.path())).filter_map(move |line| {
            match line.as_deref().map(serde_json::from_slice::<Line<Entry>>) {
                Ok(Ok(Line { format: FORMAT, entry })) => Some(entry),
                _ => lost.take(),
            }
        })
    }

    /// The final entries that ended after the time `since`, and some earlier ones. It blocks.
    pub fn entries_since(&self, since: f64) -> impl Iterator<Item = Entry> {
        let first_day = Day::of(since - 2.0 * LONGEST_WATCH_SECONDS);
        let is_wanted = move |name: &FileName| name.day >= first_day && name.holds() != Holds::Cycles;
        self.files().into_iter().filter(is_wanted).flat_map(|name| self.entries_of(&name))
    }

    /// The CSV of the cycles around an incident. It blocks.
    pub fn cycles(&self, incident_id: &str) -> Option<String> {
        let name = self.files().into_iter().rfind(|name| name.incident_id.as_deref() == Some(incident_id))?;
        read_text(&self.0.join(name.path()), MAX_CSV_BYTES).ok()
    }

    /// What the last daemon had open. Nothing more will be seen of it.
    pub fn left_open(&self) -> Result<Vec<Entry>, Invalid> {
        let mut entries =
            state_file::load(&self.0.join(OPEN_FILE), FORMAT, OpenFile::default())?.unwrap_or_default().entries;
        for entry in &mut entries {
            if let Entry::Incident(incident) = entry {
                incident.finding = incident.finding.clone().cut_short();
            }
        }
        Ok(entries)
    }
}

impl JournalWriter {
    /// It keeps the folder within `max_bytes`.
    pub fn new(folder: JournalFolder, max_bytes: u64) -> Self {
        let mut space = Space::new(max_bytes);
        for name in folder.files() {
            let bytes = fs::metadata(folder.0.join(name.path())).map_or(0, |metadata| metadata.len());
            space.set(name, bytes);
        }
        Self { folder, space }
    }

    fn write(&mut self, name: FileName, write: impl FnOnce(&Path) -> io::Result<u64>) -> anyhow::Result<()> {
        let path = self.folder.0.join(name.path());
        let written = fs::create_dir_all(self.folder.0.join(name.day.to_string())).and_then(|()| write(&path));
        let bytes =
            written.with_context(|| format!("cannot write {}; check state_dir and its disk", path.display()))?;
        self.space.set(name, bytes);
        Ok(())
    }

    /// Appends final entries, and hands `on_stored` each group of them that is stored.
    pub fn append(&mut self, entries: Vec<Entry>, mut on_stored: impl FnMut(&[Entry])) -> anyhow::Result<()> {
        let mut by_file = BTreeMap::<FileName, Vec<Entry>>::new();
        for entry in entries {
            by_file.entry(FileName::of_entry(&entry)).or_default().push(entry);
        }
        let mut result = Ok(());
        let (of_watching, others): (Vec<_>, Vec<_>) =
            by_file.into_iter().partition(|it| it.0.holds() == Holds::Watching);
        for (name, entries) in others.into_iter().chain(of_watching) {
            // A span that was watched, stored without its incidents, would pass for one that had none.
            if result.is_err() && name.holds() == Holds::Watching {
                break;
            }
            let mut lines = Vec::new();
            for entry in &entries {
                serde_json::to_writer(&mut lines, &Line { format: FORMAT, entry })?;
                lines.push(b'\n');
            }
            result = result.and(self.write(name, |path| append(path, &lines)).inspect(|()| on_stored(&entries)));
        }
        result
    }

    pub fn write_cycles(&mut self, cycles: &Cycles, now: f64) -> anyhow::Result<()> {
        let bytes = cycles.csv.as_bytes();
        self.write(FileName::of_cycles(cycles, now), |path| {
            replace(path, |file| file.write_all(bytes)).map(|()| bytes.len() as u64)
        })
    }

    pub fn replace_open(&mut self, entries: Vec<Entry>) -> anyhow::Result<()> {
        let text = serde_json::to_string(&OpenFile { format: FORMAT, entries })?;
        self.space.reserved_bytes = text.len() as u64;
        state_file::store(&self.folder.0.join(OPEN_FILE), &text)
    }

    fn delete(&mut self, name: &FileName) -> anyhow::Result<()> {
        let path = self.folder.0.join(name.path());
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(error).with_context(|| format!("cannot delete {}; check state_dir", path.display()));
            }
            _ => self.space.remove(name),
        }
        // This fails for as long as the day has other files.
        let _ = fs::remove_dir(self.folder.0.join(name.day.to_string()));
        Ok(())
    }

    /// Deletes the days that are too old, and then files until the rest fits. The loss of an incident is recorded first.
    pub fn make_room(&mut self, listed_loops: &[About], now: f64) -> anyhow::Result<()> {
        for name in self.space.expired(now) {
            self.delete(&name)?;
        }
        while let Some(name) = self.space.next_to_drop(listed_loops) {
            if name.holds() == Holds::Incidents {
                let lost = self.folder.entries_of(&name).map(|entry| entry.span()).reduce(Span::with);
                self.append(Vec::from_iter(lost.map(Entry::Lost)), |_| ())?;
            }
            self.delete(&name)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
