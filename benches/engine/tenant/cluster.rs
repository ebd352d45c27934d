//! A node on the GPU, with `cpu` peers that it probes and that probe it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdmapulse::config::load::Source;
use rdmapulse::daemon::node::Node;
use rdmapulse::daemon::pair::labels::PairState;
use rdmapulse::daemon::pair::snapshot::PairSnapshot;
use rdmapulse::daemon::port::hardware::Hardware;
use rdmapulse::daemon::state::pauses::Pauses;
use rdmapulse::measure::ping::outcome::Outcome;
use rdmapulse::measure::stats::figures::Quantiles;
use rdmapulse::rdma::emulated::impairments::Impairments;

use crate::common::{free_addresses, star};

pub struct Cluster(Vec<Arc<Node>>);

impl Cluster {
    /// Returns once every pair is up. With one peer, only the GPU's node probes.
    pub async fn start(hardware: &Hardware, peers: usize, settings: &[(&str, &str)]) -> anyhow::Result<Self> {
        let (addresses, mut nodes) = (free_addresses(peers + 1), Vec::new());
        for index in 0..=peers {
            let own =
                if index == 0 { Some(("GPU__ENGINE", "gpu")) } else { (peers == 1).then_some(("PEERS__STATIC", "")) };
            let settings = settings.iter().chain(&own).map(|&(key, value)| (format!("RDMAPULSE_{key}"), value.into()));
            let source = Source {
                file: None,
                environment: star(&addresses, index).into_iter().chain(settings).collect(),
                ..Source::default()
            };
            let (config, hardware) = (source.load()?, Hardware { emulated: Arc::default(), ..hardware.clone() });
            nodes.push(Node::start(source, config, hardware, Pauses::default()).await?);
        }
        let began = Instant::now();
        while nodes.iter().flat_map(|node| node.snapshot().pairs).any(|pair| pair.state != PairState::Up) {
            anyhow::ensure!(
                began.elapsed() < Duration::from_secs(30),
                "not all pairs came up: {:?}",
                nodes[0].snapshot()
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(Self(nodes))
    }

    /// Changes what happens to the requests of the GPU's node.
    pub fn inject(&self, impairments: Impairments) {
        self.0[0].hardware().emulated.set(&Impairments { delay: self.0[0].config().emulated.delay, ..impairments });
    }

    /// Runs for `length`, shuts the nodes down, and returns the pairs that the node's GPU probes.
    pub async fn run(self, length: Duration) -> Results {
        tokio::time::sleep(length).await;
        let pairs = self.0[0].snapshot().pairs.into_iter().filter(|pair| !pair.is_background()).collect();
        for node in &self.0 {
            node.shut_down().await;
        }
        Results(pairs)
    }
}

pub struct Results(pub Vec<PairSnapshot>);

impl Results {
    pub fn sent(&self) -> u64 {
        self.0.iter().map(|pair| pair.totals.counts.all_sent()).sum()
    }

    /// The percentage of pings sent that had this outcome.
    pub fn percent(&self, outcome: Outcome) -> f64 {
        100.0 * self.0.iter().map(|pair| pair.totals.counts.sent(outcome)).sum::<u64>() as f64 / self.sent() as f64
    }

    /// The mean over the pairs of one figure, in microseconds.
    pub fn microseconds(&self, figure: fn(&Quantiles) -> f64) -> f64 {
        let figures = self.0.iter().map(|pair| figure(&pair.figures.rtt_seconds));
        1e6 * figures.sum::<f64>() / self.0.len() as f64
    }
}
