//! Devices that cannot do everything, come late, or cannot be used.

use crate::common::{assert_mentions, finish};
use crate::guest::{CPU, Guest, KERNEL};

#[test]
#[ignore = "needs Soft-RoCE"]
fn auto_steps_down_to_the_proxy_and_says_why() {
    let guest = Guest::take();
    let (a, _b) = guest.pair(KERNEL, "gpu.engine = 'auto'");
    let metrics = a.until_gains("pings_total{outcome=ok}", 8);
    assert_eq!(metrics.values("rtt_seconds_count", "engine"), [KERNEL.label].into());
    assert_eq!(metrics.values("fallback{device=rxe0,kind=device}", "rung"), ["gpu", "gpu-assisted"].into());
    for text in [a.get("/status.txt").1, a.setup.log()] {
        assert_mentions(&text, &["gpu, gpu-assisted: rxe0 is not a ConnectX"]);
    }
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn the_statistics_of_an_interface_are_read_by_their_names() {
    let guest = Guest::take();
    let peer: u64 = guest.run("cat /sys/class/net/veth0/iflink").trim().parse().unwrap();
    let read = |netdev| rdmapulse::rdma::ethtool::statistics(netdev, |name| name == "peer_ifindex");
    assert_eq!(read("veth0").unwrap(), [("peer_ifindex".into(), peer)].into());
    assert!(read("missing0").is_err());
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_named_engine_that_the_device_cannot_serve_never_falls_back() {
    let guest = Guest::take();
    let (a, _b) = guest.pair(KERNEL, "gpu.engine = 'gpu'");
    a.until_says("rxe0 is not a ConnectX");
    let metrics = a.until_gains("pings_unsent_total{reason=down}", 8);
    assert_eq!((metrics.sum("pings_total"), a.get("/readyz").0), (0.0, 503));
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_device_that_appears_late_is_picked_up_if_it_is_waited_for() {
    let guest = Guest::take();
    guest.run("rdma link delete rxe0");
    finish(&mut guest.node("a", CPU).command(&[], "run")).assert_refused(1, &["rxe0", "rdma.wait_for_devices"]);

    let (a, _b) = guest.pair(CPU, "rdma.wait_for_devices = true");
    a.until_is("port_state{device=rxe0,state=failed}", 1);
    assert_eq!((a.get("/healthz").0, a.get("/readyz").0), (200, 503));
    guest.run("rdma link add rxe0 type rxe netdev veth0");
    assert_eq!(a.until_gains("pings_total{outcome=ok}", 8).sum("pair_up"), 1.0);
    assert_eq!(a.get("/readyz").0, 200);
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_node_that_names_no_device_takes_each_as_it_comes() {
    let guest = Guest::take();
    guest.run("rdma link delete rxe0; rdma link delete rxe1");
    let a = guest.node("a", CPU).with("rdma = { devices = [], wait_for_devices = true }").start();
    assert_eq!(a.get("/readyz").0, 503);
    guest.run("rdma link add rxe0 type rxe netdev veth0");
    a.until_is("port_state{device=rxe0,state=ready}", 1);
    guest.run("rdma link add rxe1 type rxe netdev veth1");
    // A reload looks at once; otherwise a node that has a port looks seldom.
    a.post_ok("/-/reload");
    assert_eq!(a.until_is("port_state{state=ready}", 2).values("port_state", "device"), ["rxe0", "rxe1"].into());
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_low_locked_memory_limit_names_the_fix_unless_the_capability_is_held() {
    let guest = Guest::take();
    let b = guest.node("b", CPU).start();
    let start = |wrapper: &str| {
        let setup = guest.node("a", CPU).with("probes = [{ size = '256KiB', burst = 1 }]").probing(&[b.address()]);
        setup.start_under(&wrapper.split(' ').collect::<Vec<_>>())
    };
    for (kibibytes, what) in [(0, "rxe0:1 is failed"), (128, "is down")] {
        let a = start(&format!("prlimit --memlock={} setpriv --bounding-set=-ipc_lock", kibibytes * 1024));
        let page = a.until_says("LimitMEMLOCK=infinity");
        assert_mentions(&page, &[what, &format!("limited to {kibibytes} KiB"), "CAP_IPC_LOCK"]);
    }
    let a = start("prlimit --memlock=0");
    assert_eq!(a.until_gains("pings_total{outcome=ok}", 1).sum("errors_total"), 0.0);
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_missing_provider_names_its_package() {
    let guest = Guest::take();
    let hidden = "mount -t tmpfs tmpfs /etc/libibverbs.d && exec \"$0\" \"$@\"";
    let a = guest.node("a", CPU).start_under(&["unshare", "--mount", "sh", "-c", hidden]);
    a.until_says("ibverbs-providers");
    assert_eq!(a.get("/readyz").0, 503);
}
