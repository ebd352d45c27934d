//! Runs a node's traces one at a time, at a bounded rate.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::base::blocking;
use crate::base::sync::lock;
use crate::measure::route::MAX_HOPS;
use crate::rdma::traceroute::{Answer, CLOSED_PORT, Flow, ROCE_PORT};

/// A node sends 50 packets a second at most. Switches answer from their CPUs.
const PACKET_GAP: Duration = Duration::from_millis(20);
/// How long each try waits. After six answers, Linux gives one a second, so each further try comes later than that.
const WAITS_MS: [u64; 3] = [1050, 1050, 500];
/// After this many switches in a row have not answered, the rest is not tried.
const MAX_SILENT: usize = 2;
/// The number of hops between two addresses is the same for all their paths, and is asked again after this long.
const LENGTH_LASTS: Duration = Duration::from_secs(60);

/// The routers that answered, in order, with `None` for one that did not. The error says why nothing is known.
pub type Answers = Result<Vec<Option<IpAddr>>, String>;
type Lengths = HashMap<(IpAddr, IpAddr), (Instant, Option<usize>)>;

#[derive(Default)]
pub struct Tracer {
    is_off: AtomicBool,
    turn: tokio::sync::Mutex<()>,
    lengths: Arc<Mutex<Lengths>>,
}

fn ask(flow: &Flow, port: u16, hops: usize) -> io::Result<Option<Answer>> {
    let try_once = |wait_ms| {
        std::thread::sleep(PACKET_GAP);
        flow.send(port, hops as u8, Duration::from_millis(wait_ms)).transpose()
    };
    WAITS_MS.into_iter().find_map(try_once).transpose()
}

/// How many routers there are, if the peer's host answers. It is found on a closed port, so that no packet to the RoCE
/// port need reach the peer's NIC, which would count it as damaged.
fn length(flow: &Flow) -> io::Result<Option<usize>> {
    let mut silent = 0;
    for routers in 0..=MAX_HOPS {
        match ask(flow, CLOSED_PORT, routers + 1)? {
            Some(Answer::Destination) => return Ok(Some(routers)),
            Some(Answer::Router(_)) => silent = 0,
            None if silent == MAX_SILENT => break,
            None => silent += 1,
        }
    }
    Ok(None)
}

fn trace(flow: &Flow, lengths: &Mutex<Lengths>) -> io::Result<Answers> {
    let (ends, mut lengths) = ((flow.source.ip(), flow.destination), lock(lengths));
    lengths.retain(|_, (at, _)| at.elapsed() < LENGTH_LASTS);
    let routers = match lengths.get(&ends) {
        Some(&(_, routers)) => routers,
        None => lengths.entry(ends).or_insert((Instant::now(), length(flow)?)).1,
    };
    let Some(routers) = routers else {
        return Ok(Err(format!(
            "the switches or the peer do not answer UDP to port {CLOSED_PORT}; let ICMP errors through"
        )));
    };
    let mut answers = vec![None; routers];
    for hop in 0..routers {
        if hop >= MAX_SILENT && answers[hop - MAX_SILENT..hop].iter().all(Option::is_none) {
            break;
        }
        if let Some(Answer::Router(address)) = ask(flow, ROCE_PORT, hop + 1)? {
            answers[hop] = Some(address);
        }
    }
    Ok(Ok(answers))
}

impl Tracer {
    pub fn set_enabled(&self, is_enabled: bool) {
        self.is_off.store(!is_enabled, Relaxed);
    }

    pub fn is_enabled(&self) -> bool {
        !self.is_off.load(Relaxed)
    }

    /// Waits for its turn, and traces the flow that `describe` gives. That may block.
    pub async fn trace(&self, describe: impl FnOnce() -> Result<Flow, String> + Send + 'static) -> Answers {
        let (_turn, lengths) = (self.turn.lock().await, self.lengths.clone());
        let work =
            move || trace(&describe()?, &lengths).map_err(|error| format!("cannot send UDP from its port: {error}"))?;
        blocking::spawn(work).await.map_err(|_| "the trace has failed; see the log")?
    }
}
