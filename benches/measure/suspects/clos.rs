//! A simulated fleet of 512 nodes on a Clos fabric for each rail, as `docs/development/fleet.md` describes it.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::SystemTime;

use fastrand::Rng;
use rdmapulse::daemon::health::status::{Judgement, Status};
use rdmapulse::daemon::members::assignment::assign;
use rdmapulse::daemon::members::member::Member;
use rdmapulse::daemon::node::snapshot::Snapshot;
use rdmapulse::daemon::pair::labels::{Labels, PairState};
use rdmapulse::daemon::pair::snapshot::PairSnapshot;
use rdmapulse::measure::method::{Fabric, Method};
use rdmapulse::measure::route::{Hops, PathRoute};
use rdmapulse::measure::stats::counts::Slo;
use rdmapulse::measure::stats::tally::Tally;
use rdmapulse::measure::verdict::{DEFAULT_OBJECTIVE, Objective, Verdict, judge};
use rdmapulse::tools::fleet::survey::Survey;
use rdmapulse::tools::fleet::switch_links::SwitchLink;
use rdmapulse::tools::status::report::Report;
use rdmapulse::tools::status::suspect::Suspect;

use super::model::{Fault, Model, normal};

const NODES: usize = 512;
const RACK: usize = 32;
const RACKS_IN_A_POD: usize = 4;
const SPINES: usize = 8;
/// A window holds between nine tenths of its length and all of it. This is the least.
const WINDOW_BURSTS: u64 = 270;
const WINDOW_PINGS: u64 = 32 * WINDOW_BURSTS;
/// How much NICs of one model differ for good.
const NIC_SIGMA: f64 = 0.015;
/// The most pings over 50 us that were seen on healthy InfiniBand, in the hour-long runs of arXiv 2210.15315.
const SOUND_MISS_RATE: f64 = 0.00004;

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

/// Draws the misses of a window, each ping missing with chance `rate`, and gives the pair the daemon's verdict on them.
fn draw_window(pair: &mut PairSnapshot, rate: f64, random: &mut Rng) {
    let mut tally = Tally::default();
    let mut last_burst = None;
    let mut ping = -1.0;
    loop {
        ping += 1.0 + ((1.0 - random.f64()).ln() / (1.0 - rate).ln()).floor();
        if ping >= WINDOW_PINGS as f64 {
            break;
        }
        let burst = Some(ping as u64 / 32);
        tally.missed += 1;
        tally.separate_misses += u64::from(burst != last_burst);
        last_burst = burst;
    }
    tally.met = WINDOW_PINGS - tally.missed;
    pair.figures.window = Slo { met: tally.met, missed: tally.missed, unjudged: 0 };
    let objective = Objective::new(Some(DEFAULT_OBJECTIVE), None);
    let judgement = Judgement { reason: judge(&tally, &objective), objective, has_recovered: false };
    pair.status = Status::of_measured(judgement, &pair.figures, None, pair);
}

fn healthy_fleet(rails: usize, random: &mut Rng) -> Vec<Snapshot> {
    let (name, zone) = (|node: usize| format!("gpu-{node:03}"), |node: usize| format!("rack{}", node / RACK));
    let members: Vec<_> = (0..NODES).map(|node| Member::listed(name(node).parse().unwrap(), zone(node))).collect();
    let offsets: Vec<_> = (0..NODES * rails).map(|_| NIC_SIGMA * normal(random)).collect();
    let mut pair = |from: usize, to: usize, rail: usize| {
        // Each tier of switches adds a quarter, and racks lie at the ends of cables of different lengths.
        let tiers = [RACK, RACK * RACKS_IN_A_POD].iter().filter(|&&size| from / size != to / size).count();
        let distance = 1.0 + 0.25 * tiers as f64 + 0.01 * (from / RACK).abs_diff(to / RACK) as f64;
        let own = 1.0 + offsets[from * rails + rail] + offsets[to * rails + rail];
        let median = WINDOW_MEDIANS[random.usize(..WINDOW_MEDIANS.len())] * distance * own;
        let (out, back) = (hops(rail, from, to, random.usize(..SPINES)), hops(rail, to, from, random.usize(..SPINES)));
        let mut pair = PairSnapshot {
            labels: Labels {
                device: format!("mlx5_{rail}"),
                peer: name(to),
                zone: zone(from),
                peer_zone: zone(to),
                ..Labels::default()
            },
            state: PairState::Up,
            method: Some(Method {
                engine: "gpu".into(),
                peer_engine: "gpu".into(),
                fabric: Fabric::Roce,
                gpu_queues: [true; 2],
            }),
            routes: vec![PathRoute { flow_label: 1, out, back }],
            ..PairSnapshot::default()
        };
        pair.figures.rtt_seconds.median = median;
        pair.figures.rtt_seconds.samples = WINDOW_PINGS;
        draw_window(&mut pair, SOUND_MISS_RATE, random);
        pair
    };
    let node = |(from, peers): (usize, Vec<usize>)| {
        let pairs =
            peers.iter().flat_map(|&to| (0..rails).map(move |rail| (to, rail))).map(|(to, rail)| pair(from, to, rail));
        Snapshot { node: name(from), zone: zone(from), pairs: pairs.collect(), ..Snapshot::default() }
    };
    assign(&members, 4).into_iter().enumerate().map(node).collect()
}

/// What `status` said of one simulated fleet.
pub struct Trial {
    pub verdict: Verdict,
    /// Whether it named the culprit, and whether it named anything else.
    pub is_found: bool,
    pub names_innocent: bool,
}

impl Trial {
    fn of(nodes: Vec<Snapshot>, is_guilty: impl Fn(&Suspect) -> bool) -> Self {
        let Report { verdict, suspects, .. } =
            Report::new(&Survey { nodes, ..Survey::default() }, SystemTime::UNIX_EPOCH);
        Self { verdict, is_found: suspects.iter().any(&is_guilty), names_innocent: !suspects.iter().all(is_guilty) }
    }
}

pub fn sound(seed: u64, rails: usize) -> Trial {
    Trial::of(healthy_fleet(rails, &mut Rng::with_seed(seed)), |_| false)
}

/// One NIC has `fault` on each of its pairs.
fn with_bad_nic(seed: u64, rails: usize, fault: impl Fn(&mut PairSnapshot, &mut Rng)) -> Trial {
    let mut random = Rng::with_seed(seed);
    let mut fleet = healthy_fleet(rails, &mut random);
    let (node, device) = (fleet[random.usize(..NODES)].node.clone(), format!("mlx5_{}", random.usize(..rails)));
    for Snapshot { node: own, pairs, .. } in &mut fleet {
        for pair in pairs.iter_mut().filter(|it| it.labels.device == device && (*own == node || it.labels.peer == node))
        {
            fault(pair, &mut random);
        }
    }
    Trial::of(fleet, |it| (it.kind, it.node.as_ref(), it.device.as_ref()) == ("nic", Some(&node), Some(&device)))
}

/// One NIC adds a fifth of a round trip within a rack to each of its pairs, which is less than a fifth of the others.
pub fn slow_nic(seed: u64, rails: usize) -> Trial {
    with_bad_nic(seed, rails, |pair, _| pair.figures.rtt_seconds.median += 0.2 * 6e-6)
}

/// One NIC misses three times as many pings as its objective allows.
pub fn missing_nic(seed: u64, rails: usize) -> Trial {
    with_bad_nic(seed, rails, |pair, random| draw_window(pair, 3.0 * (1.0 - DEFAULT_OBJECTIVE), random))
}

/// One direction of one link between a leaf and a spine makes 2 to 20% of the pings that cross it late.
pub fn bad_link(seed: u64, rails: usize) -> Trial {
    let mut random = Rng::with_seed(seed);
    let mut fleet = healthy_fleet(rails, &mut random);
    let from = random.usize(..NODES);
    let to = (from + NODES / 2) % NODES;
    let bad = hops(random.usize(..rails), from, to, random.usize(..SPINES)).known().unwrap()[random.usize(1..=2)];
    let rate = 0.02 + 0.18 * random.f64();
    // The background probe takes the same routes, and still meets its far longer deadline.
    let background = |mut pair: PairSnapshot| {
        pair.labels.probe = "background".into();
        pair
    };
    let backgrounds =
        Vec::from_iter(fleet.iter().map(|node| Vec::from_iter(node.pairs.iter().cloned().map(background))));
    for pair in fleet.iter_mut().flat_map(|node| &mut node.pairs) {
        if pair.routes[0].known().unwrap().concat().contains(&bad) {
            draw_window(pair, rate, &mut random);
        }
    }
    fleet.iter_mut().zip(backgrounds).for_each(|(node, pairs)| node.pairs.extend(pairs));
    Trial::of(fleet, |it| it.candidates.iter().any(|link| link.to == bad))
}

/// The address that a switch gives when it answers as SONiC does. A host's own leaf answers as its gateway, and every
/// other switch from its loopback, whichever port a packet came in by.
fn as_sonic_answers(address: IpAddr) -> IpAddr {
    let IpAddr::V4(address) = address else { unreachable!("the fabric has only IPv4") };
    let [network, tier, rack, spine] = address.octets();
    IpAddr::from(if tier % 10 == 1 { [network, tier, 0, spine] } else { [network, tier, rack, 0] })
}

/// Each leaf has `cables` cables to each spine, and the switches answer as SONiC does. One direction of one cable makes
/// a tenth of its pings late. A pair that does cross it is no innocent suspect.
pub fn bad_cable(seed: u64, rails: usize, cables: usize) -> Trial {
    let mut random = Rng::with_seed(seed);
    let mut fleet = healthy_fleet(rails, &mut random);
    let (from, hop) = (random.usize(..NODES), random.usize(1..=2));
    let crossing = hops(random.usize(..rails), from, (from + NODES / 2) % NODES, random.usize(..SPINES));
    let [before, bad] = [hop - 1, hop].map(|hop| crossing.known().unwrap()[hop]);
    let link = SwitchLink { from: Some(as_sonic_answers(before)), to: as_sonic_answers(bad) };
    let mut bad_pairs = Vec::new();
    for Snapshot { node, pairs, .. } in &mut fleet {
        for pair in pairs {
            if pair.routes[0].known().unwrap().concat().contains(&bad) && random.usize(..cables) == 0 {
                draw_window(pair, 0.1, &mut random);
                bad_pairs.push((Some(node.clone()), Some(pair.labels.peer.clone())));
            }
            let PathRoute { out, back, .. } = &mut pair.routes[0];
            for hops in [out, back] {
                *hops = Hops::Hops(hops.known().unwrap().iter().copied().map(as_sonic_answers).collect());
            }
        }
    }
    let is_bad_pair = |it: &Suspect| it.kind == "pair" && bad_pairs.contains(&(it.node.clone(), it.peer.clone()));
    let trial = Trial::of(fleet.clone(), |it| it.candidates.contains(&link));
    Trial {
        names_innocent: Trial::of(fleet, |it| it.candidates.contains(&link) || is_bad_pair(it)).names_innocent,
        ..trial
    }
}
