//! Reads a port's counters in the background, so that a slow file holds up nothing else.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::state::{LocalPort, PortState};
use crate::base::blocking;
use crate::base::clock::Moment;
use crate::base::sync::lock;
use crate::config::Config;
use crate::host::counters::{Counters, Readings, bits_carried};

/// The port's traffic since an earlier reading, as a share of its link's rate.
fn load_since((before, read_at): &(Readings, Instant), now: &Readings, port: &LocalPort) -> Option<f64> {
    let gbps: f64 = port.environment.borrow().get("link_rate_gbps")?.parse().ok()?;
    Some(bits_carried(before, now)? / read_at.elapsed().as_secs_f64() / (1e9 * gbps)).filter(|load| load.is_finite())
}

/// Runs for as long as the port does. A paused port's driver is left alone. `wanted` brings a reading forward.
pub(crate) async fn read_periodically(
    mut port: LocalPort,
    config: watch::Receiver<Arc<Config>>,
    into: Arc<Mutex<Counters>>,
    wanted: Arc<Notify>,
) {
    let mut last = (Readings::new(), Instant::now());
    loop {
        if matches!(*port.state.borrow_and_update(), PortState::Ready(_) | PortState::Failed(_)) {
            let nic = port.nic.clone();
            if let Ok(readings) = blocking::spawn(move || nic.counters()).await {
                lock(&into).update(&readings);
                lock(&into).read_at = Some(Moment::now().unix_seconds());
                // A reading may have been brought forward, and a brief span would say little.
                if last.1.elapsed() >= config.borrow().rdma.refresh / 2 || last.0.is_empty() {
                    lock(&port.conditions).load = load_since(&last, &readings, &port);
                    last = (readings, Instant::now());
                }
            }
        }
        let refresh = config.borrow().rdma.refresh;
        tokio::select! {
            biased;
            changed = timeout(refresh, port.state.changed()) => {
                if let Ok(Err(_)) = changed {
                    return;
                }
            }
            () = wanted.notified() => {}
        }
    }
}
