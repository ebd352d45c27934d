//! Keeps a node's baselines, journal, pauses and positions in loops' rings in `state_dir`.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::Serialize;
use tokio::time::sleep;
use tracing::{error, info};

use super::baselines::BaselineStore;
use super::journal_files::{JournalFolder, JournalWriter};
use super::journal_space;
use super::loop_positions::{self, LoopPositions};
use super::pauses::Pauses;
use crate::base::clock::Moment;
use crate::base::error::Invalid;
use crate::base::sync::lock;
use crate::base::{blocking, state_file};
use crate::config::Config;
use crate::measure::journal::entry::{Entry, Span};
use crate::measure::journal::history::History;
use crate::measure::journal::{Journal, KnownEnvironments};

const FILE: &str = "environment.json";
const FORMAT: u64 = 1;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// A daemon that is killed has stored how far its open entries had come this long before, at most.
const OPEN_ENTRIES_INTERVAL: Duration = Duration::from_secs(10);
/// At its start, the journal takes up the incidents and the changes of this many seconds.
const RECALLED_SECONDS: f64 = 86_400.0;

#[derive(Serialize)]
struct Stored {
    format: u64,
    #[serde(flatten)]
    known: KnownEnvironments,
}

/// The node's records, to which every pair adds.
#[derive(Clone)]
pub struct NodeRecords {
    pub node: String,
    pub journal: Arc<Mutex<Journal>>,
    pub baselines: Arc<BaselineStore>,
}

pub(crate) struct StateStore {
    pub(crate) records: NodeRecords,
    directory: Option<PathBuf>,
    /// Keeps other daemons out. The mutex is held while the state is written, so that there is one writer at a time.
    directory_lock: Mutex<Option<File>>,
    journal_writer: Option<Mutex<JournalWriter>>,
    /// The open entries of the journal as they were last stored, and when that was.
    stored_open: Mutex<(Vec<Entry>, Instant)>,
    /// The pauses in force, if they have not been written yet.
    pub(crate) unsaved_pauses: Mutex<Option<Pauses>>,
    pub(crate) loop_positions: Mutex<LoopPositions>,
    pub(crate) last_write_succeeded: AtomicBool,
}

fn recall_journal(known: KnownEnvironments, folder: Option<&JournalFolder>) -> Result<Journal, Invalid> {
    let Some(folder) = folder else { return Ok(Journal::new(known, History::default())) };
    let left_open = folder.left_open()?;
    let span = Span { start: Moment::now().unix_seconds() - RECALLED_SECONDS, end: f64::MAX };
    let mut journal = Journal::new(known, History::of(folder.entries_since(span.start).chain(left_open.clone()), span));
    left_open.into_iter().for_each(|entry| journal.unsaved.add(entry));
    Ok(journal)
}

impl StateStore {
    /// Reads what was stored, unless another daemon uses the directory. It blocks.
    pub(crate) fn open(config: &Config, pauses: &Pauses) -> Result<Self, Invalid> {
        let directory = config.state_dir.clone();
        let locked = directory.as_deref().map(|directory| match state_file::lock_directory(directory) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Invalid(format!(
                "another rdmapulse keeps its state in {}; stop it, or give each its own state_dir",
                directory.display()
            ))),
            // A directory that cannot be written is reported by the first write.
            locked => Ok(locked.ok()),
        });
        let directory_lock = Mutex::new(locked.transpose()?.flatten());
        let load = |directory: &PathBuf| state_file::load(&directory.join(FILE), FORMAT, KnownEnvironments::default());
        let known = directory.as_ref().map(load).transpose()?.flatten();
        let folder = directory.as_deref().map(JournalFolder::of);
        let journal = Arc::new(Mutex::new(recall_journal(known.unwrap_or_default(), folder.as_ref())?));
        let journal_writer = folder.map(|folder| Mutex::new(JournalWriter::new(folder, journal_space::MAX_BYTES)));
        let baselines = BaselineStore::open(&config.node, directory.as_deref(), &config.baseline)?;
        let records = NodeRecords { node: config.node.clone(), journal, baselines };
        // Pauses that came through a restart in place, or were shortened as they were read, differ from their file.
        let unsaved_pauses = Mutex::new(Some(pauses.clone()).filter(|_| !pauses.is_stored_in(directory.as_deref())));
        let loop_positions = Mutex::new(directory.as_deref().map(LoopPositions::load).transpose()?.unwrap_or_default());
        Ok(Self {
            records,
            directory,
            directory_lock,
            journal_writer,
            stored_open: Mutex::new((Vec::new(), Instant::now())),
            unsaved_pauses,
            loop_positions,
            last_write_succeeded: true.into(),
        })
    }

    fn write(&self, directory: &Path, baselines: bool) -> anyhow::Result<()> {
        let mut directory_lock = lock(&self.directory_lock);
        if directory_lock.is_none() {
            let refused = || format!("cannot write in {}; check state_dir and its disk", directory.display());
            *directory_lock = Some(state_file::lock_directory(directory).with_context(refused)?);
        }
        let pauses = lock(&self.unsaved_pauses).clone();
        if let Some(pauses) = pauses {
            pauses.store(directory)?;
            lock(&self.unsaved_pauses).take_if(|latest| *latest == pauses);
        }
        let unsaved = lock(&self.records.journal).take_unsaved_environments();
        let environments = unsaved.map_or(Ok(()), |known| {
            let text = serde_json::json!(Stored { format: FORMAT, known }).to_string();
            state_file::store(&directory.join(FILE), &text)
                .inspect_err(|_| lock(&self.records.journal).environments_are_still_unsaved())
        });
        let positions = self.write_loop_positions(directory);
        let entries = self.write_journal();
        environments.and(positions).and(entries).and(if baselines { self.records.baselines.store() } else { Ok(()) })
    }

    fn write_journal(&self) -> anyhow::Result<()> {
        let Some(mut writer) = self.journal_writer.as_ref().map(lock) else { return Ok(()) };
        let (journal, now) = (&self.records.journal, Moment::now());
        let (entries, cycles, open) = {
            let mut journal = lock(journal);
            journal.open.has_news = false;
            (journal.unsaved.entries(), Vec::from_iter(journal.unsaved.cycles().cloned()), journal.open.entries())
        };
        let mut result = writer.append(entries, |stored| lock(journal).unsaved.remove(stored));
        // The open entries say that the node was watching, so they follow only once every incident before them is stored.
        if result.is_ok() && open != lock(&self.stored_open).0 {
            result = writer.replace_open(open.clone()).map(|()| *lock(&self.stored_open) = (open, now.instant));
        }
        for cycles in cycles {
            let written = writer.write_cycles(&cycles, now.unix_seconds());
            result = result.and(written.map(|()| lock(journal).unsaved.remove_cycles(&cycles)));
        }
        let listed_loops = lock(journal).listed_loops.clone();
        result.and(writer.make_room(&listed_loops, now.unix_seconds()))
    }

    fn is_journal_due(&self) -> bool {
        let (stored, stored_at) = &*lock(&self.stored_open);
        let journal = lock(&self.records.journal);
        journal.has_unsaved_environments()
            || journal.open.has_news
            || !journal.unsaved.is_empty()
            || stored_at.elapsed() >= OPEN_ENTRIES_INTERVAL && journal.open.entries() != *stored
    }

    /// What the journal has of a span. It blocks.
    pub(crate) fn history(&self, span: Span) -> History {
        // Entries move from memory to the disk, so reading in this order misses none.
        let in_memory = Vec::from_iter(lock(&self.records.journal).entries_in_memory());
        let folder = self.directory.as_deref().map(JournalFolder::of);
        let stored = folder.iter().flat_map(|folder| folder.entries_since(span.start));
        History::of(stored.chain(in_memory), span)
    }

    /// The CSV of the cycles around an incident of a loop. It blocks.
    pub(crate) fn cycles(&self, incident_id: &str) -> Option<String> {
        let in_memory = lock(&self.records.journal).unsaved.cycles().find(|it| it.incident_id == incident_id).cloned();
        in_memory.map(|cycles| cycles.csv).or_else(|| JournalFolder::of(self.directory.as_deref()?).cycles(incident_id))
    }

    fn write_loop_positions(&self, directory: &Path) -> anyhow::Result<()> {
        lock(&self.loop_positions).is_due = false;
        let LoopPositions { latest, stored, .. } = lock(&self.loop_positions).clone();
        if latest != stored {
            loop_positions::store(directory, latest.clone())?;
            lock(&self.loop_positions).stored = latest;
        }
        Ok(())
    }

    /// Writes whatever else has changed, and the baselines too if `baselines` is set.
    /// It blocks.
    pub(crate) fn store(&self, baselines: bool) {
        let Some(directory) = &self.directory else {
            // With nothing to write to, this only forgets the pairs that are long gone.
            return drop(baselines.then(|| self.records.baselines.store()));
        };
        let result = self.write(directory, baselines);
        match (self.last_write_succeeded.swap(result.is_ok(), Relaxed), result) {
            (true, Err(error)) => error!("what was stored before stays as it is: {error:#}"),
            (false, Ok(())) => info!("the state is stored again"),
            _ => {}
        }
    }

    /// Whether the last call of [`Self::store`] has written all that there was.
    pub(crate) fn has_stored(&self) -> bool {
        self.directory.is_some() && self.last_write_succeeded.load(Relaxed)
    }

    /// Stores whatever is due, for ever.
    pub(crate) async fn store_periodically(self: Arc<Self>) {
        loop {
            let failing = !self.last_write_succeeded.load(Relaxed);
            sleep(if failing { RETRY_AFTER } else { POLL_INTERVAL }).await;
            let baselines = self.records.baselines.is_due();
            let is_unsaved = lock(&self.loop_positions).is_due || lock(&self.unsaved_pauses).is_some();
            if baselines || self.directory.is_some() && (failing || is_unsaved || self.is_journal_due()) {
                let state_store = self.clone();
                // A disk that hangs shows as a stuck worker.
                let _ = blocking::spawn(move || state_store.store(baselines)).await;
            }
        }
    }
}
