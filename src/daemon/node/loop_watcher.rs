//! The thread that finds loops and reads their rings. Its work is bounded, whatever the folder holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::warn;

use super::Node;
use crate::base::clock::{Moment, nanos};
use crate::base::runtime;
use crate::base::sync::lock;
use crate::config::Config;
use crate::daemon::loops::claims::GpuClaim;
use crate::daemon::loops::folder_watch::FolderWatch;
use crate::daemon::loops::ring_files::{self, RingFile};
use crate::daemon::loops::series::LoopSeries;
use crate::daemon::loops::settings::LoopSettings;
use crate::daemon::loops::snapshot::RefusedLoop;
use crate::daemon::loops::tail::{CycleSink, RingTail};
use crate::daemon::state::loop_positions::Positions;
use crate::host::gpus::uuid_text;
use crate::measure::fields::Fields;
use crate::measure::loops::layout::Header;
use crate::measure::loops::reader::Start;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SCAN_INTERVAL: Duration = Duration::from_millis(500);
/// After a new ring, the thread rests for this many times as long as it worked. A flood of files then costs little.
const REST_PER_WORK: u32 = 20;
const ENVIRONMENT_INTERVAL: Duration = Duration::from_secs(10);
/// One poll reads about this many batches from all rings together, which is two million cycles a second.
const MAX_BATCHES: usize = 50;
/// A loop that has neither a file nor new cycles for this long gives up its GPU. If it is unlisted, it is forgotten.
const GONE_AFTER: Duration = Duration::from_secs(1);
/// A listed loop's deleted file is closed after this long, which frees its memory.
const CLOSE_AFTER: Duration = Duration::from_secs(60);
/// So that changing names cannot make series without bound, each place under `limits.loops` takes only so many in an hour.
const NAMES_AN_HOUR: usize = 16;
const HOUR: Duration = Duration::from_secs(3600);
/// A daemon that is killed leaves positions of this age at most. After a miss they are stored at once.
const STORE_INTERVAL: Duration = Duration::from_secs(10);
const MAX_REFUSED_LISTED: usize = 32;

struct WatchedLoop {
    series: Arc<Mutex<LoopSeries>>,
    /// It stays open if its file is removed, since the program may still be writing.
    tail: Option<RingTail>,
    /// The last valid header.
    header: Option<Header>,
    /// When it last had a file, or was running.
    seen: Instant,
    /// When its environment is to be read again. It is `None` if that is due now.
    environment_due: Option<Instant>,
}

struct Watcher {
    node: Arc<Node>,
    since: Moment,
    loops: BTreeMap<String, WatchedLoop>,
    /// Rings of this process, which are in no folder.
    own_rings: BTreeMap<String, File>,
    /// When each unlisted loop of the last hour was last watched.
    recent_names: BTreeMap<String, Instant>,
    warned: Option<Instant>,
    /// Where the last daemon stopped reading.
    inherited: Positions,
    /// The misses of all loops when their positions were last due to be stored, and when they are due in any case.
    misses_stored: u64,
    next_store: Instant,
}

impl Node {
    /// Reads the loops of `loop_dir` and `own_rings` until the node shuts down.
    pub fn watch_loops(self: &Arc<Self>, own_rings: BTreeMap<String, File>) {
        let now = Moment::now();
        let watcher = Watcher {
            node: self.clone(),
            since: now,
            inherited: lock(&self.state_store.loop_positions).latest.clone(),
            loops: BTreeMap::new(),
            own_rings,
            recent_names: BTreeMap::new(),
            warned: None,
            misses_stored: 0,
            next_store: now.instant,
        };
        runtime::current().spawn_blocking(Box::new(|| watcher.run()));
    }
}

impl WatchedLoop {
    /// Reads what is left in its ring, as far as one poll may.
    fn drain(&mut self, now: Moment) {
        if let Some(mut tail) = self.tail.take() {
            tail.look(&mut *lock(&self.series), now);
            (0..MAX_BATCHES).take_while(|_| tail.advance(&mut *lock(&self.series), now)).for_each(drop);
        }
    }
}

impl Watcher {
    fn run(mut self) {
        let folder = FolderWatch::new();
        let mut scan_due = Instant::now();
        let mut has_new_ring = false;
        while !self.node.stop.is_cancelled() {
            let began = Instant::now();
            if has_new_ring || began >= scan_due {
                let config = self.node.config();
                folder.watch(&config.loop_dir);
                self.scan(&config, Moment::now());
                scan_due = Instant::now() + SCAN_INTERVAL;
            }
            self.poll(Moment::now());
            if has_new_ring {
                std::thread::sleep((REST_PER_WORK * began.elapsed()).min(POLL_INTERVAL));
            }
            let has_rings = self.loops.values().any(|it| it.tail.is_some());
            has_new_ring = folder.wait(if has_rings { POLL_INTERVAL } else { SCAN_INTERVAL });
        }
    }

    /// The rings take turns, so that a fast one cannot starve the others.
    fn poll(&mut self, now: Moment) {
        let mut busy: Vec<_> = self.loops.values_mut().filter_map(|it| Some((it.tail.as_mut()?, &it.series))).collect();
        busy.iter_mut().for_each(|(tail, series)| tail.look(&mut *lock(series), now));
        let mut batches = 0;
        while batches < MAX_BATCHES && !busy.is_empty() {
            busy.retain_mut(|(tail, series)| tail.advance(&mut *lock(series), now));
            batches += busy.len();
        }
        for watched in self.loops.values() {
            lock(&watched.series).tick(now);
        }
        self.publish_positions(now.instant);
    }

    fn publish_positions(&mut self, now: Instant) {
        let misses = self.loops.values().map(|watched| lock(&watched.series).misses()).sum();
        let in_folder = self.loops.iter().filter(|(name, _)| !self.own_rings.contains_key(*name));
        let latest = in_folder.filter_map(|(name, watched)| Some((name.clone(), watched.tail.as_ref()?.position())));
        let mut positions = lock(&self.node.state_store.loop_positions);
        positions.latest = latest.collect();
        if positions.latest != positions.stored && (misses != self.misses_stored || now >= self.next_store) {
            positions.is_due = true;
            self.misses_stored = misses;
            self.next_store = now + STORE_INTERVAL;
        }
    }

    /// Where to begin in a ring that this daemon has not read yet.
    fn start_in(&self, name: &str, header: &Header, window: Duration) -> Start {
        if let Some(position) = self.inherited.get(name).filter(|position| position.opened_ns == header.opened_ns) {
            return Start::At(position.next);
        }
        let Some(age_ns) = (self.since.wall_ns as u64).checked_sub(header.opened_ns) else { return Start::At(0) };
        // A program that has recorded fewer cycles than this ended before the window began.
        let before_window_ns = age_ns.saturating_sub(nanos(window));
        Start::Backlog { at_least: header.period.map_or(0, |period| before_window_ns / nanos(period)) }
    }

    fn open(&self, config: &Config, name: &str) -> Option<Result<RingFile, String>> {
        match self.own_rings.get(name) {
            Some(file) => Some(file.try_clone().map_err(|error| error.to_string()).and_then(RingFile::new)),
            None => RingFile::open(&config.loop_dir, name),
        }
    }

    /// Why the unlisted loop `name` gets no series, if it gets none.
    fn admit(&self, config: &Config, name: &str) -> Result<(), String> {
        let limit = usize::from(config.limits.loops);
        let is_unlisted = |name: &&String| config.loops.iter().all(|it| it.name != **name);
        let cause = if self.loops.keys().filter(is_unlisted).count() >= limit {
            format!("it is over limits.loops, {limit}")
        } else if self.recent_names.len() >= NAMES_AN_HOUR * limit && !self.recent_names.contains_key(name) {
            format!("{NAMES_AN_HOUR} times limits.loops names have been used within an hour")
        } else {
            return Ok(());
        };
        Err(format!(
            "{cause}, so the daemon does not keep off its GPU either; list it in [[loops]], or raise that limit"
        ))
    }

    /// Brings the loops in line with the folder and the config.
    fn scan(&mut self, config: &Config, now: Moment) {
        let (mut names, problem) = ring_files::list(&config.loop_dir);
        let folder = config.loop_dir.display().to_string();
        let mut refused = Vec::from_iter(problem.map(|cause| RefusedLoop { name: folder, cause }));
        let listed: BTreeSet<_> = config.loops.iter().map(|it| it.name.clone()).collect();
        names.extend(listed.iter().chain(self.loops.keys()).chain(self.own_rings.keys()).cloned());

        self.recent_names.retain(|_, seen| now.instant < *seen + HOUR);
        for name in names {
            match self.open(config, &name) {
                file if listed.contains(&name) || self.loops.contains_key(&name) => {
                    self.follow(config, &name, file, now)
                }
                Some(file) => match file.and_then(|file| self.admit(config, &name).map(|()| file)) {
                    Ok(file) => self.follow(config, &name, Some(Ok(file)), now),
                    Err(cause) => refused.push(RefusedLoop { name, cause }),
                },
                None => {}
            }
        }
        let is_there = |it: &WatchedLoop| now.instant < it.seen + GONE_AFTER;
        self.loops.retain(|name, it| listed.contains(name) || is_there(it));
        let unlisted = self.loops.keys().filter(|name| !listed.contains(*name));
        self.recent_names.extend(unlisted.map(|name| (name.clone(), now.instant)));
        let present = self.loops.iter().filter(|(_, it)| is_there(it));
        let claims = present.filter_map(|(name, it)| GpuClaim::of(name, it.header.as_ref()?)).collect();
        refused.truncate(MAX_REFUSED_LISTED);
        self.publish(claims, refused, now.instant);
    }

    fn publish(&mut self, claims: Vec<GpuClaim>, refused: Vec<RefusedLoop>, now: Instant) {
        let registry = &self.node.loops;
        registry.claims.send_if_modified(|old| std::mem::replace(old, claims) != *old);
        *lock(&registry.series) = self.loops.values().map(|it| it.series.clone()).collect();
        let old = std::mem::replace(&mut *lock(&registry.refused), refused.clone());
        let may_warn = self.warned.is_none_or(|at| now > at + ENVIRONMENT_INTERVAL);
        for RefusedLoop { name, cause } in refused.iter().filter(|it| may_warn && !old.contains(it)) {
            warn!(name, "a loop is not read: {cause}");
            self.warned = Some(now);
        }
    }

    /// Keeps the loop `name` on the ring that it has now, under the settings that it has now.
    fn follow(&mut self, config: &Config, name: &str, file: Option<Result<RingFile, String>>, now: Moment) {
        let first_start =
            file.iter().flatten().next().map(|file| self.start_in(name, &file.header, config.metrics.window));
        let new_series = |settings| LoopSeries::new(name, settings, self.node.state_store.records.clone());
        let it = self.loops.entry(name.into()).or_insert_with(|| WatchedLoop {
            series: Arc::new(Mutex::new(new_series(LoopSettings::new(config, name, None)))),
            tail: None,
            header: None,
            seen: now.instant,
            environment_due: None,
        });
        if file.is_some() || lock(&it.series).is_running(now.instant) {
            it.seen = now.instant;
        } else if now.instant > it.seen + CLOSE_AFTER {
            it.tail = None;
        }
        // A ring that has been read before continues at its end, or its cycles would be counted twice.
        let mut next = match file {
            Some(Ok(file)) if it.tail.as_ref().is_some_and(|tail| tail.file.is_same_as(&file)) => None,
            Some(Ok(file)) => {
                it.drain(now);
                lock(&it.series).restarted();
                let was_read = it.header.replace(file.header) == Some(file.header);
                it.environment_due = None;
                Some((file, first_start.filter(|_| !was_read).unwrap_or(Start::NEXT)))
            }
            Some(Err(damage)) => {
                it.tail = None;
                lock(&it.series).set_damage(Some(damage));
                None
            }
            None => None,
        };
        let settings = LoopSettings::new(config, name, it.header.as_ref());
        if lock(&it.series).settings != settings {
            *lock(&it.series) = new_series(settings.clone());
            next = next.or(it.tail.take().map(|tail| (tail.file, Start::NEXT)));
            it.environment_due = None;
        }
        if let Some((file, start)) = next {
            let tail = RingTail::new(file, &settings, start, now);
            lock(&it.series).set_damage(tail.as_ref().err().cloned());
            it.tail = tail.ok();
        }
        if it.environment_due.is_none_or(|due| now.instant >= due) {
            it.environment_due = Some(now.instant + ENVIRONMENT_INTERVAL);
            let fields = environment(&self.node, it.header.as_ref());
            lock(&it.series).set_environment(fields);
        }
    }
}

/// What a loop runs on. None of it is text of the loop's own choosing, and no driver is asked.
fn environment(node: &Node, header: Option<&Header>) -> Fields {
    let (host, ports) = (&node.hardware.host, lock(&node.running).port_snapshots());
    let firmware: BTreeSet<_> = ports.into_iter().filter_map(|port| port.environment?.nic.firmware).collect();
    let index_of = |uuid: String| {
        let mut known = node.hardware.gpus.last_listed().into_iter().chain(host.gpus_in_files());
        known.find(|gpu| gpu.uuid == uuid).map_or("unknown".into(), |gpu| gpu.index.to_string())
    };
    let fields = [
        ("gpu", header.map(|it| it.gpu_uuid.map(uuid_text).map_or("none".into(), index_of))),
        ("mps", header.map(|it| it.mps_control.is_some().to_string())),
        ("driver", host.nvidia_driver().version),
        ("kernel", host.kernel_release()),
        ("firmware", (!firmware.is_empty()).then(|| Vec::from_iter(firmware).join(", "))),
    ];
    fields.into_iter().filter_map(|(name, text)| Some((name.into(), text?))).collect()
}
