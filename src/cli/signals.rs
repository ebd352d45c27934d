//! The signals that a command handles.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::StreamExt;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_tokio::Signals;

/// A bit for each signal that has been asked for.
static CAUGHT: AtomicU64 = AtomicU64::new(0);

/// A stream of these signals, which no longer end the process.
pub(super) fn catch(signals: &[i32]) -> std::io::Result<Signals> {
    let stream = Signals::new(signals)?;
    CAUGHT.fetch_or(signals.iter().map(|signal| 1 << signal).sum(), Relaxed);
    Ok(stream)
}

pub(super) fn is_caught(signal: i32) -> bool {
    CAUGHT.load(Relaxed) >> signal & 1 == 1
}

/// Completes at SIGTERM or SIGINT. The signals are caught from this call on, even before the future is polled.
pub(super) fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let mut signals = catch(&[SIGTERM, SIGINT])?;
    Ok(async move {
        signals.next().await;
    })
}
