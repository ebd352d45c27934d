//! What the two ends agree on, and whether it reaches the wire.

use crate::common::{Daemon, eventually};
use crate::guest::{CPU, Guest, KERNEL};

/// The injected delay in seconds, which is far above what a busy guest adds by itself.
const DELAY: f64 = 0.030;

/// `a`, with `config`, probing `b`. A ping that is preempted once its deadline has passed still
/// counts, so short deadlines keep the delayed ones in the distribution on a busy host.
fn pair_with_short_deadlines(guest: &Guest, config: &str) -> (Daemon, Daemon) {
    let [a, b] = ["a", "b"].map(|name| guest.node(name, CPU).with_probes("deadline = '1ms'\nburst = 4"));
    let b = b.start();
    (a.with(config).probing(&[b.address()]).start(), b)
}

fn is_delayed(node: &Daemon, probe: &str) -> bool {
    node.median(probe) >= DELAY
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_delay_of_one_traffic_class_shows_on_its_probes_alone() {
    let guest = Guest::take();
    guest.impair("ip dsfield 104 0xfc", &format!("delay {DELAY}s"));
    let config = "
        rdma.traffic_class = 104
        probes = [{ name = 'inherited' }, { name = 'own', traffic_class = 160 }]";
    let (mut a, _b) = pair_with_short_deadlines(&guest, config);
    assert_eq!(["inherited", "own"].map(|probe| is_delayed(&a, probe)), [true, false]);

    a.reconfigure("rdma.traffic_class = 0\nprobes = [{ name = 'inherited' }, { name = 'own', traffic_class = 104 }]");
    assert_eq!(["inherited", "own"].map(|probe| is_delayed(&a, probe)), [false, true]);
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn the_flow_label_picks_the_source_port_at_the_responder_too() {
    let guest = Guest::take();
    guest.impair(&format!("ip sport {} 0xffff", 0xc000 | 777), &format!("delay {DELAY}s"));
    let (mut a, mut b) = pair_with_short_deadlines(&guest, "rdma.flow_label = 777");
    assert!(is_delayed(&a, "write"));
    a.reconfigure("rdma.flow_label = 778");
    assert!(!is_delayed(&a, "write"));

    // Now the delayed packets are the replies.
    a.reconfigure("peers.static = []");
    b.reconfigure(&format!("rdma.flow_label = 777\npeers.static = ['{}']", a.address()));
    assert!(is_delayed(&b, "write"));
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_delay_of_one_of_eight_flow_labels_is_found_and_named_in_either_direction() {
    // The pings of one path, and then the replies of another.
    for (wire, label) in [("veth0", 703), ("veth1", 706)] {
        let guest = Guest::take();
        guest.impair_from(wire, &format!("ip sport {} 0xffff", 0xc000 | label), &format!("delay {DELAY}s"));
        let labels: Vec<_> = (701..=708).collect();
        let config = format!("probes = [{{ flow_labels = {labels:?}, deadline = '5ms', interval = '150ms' }}]");
        let (a, _b) = pair_with_short_deadlines(&guest, &config);
        let worst = eventually("one slow path before seven quick ones", || {
            let paths = a.snapshot()["pairs"][0]["paths"].as_array()?.clone();
            let slow = paths.iter().map(|path| Some(path["median_seconds"].as_f64()? >= DELAY));
            slow.eq((0..8).map(|rank| Some(rank == 0))).then(|| paths[0].clone())
        });
        assert_eq!(worst["flow_label"], label, "{wire}");

        let metrics = a.until_is("worst_path_flow_label", label);
        assert!(metrics.sum("worst_path_median_seconds") >= DELAY && metrics.sum("worst_path_miss_ratio") > 0.5);
        assert!(!is_delayed(&a, "write"), "the median of all paths hides it");
        assert_eq!(["paths{state=up}", "errors_total"].map(|it| metrics.sum(it)), [8.0, 0.0]);
        for name in ["pair_up", "rtt_seconds_count", "worst_path_flow_label", "worst_path_median_seconds"] {
            assert_eq!(metrics.select(name).len(), 1, "{name}");
        }
        assert!(!a.get("/metrics").1.contains("flow_label=\""), "a series names a label");
    }
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn the_ends_agree_on_the_smaller_mtu() {
    let guest = Guest::take();
    for (first, second, agreed) in [(9000, 1500, 1024.0), (1500, 9000, 1024.0), (9000, 9000, 4096.0)] {
        guest.run(&format!("ip link set veth0 mtu {first}; ip link set veth1 mtu {second}"));
        let (a, _b) = guest.pair(CPU, "probes = [{ size = 10000 }]");
        let metrics = a.until_gains("pings_total{outcome=ok}", 8);
        assert_eq!((metrics.sum("path_mtu_bytes"), metrics.sum("errors_total")), (agreed, 0.0));
        assert_eq!(a.setup.events("the ends differ in MTU").is_empty(), first == second);
    }
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_wire_that_drops_full_packets_fails_even_a_small_probe_until_the_mtu_is_lowered() {
    let guest = Guest::take();
    guest.run("ip link set veth0 mtu 9000; ip link set veth1 mtu 9000");
    // IP packets of 4096 B and more.
    guest.impair("u16 0x1000 0x1000 at 2", "loss 100%");
    let (mut a, _b) = guest.pair(CPU, "rdma.retry_count = 3");
    assert_eq!(a.until_gains("path_errors_total", 1).sum("pings_total{outcome=ok}"), 0.0);
    a.until_says("loses full ones of 4096 B");

    a.reconfigure("rdma.mtu = 1024");
    a.until_gains("pings_total{outcome=ok}", 8);
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_gid_that_moves_to_another_index_is_followed() {
    let guest = Guest::take();
    let (a, _b) = guest.pair(CPU, "");
    let index = || guest.run("cd /sys/class/infiniband/rxe1/ports/1/gids; grep -l ffff:c000:0202 * || :");
    a.until_gains("pings_total{outcome=ok}", 8);
    let old = index();

    // The live queue pair keeps the old slot taken, or else the other address takes it.
    guest.run("ip addr del 192.0.2.2/24 dev veth1; ip addr add 198.51.100.2/24 dev veth1");
    a.until_is("pair_up", 0);
    guest.run("ip addr add 198.51.100.3/24 dev veth1; ip addr add 192.0.2.2/24 dev veth1");
    guest.run("ip addr del 198.51.100.3/24 dev veth1");
    assert_eq!(a.until_gains("pings_total{outcome=ok}", 16).sum("pair_up"), 1.0);
    assert!(![old, String::new()].contains(&index()));
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn each_end_picks_its_own_engine() {
    let guest = Guest::take();
    for (own, other) in [(CPU, KERNEL), (KERNEL, CPU)] {
        let b = guest.node("b", other).start();
        let a = guest.node("a", own).probing(&[b.address()]).start();
        a.until_gains("pings_total{outcome=ok}", 16);
        let timed = format!("rtt_seconds_count{{engine={},peer_engine={}}}", own.label, other.label);
        a.until(&timed, |metrics| metrics.sum(&timed) >= 16.0);
    }
}
