//! The signals that a command handles.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use futures_util::StreamExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook_tokio::Signals;

/// A bit for each signal that has been asked for.
static CAUGHT: AtomicU64 = AtomicU64::new(0);

/// A stream of these signals, which no longer end the process.
pub(crate) fn catch(signals: &[i32]) -> std::io::Result<Signals> {
    let stream = Signals::new(signals)?;
    CAUGHT.fetch_or(signals.iter().map(|signal| 1 << signal).sum(), Relaxed);
    Ok(stream)
}

pub(crate) fn is_caught(signal: i32) -> bool {
    CAUGHT.load(Relaxed) >> signal & 1 == 1
}

/// Those of `signals` that the process was not started to ignore, as it is by `nohup`.
pub(crate) fn not_ignored(signals: &[i32]) -> Vec<i32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signals.iter().copied().filter(|signal| mask.unwrap_or(0) >> (signal - 1) & 1 == 0).collect()
}

/// Completes at the first of `signals`. They are caught from this call on, even before the future is polled.
fn first_of(signals: &[i32]) -> std::io::Result<impl Future<Output = ()> + use<>> {
    let mut signals = catch(signals)?;
    Ok(async move {
        signals.next().await;
    })
}

/// Completes at SIGTERM or SIGINT.
pub(crate) fn termination() -> std::io::Result<impl Future<Output = ()>> {
    first_of(&[SIGTERM, SIGINT])
}

/// Like [`termination`], but also completes when the terminal goes away.
pub(crate) fn termination_or_hangup() -> std::io::Result<impl Future<Output = ()>> {
    first_of(&[vec![SIGTERM, SIGINT], not_ignored(&[SIGHUP])].concat())
}

/// Remembers a SIGTERM or a SIGINT, which a restart in place would otherwise forget.
#[derive(Default)]
pub(crate) struct StopRequest {
    has_come: Arc<AtomicBool>,
    ends_process: Arc<AtomicBool>,
}

impl StopRequest {
    pub(crate) fn watch() -> std::io::Result<Self> {
        let request = Self::default();
        for signal in [SIGTERM, SIGINT] {
            flag::register(signal, request.has_come.clone())?;
            flag::register_conditional_default(signal, request.ends_process.clone())?;
        }
        Ok(request)
    }

    /// Returns whether one has come. Any that comes later ends the process at once.
    pub(crate) fn close(self) -> bool {
        self.ends_process.store(true, SeqCst);
        self.has_come.load(SeqCst)
    }
}
