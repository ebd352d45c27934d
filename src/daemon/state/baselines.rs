//! The regression detectors of all the pairs of a node, shared between the tasks that feed them and those that read
//! them.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;
use tracing::{info, warn};

use crate::base::error::Invalid;
use crate::base::state_file;
use crate::base::sync::lock;
use crate::measure::conditions::Conditions;
use crate::measure::fields::Change;
use crate::measure::ping::outcome::Burst;
use crate::measure::regression::block::{Block, SAVED_BLOCKS, bursts, by_conditions, even_out, unix_ms};
use crate::measure::regression::detector::Detector;
use crate::measure::regression::document::{Document, MIN_BURSTS, Series};
use crate::measure::regression::identity::{Description, PairId, listed};
use crate::measure::regression::settings::Settings;
use crate::measure::regression::since::Since;
use crate::measure::regression::status::{BaselineState, BaselineStatus};

const FILE: &str = "baselines.json";
const FORMAT: u64 = 1;
/// How often the state is written if no verdict has changed.
const STORE_EVERY: Duration = Duration::from_secs(3600);
/// How many pairs are remembered after they are no longer probed.
const MAX_ABSENT_PAIRS: usize = 256;
/// How long such a pair keeps its samples, and how long its baseline.
const SAMPLES_EXPIRE_MS: u64 = 3_600_000;
const BASELINES_EXPIRE_MS: u64 = 30 * 86_400_000;

type Detectors = BTreeMap<PairId, Arc<Mutex<Detector>>>;

/// What the state file holds.
#[derive(Default, Deserialize)]
struct Stored {
    pairs: Vec<Detector>,
    #[serde(default)]
    lost: bool,
}

/// What the store shares with its trackers.
struct Shared {
    settings: Mutex<Arc<Settings>>,
    /// Whether a verdict or a baseline has changed since the state was last written.
    needs_store_now: AtomicBool,
    /// Whether a sample has been added since the state was last written.
    is_dirty: AtomicBool,
}

impl Shared {
    fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }
}

/// The baselines of a node.
pub struct BaselineStore {
    node: String,
    state_file: Option<PathBuf>,
    shared: Arc<Shared>,
    detectors: Mutex<Detectors>,
    pinned: Mutex<BTreeMap<PairId, Series>>,
    /// Held while the state file is written, so that there is one writer at a time.
    writing: Mutex<()>,
    next_store: Mutex<Instant>,
    /// Whether a file was found damaged since all pairs were last accepted. Any new pair may have been in it.
    is_lost: AtomicBool,
}

/// Feeds the detector of one pair. The pair counts as probed for as long as one of these exists.
#[derive(Clone)]
pub struct BaselineTracker {
    detector: Arc<Mutex<Detector>>,
    shared: Arc<Shared>,
}

fn is_probed(detector: &Arc<Mutex<Detector>>) -> bool {
    Arc::strong_count(detector) > 1
}

/// Forgets pairs that are long gone. Age counts from the pair that was seen last, so the time that the node was
/// switched off does not count.
fn prune(detectors: &mut Detectors) {
    let latest_ms = detectors.values().map(|detector| lock(detector).seen_ms).max().unwrap_or(0);
    let mut absent = Vec::new();
    for (id, detector) in detectors.iter().filter(|(_, detector)| !is_probed(detector)) {
        let mut detector = lock(detector);
        let age_ms = latest_ms.saturating_sub(detector.seen_ms);
        if age_ms > SAMPLES_EXPIRE_MS {
            detector.forget_samples();
            absent.push((!detector.holds_a_regression(), age_ms, id.clone()));
        }
    }
    absent.sort();
    for (rank, (_, age_ms, id)) in absent.into_iter().enumerate() {
        if rank >= MAX_ABSENT_PAIRS || age_ms > BASELINES_EXPIRE_MS {
            detectors.remove(&id);
        }
    }
}

/// The series of `node` in the pinned file.
fn read_pinned(node: &str, settings: &Settings) -> Result<BTreeMap<PairId, Series>, Invalid> {
    let Some(path) = &settings.file else { return Ok(BTreeMap::new()) };
    let mut pairs = Document::read(path).map_err(|why| Invalid(format!("baseline.file: {why}")))?.pairs;
    pairs.retain(|series| series.id.node == node);
    for series in &mut pairs {
        let mut groups =
            Vec::from_iter(by_conditions(&series.blocks).into_values().filter(|it| bursts(it) >= MIN_BURSTS));
        groups.iter_mut().for_each(|blocks| even_out(blocks, SAVED_BLOCKS));
        series.blocks = groups.concat();
    }
    pairs.retain(Series::is_enough);
    if pairs.is_empty() {
        warn!("baseline.file {} has no pair of this node with enough bursts; all pairs learn", path.display());
    }

    Ok(pairs.into_iter().map(|series| (series.id.clone(), series)).collect())
}

impl BaselineStore {
    /// Reads the state in `state_dir` and the pinned file. It blocks.
    pub fn open(node: &str, state_dir: Option<&Path>, settings: &Settings) -> Result<Arc<Self>, Invalid> {
        let state_file = state_dir.map(|directory| directory.join(FILE));
        let load = |path| state_file::load(path, FORMAT, Stored { pairs: Vec::new(), lost: true });
        let Stored { pairs: stored, lost } = state_file.as_deref().map(load).transpose()?.flatten().unwrap_or_default();
        let (needs_store_now, is_dirty) = (lost.into(), false.into());
        let baselines = Self {
            node: node.into(),
            state_file,
            shared: Arc::new(Shared { settings: Mutex::default(), needs_store_now, is_dirty }),
            detectors: Mutex::new(stored.into_iter().map(|it| (it.id.clone(), Arc::new(Mutex::new(it)))).collect()),
            pinned: Mutex::default(),
            writing: Mutex::default(),
            next_store: Mutex::new(Instant::now() + STORE_EVERY),
            is_lost: lost.into(),
        };
        baselines.reconfigure(settings).map(|()| Arc::new(baselines))
    }

    /// Takes new settings, and reads the pinned file again. It blocks. After an error nothing has changed.
    pub fn reconfigure(&self, settings: &Settings) -> Result<(), Invalid> {
        let pinned = read_pinned(&self.node, settings)?;
        let detectors = lock(&self.detectors);
        for (detector, series) in pinned.iter().filter_map(|(id, series)| detectors.get(id).zip(Some(series))) {
            self.shared.needs_store_now.fetch_or(lock(detector).pin(series), Relaxed);
        }
        (*lock(&self.pinned), *lock(&self.shared.settings)) = (pinned, Arc::new(settings.clone()));
        Ok(())
    }

    /// Says that a pair has connected, or that its environment has changed. The same id continues the same history.
    pub fn track(&self, id: PairId, description: Description) -> BaselineTracker {
        let mut detectors = lock(&self.detectors);
        let entry = detectors
            .entry(id.clone())
            .or_insert_with(|| Arc::new(Mutex::new(Detector::new(id.clone(), self.is_lost.load(Relaxed)))))
            .clone();
        let mut detector = lock(&entry);
        let was_pinned = lock(&self.pinned).get(&id).is_some_and(|series| detector.pin(series));
        self.shared.needs_store_now.fetch_or(detector.set_up(description) || was_pinned, Relaxed);
        drop(detector);
        BaselineTracker { detector: entry, shared: self.shared.clone() }
    }

    /// The stored status of a pair that has not connected since the restart.
    pub fn recall(&self, device: &str, port: &str, peer: &str, probe: &str) -> Option<BaselineStatus> {
        let (detectors, settings) = (lock(&self.detectors), self.shared.settings());
        let ends = [self.node.as_str(), device, port, peer];
        let [node, device, port, peer] = ends.map(String::from);
        let first = PairId { node, device, port, peer, ..PairId::default() };
        let to_peer = detectors.range(first..).take_while(|(id, _)| [&id.node, &id.device, &id.port, &id.peer] == ends);
        let (_, detector) =
            to_peer.filter(|(id, _)| id.probe == probe).max_by_key(|(_, detector)| lock(detector).seen_ms)?;
        Some(lock(detector).status(&settings))
    }

    /// The samples of the pairs that are probed.
    pub fn document(&self, since: Option<Since>, now: SystemTime) -> Document {
        let probed: Vec<_> = lock(&self.detectors).values().filter(|detector| is_probed(detector)).cloned().collect();
        let mut document =
            Document::new(probed.iter().map(|detector| lock(detector).series(unix_ms(now))).collect(), now);
        since.into_iter().for_each(|since| document.keep(since));
        document
    }

    /// The samples of the pairs that were probed at `until`, as they were then.
    pub fn earlier_document(&self, until: Since, now: SystemTime) -> Document {
        let (all, now_ms) = (Vec::from_iter(lock(&self.detectors).values().cloned()), unix_ms(now));
        Document::new(all.iter().filter_map(|it| lock(it).earlier_series(now_ms, until.age_at(now_ms))).collect(), now)
    }

    /// Makes the pairs of this peer and probe learn their baselines anew, and returns how many they are. `None` matches
    /// any. A loop has no peer, and its name stands for the probe.
    pub fn accept(&self, peer: Option<&str>, probe: Option<&str>) -> usize {
        let detectors = lock(&self.detectors);
        let wanted = |id: &PairId| peer.is_none_or(|it| it == id.peer) && probe.is_none_or(|it| it == id.probe);
        let count = detectors.iter().filter(|(id, _)| wanted(id)).map(|(_, detector)| lock(detector).accept()).count();
        info!(peer, probe, pairs = count, "baseline accepted");
        let was_lost = peer.or(probe).is_none() && self.is_lost.swap(false, Relaxed);
        self.shared.needs_store_now.fetch_or(count > 0 || was_lost, Relaxed);
        count
    }

    /// Whether it is time to call [`Self::store`].
    pub fn is_due(&self) -> bool {
        self.shared.needs_store_now.load(Relaxed) || Instant::now() >= *lock(&self.next_store)
    }

    /// Forgets pairs that are long gone, and writes the state if it has changed. It blocks.
    pub fn store(&self) -> anyhow::Result<()> {
        let _writing = lock(&self.writing);
        *lock(&self.next_store) = Instant::now() + STORE_EVERY;
        let has_changed = self.shared.needs_store_now.swap(false, Relaxed) | self.shared.is_dirty.swap(false, Relaxed);
        prune(&mut lock(&self.detectors));
        let Some(path) = self.state_file.as_ref().filter(|_| has_changed) else { return Ok(()) };
        // Detectors are locked one at a time, so that no task waits long. The references are weak, because a strong one
        // would make an absent pair look probed.
        let detectors: Vec<_> = lock(&self.detectors).values().map(Arc::downgrade).collect();
        let pairs = detectors.iter().filter_map(|detector| Some(serde_json::to_string(&*lock(&*detector.upgrade()?))));
        let write = |file: &mut dyn Write| {
            write!(file, "{{\"format\":{FORMAT},\"lost\":{},\"pairs\":[", self.is_lost.load(Relaxed))?;
            for (index, pair) in pairs.enumerate() {
                write!(file, "{}\n{}", if index == 0 { "" } else { "," }, pair?)?;
            }
            writeln!(file, "\n]}}")
        };
        state_file::store_in_pieces(path, write).inspect_err(|_| self.shared.needs_store_now.store(true, Relaxed))
    }
}

impl BaselineTracker {
    /// Adds a burst that ended at `time`, and in which `long_runs` runs of misses passed their limit.
    pub fn record(&self, burst: &Burst, long_runs: u64, conditions: Conditions, time: SystemTime) {
        self.add(|detector| Block {
            long_runs,
            conditions,
            ..Block::of_burst(burst, detector.cadence.has_cold_first, time)
        });
    }

    /// Adds the pings of ticks that were lost while the pair was down.
    pub fn missed(&self, pings: u64, conditions: Conditions, time: SystemTime) {
        self.add(|_| Block { conditions, ..Block::of_outage(pings, time) });
    }

    /// Adds a block that the caller has summed up.
    pub fn record_block(&self, block: Block) {
        self.add(|_| block);
    }

    fn add(&self, block: impl FnOnce(&Detector) -> Block) {
        let (settings, mut detector) = (self.shared.settings(), lock(&self.detector));
        let block = block(&detector);
        let has_changed = detector.record(block, &settings);
        self.shared.is_dirty.store(true, Relaxed);
        if has_changed {
            self.shared.needs_store_now.store(true, Relaxed);
            let (BaselineStatus { state, suspects, reason, .. }, pair) =
                (detector.status(&settings), detector.id.to_string());
            match state {
                BaselineState::Regressed => warn!(pair, reason, suspects = listed(&suspects), "pair has regressed"),
                _ => info!(pair, "pair is at its baseline"),
            }
        }
    }

    /// If it has regressed, what has changed since its baseline.
    pub fn regression(&self) -> Option<Vec<Change>> {
        let may_have_regressed = lock(&self.detector).holds_a_regression();
        let status = may_have_regressed.then(|| self.status())?;
        (status.state == BaselineState::Regressed).then_some(status.suspects)
    }

    pub fn status(&self) -> BaselineStatus {
        let settings = self.shared.settings();
        lock(&self.detector).status(&settings)
    }
}
