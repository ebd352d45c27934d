//! What a node serves.

use crate::common::{NodeSetup, alone, assert_mentions};
use crate::{OK, pair};

const PAIR: &str = "node=a,device=emulated,port=1,peer=b,peer_device=emulated,peer_port=1,probe=write";
const METHOD: &str = "engine=cpu,peer_engine=cpu,fabric=emulated";

#[test]
fn every_metric_of_a_pair_has_its_type_and_labels() {
    let _alone = alone();
    let (a, _b) = pair("probes = [{ objective = 0.99, deadline = '750ms' }]");
    let metrics = a.until_gains("rtt_seconds_count", 32);
    let text = a.get("/metrics").1;
    let latency = format!("{PAIR},{METHOD}");
    for (name, kind, suffix, labels) in [
        ("rtt_seconds", "histogram", "_bucket", &*latency),
        ("rtt_window_seconds", "summary", "", &latency),
        ("rtt_first_window_seconds", "summary", "", &latency),
        ("rtt_later_window_seconds", "summary", "", &latency),
        ("jitter_seconds", "gauge", "", &latency),
        ("wait_seconds", "summary", "_count", PAIR),
        ("pings_total", "counter", "", PAIR),
        ("pings_unsent_total", "counter", "", PAIR),
        ("errors_total", "counter", "", PAIR),
        ("deadline_seconds", "gauge", "", PAIR),
        ("objective_ratio", "gauge", "", PAIR),
        ("pair_up", "gauge", "", PAIR),
        ("reconnects_total", "counter", "", PAIR),
        ("gpu_busy_seconds_total", "counter", "", "node=a"),
        ("build_info", "gauge", "", concat!("node=a,version=", env!("CARGO_PKG_VERSION"))),
        ("environment_info", "gauge", "", "node=a,device=emulated,port=1,engine=cpu,memory=host,fabric=emulated"),
        ("config_last_reload_successful", "gauge", "", "node=a"),
    ] {
        assert_mentions(&text, &[&format!("# TYPE rdmapulse_{name} {kind}\n")]);
        assert!(!metrics.select(&format!("{name}{suffix}{{{labels}}}")).is_empty(), "{name} lacks {labels}");
    }
    assert_eq!(metrics.values("rtt_window_seconds", "quantile"), ["0", "0.5", "0.9", "0.99", "0.999", "1"].into());
    assert_eq!(metrics.values("jitter_seconds", "kind"), ["stddev", "ipdv", "spread"].into());
    assert_eq!(["deadline_seconds", "objective_ratio", "pair_up"].map(|name| metrics.sum(name)), [0.75, 0.99, 1.0]);

    // An interrupted ping may have no time, and never has stages.
    let timed = metrics.sum("rtt_seconds_count");
    assert!((metrics.sum("stage_pings_total")..=metrics.sum("pings_total")).contains(&timed));
    assert_eq!(metrics.sum("rtt_seconds_bucket{le=+Inf}"), timed);
    let [min, median, max] = ["0", "0.5", "1"].map(|it| metrics.sum(&format!("rtt_window_seconds{{quantile={it}}}")));
    assert!(0.0 < min && min <= median && median <= max);
}

#[test]
fn every_outcome_is_there_before_the_first_ping() {
    let absent = NodeSetup::new("b");
    let metrics = NodeSetup::new("a").probing(&[absent.address()]).start().metrics();
    assert_eq!(metrics.values("pings_total", "outcome"), ["ok", "late", "timeout", "error", "preempted"].into());
    assert_eq!(["pings_total", "pair_up", "reconnects_total"].map(|name| metrics.sum(name)), [0.0; 3]);
    let reasons = ["timeout", "error", "down", "budget", "meeting", "launch_limit", "paused"];
    assert!(metrics.values("pings_unsent_total", "reason").is_superset(&reasons.into()));
    assert!(
        metrics.values("errors_total", "kind").is_superset(&["connect", "handshake", "cuda", "retry_exceeded"].into())
    );
    assert_eq!(metrics.sum("objective_ratio"), 0.999);
    let without = NodeSetup::new("a").with_probes("objective = 'none'").probing(&[absent.address()]).start().metrics();
    assert!(without.select("objective_ratio").is_empty(), "only a probe with an objective pages");
}

#[test]
fn promtool_accepts_the_metrics_whatever_the_names_and_states() {
    let _alone = alone();
    let (b, absent) = (NodeSetup::new(r#"b "\ é"#).start(), NodeSetup::new("c"));
    let config = "
        gpu = { engine = 'auto', kernel_on_cpu = true, launch_limit = '1s', budget = '100%' }
        probes = [{ objective = 0.999 }, { name = 'größe {4}', size = 4096 }]";
    let a = NodeSetup::new("a").with(config).probing(&[b.address(), absent.address()]).start();
    a.assert_promtool_accepts();
    a.until_gains(OK, 16);
    a.assert_promtool_accepts();
    b.assert_promtool_accepts();
    a.post_ok("/-/pause");
    a.assert_promtool_accepts();
}

#[test]
fn a_node_with_no_peers_is_healthy_and_ready() {
    let a = NodeSetup::new("a").start();
    a.until_is("port_state{state=ready}", 1);
    assert_eq!([a.get("/healthz"), a.get("/readyz")], [(200, "ok\n".into()), (200, "ready\n".into())]);
    assert!(a.metrics().select("pair_up").is_empty());
    assert_eq!([a.get("/nothing").0, a.get("/-/pause").0, a.post("/metrics").0], [404, 405, 405]);
}

#[test]
fn a_node_with_no_usable_port_is_healthy_and_says_why_it_is_not_ready() {
    let a = NodeSetup::new("a").with("rdma = { devices = ['absent0'], wait_for_devices = true }").start();
    a.until_is("port_state{state=failed}", 1);
    let (status, why) = a.get("/readyz");
    assert_eq!((a.get("/healthz").0, status), (200, 503));
    assert_mentions(&why, &["absent0:1 is failed", "rdmapulse doctor"]);
}

#[test]
fn the_status_page_and_the_snapshot_show_the_pair() {
    let _alone = alone();
    let (a, _b) = pair("");
    let before = a.until_gains(OK, 16).sum(OK);
    let (page, snapshot) = (a.get("/status.txt").1, a.snapshot());
    assert_mentions(&page, &["on a\n", "emulated:1 is ready", "emulated:1 > b", "cpu/cpu", "round trips"]);
    let pair = &snapshot["pairs"][0];
    for (key, value) in [("peer", "b"), ("probe", "write"), ("state", "up"), ("fabric", "emulated")] {
        assert_eq!(pair[key], value);
    }
    assert!((before..=a.metrics().sum(OK)).contains(&pair["pings"]["ok"].as_f64().unwrap()));
    assert!(pair["rtt_seconds"]["median"].as_f64().unwrap() > 0.0);
    assert!(pair["rtt_seconds"]["p999"].is_null(), "too few samples are unknown, not zero");
}

#[test]
fn configured_buckets_reach_the_metrics() {
    let _alone = alone();
    let (a, _b) = pair("metrics.buckets = ['5500ns', '7us', '2s']\nemulated.delay = '8us'");
    let metrics = a.until_gains(OK, 8);
    assert_eq!(metrics.values("rtt_seconds_bucket", "le"), ["0.0000055", "0.000007", "2", "+Inf"].into());
    let under = |bound| metrics.sum(&format!("rtt_seconds_bucket{{le={bound}}}"));
    assert_eq!((under("0.000007"), under("2")), (0.0, metrics.sum("rtt_seconds_count")));
}

#[test]
fn a_scrape_is_compressed_only_for_a_client_that_asks() {
    let a = NodeSetup::new("a").start();
    a.until_is("port_state{state=ready}", 1);
    let scrape = |accepted: &str| {
        let request = ureq::get(format!("http://{}/metrics", a.http)).header("accept-encoding", accepted);
        let mut response = request.config().proxy(None).build().call().unwrap();
        (response.headers().get("content-encoding").cloned(), response.body_mut().read_to_vec().unwrap())
    };
    let ((none, plain), (gzip, compressed)) = (scrape("identity"), scrape("gzip"));
    assert!(none.is_none() && gzip.unwrap() == "gzip" && compressed.len() < plain.len() / 2);
    let unpacked = std::io::read_to_string(flate2::read::GzDecoder::new(&*compressed)).unwrap();
    let series = |text: &str| text.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect::<Vec<_>>();
    assert_eq!(series(&unpacked), series(&String::from_utf8(plain).unwrap()));
}

#[test]
fn a_stuck_worker_shows_in_the_health_check_until_it_returns() {
    let setup = NodeSetup::new("a").with("peers = { file = 'peers', refresh = '100ms' }");
    let [peers, pipe, plain] = ["peers", "pipe", "plain"].map(|name| setup.path(name));
    std::fs::write(&peers, "").unwrap();
    let a = setup.start();
    // Reading a pipe whose writer says nothing hangs, as a dead file server does.
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
    let writer = std::fs::File::options().read(true).write(true).open(&pipe).unwrap();
    std::fs::hard_link(&pipe, &plain).and_then(|()| std::fs::rename(&plain, &peers)).unwrap();
    a.until_is("stuck_workers", 1);
    assert_eq!(a.get("/healthz"), (503, "1 worker stuck in a driver or on a disk; see dmesg\n".into()));

    std::fs::write(&plain, "").and_then(|()| std::fs::rename(&plain, &peers)).unwrap();
    drop(writer);
    a.until_is("stuck_workers", 0);
    assert_eq!(a.get("/healthz").0, 200);
}
