//! Keeps device work, teardown included, off the thread that serves /metrics.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::link::{Endpoint, Link, Terms};
use crate::engine::rig::{Rig, Turn};
use crate::fault::{ErrorKind, Result};
use crate::nic::ordering::NicOrdering;
use crate::ping::plan::Plan;
use crate::ping::spec::MAX_RUN;
use crate::ping::trace::Trace;

/// Longer than any burst and its drain.
const DEVICE_PATIENCE: Duration = MAX_RUN.saturating_mul(4);

/// Runs `work` on a thread that may block. If a driver never returns, that thread keeps what
/// it holds, and the caller goes on without it.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    match tokio::time::timeout(DEVICE_PATIENCE, tokio::task::spawn_blocking(move || span.in_scope(work))).await {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Err(ErrorKind::Other.because(format!("a worker died: {panic}"))),
        Err(_) => {
            Err(ErrorKind::Stalled.because(format!("a driver has not returned in {DEVICE_PATIENCE:?}; see dmesg")))
        }
    }
}

/// A link, for use from a task.
pub(super) struct Held {
    link: Option<Link>,
    /// The port's own rig, where the link has one made from it. A pause waits for its last holder.
    pub(super) origin: Option<Arc<Rig>>,
    pub(super) endpoint: Endpoint,
    pub(super) plan: Plan,
}

impl Held {
    pub(super) async fn open(rig: Arc<Rig>, terms: Terms) -> Result<Self> {
        let link = blocking(move || Link::open(rig, terms)).await?;
        Ok(Self { endpoint: link.endpoint(), plan: link.plan(), link: Some(link), origin: None })
    }

    async fn with<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(Link) -> Result<(Link, T)> + Send + 'static,
    ) -> Result<T> {
        let link = self.link.take().ok_or_else(|| ErrorKind::Other.because("the link has failed"))?;
        let (link, value) = blocking(move || work(link)).await?;
        self.link = Some(link);
        Ok(value)
    }

    pub(super) async fn connect(&mut self, peer: Endpoint) -> Result<NicOrdering> {
        self.with(move |mut link| link.connect(&peer).map(|ordering| (link, ordering))).await
    }

    pub(super) async fn knock(&mut self) -> Result<()> {
        self.with(|mut link| link.knock().map(|()| (link, ()))).await
    }

    pub(super) async fn run(&mut self, first_seq: u64, count: u32, turn: Turn) -> Result<Trace> {
        self.with(move |link| link.run(first_seq, count, turn)).await
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let (Some(link), Ok(runtime)) = (self.link.take(), tokio::runtime::Handle::try_current()) {
            let origin = self.origin.take();
            runtime.spawn_blocking(move || drop((link, origin)));
        }
    }
}
