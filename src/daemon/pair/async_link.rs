//! A link whose work, teardown included, is done off the thread that serves /metrics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::blocking::{self, blocking};
use crate::base::error::{ErrorKind, Result};
use crate::engine::link::{Endpoint, Link, LinkSettings};
use crate::engine::port_engine::{PortEngine, Reservation};
use crate::measure::ping::plan::Plan;
use crate::measure::ping::trace::Trace;
use crate::rdma::ordering::NicOrdering;

/// Asking a NIC about its ordering takes firmware commands.
const ORDERING_REFRESH: Duration = Duration::from_secs(300);

/// A link, for use from a task.
pub(super) struct AsyncLink {
    link: Option<Link>,
    /// The port's own engine, if the link runs on a copy of it. It is held because a pause waits for its last holder.
    pub(super) origin: Option<Arc<PortEngine>>,
    pub(super) endpoint: Endpoint,
    pub(super) plan: Plan,
    /// What the NIC last said of its ordering, once the link is connected.
    pub(super) ordering: NicOrdering,
    ordering_read_at: Instant,
}

impl AsyncLink {
    pub(super) async fn open(port_engine: Arc<PortEngine>, settings: LinkSettings) -> Result<Self> {
        let link = blocking(move || Link::open(port_engine, settings)).await?;
        Ok(Self {
            endpoint: link.endpoint(),
            plan: link.plan(),
            link: Some(link),
            origin: None,
            ordering: NicOrdering::default(),
            ordering_read_at: Instant::now(),
        })
    }

    pub(super) fn take(&mut self) -> Result<Link> {
        self.link.take().ok_or_else(|| ErrorKind::Other.because("the link has failed"))
    }

    async fn run_blocking<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(Link) -> Result<(Link, T)> + Send + 'static,
    ) -> Result<T> {
        let link = self.take()?;
        let (link, value) = blocking(move || work(link)).await?;
        self.link = Some(link);
        Ok(value)
    }

    pub(super) async fn connect(&mut self, peer: Endpoint) -> Result<()> {
        self.ordering = self.run_blocking(move |mut link| link.connect(&peer).map(|ordering| (link, ordering))).await?;
        Ok(())
    }

    /// Asks the NIC about its ordering again, if that is due and the link has not been handed over.
    pub(super) async fn refresh_ordering(&mut self) -> Result<()> {
        if self.link.is_some() && self.ordering_read_at.elapsed() >= ORDERING_REFRESH {
            self.ordering_read_at = Instant::now();
            self.ordering = self.run_blocking(|mut link| Ok(link.ordering()).map(|ordering| (link, ordering))).await?;
        }
        Ok(())
    }

    pub(super) async fn verify_path(&mut self) -> Result<()> {
        self.run_blocking(|mut link| link.verify_path().map(|()| (link, ()))).await
    }

    pub(super) async fn run(&mut self, first_seq: u64, count: u32, reservation: Reservation) -> Result<Trace> {
        self.run_blocking(move |link| link.run(first_seq, count, reservation)).await
    }
}

impl Drop for AsyncLink {
    fn drop(&mut self) {
        if let (Some(link), Ok(_)) = (self.link.take(), tokio::runtime::Handle::try_current()) {
            let origin = self.origin.take();
            drop(blocking::spawn(move || drop((link, origin))));
        }
    }
}
