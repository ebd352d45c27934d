//! Requests that the stand-in delays for longer than a kernel stays.

use crate::OPERATIONS;
use crate::common::Daemon;
use crate::fabric::{Fabric, ON_CPU, assert_sound, on_cpu, run_probe};

/// Delays every fifth request of `node`, which is on host 1, so that the 90th percentile is a ping with one delay.
pub fn assert_reads_tails(fabric: &Fabric, node: &mut Daemon) {
    let mut misread = Vec::new();
    for delay_ms in [3.0, 8.0] {
        fabric.set_faults(1, &format!("delay_us={} delay_every=5", delay_ms * 1e3));
        for op in OPERATIONS {
            // The responder waits out the timeout after each slow ping.
            let probe = format!("op = '{op}', interval = '20ms', deadline = '20ms', timeout = '20ms'");
            let metrics = run_probe(node, &format!("{op}-{delay_ms}"), &probe, 100);
            let [quickest, tail] =
                [0.0, 0.9].map(|it| 1e3 * metrics.sum(&format!("rtt_window_seconds{{quantile={it}}}")));
            println!("{op}, {delay_ms} ms slower: at best {quickest:.3} ms, p90 {tail:.3} ms");
            assert_sound(&metrics, op);
            if !(0.9..=1.1).contains(&(tail / (quickest + delay_ms))) {
                misread.push((op, delay_ms, tail));
            }
        }
    }
    assert_eq!(misread, []);
}

#[test]
fn a_tail_past_the_launch_limit_is_read_within_a_tenth() {
    let fabric = Fabric::new("");
    let b = fabric.start(2, ON_CPU, on_cpu("b", "cpu"));
    let a = on_cpu("a", "gpu").with("gpu.launch_limit = '2ms'\nrdma.ack_timeout = 14\nprobes = []");
    assert_reads_tails(&fabric, &mut fabric.start(1, ON_CPU, a.probing(&[b.address()])));
}
