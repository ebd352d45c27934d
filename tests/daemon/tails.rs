//! What a slow or a narrow path looks like on /metrics.

use crate::common::{Metrics, NodeSetup, alone, assert_mentions, on_a_busy_host};
use crate::{OK, pair};

fn quantile(metrics: &Metrics, quantile: &str) -> f64 {
    metrics.sum(&format!("rtt_window_seconds{{quantile={quantile}}}"))
}

#[test]
fn a_tail_past_the_launch_limit_is_shown_whole_and_costs_only_its_own_pings() {
    let _alone = alone();
    let config = "
        gpu = { engine = 'gpu', kernel_on_cpu = true, budget = '100%' }
        emulated = { tail_share = '1%', tail = '8ms' }
        probes = [{ interval = '20ms', burst = 32, deadline = '1ms', timeout = '100ms' }]";
    let (a, _b) = pair(config);
    let metrics = a.until_gains("rtt_seconds_count", 6000);
    let missed = metrics.misses() / (metrics.misses() + metrics.sum(OK));
    assert!((0.004..0.02).contains(&missed), "{missed}");
    assert!(quantile(&metrics, "1") >= 7.2e-3);
    a.until("a p99.9 near 8 ms", |metrics| (7.2e-3..8.8e-3).contains(&quantile(metrics, "0.999")));
}

#[test]
fn a_busy_host_makes_neither_a_slow_path_look_fast_nor_a_sound_one_late() {
    let _alone = alone();
    let probe = "probes = [{ op = 'read', interval = '10ms', burst = 32, deadline = '3ms' }]";
    let b = NodeSetup::new("b").start();
    let [slow, sound] = on_a_busy_host(|| {
        [("slow", "emulated = { tail_share = '30%', tail = '4ms' }"), ("sound", "")].map(|(node, conditions)| {
            let a = NodeSetup::new(node).with(probe).with(conditions).probing(&[b.address()]).start();
            a.until_gains("rtt_seconds_count", 600)
        })
    });
    for tail in ["0.9", "0.99"] {
        // A quantile is NaN where pings that were interrupted could raise it. It must be exported all the same.
        let [exported] = slow.select(&format!("rtt_window_seconds{{quantile={tail}}}"))[..] else { panic!("{tail}") };
        assert!(exported.value.is_nan() || (3.6e-3..4.4e-3).contains(&exported.value), "{exported:?}");
    }
    let late = slow.sum("pings_total{outcome=late}") / slow.sum("pings_total");
    assert!(late > 0.05 && quantile(&slow, "1") >= 3.6e-3, "{late}");
    assert!(slow.sum(OK) < 0.8 * slow.sum("pings_total"));
    assert!(sound.misses() == 0.0 && quantile(&sound, "0.9") < 1e-3);
}

#[test]
fn a_path_that_loses_full_packets_either_way_is_down_and_names_the_mtu() {
    let _alone = alone();
    let (mut a, mut b) = pair("rdma = { ack_timeout = 8, retry_count = 1 }\nemulated.path_mtu = 1024");
    assert_mentions(&a.until_says("loses full ones of 4096 B"), &["MTU", "rdma.mtu"]);
    assert_eq!(["pair_up", OK].map(|it| a.metrics().sum(it)), [0.0; 2]);

    a.reconfigure("emulated.path_mtu = 4096");
    a.until_gains(OK, 8);
    b.reconfigure("emulated.path_mtu = 1024");
    a.until_says("at the peer: the path carries small packets");
    a.until_is("pair_up", 0);

    a.reconfigure("rdma.mtu = 1024");
    a.until_gains(OK, 8);
}
