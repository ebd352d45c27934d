//! `/-/pause` and `/-/resume`.

use std::fs;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::common::{NodeSetup, alone, assert_mentions};
use crate::{OK, pair};

const UNSENT: &str = "pings_unsent_total{reason=paused}";

#[test]
fn a_pause_at_either_end_lowers_coverage_and_misses_nothing() {
    let _alone = alone();
    let (a, b) = pair("");
    for node in [&a, &b] {
        a.until_gains(OK, 8);
        node.post_ok("/-/pause");
        assert_eq!((node.metrics().sum("paused"), node.get("/readyz").0), (1.0, 200));
        let paused = a.until_is("pair_paused", 1);
        let later = a.until_gains(UNSENT, 40);
        assert_eq!((later.since(&paused, "pings_total"), later.sum("pair_up")), (0.0, 0.0));
        node.post_ok("/-/resume");
    }
    let resumed = a.until_gains(OK, 8);
    assert_eq!([resumed.sum("paused"), resumed.sum("errors_total"), resumed.misses()], [0.0; 3]);
    let pair = &a.snapshot()["pairs"][0];
    assert!(pair["attainment"] == 1.0 && pair["coverage"].as_f64().unwrap() < 1.0, "{pair}");
}

#[test]
fn a_peer_that_pauses_or_stops_under_reads_and_atomics_causes_no_error() {
    let _alone = alone();
    // Bursts fill most of each interval, so the peer is told to leave in the middle of one.
    let config = "
        emulated.delay = '500us'
        probes = [{ name = 'read', op = 'read', burst = 30 }, { name = 'add', op = 'fetch-add', burst = 30 }]";
    let (a, mut b) = pair(config);
    let both_run = || ["read", "add"].map(|it| a.until_gains(&format!("pings_total{{probe={it},outcome=ok}}"), 8));
    for _ in 0..3 {
        both_run();
        b.post_ok("/-/pause");
        a.until_is("pair_paused", 2);
        b.post_ok("/-/resume");

        both_run();
        assert_eq!(b.stop(Signal::TERM).code(), Some(0));
        a.until_is("pair_paused", 2);
        b.start_again();
    }
    let [_, metrics] = both_run();
    let lost = ["timeout", "error"].map(|it| format!("pings_total{{outcome={it}}}"));
    for selector in ["errors_total", "pings_unsent_total{reason=down}", &lost[0], &lost[1]] {
        assert_eq!(metrics.sum(selector), 0.0, "{selector}");
    }
}

#[test]
fn a_pause_expires() {
    let _alone = alone();
    let (a, b) = pair("");
    a.until_gains(OK, 1);
    b.post_ok("/-/pause?for=1s");
    a.until_gains(UNSENT, 8);
    assert_eq!(a.until_gains(OK, 8).sum("errors_total"), 0.0);
    assert!(b.snapshot()["paused_until"].is_null());
}

#[test]
fn a_pause_outlasts_a_restart_and_so_does_its_end() {
    let _alone = alone();
    let mut b = NodeSetup::new("b").with("state_dir = 'state'").start();
    let a = NodeSetup::new("a").probing(&[b.address()]).start();
    a.until_gains(OK, 1);
    assert_eq!(b.post("/-/pause?for=2h"), (200, "paused for 2h\n".into()));
    let until = b.snapshot()["paused_until"].clone();
    a.until_is("pair_paused", 1);

    b.stop(Signal::KILL);
    a.until_gains(UNSENT, 40);
    b.start_again();
    b.until_is("port_state{state=paused}", 1);
    assert!(until.is_string() && b.snapshot()["paused_until"] == until);

    b.post_ok("/-/resume");
    assert_eq!(a.until_gains(OK, 8).sum("errors_total"), 0.0);
    b.stop(Signal::KILL);
    b.start_again();
    assert_eq!(b.metrics().sum("paused"), 0.0);
}

#[test]
fn a_pause_that_cannot_be_stored_takes_effect_and_says_so() {
    let a = NodeSetup::new("a").with("state_dir = 'state'").start();
    let obstacle = a.setup.path("state/pause.json");
    fs::create_dir(&obstacle).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_mentions(&a.post("/-/pause").1, &["will not outlast a restart"]));
        }
    });
    let (status, body) = a.post("/-/pause");
    assert_mentions(&body, &["paused for 1h", "will not outlast a restart"]);
    let metrics = a.metrics();
    assert_eq!((status, metrics.sum("paused"), metrics.sum("state_last_write_successful")), (200, 1.0, 0.0));
    assert_mentions(&a.setup.log(), &["ERROR", "pause.json"]);

    fs::remove_dir(&obstacle).unwrap();
    a.until_is("state_last_write_successful", 1);
    assert!(obstacle.is_file());
}

#[test]
fn each_owner_ends_only_its_own_pause_and_a_bare_resume_ends_all() {
    let a = NodeSetup::new("a").with("gpu.kernel_on_cpu = true").start();
    let until = || a.snapshot()["paused_until"].clone();
    a.post_ok("/-/pause?for=7d");
    let operators = until();
    a.post_ok("/-/pause?for=1m&owner=job-1");
    a.post_ok("/-/pause?for=1m&owner=job-2&gpu=0");
    assert_eq!(a.post("/-/resume?owner=job-1"), (200, "resumed; other pauses still hold\n".into()));
    assert!(operators.is_string() && until() == operators);

    a.post_ok("/-/pause?for=1m&owner=job-1");
    a.post_ok("/-/resume");
    let stored = fs::read_to_string(a.setup.path("state-home/rdmapulse/a/pause.json")).unwrap();
    assert!(until().is_null() && !stored.contains("job"), "{stored}");
}

#[test]
fn a_stored_pause_that_ends_in_fifty_thousand_years_is_cut_to_a_week() {
    let setup = NodeSetup::new("a").with("state_dir = '.'");
    fs::write(setup.path("pause.json"), r#"{"version":1,"node":1798579665650301,"gpus":{}}"#).unwrap();
    let a = setup.start();
    assert_eq!([a.get("/status.txt").0, a.get("/healthz").0, a.metrics().sum("paused") as u16], [200, 200, 1]);
    let until = humantime::parse_rfc3339(a.snapshot()["paused_until"].as_str().unwrap()).unwrap();
    assert!(until.duration_since(SystemTime::now()).unwrap() <= Duration::from_secs(7 * 86_400));
}

#[test]
fn a_bad_request_pauses_nothing() {
    let a = NodeSetup::new("a").with("gpu.kernel_on_cpu = true").start();
    for (query, why) in [
        ("for=10", "no unit"),
        ("for=0s", "longer than zero"),
        ("for=8d", "7 days"),
        ("four=1h", "four"),
        ("gpu=7", "no GPU 7"),
    ] {
        let (status, body) = a.post(&format!("/-/pause?{query}"));
        assert_eq!((status, a.metrics().sum("paused")), (400, 0.0), "{query}");
        assert_mentions(&body, &[why]);
    }
}
