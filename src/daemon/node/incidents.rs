//! Keeps the journal's incidents up to date, and answers for them.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::Node;
use crate::base::clock::Moment;
use crate::base::sync::lock;
use crate::daemon::pair::labels::Labels;
use crate::measure::about::About;
use crate::measure::incident::surroundings::{HostSample, PortSample, Reading, Surroundings};
use crate::measure::journal::entry::Span;
use crate::measure::journal::history::History;
use crate::measure::journal::incidents::Watching;
use crate::measure::method::Fabric;
use crate::measure::stats::counts::Slo;

const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// What `/api/v1/incidents` gives.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeHistory {
    pub node: String,
    /// What the list of peers calls this node.
    pub member: String,
    pub control_port: u16,
    /// It differs for each process.
    pub instance: String,
    /// When it answered, in seconds since the Unix epoch.
    pub time: f64,
    /// The fabrics of its ports.
    pub fabrics: Vec<Fabric>,
    /// The pairs of ports that it probes now. Their `probe` is empty.
    pub pairs: Vec<Labels>,
    #[serde(flatten)]
    pub history: History,
}

/// How much of a node is watched, from whether each of its pairs and loops is. No loop stands in for its pairs.
fn watching(pairs: &[bool], loops: &[bool]) -> Watching {
    let is_any_judged = if pairs.is_empty() { loops } else { pairs }.contains(&true);
    match (is_any_judged && !loops.contains(&false), pairs.contains(&false)) {
        (false, _) => Watching::Nothing,
        (true, true) => Watching::Part,
        (true, false) => Watching::All,
    }
}

impl Node {
    fn sample_ports(&self, surroundings: &mut Surroundings, now: f64) {
        let running = lock(&self.running);
        for (name, port) in &running.ports {
            let loopback = running.loopback_of(name).map(|series| lock(&series).pings()).unwrap_or_default();
            let sample = PortSample { conditions: *lock(&port.local.conditions), loopback };
            let counters = lock(&port.counters);
            let reading = Reading { events: counters.events.clone(), pause_frames: counters.pause_frames };
            surroundings.add_port(name.to_string(), sample, counters.read_at.map(|time| (time, reading)), now);
        }
    }

    /// Takes the news of every pair, and gives each open incident its evidence. Ports and loops report for themselves.
    pub(super) fn review_incidents(&self) {
        let now = Moment::now();
        let (pairs, loops) = (lock(&self.running).series(), lock(&self.loops.series).clone());
        let mut pings = Slo::default();
        let mut watched = Vec::new();
        for series in &pairs {
            let mut series = lock(series);
            series.report_incidents(now);
            pings = pings.plus(series.pings());
            watched.extend(series.is_watched(now.instant));
        }
        let watched_loops = Vec::from_iter(loops.iter().filter_map(|series| lock(series).is_watched(now.instant)));
        let watching = watching(&watched, &watched_loops);
        let listed_loops = self.config().loops.iter().map(|listed| About::Loop(listed.name.clone())).collect();
        lock(&self.state_store.records.journal).listed_loops = listed_loops;

        let mut surroundings = lock(&self.surroundings);
        self.sample_ports(&mut surroundings, now.unix_seconds());
        let cpu_wait_seconds = if loops.is_empty() { None } else { self.hardware.host.cpu_wait_seconds() };
        surroundings.add_host(HostSample { pings, cpu_wait_seconds }, now.unix_seconds());
        let unread = lock(&self.state_store.records.journal).review(watching, &surroundings, now.unix_seconds());
        for (_, port) in lock(&self.running).ports.iter().filter(|(name, _)| unread.contains(&name.to_string())) {
            port.counters_wanted.notify_one();
        }
    }

    pub(super) async fn review_incidents_periodically(self: Arc<Self>) {
        loop {
            sleep(REVIEW_INTERVAL).await;
            self.review_incidents();
        }
    }

    /// What its journal has of a span. It blocks.
    pub fn history(&self, span: Span) -> NodeHistory {
        let (series, loops, now) = (lock(&self.running).series(), lock(&self.loops.series).clone(), Moment::now());
        let of_pairs = series.iter().filter_map(|series| lock(series).in_doubt_since(now.unix_seconds()));
        let in_doubt =
            of_pairs.chain(loops.iter().filter_map(|series| lock(series).in_doubt_since(now))).reduce(f64::min);
        let mut history = self.state_store.history(span);
        in_doubt.into_iter().for_each(|time| history.doubt_after(time));
        let mut pairs = Vec::from_iter(series.iter().filter_map(|series| lock(series).ends()));
        pairs.sort();
        pairs.dedup();
        let ports = lock(&self.running).port_snapshots();
        let member = self.membership.borrow().name.clone();
        NodeHistory {
            node: self.identity.node.clone(),
            member,
            control_port: self.address.port(),
            instance: format!("{:016x}", self.identity.instance),
            time: Moment::now().unix_seconds(),
            fabrics: ports.into_iter().filter_map(|port| Some(port.environment?.fabric)).collect(),
            pairs,
            history,
        }
    }

    /// The CSV of the cycles around an incident of a loop. It blocks.
    pub fn incident_cycles(&self, incident_id: &str) -> Option<String> {
        self.state_store.cycles(incident_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_not_watching_if_all_its_pairs_are_paused_or_a_listed_loop_loses_cycles() {
        assert_eq!([watching(&[], &[true]), watching(&[true, false], &[])], [Watching::All, Watching::Part]);
        assert_eq!(
            [watching(&[false], &[true]), watching(&[true], &[false]), watching(&[], &[])],
            [Watching::Nothing; 3]
        );
    }
}
