//! What `status --since` takes for a day of a large fleet.

use anyhow::{Result, ensure};
use rdmapulse::base::clock::Moment;
use rdmapulse::daemon::node::incidents::NodeHistory;
use rdmapulse::daemon::pair::labels::Labels;
use rdmapulse::measure::about::About;
use rdmapulse::measure::counter_kind::CounterKind;
use rdmapulse::measure::incident::cause::Cause;
use rdmapulse::measure::incident::evidence::{CounterRises, Evidence, Rise};
use rdmapulse::measure::incident::finding::{Ending, Finding, IncidentKind, WorstRoundTrip};
use rdmapulse::measure::incident::record::Incident;
use rdmapulse::measure::journal::entry::{Span, Watched};
use rdmapulse::measure::journal::history::History;

use crate::common::verdict;
use crate::cost::run;
use crate::stand_ins::{PEERS, RAILS, serve};

const HOSTS: usize = 512;
/// On a usual day, each host has this many.
const INCIDENTS: usize = 10;
const DAY: f64 = 86_400.0;

fn name(host: usize) -> String {
    format!("gpu-{:03}", host % HOSTS)
}

fn pair(host: usize, index: usize) -> Labels {
    let (device, peer) = (format!("mlx5_{}", index % RAILS), host + 1 + index / RAILS);
    let zone = |host| format!("rack{}", host % HOSTS / 32);
    let ports =
        Labels { port: "1".into(), peer_port: "1".into(), peer_device: device.clone(), device, ..Labels::default() };
    Labels { peer: name(peer), zone: zone(host), peer_zone: zone(peer), ..ports }
}

fn stall(pair: &Labels, start: f64, random: &mut fastrand::Rng) -> Incident {
    let (port, peer) = (format!("{}:1", pair.device), Some(pair.peer.clone()));
    let seconds = random.f64() / 10.0;
    let worst = Some(WorstRoundTrip { seconds, at_least: false });
    let rise = Rise { count: random.u64(1..5000), usual: Some(random.f64()) };
    let events = [(CounterKind::Retransmit, rise), (CounterKind::Congestion, rise)].into();
    Incident {
        id: format!("{:016x}", random.u64(..)),
        about: About::Port { port, peer, probe: Some("background".into()), flow_label: None },
        finding: Finding {
            end: start + seconds,
            ending: Ending::Ended,
            missed: 3,
            worst,
            ..Finding::new(IncidentKind::Stall, start)
        },
        cause: Cause::PacketLoss,
        evidence: Evidence {
            counters: Some(CounterRises { events, pause_frames: Some(rise) }),
            load: Some(random.f64()),
            gpu_clock_mhz: Some(1980),
            loopback_was_slow: Some(false),
            ..Evidence::default()
        },
    }
}

/// The incidents of a host fall at random times. If they are `shared`, those are the same on every host.
fn history(host: usize, count: usize, shared: bool, now: f64) -> String {
    let mut times = fastrand::Rng::with_seed(if shared { 0 } else { host as u64 });
    let mut random = fastrand::Rng::with_seed(1000 + host as u64);
    let pairs = Vec::from_iter((0..PEERS * RAILS).map(|index| pair(host, index)));
    let incident = |_| stall(&pairs[random.usize(..pairs.len())], now - DAY * times.f64(), &mut random);
    let hour = |ago: u32| Span { start: now - 3600.0 * f64::from(ago), end: now - 3600.0 * (f64::from(ago) - 1.0) };
    let watched = (0..26).rev().map(|ago| Watched { span: hour(ago), is_partial: false }).collect();
    let history = History { incidents: (0..count).map(incident).collect(), watched, ..History::default() };
    let (node, time) = (name(host), Moment::now().unix_seconds());
    serde_json::to_string(&NodeHistory { node, time, pairs, history, ..NodeHistory::default() }).unwrap()
}

pub fn day(scale: usize) -> Result<()> {
    let (now, count) = (Moment::now().unix_seconds(), scale * INCIDENTS);
    for (shared, when) in [(false, "at times of their own"), (true, "at the same times")] {
        let hosts = serve(HOSTS, move |host| history(host, count, shared, now))?;
        let title = format!("status --since 1d --json of {HOSTS} stand-in hosts with {count} incidents each {when}");
        let (cost, said) = run(&title, &["status", &hosts, "--since", "1d", "--json"], &[1])?;
        ensure!(said.matches("\"subject\"").count() == HOSTS * count, "{said:.2000}");
        println!("  target 3 s and 200 MiB {}", verdict(cost.seconds <= 3.0 && cost.mebibytes <= 200.0));
    }
    Ok(())
}
