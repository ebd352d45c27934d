//! The daemon's own baseline store and tracker, on a simulated clock.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rdmapulse::daemon::state::baselines::{BaselineStore, BaselineTracker};
use rdmapulse::measure::conditions::Conditions;
use rdmapulse::measure::fields::Fields;
use rdmapulse::measure::method::{Fabric, Method};
use rdmapulse::measure::ping::outcome::Burst;
use rdmapulse::measure::ping::spec::Spec;
use rdmapulse::measure::regression::document::Document;
use rdmapulse::measure::regression::identity::{PairId, Setup};
use rdmapulse::measure::regression::settings::Settings;
use rdmapulse::measure::regression::status::BaselineState;

use super::model::{Fault, Model};

pub fn setup() -> Setup {
    Setup {
        method: Method {
            engine: "gpu".into(),
            peer_engine: "gpu".into(),
            fabric: Fabric::Emulated,
            gpu_queues: [false; 2],
        },
        spec: Spec::default(),
    }
}

/// One pair of the model, with a burst each second.
pub struct SimulatedPair {
    pub baselines: Arc<BaselineStore>,
    pub tracker: BaselineTracker,
    pub model: Model,
    pub second: u64,
    /// What the bursts from now on are recorded with.
    pub conditions: Conditions,
    id: PairId,
}

impl SimulatedPair {
    pub fn new(seed: u64) -> Self {
        Self::on(BaselineStore::open("a", None, &Settings::default()).unwrap(), seed)
    }

    /// A pair that is tracked in `baselines`. Its peer is named after its seed.
    pub fn on(baselines: Arc<BaselineStore>, seed: u64) -> Self {
        let [node, device, port, probe] = ["a", "nic", "1", "write"].map(String::from);
        let (peer, peer_device, peer_port) = (format!("b{seed}"), device.clone(), port.clone());
        let id = PairId { node, device, port, peer, peer_device, peer_port, probe };
        let tracker = baselines.track(id.clone(), setup().describe(Fields::new()));
        Self { baselines, tracker, model: Model::new(seed), second: 0, conditions: Conditions::default(), id }
    }

    /// Connects anew, with this firmware.
    pub fn connect(&mut self, setup: Setup, firmware: &str) {
        self.tracker =
            self.baselines.track(self.id.clone(), setup.describe([("firmware".into(), firmware.into())].into()));
    }

    pub fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(1_800_000_000 + self.second)
    }

    pub fn feed(&mut self, burst: &Burst) {
        self.second += 1;
        self.tracker.record(burst, 0, self.conditions, self.now());
    }

    pub fn run(&mut self, seconds: u64, fault: Fault) {
        for _ in 0..seconds {
            let burst = self.model.burst(self.second, fault);
            self.feed(&burst);
        }
    }

    pub fn state(&self) -> BaselineState {
        self.tracker.status().state
    }

    /// Runs until the pair is in `state`, for `limit` seconds at most. Returns the seconds taken, rounded up to ten.
    pub fn until(&mut self, state: BaselineState, limit: u64, fault: Fault) -> Option<u64> {
        (10..=limit).step_by(10).find(|_| {
            self.run(10, fault);
            self.state() == state
        })
    }

    /// What `baseline save` would get.
    pub fn save(&self) -> Document {
        self.baselines.document(None, self.now())
    }
}
