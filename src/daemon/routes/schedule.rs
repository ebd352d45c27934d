//! When one end of one path traces its direction: once the path is proven, slowly after that, and when it turns bad.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::tracer::Tracer;
use crate::base::names::PortName;
use crate::base::runtime;
use crate::engine::link::LinkSettings;
use crate::host::Host;
use crate::host::gid::Gid;
use crate::measure::method::Fabric;
use crate::measure::route::Hops;
use crate::rdma::route::source_port_of;
use crate::rdma::traceroute::Flow;

const USUAL_GAP: Duration = Duration::from_secs(600);
/// The least time between two traces of a path. It doubles for as long as the path stays bad.
const LEAST_GAP: Duration = Duration::from_secs(10);
const IS_OFF: &str = "rdma.trace_routes is off";

/// Traces one direction of a path until it is dropped.
pub struct RouteWatch {
    hops: watch::Receiver<Hops>,
    turned_bad: Arc<Notify>,
    _task: Option<AbortOnDropHandle<()>>,
}

/// This end's GID and the peer's, or why UDP would not follow the queue pair's packets.
fn traceable(LinkSettings { fabric, route, path, .. }: &LinkSettings) -> Result<(Gid, Gid), &'static str> {
    match (fabric, route.gids) {
        (Fabric::Infiniband, _) => Err("InfiniBand switches cannot be traced from a host"),
        (Fabric::Emulated, _) | (_, None) => Err("the emulated NIC crosses no switch"),
        (_, Some((own, _))) if !own.v2 || !own.rank().1 => Err("RoCE v1 and link-local addresses are not routed"),
        _ if path.flow_label == 0 => Err("a flow label of 0 leaves the source port to the driver"),
        (_, Some(gids)) => Ok(gids),
    }
}

impl RouteWatch {
    /// Call it once the path has carried a request, which shows that the peer really is at its address.
    pub fn start(tracer: Arc<Tracer>, host: Host, port: PortName, settings: &LinkSettings) -> Self {
        let (gids, path, turned_bad) = (traceable(settings), settings.path, Arc::new(Notify::new()));
        let (sender, mut hops) = watch::channel(Hops::Unknown(gids.err().unwrap_or_default().into()));
        let Ok((own, peer)) = gids else {
            hops.mark_changed();
            return Self { hops, turned_bad, _task: None };
        };
        let describe = move || {
            Ok(Flow {
                source: (own.address.to_canonical(), source_port_of(path.flow_label)).into(),
                destination: peer.address.to_canonical(),
                netdev: host.gid_netdev(&port, own.index).ok_or("sysfs names no network interface for its GID")?,
                traffic_class: path.traffic_class,
                flow_label: path.flow_label,
            })
        };
        let wake = turned_bad.clone();
        let task = runtime::spawn(async move {
            let mut gap = LEAST_GAP;
            loop {
                let answers =
                    if tracer.is_enabled() { tracer.trace(describe.clone()).await } else { Err(IS_OFF.into()) };
                let new = answers.map_or_else(Hops::Unknown, |answers| sender.borrow().after_trace(&answers));
                sender.send_if_modified(|old| std::mem::replace(old, new) != *old);
                sleep(gap).await;
                let was_bad = timeout(USUAL_GAP - gap, wake.notified()).await.is_ok();
                gap = if was_bad { (2 * gap).min(USUAL_GAP / 2) } else { LEAST_GAP };
            }
        });
        Self { hops, turned_bad, _task: Some(AbortOnDropHandle::new(task)) }
    }

    /// Asks for a trace, as soon as the rate allows.
    pub fn path_is_bad(&self) {
        self.turned_bad.notify_one();
    }

    /// The hops, if they have changed since the last call.
    pub fn take_change(&mut self) -> Option<Hops> {
        let hops = self.hops.borrow_and_update();
        hops.has_changed().then(|| hops.clone())
    }
}
