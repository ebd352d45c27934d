//! The background probe between real daemons. What it finds over longer times is in the simulation.

use rustix::process::Signal;

use crate::common::{Daemon, NodeSetup, alone, assert_mentions, finish};

const SENT: &str = "pings_total{probe=background,outcome=ok}";
const ON_A_GPU: &str = "gpu = { engine = 'auto', kernel_on_cpu = true }";

/// Node `a` has only the background probe.
fn pair(a: &str, b: &str) -> (Daemon, Daemon) {
    let b = NodeSetup::new("b").with(b).start();
    let setup = NodeSetup::new("a").with_default_background().with("probes = []").with(a);
    (setup.probing(&[b.address()]).start(), b)
}

#[test]
fn by_default_it_reads_the_peer_and_its_own_port_with_no_launch() {
    let _alone = alone();
    let (a, b) = pair(&format!("{ON_A_GPU}\nemulated.delay = '100us'"), ON_A_GPU);
    // The self-test has had its launches by now.
    let (a_before, b_before) = (a.until_is("pair_up", 1), b.metrics());
    let metrics = a.until_gains(SENT, 50);
    let median = a.median("background");
    assert!((200e-6..230e-6).contains(&median), "{median}");
    let selector = "loopback_rtt_window_seconds{quantile=0.5}";
    let loopback = a.until("the loopback's median", |metrics| metrics.sum(selector) > 0.0).sum(selector);
    assert!((200e-6..230e-6).contains(&loopback), "{loopback}");
    assert_eq!([metrics.sum("deadline_seconds"), metrics.sum("objective_ratio")], [0.001, 0.999]);
    assert_eq!(metrics.values("rtt_seconds_count", "engine"), ["cpu"].into());
    assert_eq!(metrics.values("rtt_seconds_count", "peer_engine"), ["gpu-on-cpu"].into());
    assert_eq!(
        [metrics.since(&a_before, "gpu_launches_total"), b.metrics().since(&b_before, "gpu_launches_total")],
        [0.0, 0.0]
    );
    a.until_says("loopback: median");
    a.assert_promtool_accepts();
}

#[test]
fn a_stall_is_timed_to_its_end_while_the_thread_sleeps() {
    let (mut a, _b) = pair("", "");
    a.until_gains(SENT, 1);
    a.reconfigure("emulated = { tail_share = 1.0, tail = '1500ms' }");
    let before = a.metrics();
    let after = a.until("a late ping", |now| now.sum("rtt_window_seconds{quantile=1}") > 1.0);
    assert!((1.4..1.6).contains(&after.sum("rtt_window_seconds{quantile=1}")));
    assert!(after.since(&before, "pings_unsent_total{reason=overrun}") > 100.0);
    assert!(after.since(&before, "process_cpu_seconds_total") < 0.3);
    assert_eq!([after.sum("pings_total{outcome=timeout}"), after.sum("errors_total")], [0.0, 0.0]);
}

#[test]
fn a_pause_or_a_stop_of_either_end_is_no_miss_and_a_rate_of_zero_ends_it() {
    let (mut a, mut b) = pair("background.deadline = '1s'", "");
    for paused in [&a, &b] {
        a.until_gains(SENT, 1);
        paused.post_ok("/-/pause?for=1h");
        a.until_is("pair_paused", 1);
        paused.post_ok("/-/resume");
    }
    a.until_gains(SENT, 1);
    assert!(b.stop(Signal::TERM).success());
    let metrics = a.until_is("pair_paused", 1);
    assert_eq!([metrics.sum("slo_pings_total{result=missed}"), metrics.sum("errors_total")], [0.0, 0.0]);
    a.reconfigure("background.rate = 0");
    let metrics = a.metrics();
    assert!(metrics.select("pair_up").is_empty() && metrics.select("loopback_pings_total").is_empty());
}

#[test]
fn its_rate_counts_against_the_limits_of_the_peer() {
    let (mut a, _b) = pair("", "limits.ping_rate = 99");
    a.until_says("limits.ping_rate, 99 a second");
    a.reconfigure("background.rate = 99");
    a.until_is("pair_up", 1);
}

#[test]
fn check_gives_its_cost_and_names_a_setting_that_cannot_work() {
    let check = |config: &str| {
        let setup = NodeSetup::new("a").with_default_background().probing(&["b", "c", "d"]).with(config);
        finish(&mut setup.command(&[], "check"))
    };
    assert_mentions(&check("").success(), &["probe background: 100 READs", "400 pings/s", "no GPU time"]);
    assert_mentions(&check("background.rate = 0").success(), &["probe background: off"]);
    check("background.rate = 1001").assert_refused(2, &["background.rate is 1001", "at most 1000"]);
    check("background.deadline = '6s'").assert_refused(2, &["background.deadline"]);
    check("background.objective = 1.0").assert_refused(2, &["background.objective"]);
    check("probes = [{ name = 'background' }]").assert_refused(2, &["probes[0]", "give this one another"]);
}
