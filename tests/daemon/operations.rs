//! What the other operations tell of ordering, of damage, and of a NIC that lacks them.

use crate::common::{Daemon, Metrics, NodeSetup, alone, assert_mentions};
use crate::{OK, pair};

const OPERATIONS: [&str; 6] = ["write", "write-imm", "send", "read", "fetch-add", "write-fetch-add"];

/// These delays are long compared with what a busy machine adds to a round trip.
const WIRE: &str = "emulated = { delay = '250us', tail = '500us' }";
const ORDERING_PROBES: &str = "probes = [
    { name = 'both', op = 'write-fetch-add' },
    { name = 'writes', batch = 2 },
    { name = 'atomic', op = 'fetch-add' },
    { name = 'large', size = '16KiB' },
    { name = 'write-imm', op = 'write-imm', size = '16KiB', batch = 2 },
    { name = 'send', op = 'send', size = '16KiB', batch = 2 },
]";

fn until_each_has(node: &Daemon, probes: &[&str], pings: f64) -> Metrics {
    node.until(&format!("{pings} pings of each of {probes:?}"), |metrics| {
        probes.iter().all(|probe| metrics.sum(&format!("pings_total{{probe={probe},outcome=ok}}")) >= pings)
    })
}

/// With `fault` on at both ends, its own metric must flip and the others must not.
fn assert_shows_alone(fault: Option<&str>) {
    let _alone = alone();
    let switch = fault.map_or(String::new(), |fault| format!("emulated.{fault} = true"));
    let [a, b] = ["a", "b"].map(|name| NodeSetup::new(name).with(WIRE).with(&switch));
    let b = b.start();
    let a = a.with(ORDERING_PROBES).with_probes("interval = '150ms'").probing(&[b.address()]).start();
    until_each_has(&a, &["both", "writes", "atomic", "large", "write-imm", "send"], 24.0);
    let metrics = a.until("a penalty", |metrics| metrics.sum("atomic_penalty_round_trips").is_finite());

    let penalty = metrics.sum("atomic_penalty_round_trips{probe=both}");
    assert!((penalty - f64::from(fault == Some("stall_atomics"))).abs() < 0.3, "a penalty of {penalty}");
    assert_eq!(metrics.select("atomic_penalty_round_trips").len(), 1);
    for (selector, cause) in [
        ("placements_total{probe=large,order=out_of_order}", "reorder"),
        ("placement_farthest_pieces{probe=large}", "reorder"),
        ("receives_total{probe=write-imm,order=out_of_order}", "swap_completions"),
        ("receives_total{probe=send,order=out_of_order}", "swap_completions"),
        ("torn_arrivals_total{probe=write-imm}", "early_completions"),
        ("torn_arrivals_total{probe=send}", "early_completions"),
    ] {
        let count = metrics.sum(selector);
        assert!(if fault == Some(cause) { count > 0.0 } else { count == 0.0 }, "{selector} is {count}");
    }
    let changes =
        Vec::from_iter(a.setup.events("the environment has changed").into_iter().map(|it| it["field"].clone()));
    let is_reordered = fault == Some("reorder");
    assert_eq!(changes, vec!["out_of_order_placement"; is_reordered.into()]);
    assert_eq!(metrics.sum("environment_changes_total"), f64::from(is_reordered));
    // Both ends watch each ping.
    assert!(metrics.sum("placements_total{probe=large}") >= 48.0 && metrics.sum("receives_total{probe=send}") >= 96.0);
    for selector in ["errors_total", "pings_total{outcome=error}", "torn_arrivals_total{probe=both}"] {
        assert_eq!(metrics.sum(selector), 0.0, "{selector}");
    }
}

#[test]
fn a_wire_that_keeps_order_flips_no_ordering_metric() {
    assert_shows_alone(None);
}

#[test]
fn an_atomic_that_waits_behind_a_write_shows_in_the_penalty_alone() {
    assert_shows_alone(Some("stall_atomics"));
}

#[test]
fn a_tail_that_is_placed_first_shows_in_the_placements_alone() {
    assert_shows_alone(Some("reorder"));
}

#[test]
fn completions_that_change_places_show_in_the_receives_alone() {
    assert_shows_alone(Some("swap_completions"));
}

#[test]
fn a_completion_before_its_data_shows_in_the_torn_arrivals_alone() {
    assert_shows_alone(Some("early_completions"));
}

#[test]
fn there_is_no_penalty_without_both_of_the_other_probes_in_the_same_class() {
    let _alone = alone();
    let probes = |writes: &str| {
        format!(
            "probes = [{{ name = 'both', op = 'write-fetch-add' }}, {{ name = 'add', op = 'fetch-add' }}, {writes}]"
        )
    };
    let (mut a, _b) = pair("probes = []");
    for (writes, penalties) in [("{ batch = 1 }", 0), ("{ batch = 2, traffic_class = 8 }", 0), ("{ batch = 2 }", 1)] {
        a.reconfigure(&probes(writes));
        let metrics = until_each_has(&a, &["both", "add", "write"], 8.0);
        assert_eq!(metrics.select("atomic_penalty_round_trips").len(), penalties, "{writes}");
    }
}

#[test]
fn a_damaged_payload_is_an_error_that_keeps_the_connection() {
    let _alone = alone();
    let (mut a, _b) = pair("probes = []");
    for op in OPERATIONS {
        let size = if op == "fetch-add" { 8 } else { 100 };
        a.reconfigure(&format!("probes = [{{ name = '{op}', op = '{op}', size = {size} }}]"));
        assert_eq!(a.until_gains(OK, 8).sum("errors_total"), 0.0, "{op}");

        a.reconfigure("emulated.corrupt = '100%'");
        a.until_gains("pings_total{outcome=error}", 16);
        a.until_says("FAIL: Corrupt payloads");
        a.reconfigure("emulated.corrupt = 0");
        let metrics = a.until_gains(OK, 16);
        let counts = ["errors_total{kind=corruption}", "errors_total"].map(|it| metrics.sum(it));
        assert_eq!(counts, [metrics.sum("pings_total{outcome=error}"); 2], "{op}");
        assert_eq!(["reconnects_total", "pair_up"].map(|it| metrics.sum(it)), [0.0, 1.0], "{op}");
    }
    assert_eq!(a.setup.events("pair has seen corruption").len(), OPERATIONS.len(), "once for each probe");
}

#[test]
fn atomics_that_either_nic_lacks_are_unsupported_and_no_fault() {
    let _alone = alone();
    let probes = "probes = [{}, { name = 'add', op = 'fetch-add' }, { name = 'both', op = 'write-fetch-add' }]";
    for lacking in 0..2 {
        let config = |end| format!("emulated.no_atomics = {}", end == lacking);
        let b = NodeSetup::new("b").with(&config(1)).start();
        let a = NodeSetup::new("a").with(&config(0)).with(probes).probing(&[b.address()]).start();
        a.until_is("probe_unsupported", 2);
        // Long enough for several more attempts.
        let metrics = a.until_gains(OK, 80);
        assert_eq!(metrics.values("probe_unsupported", "probe"), ["add", "both"].into());
        let text = a.get("/metrics").1;
        for line in text.lines().filter(|line| line.contains("probe=\"") && !line.contains("probe=\"write\"")) {
            assert!(line.starts_with("rdmapulse_probe_unsupported{"), "{line}");
        }
        assert_eq!([metrics.sum("errors_total"), metrics.misses(), metrics.sum("pair_up")], [0.0, 0.0, 1.0]);
        assert_mentions(&a.get("/status.txt").1, &["unsupported", "lack atomics"]);
        assert!(!(a.setup.log() + &b.setup.log()).contains("WARN"));

        let mut nodes = [a, b];
        nodes[lacking].reconfigure("emulated.no_atomics = false");
        let mended = until_each_has(&nodes[0], &["add", "both"], 8.0);
        assert!(mended.select("probe_unsupported").is_empty());
        assert_eq!([mended.sum("errors_total"), mended.misses()], [0.0; 2]);
    }
}
