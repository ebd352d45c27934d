//! The metrics against their manual, and their number at each level of detail.

use std::collections::{BTreeMap, BTreeSet};

use rdmapulse::config::Detail;
use rdmapulse::config::load::Source;
use rdmapulse::daemon::demo::example_loop;
use rdmapulse::daemon::loops::snapshot::RefusedLoop;
use rdmapulse::daemon::node::Node;
use rdmapulse::daemon::node::snapshot::{GpuSnapshot, Snapshot};
use rdmapulse::daemon::port::hardware::Hardware;
use rdmapulse::export::metrics::render;
use rdmapulse::host::counters::COUNTERS;
use rdmapulse::host::distance::Distance;
use rdmapulse::measure::about::{About, Scope};
use rdmapulse::measure::conditions::PortConditions;
use rdmapulse::measure::incident::finding::{Finding, IncidentKind};
use rdmapulse::measure::incident::record::Incident;
use rdmapulse::measure::journal::LastChange;
use rdmapulse::measure::regression::status;

use crate::common::{Metrics, NodeSetup, alone, eventually};

/// The type and the labels of each family.
type Families = BTreeMap<String, (String, BTreeSet<String>)>;

const RAILS: &str = "rdma.devices = ['emulated:1', 'emulated:2', 'emulated:3', 'emulated:4', 'emulated:5', 'emulated:6', \
                     'emulated:7', 'emulated:8']";

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// What the manual's tables give: the names in a row's first cell, its type, and its labels at one level of detail.
fn documented(detail: Detail) -> Families {
    let rows = include_str!("../../docs/reference/metrics.md")
        .lines()
        .map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|cells| cells.len() > 3).collect();
    let labels = |cell: &str| -> BTreeSet<_> {
        let groups = rows.iter().filter(|row| row.len() == 4 && cell.split([' ', ',']).any(|word| word == row[1]));
        let all = groups.flat_map(|row| quoted(row[2])).chain(quoted(cell)).chain(["node"]);
        all.map(String::from).collect()
    };
    let mut families = Families::new();
    for row in
        rows.iter().filter(|row| row.len() == 7 && ["gauge", "counter", "summary", "histogram"].contains(&row[2]))
    {
        let cell = if detail == Detail::Full || row[4] == "same" { row[3] } else { row[4] };
        families.extend(
            quoted(row[1]).filter(|_| cell != "absent").map(|name| (name.into(), (row[2].into(), labels(cell)))),
        );
    }
    families
}

fn scraped(text: &str) -> Families {
    let metrics = Metrics::parse(text);
    let family = |line: &str| {
        let (name, kind) = line.strip_prefix("# TYPE rdmapulse_")?.split_once(' ')?;
        let samples = metrics.select(&if matches!(kind, "summary" | "histogram") {
            format!("{name}_count")
        } else {
            name.into()
        });
        Some((name.into(), (kind.into(), samples.iter().flat_map(|it| it.labels.keys().cloned()).collect())))
    };
    text.lines().filter_map(family).collect()
}

/// Runs a node in this process until its snapshot `holds`, and adds what only real hardware gives.
fn snapshot_of(setup: &NodeSetup, holds: impl Fn(&Snapshot) -> bool) -> Snapshot {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let config = Source::default().parse(&setup.text()).unwrap();
    let hardware = Hardware::live(&config);
    let node = runtime.block_on(Node::start(Source::default(), config, hardware, Default::default())).unwrap();
    if !node.config().loops.is_empty() {
        let _inside = runtime.enter();
        node.watch_loops([("demo".into(), example_loop::start().unwrap())].into());
    }
    let mut snapshot = eventually("every series", || {
        runtime.block_on(async { tokio::time::sleep(std::time::Duration::from_secs(1)).await });
        Some(node.snapshot()).filter(&holds)
    });
    runtime.block_on(node.shut_down());
    snapshot.gpus = (0..8).map(|gpu| GpuSnapshot { gpu, busy_seconds: 1.0, launches: 1 }).collect();
    for port in &mut snapshot.ports {
        port.environment.as_mut().unwrap().distance = Some(Distance::Pix);
        port.counters.update(&COUNTERS.iter().map(|counter| (counter.path, 255)).collect());
        port.conditions = PortConditions {
            gpu_clock_mhz: Some(1980),
            gpu_has_job: Some(true),
            gpu_throttling: None,
            cpu_clock_mhz: Some(3000),
            load: Some(0.5),
        };
        port.last_change =
            Some(LastChange { time: 1.0, fields: [("firmware".into(), ("1".into(), "2".into()))].into() });
    }
    snapshot
        .pairs
        .iter_mut()
        .flat_map(|pair| &mut pair.baseline)
        .for_each(|it| it.state = status::BaselineState::Healthy);
    snapshot.pairs.iter_mut().for_each(|pair| pair.conditions = "loaded".into());
    for control_loop in &mut snapshot.loops {
        control_loop.baseline.as_mut().unwrap().state = status::BaselineState::Healthy;
        snapshot.refused_loops.push(RefusedLoop { name: "other".into(), cause: String::new() });
    }
    let of_ports = snapshot.ports.iter().map(|port| Scope::Port.about(&port.name));
    for about in of_ports.chain(snapshot.loops.iter().map(|it| About::Loop(it.name.clone()))) {
        let (finding, cause, evidence) =
            (Finding::new(IncidentKind::Stall, 1.0), Default::default(), Default::default());
        snapshot.incidents.push(Incident { id: String::new(), about, finding, cause, evidence }.into());
    }
    let of_pairs = snapshot.pairs.iter_mut().flat_map(|pair| &mut pair.figures.miss_runs);
    of_pairs
        .chain(snapshot.loops.iter_mut().flat_map(|it| &mut it.figures.miss_runs))
        .for_each(|it| it.longest = Some(Default::default()));
    snapshot
}

fn text_at(snapshot: &Snapshot, detail: Detail) -> String {
    render(&Snapshot { detail, ..snapshot.clone() })
}

#[test]
fn the_manual_has_every_family_with_its_type_and_labels_and_promtool_accepts_them() {
    let _alone = alone();
    let b = NodeSetup::new("b").with("dedicated = true").start();
    let config = "
        dedicated = true
        loops = [{ name = 'demo', max_miss_run = 1 }]
        peers.file = '/dev/null'
        gpu = { engine = 'auto', kernel_on_cpu = true, launch_limit = '1s', budget = '100%' }
        probes = [
            { name = 'writes', batch = 2, objective = 0.99, flow_labels = 2 },
            { name = 'atomic', op = 'fetch-add' },
            { name = 'both', op = 'write-fetch-add' },
            { name = 'send', op = 'send' },
            { name = 'loop', continuous = true, pace = '20ms', interval = '50ms', max_miss_run = 1 },
            { name = 'unsupported', out_of_order = true },
        ]";
    let a = NodeSetup::new("a").with_default_background().with(config).probing(&[b.address()]);
    let snapshot = snapshot_of(&a, |it| {
        it.pairs.iter().filter(|pair| pair.method.is_some()).count() == 6
            && it.pairs.iter().any(|pair| pair.last_error.is_some())
            && it.loops.iter().any(|it| it.baseline.is_some())
            && it.ports[0].idle_loopback.is_some()
    });

    for detail in [Detail::Full, Detail::Fleet] {
        let (text, mut documented) = (text_at(&snapshot, detail), documented(detail));
        a.assert_promtool_accepts(&text);
        for (name, mut found) in scraped(&text) {
            let expected =
                documented.remove(&name).unwrap_or_else(|| panic!("{name} is not in the manual for {detail:?}"));
            if name == "pair_environment_info" {
                // Which fields are known depends on the hardware.
                found.1.retain(|label| expected.1.contains(label));
            }
            assert_eq!(found, expected, "{name} at {detail:?}");
        }
        assert_eq!(documented, Families::new(), "in the manual, and not exported at {detail:?}");
    }
    let declared = include_str!("../../src/export/metrics/names.rs").matches(": Name =").count();
    assert_eq!(documented(Detail::Full).len(), declared, "this test leaves out no family");
}

#[test]
fn eight_rails_at_the_fleet_level_stay_within_1400_series_and_still_show_a_background_regression() {
    let _alone = alone();
    let peers = ["b", "c", "d", "e"].map(|name| NodeSetup::new(name).with(RAILS).start());
    let a = NodeSetup::new("a")
        .with_default_background()
        .with(RAILS)
        .with("peers.file = '/dev/null'")
        .with_probes("interval = '1s'\nobjective = 0.999");
    let a = a.probing(&peers.each_ref().map(|peer| peer.address()));
    let mut snapshot = snapshot_of(&a, |it| {
        it.pairs.iter().filter(|pair| pair.baseline.is_some()).count() == 64
            && it.ports.iter().all(|port| port.idle_loopback.is_some())
    });
    let [full, fleet] = [Detail::Full, Detail::Fleet].map(|detail| text_at(&snapshot, detail));
    let series = |text: &str| text.lines().filter(|line| !line.starts_with('#')).count();
    println!("{} series in full, and {} at the fleet level", series(&full), series(&fleet));
    assert!(series(&fleet) <= 1400, "{}", series(&fleet));
    let fleet = Metrics::parse(&fleet);
    assert!(fleet.values("rtt_seconds_bucket", "peer").is_empty());
    assert_eq!(fleet.select("rtt_window_seconds{probe=background,quantile=0.99}").len(), 32);

    let background = snapshot.pairs.iter_mut().find(|pair| pair.is_background()).unwrap();
    background.baseline.as_mut().unwrap().state = status::BaselineState::Regressed;
    let fleet = Metrics::parse(&text_at(&snapshot, Detail::Fleet));
    assert_eq!(fleet.sum("regressed{probe=background}"), 1.0);
    assert_eq!(fleet.sum("baseline_info{probe=background,state=regressed}"), 1.0);
}

#[test]
fn the_sums_of_a_rail_equal_its_pairs_and_outlast_a_peer() {
    let _alone = alone();
    let (b, c) = (NodeSetup::new("b").start(), NodeSetup::new("c").start());
    let mut a = NodeSetup::new("a").probing(&[b.address(), c.address()]).start();
    a.until_gains("pings_total{peer=b,outcome=ok}", 16);
    a.until_gains("pings_total{peer=c,outcome=ok}", 16);
    a.post_ok("/-/pause");
    let full = a.until_is("pair_paused", 2);
    a.reconfigure(&format!("metrics.detail = 'fleet'\npeers.static = ['{}']", b.address()));
    let fleet = a.metrics();
    assert!(!fleet.mentions("peer", "c"));
    for name in [
        "pings_total",
        "rtt_seconds_count",
        "rtt_seconds_bucket",
        "stage_pings_total",
        "rtt_first_window_seconds_count",
    ] {
        assert_eq!(fleet.sum(name), full.sum(name), "{name}");
    }
}
