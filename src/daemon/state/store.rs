//! Keeps a node's baselines, environments, pauses and positions in loops' rings in `state_dir`.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use tokio::time::sleep;
use tracing::{error, info};

use super::baselines::BaselineStore;
use super::loop_positions::{self, LoopPositions};
use super::pauses::Pauses;
use crate::base::error::Invalid;
use crate::base::sync::lock;
use crate::base::{blocking, state_file};
use crate::config::Config;
use crate::measure::journal::{Journal, KnownEnvironments};

const FILE: &str = "environment.json";
const FORMAT: u64 = 1;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);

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
    /// The pauses in force, if they have not been written yet.
    pub(crate) unsaved_pauses: Mutex<Option<Pauses>>,
    pub(crate) loop_positions: Mutex<LoopPositions>,
    pub(crate) last_write_succeeded: AtomicBool,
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
        let journal = Arc::new(Mutex::new(Journal::new(known.unwrap_or_default())));
        let baselines = BaselineStore::open(&config.node, directory.as_deref(), &config.baseline)?;
        let records = NodeRecords { node: config.node.clone(), journal, baselines };
        // Pauses that came through a restart in place, or were shortened as they were read, differ from their file.
        let unsaved_pauses = Mutex::new(Some(pauses.clone()).filter(|_| !pauses.is_stored_in(directory.as_deref())));
        let loop_positions = Mutex::new(directory.as_deref().map(LoopPositions::load).transpose()?.unwrap_or_default());
        Ok(Self {
            records,
            directory,
            directory_lock,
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
        let unsaved = lock(&self.records.journal).take_unsaved();
        let environments = unsaved.map_or(Ok(()), |known| {
            let text = serde_json::json!(Stored { format: FORMAT, known }).to_string();
            state_file::store(&directory.join(FILE), &text).inspect_err(|_| lock(&self.records.journal).still_unsaved())
        });
        let positions = self.write_loop_positions(directory);
        environments.and(positions).and(if baselines { self.records.baselines.store() } else { Ok(()) })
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
            let is_unsaved = lock(&self.loop_positions).is_due
                || lock(&self.records.journal).is_unsaved()
                || lock(&self.unsaved_pauses).is_some();
            if baselines || self.directory.is_some() && (failing || is_unsaved) {
                let state_store = self.clone();
                // A disk that hangs shows as a stuck worker.
                let _ = blocking::spawn(move || state_store.store(baselines)).await;
            }
        }
    }
}
