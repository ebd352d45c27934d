//! What the background probe sees of faults that come and go, and of a fabric that is only busy.

use std::time::Duration;

use rdmapulse::daemon::health::state::Health;
use rdmapulse::daemon::pair::slow_part::SlowPart;
use rdmapulse::daemon::pair::snapshot::PairSnapshot;
use rdmapulse::measure::regression::status::BaselineState;
use rdmapulse::measure::verdict::Verdict;

use crate::fabric::{self, PATH_DELAY, slow_down, stall_paths};
use crate::fleet::{BACKGROUND, Fleet, PROBE, simulate, wait};
use crate::mentions::assert_mentions;

const ALONE: &str = "probes = []\nbackground = { rate = 100, deadline = '15ms' }";

fn pair_of(fleet: &Fleet, node: usize, probe: &str) -> PairSnapshot {
    fleet.daemons[node].snapshot().pairs.into_iter().find(|pair| pair.labels.probe == probe).unwrap()
}

/// Makes every path 40 ms slower for a fifth of each period, from `from_ms` on.
fn slow_for_a_fifth(period_ms: u128, from_ms: u128) {
    let is_slow = move |now: Duration| (now.as_millis() + period_ms - from_ms) % period_ms < period_ms / 5;
    PATH_DELAY.set(Some(Box::new(move |now| Duration::from_millis(if is_slow(now) { 40 } else { 0 }))));
}

#[test]
fn the_share_of_time_that_a_path_is_slow_reads_true_at_any_phase_and_period() {
    for (period_ms, from_ms) in [(1000, 650), (1000, 150), (2000, 1500), (7300, 0)] {
        let share = simulate(async |fleet| {
            fleet.start(2, |_| ALONE.into()).await;
            wait(2).await;
            slow_for_a_fifth(period_ms, from_ms);
            wait(290).await;
            pair_of(fleet, 0, "background").figures.window.miss_ratio()
        });
        assert!((0.18..0.22).contains(&share), "{share} from {from_ms} of {period_ms} ms");
    }
}

#[test]
fn bursts_see_a_fault_in_either_half_of_the_second() {
    for from_ms in [150, 650] {
        let share = simulate(async |fleet| {
            fleet.start(2, |_| "[[probes]]\nburst = 1\ndeadline = '15ms'\ntimeout = '200ms'".into()).await;
            slow_for_a_fifth(1000, from_ms);
            wait(290).await;
            pair_of(fleet, 0, "write").figures.window.miss_ratio()
        });
        assert!((0.13..0.28).contains(&share), "{share} from {from_ms} ms");
    }
}

#[test]
fn ten_stalls_of_300_ms_in_35_seconds_fail_and_are_placed_beyond_the_host() {
    simulate(async |fleet| {
        fleet.start(2, |_| ALONE.into()).await;
        wait(260).await;
        assert_eq!(fleet.status().verdict, Verdict::Pass);
        stall_paths(3500, 300);
        wait(35).await;
        PATH_DELAY.take();
        let pair = pair_of(fleet, 0, "background");
        assert_eq!((pair.status.health, pair.slow_part), (Health::Missing, Some(SlowPart::BeyondHost)));
        assert!((0.28..0.32).contains(&pair.figures.rtt_seconds.max), "{:?}", pair.figures);
        assert_mentions(&fleet.status_text(), &["FAIL", "the time goes beyond the host"]);
    });
}

#[test]
fn a_slow_nic_is_placed_in_its_own_host_by_the_loopback() {
    simulate(async |fleet| {
        fleet.start(2, |_| ALONE.into()).await;
        wait(2).await;
        slow_down(0, 0.05, 30);
        wait(30).await;
        let parts = [0, 1].map(|node| pair_of(fleet, node, "background").slow_part);
        assert_eq!(parts, [Some(SlowPart::Host), Some(SlowPart::PeerHost)]);
        assert!(fleet.status().suspects[0].next.contains("the PCIe links of n0"), "{}", fleet.status_text());
    });
}

#[test]
fn queues_that_stay_within_the_deadline_are_no_regression_and_no_slower_nic() {
    simulate(async |fleet| {
        fleet
            .start(6, |_| {
                format!("zone = 'leaf'\nprobes = []\nbaseline = {{ learn = '60s', window = '30s' }}\n{BACKGROUND}")
            })
            .await;
        wait(200).await;
        let before = fleet.save();
        crate::fabric::queue_at_switch(2, 0.7, 8);
        wait(290).await;
        let pair = pair_of(fleet, 2, "background");
        let baseline = pair.baseline.unwrap();
        assert!(baseline.ratios.median > 2.0 && baseline.state == BaselineState::Healthy, "{baseline:?}");
        assert_eq!(fleet.status().verdict, Verdict::Pass, "{}", fleet.status_text());
        assert_eq!(fleet.compare(&before).verdict.verdict(), Verdict::Pass);
    });
}

#[test]
fn an_outage_of_a_second_is_no_failure() {
    simulate(async |fleet| {
        fleet.start(2, |_| ALONE.into()).await;
        wait(30).await;
        fabric::CONDITIONS.set(fabric::Conditions { loss: 1.0, ..Default::default() });
        wait(1).await;
        fabric::CONDITIONS.take();
        wait(10).await;
        let pair = pair_of(fleet, 0, "background");
        assert!(pair.figures.window.missed >= 70 && pair.status.health == Health::Doubtful, "{pair:?}");
    });
}

#[test]
fn every_moment_of_an_outage_is_missed_once_and_nothing_is_left_behind() {
    simulate(async |fleet| {
        fleet.start(2, |_| format!("{BACKGROUND}{PROBE}")).await;
        wait(50).await;
        fabric::CONDITIONS.set(fabric::Conditions { loss: 1.0, ..Default::default() });
        wait(50).await;
        fabric::CONDITIONS.take();
        wait(100).await;
        let slo = pair_of(fleet, 0, "background").totals.counts.slo();
        assert!((940..1080).contains(&slo.missed) && (2800..3200).contains(&slo.met), "{slo:?}");
        for daemon in &fleet.daemons {
            daemon.stop().await;
        }
        wait(10).await;
        assert_eq!(fabric::queue_pairs(), 0);
    });
}
