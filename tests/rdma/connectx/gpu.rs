//! The real kernel on a real GPU. Two processes on one GPU take turns, so its peer runs the `cpu` engine.

use crate::OPERATIONS;
use crate::common::{Daemon, NodeSetup};
use crate::fabric::{Fabric, assert_sound, run_probe, shapes_of};
use crate::tails::assert_reads_tails;

/// The NICs have cores of their own, and never call CUDA from one of the daemon's threads.
const SPIN: &str = "poll=spin";

/// A node on the GPU, with some more keys of its `gpu` table. The stand-in reaches GPU memory slowly.
fn on_gpu(node: &str, settings: &str) -> NodeSetup {
    NodeSetup::new(node)
        .with("gpu = { budget = '100%', launch_limit = '20ms' }")
        .with(&format!("gpu = {{ {settings} }}"))
}

/// `a`, on host 1 and with no probe yet, and its peer.
fn pair(fabric: &Fabric, a: NodeSetup, b: NodeSetup) -> (Daemon, Daemon) {
    let b = fabric.start(2, "", b);
    (fabric.start(1, "", a.with("probes = []").probing(&[b.address()])), b)
}

fn every_operation_runs(engine: &str, memory: &str, gpu_answers: bool) {
    let fabric = Fabric::new(SPIN);
    let gpu = on_gpu("gpu", &format!("engine = '{engine}', memory = '{memory}'"));
    let (first, second) = if gpu_answers { (NodeSetup::new("cpu"), gpu) } else { (gpu, NodeSetup::new("cpu")) };
    let (mut a, b) = pair(&fabric, first, second);
    let label = if gpu_answers { "peer_engine" } else { "engine" };
    for op in OPERATIONS {
        for (number, shape) in shapes_of(op).iter().enumerate() {
            let metrics = run_probe(&mut a, &format!("{op}-{number}"), &format!("op = '{op}', {shape}"), 8);
            assert_sound(&metrics, &format!("{op}, {shape}"));
            assert_eq!(metrics.values("rtt_seconds_count", label), [engine].into(), "{op}, {shape}");
        }
    }
    // A shutdown leaves to the system whatever a slow driver has not freed at once, so the probe goes first.
    a.reconfigure("probes = []");
    for node in [&a, &b] {
        fabric.account_when(node.pid(), "an empty NIC", |it| it.objects == 0);
    }
    let (gpu, cpu) = if gpu_answers { (b, a) } else { (a, b) };
    assert_eq!(gpu.metrics().values("environment_info", "memory"), [memory].into());
    let (account, peers) = (fabric.stop(gpu), fabric.stop(cpu));
    // A message counts at the end that posted it.
    assert!(memory == "host" || peers.scattered_to_cqe == 0, "a SEND did not reach GPU memory: {peers:?}");
    println!("{engine}, {memory}: {account:?}");
    assert_eq!(account.gpu_payloads > 0, memory != "host");
    assert_eq!(account.peermem_regions > 0, memory == "peermem");
    assert_eq!(account.dma_buf_regions > 0, memory == "dma-buf" || engine == "gpu", "queues are shared that way too");
    assert_eq!(account.gpu_queue_requests > 0, engine == "gpu");
}

fn a_delayed_share_reads_true(engine: &str, memory: &str) {
    let fabric = Fabric::new(SPIN);
    let gpu = on_gpu("a", &format!("engine = '{engine}', memory = '{memory}', launch_limit = '2ms'"));
    let (mut a, _b) = pair(&fabric, gpu, NodeSetup::new("b"));
    assert_reads_tails(&fabric, &mut a);
}

#[test]
#[ignore = "needs a GPU"]
fn the_default_is_the_gpu_engine_with_everything_in_gpu_memory_unless_that_is_damaged() {
    let cases = [("", "dma-buf", "gpu"), ("damage=gpu", "host", "gpu"), ("no_devx", "dma-buf", "host")];
    for (options, memory, queues) in cases {
        let fabric = Fabric::new(&format!("{SPIN} {options}"));
        let (mut a, _b) = pair(&fabric, on_gpu("a", "engine = 'auto'"), NodeSetup::new("b"));
        let metrics = run_probe(&mut a, "send", "op = 'send', size = 8", 100);
        assert_sound(&metrics, options);
        let labels = ["engine", "memory", "queues"].map(|label| metrics.values("environment_info", label));
        assert_eq!(labels, ["gpu", memory, queues].map(|value| [value].into()), "{options}");
        println!("{}", a.get("/status.txt").1);
    }
}

/// Data Direct needs a GPU that can export its memory for it, and else it is stepped over.
#[test]
#[ignore = "needs a GPU and rdma-core 54"]
fn data_direct_is_used_where_it_is_offered_or_its_refusal_is_told() {
    let fabric = Fabric::new(&format!("{SPIN} data_direct"));
    let (mut a, _b) = pair(&fabric, on_gpu("a", "engine = 'auto'"), NodeSetup::new("b"));
    let metrics = run_probe(&mut a, "read", "op = 'read'", 100);
    assert_sound(&metrics, "data direct");
    let is_used = metrics.values("environment_info", "memory") == ["data-direct"].into();
    assert_eq!(metrics.values("fallback", "rung").contains("data-direct"), !is_used, "is libmlx5 too old for it?");
    println!("{}", a.get("/status.txt").1);
    // A shutdown leaves to the system whatever a slow driver has not freed at once, so the probe goes first.
    a.reconfigure("probes = []");
    fabric.account_when(a.pid(), "an empty NIC", |it| it.objects == 0);
    assert_eq!(fabric.stop(a).data_direct_regions > 0, is_used);
}

#[test]
#[ignore = "needs a GPU"]
fn a_signal_during_the_restart_that_follows_a_pause_stops_the_daemon() {
    use std::os::unix::process::ExitStatusExt;

    let fabric = Fabric::new(SPIN);
    let (mut a, _b) = pair(&fabric, on_gpu("a", "engine = 'auto'"), NodeSetup::new("b"));
    run_probe(&mut a, "read", "op = 'read'", 8);
    a.post_ok("/-/pause");
    let status = a.stop(rustix::process::Signal::TERM);
    assert!(status.success() || status.signal() == Some(libc::SIGTERM), "{status}");
}

#[test]
#[ignore = "needs a GPU"]
fn the_background_probe_reads_gpu_memory_with_no_launch() {
    const SENT: &str = "pings_total{probe=background,outcome=ok}";
    let fabric = Fabric::new(SPIN);
    let (a, b) = pair(
        &fabric,
        NodeSetup::new("a").with("background = { rate = 100, deadline = '1s' }"),
        on_gpu("b", "engine = 'auto'"),
    );
    a.until_gains(SENT, 1);
    let before = b.metrics();
    // The stand-in does the work of both NICs in the process that has posted. That one has no GPU memory of its own.
    let reads_before = fabric.account_when(a.pid(), "an account", |_| true).gpu_payloads;
    assert_sound(&a.until_gains(SENT, 200), "background");
    assert_eq!(b.metrics().since(&before, "gpu_launches_total"), 0.0);
    fabric.account_when(a.pid(), "READs of GPU memory", |it| it.gpu_payloads >= reads_before + 150);
    // The GPU is first read a moment after the port is ready, and the self-test can still count as a job then.
    b.until("the clock of an idle GPU", |it| it.sum("gpu_clock_hertz") > 0.0 && it.sum("gpu_has_job") == 0.0);
}

macro_rules! on_each_gpu_path {
    ($($name:ident: $engine:literal, $memory:literal;)*) => {$(
        mod $name {
            #[test]
            #[ignore = "needs a GPU"]
            fn starts_every_operation() {
                super::every_operation_runs($engine, $memory, false);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn answers_every_operation() {
                super::every_operation_runs($engine, $memory, true);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn reads_a_tail_of_milliseconds_within_a_tenth() {
                super::a_delayed_share_reads_true($engine, $memory);
            }
        }
    )*};
}

on_each_gpu_path! {
    gpu_host: "gpu", "host";
    gpu_dma_buf: "gpu", "dma-buf";
    gpu_peermem: "gpu", "peermem";
    assisted_host: "gpu-assisted", "host";
    assisted_dma_buf: "gpu-assisted", "dma-buf";
    assisted_peermem: "gpu-assisted", "peermem";
    proxy_host: "gpu-proxy", "host";
    proxy_dma_buf: "gpu-proxy", "dma-buf";
    proxy_peermem: "gpu-proxy", "peermem";
}
