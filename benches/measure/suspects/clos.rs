//! A simulated fleet of 512 nodes on a Clos fabric for each rail, as `docs/development/fleet.md` describes it.

use std::net::IpAddr;
use std::sync::LazyLock;

use fastrand::Rng;
use rdmapulse::daemon::members::assignment::assign;
use rdmapulse::daemon::members::member::Member;
use rdmapulse::measure::fleet::view::{NodeView, PairView, RttView, StateView};
use rdmapulse::measure::route::{Hops, PathRoute};
use rdmapulse::measure::stats::counts::Slo;
use rdmapulse::tools::status::suspect::{Suspect, suspects};

use super::model::{Fault, Model, normal};

const NODES: usize = 512;
const RACK: usize = 32;
const RACKS_IN_A_POD: usize = 4;
const SPINES: usize = 8;
const WINDOW_BURSTS: u64 = 300;
const WINDOW_PINGS: u64 = 32 * WINDOW_BURSTS;
/// How much NICs of one model differ for good.
const NIC_SIGMA: f64 = 0.015;
/// The share of pairs that miss a few dozen pings in a window for reasons of their own.
const NOISY_SHARE: f64 = 0.005;

/// The medians of five minutes of the model's pings, each at another time of day.
static WINDOW_MEDIANS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let median = |seed| {
        let mut model = Model::new(seed);
        let bursts = (0..WINDOW_BURSTS).flat_map(|second| model.burst(second, Fault::None).pings);
        let mut times: Vec<_> = bursts.map(|ping| ping.rtt_ns).collect();
        *times.select_nth_unstable(WINDOW_PINGS as usize / 2).1 as f64 / 1e9
    };
    (0..512).map(median).collect()
});

/// Each switch answers with the address at which a packet came in.
fn hops(rail: usize, from: usize, to: usize, spine: usize) -> Hops {
    let address = |tier: usize, a: usize, b: usize| IpAddr::from([10, 10 * rail + tier, a, b].map(|it| it as u8));
    let all = [address(0, from / RACK, from % RACK), address(1, from / RACK, spine), address(2, to / RACK, spine)];
    Hops::Hops(all[..if from / RACK == to / RACK { 1 } else { 3 }].into())
}

fn healthy_fleet(rails: usize, random: &mut Rng) -> Vec<NodeView> {
    let (name, zone) = (|node: usize| format!("gpu-{node:03}"), |node: usize| format!("rack{}", node / RACK));
    let members: Vec<_> = (0..NODES).map(|node| Member::listed(name(node).parse().unwrap(), zone(node))).collect();
    let offsets: Vec<_> = (0..NODES * rails).map(|_| NIC_SIGMA * normal(random)).collect();
    let mut pair = |from: usize, to: usize, rail: usize| {
        // Each tier of switches adds a quarter, and racks lie at the ends of cables of different lengths.
        let tiers = [RACK, RACK * RACKS_IN_A_POD].iter().filter(|&&size| from / size != to / size).count();
        let distance = 1.0 + 0.25 * tiers as f64 + 0.01 * (from / RACK).abs_diff(to / RACK) as f64;
        let own = 1.0 + offsets[from * rails + rail] + offsets[to * rails + rail];
        let median = Some(WINDOW_MEDIANS[random.usize(..WINDOW_MEDIANS.len())] * distance * own);
        let most_missed = if random.f64() < NOISY_SHARE { 100 } else { 5 };
        let missed = random.u64(..most_missed);
        let (out, back) = (hops(rail, from, to, random.usize(..SPINES)), hops(rail, to, from, random.usize(..SPINES)));
        PairView {
            device: format!("mlx5_{rail}"),
            peer: name(to),
            zone: zone(from),
            peer_zone: zone(to),
            state: StateView::Up,
            rtt_seconds: RttView { median, p99: median, samples: WINDOW_PINGS },
            window: Slo { met: WINDOW_PINGS - missed, missed, unjudged: 0 },
            objective: Some(0.999),
            routes: vec![PathRoute { flow_label: 1, out, back }],
            ..PairView::default()
        }
    };
    let node = |(from, peers): (usize, Vec<usize>)| {
        let pairs =
            peers.iter().flat_map(|&to| (0..rails).map(move |rail| (to, rail))).map(|(to, rail)| pair(from, to, rail));
        NodeView { node: name(from), zone: zone(from), pairs: pairs.collect(), ..NodeView::default() }
    };
    assign(&members, 4).into_iter().enumerate().map(node).collect()
}

/// Whether a trial named its culprit, and whether it named anything else.
pub struct Trial {
    pub is_found: bool,
    pub names_innocent: bool,
}

impl Trial {
    fn of(fleet: &[NodeView], is_guilty: impl Fn(&Suspect) -> bool) -> Self {
        let named = suspects(fleet);
        Self { is_found: named.iter().any(&is_guilty), names_innocent: !named.iter().all(is_guilty) }
    }
}

/// One NIC adds a fifth of a round trip within a rack to each of its pairs, which is less than a fifth of the others.
pub fn slow_nic(seed: u64, rails: usize) -> Trial {
    let mut random = Rng::with_seed(seed);
    let mut fleet = healthy_fleet(rails, &mut random);
    let (node, device) = (fleet[random.usize(..NODES)].node.clone(), format!("mlx5_{}", random.usize(..rails)));
    for NodeView { node: own, pairs, .. } in &mut fleet {
        for pair in pairs.iter_mut().filter(|it| it.device == device && (*own == node || it.peer == node)) {
            pair.rtt_seconds.median = pair.rtt_seconds.median.map(|median| median + 0.2 * 6e-6);
        }
    }
    Trial::of(&fleet, |it| (it.kind, it.node.as_ref(), it.device.as_ref()) == ("nic", Some(&node), Some(&device)))
}

/// One direction of one link between a leaf and a spine makes 2 to 20% of the pings that cross it late.
pub fn bad_link(seed: u64, rails: usize) -> Trial {
    let mut random = Rng::with_seed(seed);
    let mut fleet = healthy_fleet(rails, &mut random);
    let from = random.usize(..NODES);
    let to = (from + NODES / 2) % NODES;
    let bad = hops(random.usize(..rails), from, to, random.usize(..SPINES)).known().unwrap()[random.usize(1..=2)];
    let missed = random.u64(WINDOW_PINGS / 50..WINDOW_PINGS / 5);
    for pair in fleet.iter_mut().flat_map(|node| &mut node.pairs) {
        if pair.routes[0].known().unwrap().concat().contains(&bad) {
            pair.window = Slo { met: WINDOW_PINGS - missed, missed, unjudged: 0 };
        }
    }
    Trial::of(&fleet, |it| it.link.is_some_and(|link| link.to == bad))
}
