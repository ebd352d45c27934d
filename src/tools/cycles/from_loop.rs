//! Reads the cycles of a running loop from its ring, as the daemon does. No daemon is needed.

use std::time::{Duration, Instant};

use super::report::{Cycles, Report, Request};
use crate::base::clock::Moment;
use crate::config::Config;
use crate::daemon::loops::ring_files::{self, RingFile};
use crate::daemon::loops::settings::LoopSettings;
use crate::daemon::loops::tail::{CycleSink, NewCycles, RingTail};
use crate::export::report::provenance::exact_date;
use crate::measure::loops::layout::check_name;
use crate::measure::loops::reader::Start;
use crate::measure::ping::outcome::Unsent;
use crate::tools::acceptance::measured::Axis;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

struct Watch {
    cycles: Cycles,
    /// When a cycle was last found.
    last_found: Option<Instant>,
    lost: u64,
    damage: Option<String>,
}

impl CycleSink for Watch {
    fn set_damage(&mut self, damage: Option<String>) {
        self.damage = damage;
    }

    fn record(&mut self, new: NewCycles, now: Moment) {
        self.lost += new.lost.all();
        self.cycles.recorder.add_unseen(new.lost.all(), now);
        self.cycles.recorder.add_unsent(
            Unsent::Overrun,
            new.judged.skipped_before.into(),
            new.judged.skipped_time,
            now,
        );
        self.cycles.add(&new.judged.burst, new.time_of);
        if !new.judged.burst.pings.is_empty() {
            self.last_found = Some(now.instant);
        }
    }
}

fn open(config: &Config, name: &str) -> Result<RingFile, String> {
    check_name(name).map_err(|rule| format!("{rule}; for a file, leave out --duration"))?;
    let absent = || {
        let others = Vec::from_iter(ring_files::list(&config.loop_dir).0).join(", ");
        let others = if others.is_empty() { "no loop has".into() } else { format!("these have: {others}") };
        format!(
            "it has no ring in {}, where {others}; start its program, or set RDMAPULSE_LOOP_DIR",
            config.loop_dir.display()
        )
    };
    RingFile::open(&config.loop_dir, name).ok_or_else(absent)?
}

/// Watches the loop `name` for `length`, or until `stop`. It takes the loop's own deadline unless one is asked for.
pub async fn report(
    config: &Config,
    name: &str,
    length: Duration,
    mut request: Request,
    stop: impl Future<Output = ()>,
) -> Result<Report, String> {
    let file = open(config, name)?;
    let mut settings = LoopSettings::new(config, name, Some(&file.header));
    settings.deadline = *request.deadline.get_or_insert(settings.deadline);
    let mut tail = RingTail::new(file, &settings, Start::NEXT, Moment::now())?;
    let cycles = Cycles::new(request, settings.period, Axis::UnixSeconds);
    let mut watch = Watch { cycles, last_found: None, lost: 0, damage: None };

    let began = Instant::now();
    let mut stop = std::pin::pin!(stop);
    let mut error = None;
    // A stall at the end counts only once its cycle is recorded, so the run ends with a cycle.
    while watch.last_found.is_none_or(|found| found.duration_since(began) < length) && error.is_none() {
        if tokio::time::timeout(POLL_INTERVAL, &mut stop).await.is_ok() {
            error = Some("interrupted by a signal".into());
        }
        let now = Moment::now();
        tail.look(&mut watch, now);
        while tail.advance(&mut watch, now) {}
        error = error.or(watch.damage.take().map(|damage| format!("its ring cannot be read: {damage}")));
        if began.elapsed() > length && watch.last_found.unwrap_or(began).elapsed() > settings.stopped_after {
            error = error.or(watch
                .cycles
                .last_time()
                .map(|time| format!("the loop has recorded nothing since {}", exact_date(time))));
            break;
        }
    }
    let mut report = watch.cycles.finish(format!("loop {name}"));
    if watch.lost > 0 {
        report.warnings.push(format!(
            "{} could not be judged. Such a cycle was overwritten before it was read, or ended before it began",
            crate::base::text::plural(watch.lost, "cycle")
        ));
    }
    if let Some(why) = error {
        report.break_off(why);
    }
    Ok(report)
}
