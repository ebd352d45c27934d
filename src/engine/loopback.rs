//! Both ends of a path in one process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gpu::launcher::Booking;
use super::link::{Link, LinkSettings, ReadLink};
use super::port_engine::{PortEngine, Reservation};
use crate::base::error::{ErrorKind, Fault, Result};
use crate::measure::ping::judge::judge;
use crate::measure::ping::outcome::Burst;
use crate::measure::ping::plan::Role;
use crate::measure::ping::spec::Spec;
use crate::measure::ping::trace::{Report, Trace};
use crate::rdma::route::{Path, agree};

/// How long both ends have to join one launch.
const LEAD: Duration = Duration::from_millis(5);

/// Two connected links.
pub struct Loopback {
    port_engines: [Arc<PortEngine>; 2],
    links: Option<(Link, Link)>,
    spec: Spec,
    /// How long before a burst both ends are told of it.
    pub(super) lead: Duration,
    /// The first sequence number of the next burst.
    pub next_seq: u64,
}

/// One burst, as each end saw it and as judged.
pub struct Exchange {
    /// The initiator's trace.
    pub own: Trace,
    /// The responder's report.
    pub peer: Report,
    pub burst: Burst,
}

fn links_have_failed() -> Fault {
    ErrorKind::Other.because("the links have failed")
}

impl Loopback {
    /// Connects an initiator on the first port engine to a responder on the second, and proves the path.
    pub fn connect(port_engines: [Arc<PortEngine>; 2], spec: Spec, path: Path) -> Result<Self> {
        let ports = [port_engines[0].nic.describe()?, port_engines[1].nic.describe()?];
        let routes = agree(&ports[0], &ports[1], &path)?;
        let open = |end: usize, role| {
            let settings = LinkSettings::new(&port_engines[end], &ports[end], spec, role, routes[end], path);
            Link::open(port_engines[end].clone(), settings)
        };
        let (mut initiator, mut responder) = (open(0, Role::Initiator)?, open(1, Role::Responder)?);
        initiator.connect(&responder.endpoint())?;
        responder.connect(&initiator.endpoint())?;
        initiator.verify_path()?;
        Ok(Self { port_engines, links: Some((initiator, responder)), spec, lead: LEAD, next_seq: 1 })
    }

    /// Hands both ends over to the background probe.
    pub fn into_read_link(self) -> Result<ReadLink> {
        let (initiator, responder) = self.links.ok_or_else(links_have_failed)?;
        let mut link = initiator.into_read_link()?;
        link.responder = Some(responder);
        Ok(link)
    }

    /// Whether the messages in both landing buffers are as they were sent. It takes two answered pings to fill all
    /// slots.
    pub(super) fn messages_are_intact(&mut self) -> Result<bool> {
        let (initiator, responder) = self.links.as_mut().ok_or_else(links_have_failed)?;
        Ok(initiator.messages_are_intact()? && (!self.spec.op.is_ping_pong() || responder.messages_are_intact()?))
    }

    /// Runs one burst, outside any budget.
    pub fn exchange(&mut self) -> Result<Exchange> {
        let (initiator, responder) = self.links.take().ok_or_else(links_have_failed)?;
        let (seq, start) = (self.next_seq, Instant::now() + self.lead);
        self.next_seq += self.spec.seq_stride();
        let [own_reservation, peer_reservation] = self.port_engines.each_ref().map(|port_engine| {
            let booking = Booking { start, limit: port_engine.limits(&self.spec).1, interval: None };
            port_engine
                .kernel
                .as_ref()
                .and_then(|kernel| kernel.launcher.book(booking))
                .map_or(Reservation::Thread(start), Reservation::Launch)
        });
        let (count, replies) = (self.spec.burst, self.spec.op.is_ping_pong());
        let (own, peer) = std::thread::scope(|scope| {
            let peer = scope.spawn(|| {
                if replies { responder.run(seq, count, peer_reservation) } else { Ok((responder, Trace::default())) }
            });
            (initiator.run(seq, count, own_reservation), peer.join())
        });
        let (initiator, own) = own?;
        let (responder, peer) = peer.map_err(|_| ErrorKind::Other.because("the responder's thread has died"))??;
        let peer = Report::from(peer);
        let burst = judge(&initiator.plan(), &own, Some(&peer));
        self.links = Some((initiator, responder));
        Ok(Exchange { own, peer, burst })
    }
}
