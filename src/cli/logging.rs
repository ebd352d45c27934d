//! The log on stderr.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, OnceLock};

use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

use crate::base::sync::lock;

const MAX_QUEUED_LINES: usize = 4096;

struct Background {
    writer: NonBlocking,
    reported_lost: usize,
    _thread: WorkerGuard,
}

static FORMAT: OnceLock<Format> = OnceLock::new();
static BACKGROUND: Mutex<Option<Background>> = Mutex::new(None);

fn writer() -> Box<dyn Write> {
    match &*lock(&BACKGROUND) {
        Some(background) => Box::new(background.writer.clone()),
        None => Box::new(stderr()),
    }
}

/// From now on a thread writes the log, so that a reader who stops cannot stop the daemon.
pub(super) fn write_in_background() {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES).thread_name("log");
    let (writer, _thread) = builder.finish(stderr());
    *lock(&BACKGROUND) = Some(Background { writer, reported_lost: 0, _thread });
}

/// Logs how many lines have found the queue full since the last call.
pub(super) fn report_lost_lines() {
    let newly_lost = lock(&BACKGROUND).as_mut().map_or(0, |background| {
        let lost = background.writer.error_counter().dropped_lines();
        lost - std::mem::replace(&mut background.reported_lost, lost)
    });
    if newly_lost > 0 {
        tracing::warn!(
            "nobody read stderr, so the log has lost {}",
            crate::base::text::plural(newly_lost as u64, "line")
        );
    }
}

/// Gives the thread about a second to write what is queued, and ends it.
pub(super) fn flush() {
    let background = lock(&BACKGROUND).take();
    drop(background);
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    /// For people.
    Text,
    /// One object on each line.
    Json,
}

/// Logs at `level`, unless RUST_LOG sets another.
pub(super) fn start(format: Format, level: &str) {
    FORMAT.get_or_init(|| format);
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        Format::Text => log.with_ansi(stderr().is_terminal()).init(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// Reports the error that ended a command.
pub(super) fn fatal(error: &impl Display) {
    match FORMAT.get().unwrap_or(&Format::Text) {
        // With stderr closed there is nobody to tell.
        Format::Text => drop(writer().write_all(format!("error: {error:#}\n").as_bytes())),
        Format::Json => tracing::error!("{error:#}"),
    }
}
