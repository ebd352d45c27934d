//! What must hold on each engine.

use crate::common::{Metrics, eventually};
use crate::guest::{CPU, Engine, Guest, KERNEL};

macro_rules! on_each_engine {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            #[ignore = "needs Soft-RoCE"]
            fn cpu() {
                super::$test(super::CPU);
            }

            #[test]
            #[ignore = "needs Soft-RoCE"]
            fn kernel() {
                super::$test(super::KERNEL);
            }
        }
    )*};
}

on_each_engine!(
    two_daemons_fill_the_metrics,
    five_milliseconds_of_netem_raise_the_median_by_as_much,
    a_cut_link_takes_the_pair_down_until_it_is_restored,
    a_wire_that_loses_everything_exceeds_the_retries_and_recovers,
    every_size_arrives,
    every_operation_runs_small_large_and_batched,
    a_path_that_drops_large_packets_is_down_for_every_probe_and_names_the_mtu,
    a_pause_lets_go_of_the_device,
);

fn two_daemons_fill_the_metrics(engine: Engine) {
    let guest = Guest::take();
    let (a, b) = guest.pair(engine, "");
    let pair = "node=a,device=rxe0,port=1,peer=b,peer_device=rxe1,peer_port=1,probe=write";
    let method = format!("engine={0},peer_engine={0},fabric=soft-roce", engine.label);
    // An interrupted ping can be `ok` and have no time, so this waits for pings that were timed.
    let metrics = a.until_gains(&format!("rtt_seconds_count{{{pair},{method}}}"), 64);
    assert!(metrics.sum("pings_total{outcome=ok}") >= 64.0);
    assert!(metrics.sum(&format!("rtt_window_seconds{{{pair},{method},quantile=0.5}}")) > 0.0);
    assert_eq!(["pair_up", "path_mtu_bytes", "errors_total"].map(|name| metrics.sum(name)), [1.0, 1024.0, 0.0]);
    assert_eq!(b.metrics().sum("environment_info{device=rxe1,fabric=soft-roce}"), 1.0);

    let crossed: f64 = guest.run("cat /sys/class/net/veth1/statistics/rx_packets").trim().parse().unwrap();
    a.until_gains("pings_total{outcome=ok}", 32);
    assert!(
        guest.run("cat /sys/class/net/veth1/statistics/rx_packets").trim().parse::<f64>().unwrap() >= crossed + 32.0
    );
}

fn five_milliseconds_of_netem_raise_the_median_by_as_much(engine: Engine) {
    let guest = Guest::take();
    let (mut a, _b) = guest.pair(engine, "probes = []");
    let mut median_ms_with = |delay: &str| {
        guest.run(&format!("tc qdisc replace dev veth0 root netem delay {delay}"));
        // A probe of its own starts with an empty window.
        a.reconfigure(&format!("probes = [{{ name = '{delay}' }}]"));
        a.until_gains(&format!("rtt_seconds_count{{probe={delay}}}"), 64);
        a.median(delay) * 1e3
    };
    // The emulator's timers fire late, so the step is between two delays that both have one. A host
    // that is busy for a while makes them later still, and then it is measured again.
    eventually("a step of 5 ms, within 20%", || {
        let [bare, before, after] = ["0ms", "1ms", "6ms"].map(&mut median_ms_with);
        println!("{}: medians of {bare:.2}, {before:.2} and {after:.2} ms with netem at 0, 1 and 6 ms", engine.label);
        assert!(before >= 0.99 && after >= 5.94, "a round trip was quicker than the wire");
        (4.0..=6.0).contains(&(after - before)).then_some(())
    });
}

fn a_cut_link_takes_the_pair_down_until_it_is_restored(engine: Engine) {
    let guest = Guest::take();
    let (a, b) = guest.pair(engine, "");
    assert_eq!(a.until_gains("pings_total{outcome=ok}", 8).sum("errors_total"), 0.0);

    guest.run("ip link set veth1 down");
    a.until_says("the port is down");
    let cut = a.until_gains("pings_unsent_total{reason=down}", 16);
    assert_eq!((cut.sum("pair_up{peer=b}"), cut.sum("pair_paused")), (0.0, 0.0));
    assert!(cut.sum("errors_total{kind=device}") > 0.0);
    assert_eq!(cut.sum("pings_unsent_total{reason=paused}"), 0.0, "a cut link is no excuse");
    b.until_is("port_state{state=failed}", 1);
    assert_eq!((b.get("/healthz").0, b.get("/readyz").0), (200, 503));

    guest.run("ip link set veth1 up");
    let restored = a.until_gains("pings_total{outcome=ok}", 16);
    assert_eq!((restored.sum("pair_up"), b.get("/readyz").0), (1.0, 200));
    assert!(restored.sum("reconnects_total") >= 1.0);
}

fn a_wire_that_loses_everything_exceeds_the_retries_and_recovers(engine: Engine) {
    let guest = Guest::take();
    // Soft-RoCE takes the default of 7 to mean for ever.
    let (a, _b) = guest.pair(engine, "rdma.retry_count = 3");
    a.until_gains("pings_total{outcome=ok}", 8);

    guest.run("tc qdisc add dev veth0 root netem loss 100%");
    let lost = a.until_is("pair_up", 0);
    assert!(lost.sum("errors_total{kind=retry_exceeded}") > 0.0 && lost.misses() > 0.0);
    assert_eq!(a.get("/readyz").0, 200, "the port itself is up");

    guest.run("tc qdisc del dev veth0 root");
    assert_eq!(a.until_gains("pings_total{outcome=ok}", 16).sum("pair_up"), 1.0);
}

fn every_size_arrives(engine: Engine) {
    let guest = Guest::take();
    let (mut a, _b) = guest.pair(engine, "probes = []");
    // These are shorter than a tag, not whole words, not inline, one byte over the MTU, several packets, and the
    // maximum.
    for size in [1, 13, 200, 1025, 5000, 1 << 20] {
        a.reconfigure(&format!("probes = [{{ name = '{size}', size = {size}, burst = 2, interval = '300ms' }}]"));
        let metrics = a.until_gains(&format!("pings_total{{probe={size},outcome=ok}}"), 4);
        assert_eq!((metrics.sum("errors_total"), metrics.sum("pings_total{outcome=error}")), (0.0, 0.0), "{size} B");
    }
}

fn every_operation_runs_small_large_and_batched(engine: Engine) {
    let guest = Guest::take();
    let (mut a, _b) = guest.pair(engine, "probes = []");
    for op in ["write", "write-imm", "send", "read", "fetch-add", "write-fetch-add"] {
        let shapes = if op == "fetch-add" { &[(8, 1), (8, 16)][..] } else { &[(8, 1), (5000, 1), (100, 16)] };
        for (size, batch) in shapes {
            let name = format!("{op} of {batch} x {size} B");
            let settings = format!("op = '{op}', size = {size}, batch = {batch}");
            a.reconfigure(&format!("probes = [{{ name = '{name}', {settings}, burst = 4, interval = '100ms' }}]"));
            // More than one burst, since each starts from the receives and the counter that the last one left.
            let ok = format!("pings_total{{probe={name},outcome=ok}}");
            let metrics = a.until(&name, |it| it.sum(&ok) >= 6.0 || it.sum("errors_total") > 0.0);
            for selector in ["errors_total", "pings_total{outcome=error}", "reconnects_total"] {
                assert_eq!(metrics.sum(selector), 0.0, "{selector} of {name}");
            }
            let found = &a.snapshot()["pairs"][0]["findings"];
            assert!(["corrupt", "torn", "misordered", "displaced"].iter().all(|it| found[it] == 0), "{name}: {found}");
            if matches!(op, "write-imm" | "send") {
                assert!(metrics.sum("receives_total{order=in_order}") >= f64::from(2 * 6 * batch), "{name}");
            }
        }
    }
}

fn a_path_that_drops_large_packets_is_down_for_every_probe_and_names_the_mtu(engine: Engine) {
    let guest = Guest::take();
    let (a, _b) = guest.pair(engine, "probes = [{ name = 'small' }, { name = 'large', size = 4096, burst = 2 }]");
    a.until_gains("pings_total{probe=large,outcome=ok}", 2);

    // Bit 10 of the IP length.
    guest.impair("u16 0x0400 0x0400 at 2", "loss 100%");
    // Soft-RoCE retries for ever, so it is the bound on the drain that ends each attempt.
    let has_stalled =
        |metrics: &Metrics, probe| metrics.sum(&format!("errors_total{{probe={probe},kind=stalled}}")) > 0.0;
    let broken = a.until("both probes to be down", |metrics| {
        has_stalled(metrics, "small") && has_stalled(metrics, "large") && metrics.sum("pair_up") == 0.0
    });
    a.until_says("small is down: the path carries small packets but loses full ones");
    let later = a.until_gains("pings_unsent_total{probe=small,reason=down}", 16);
    assert_eq!(later.since(&broken, "pings_total{outcome=ok}"), 0.0);
}

fn a_pause_lets_go_of_the_device(engine: Engine) {
    let guest = Guest::take();
    let (a, b) = guest.pair(engine, "");
    for (node, device) in [(&a, "rxe0"), (&b, "rxe1")] {
        let held = || {
            let pid = node.pid();
            let queue_pairs = guest.run(&format!("rdma resource show qp link {device}/1")).matches("type RC").count();
            let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
            (queue_pairs, maps.contains("/uverbs") || node.open_files().iter().any(|file| file.contains("/uverbs")))
        };
        a.until_gains("pings_total{outcome=ok}", 8);
        assert_eq!(held(), (1, true));

        node.post_ok("/-/pause");
        assert_eq!(held(), (0, false), "{device} is still held");
        a.until_is("pair_paused", 1);
        // This blocks for as long as anything holds the device.
        guest.run(&format!("rdma link delete {device}; rdma link add {device} type rxe netdev veth{}", &device[3..]));
        node.post_ok("/-/resume");
    }
    assert_eq!(a.until_gains("pings_total{outcome=ok}", 8).sum("errors_total"), 0.0);
}
