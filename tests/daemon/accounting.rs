//! Every scheduled ping is counted once, as what became of it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::common::{Metrics, NodeSetup, alone};
use crate::{BURST, INTERVAL, OK, pair};

/// Ticks by which a count may lag the clock on a busy machine.
const MAX_LAG_TICKS: f64 = 5.0;

fn ticks_in(span: Duration) -> f64 {
    span.div_duration_f64(INTERVAL)
}

#[test]
fn sent_plus_unsent_is_one_burst_for_each_tick_whatever_happens() {
    let _alone = alone();
    let (a, mut b) = pair("");
    let began = Instant::now();
    a.until_gains(OK, 8);
    let (first, surely_began) = (a.metrics(), Instant::now());
    let assert_whole_bursts = |metrics: Metrics| assert_eq!(metrics.scheduled() % BURST, 0.0);

    for node in [&a, &b] {
        node.post_ok("/-/pause");
        assert_whole_bursts(a.until_gains("pings_unsent_total{reason=paused}", 40));
        node.post_ok("/-/resume");
        assert_whole_bursts(a.until_gains(OK, 40));
    }
    b.stop(Signal::KILL);
    assert_whole_bursts(a.until_gains("pings_unsent_total{reason=down}", 40));
    b.start_again();
    assert_whole_bursts(a.until_gains(OK, 40));
    a.signal(Signal::STOP);
    sleep(10 * INTERVAL);
    a.signal(Signal::CONT);
    assert_whole_bursts(a.until_gains(OK, 40));

    let least = ticks_in(surely_began.elapsed());
    let last = a.metrics();
    let most = ticks_in(began.elapsed());
    assert!((last.scheduled() - first.scheduled()) / BURST >= least - MAX_LAG_TICKS, "ticks were lost");
    assert!(last.scheduled() / BURST <= most + MAX_LAG_TICKS, "ticks were counted twice");
}

#[test]
fn an_outage_reads_as_its_share_of_missed_pings() {
    let _alone = alone();
    // With no retries, each attempt to come back fails at once.
    let (mut a, _b) = pair("rdma = { ack_timeout = 8, retry_count = 0 }");
    assert_eq!(a.until_gains(OK, 80).misses(), 0.0);

    let began = Instant::now();
    a.reconfigure("emulated.loss = '100%'");
    sleep(20 * INTERVAL);
    a.until_is("pair_up", 0);
    let lasted = ticks_in(began.elapsed());
    a.reconfigure("emulated.loss = 0");
    a.until_is("pair_up", 1);
    let seen_up = ticks_in(began.elapsed());

    let metrics = a.until_gains(OK, 80);
    let missed = metrics.misses() / BURST;
    assert!(
        (lasted - MAX_LAG_TICKS..=seen_up + 2.0).contains(&missed),
        "{missed} bursts in an outage of {lasted} to {seen_up}"
    );
    assert!(metrics.sum("errors_total{kind=retry_exceeded}") >= 1.0);
    assert_eq!(metrics.sum("reconnects_total"), 1.0);
    let pair = &a.snapshot()["pairs"][0];
    let ok = pair["pings"]["ok"].as_f64().unwrap();
    assert!((pair["attainment"].as_f64().unwrap() - ok / (ok + metrics.misses())).abs() < 1e-9, "{pair}");
}

#[test]
fn one_lost_packet_is_one_timeout() {
    let _alone = alone();
    // Each burst is sure to lose a packet, which is sent again after 268 ms.
    let config = "
        emulated.loss = '5%'
        rdma.ack_timeout = 16
        probes = [{ burst = 1000, interval = '700ms', deadline = '150ms', timeout = '150ms' }]";
    let (a, _b) = pair(config);
    let metrics = a.until_gains("wait_seconds_count{stage=launch}", 5);
    let (bursts, timeouts) =
        (metrics.sum("wait_seconds_count{stage=launch}"), metrics.sum("pings_total{outcome=timeout}"));
    assert!((bursts - 1.0..=bursts).contains(&timeouts), "{timeouts} timeouts in {bursts} bursts");
    assert!(metrics.sum("pings_unsent_total{reason=blocked}") >= 500.0 * timeouts, "a timeout ends its burst");
    assert_eq!(metrics.misses(), timeouts, "and is its only miss");
    assert!(metrics.sum("rtt_seconds_sum") >= 0.149 * timeouts, "it enters the distribution at the timeout");
    for selector in ["pings_total{outcome=error}", "errors_total", "reconnects_total"] {
        assert_eq!(metrics.sum(selector), 0.0, "{selector}");
    }
}

#[test]
fn delay_in_either_direction_shows_in_the_median_and_makes_pings_late() {
    let _alone = alone();
    let b = NodeSetup::new("b").with("emulated.delay = '200us'").start();
    let config = "emulated.delay = '100us'\nprobes = [{ deadline = '250us', burst = 16 }]";
    let a = NodeSetup::new("a").with(config).probing(&[b.address()]).start();
    let metrics = a.until_gains("pings_total{outcome=late}", 100);
    let median = a.median("write");
    assert!((297e-6..=360e-6).contains(&median), "{median}");
    assert_eq!(metrics.sum(OK), 0.0);
}

#[test]
fn a_paced_burst_misses_the_slots_that_a_slow_ping_overruns() {
    let _alone = alone();
    // A ping is late only if it surely took two slots. One that a busy host interrupted may have taken none.
    let (mut a, _b) = pair("probes = [{ pace = '200us', burst = 60, deadline = '400us' }]");
    let (late, overrun) = ("pings_total{outcome=late}", "pings_unsent_total{reason=overrun}");
    let quick = a.until_gains(OK, 300);
    assert!(quick.sum(overrun) < quick.sum(OK) / 10.0);

    a.reconfigure("emulated.delay = '500us'");
    let before = a.until_gains(late, 10);
    let slow = a.until_gains(late, 100);
    let overrun_by_each = slow.since(&before, overrun) / slow.since(&before, late);
    assert!((1.7..=2.3).contains(&overrun_by_each), "{overrun_by_each}");
    assert_eq!(slow.scheduled() % 60.0, 0.0);
    assert!(slow.sum("longest_miss_run") >= 2.0);
}

const CONTINUOUS: &str = "
    dedicated = true
    rdma = { ack_timeout = 8, retry_count = 0 }
    probes = [{ name = 'loop', continuous = true, pace = '1ms', interval = '100ms' }, { name = 'write' }]";

#[test]
fn a_continuous_probe_fills_its_intervals_and_keeps_its_longest_run_of_misses() {
    let _alone = alone();
    let b = NodeSetup::new("b").with("dedicated = true").start();
    let only = "probes = [{ continuous = true, pace = '1ms', interval = '100ms' }]";
    let mut a = NodeSetup::new("a").with(CONTINUOUS).with(only).probing(&[b.address()]).start();
    let healthy = a.until_gains(OK, 300);
    assert_eq!(healthy.scheduled() % 100.0, 0.0);
    assert!(healthy.sum("pings_unsent_total{reason=rearm}") > 0.0 && healthy.sum("longest_miss_run") < 100.0);

    a.reconfigure("emulated.loss = '100%'");
    a.until_gains("pings_unsent_total{reason=down}", 300);
    a.reconfigure("emulated.loss = 0");
    let mended = a.until_gains(OK, 100);
    assert!((300.0..=mended.misses()).contains(&mended.sum("longest_miss_run")));
    assert_eq!(mended.scheduled() % 100.0, 0.0);
}

#[test]
fn a_peer_that_is_not_dedicated_refuses_the_continuous_probe_alone() {
    let _alone = alone();
    let (a, _b) = pair(CONTINUOUS);
    a.until_says("b takes no continuous probe; set dedicated = true there");
    let metrics = a.until_gains("pings_total{probe=write,outcome=ok}", 8);
    assert_eq!(["pair_up{probe=loop}", "pings_total{probe=loop}"].map(|it| metrics.sum(it)), [0.0; 2]);
    assert!(metrics.sum("errors_total{probe=loop,kind=handshake}") > 0.0);
}

#[test]
fn a_peer_that_stops_being_dedicated_stops_answering_a_continuous_probe() {
    let _alone = alone();
    let mut b = NodeSetup::new("b").with("dedicated = true").start();
    let only = "probes = [{ continuous = true, pace = '1ms', interval = '100ms' }]";
    let a = NodeSetup::new("a").with(CONTINUOUS).with(only).probing(&[b.address()]).start();
    a.until_gains(OK, 10);
    b.reconfigure("dedicated = false");
    a.until_gains("errors_total{kind=handshake}", 1);
}
