//! Routes and bad links, on a routed fabric between the guest's two devices.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use rdmapulse::rdma::traceroute::{Answer, Flow, ROCE_PORT};
use serde_json::Value;

use crate::common::{Daemon, eventually, finish, rdmapulse};
use crate::guest::{CPU, Guest};

/// rxe0 is 10.1.0.2 under leaf1, and rxe1 is 10.2.0.2 under leaf2. Each leaf has a link to each of two spines. On that
/// from leaf L to spine S, the leaf is 10.L.S.1 on `upS`, and the spine is 10.L.S.2 on `downL`.
const BUILD: &str = r#"
rdma link del rxe0; rdma link del rxe1; ip link del veth0
for switch in leaf1 leaf2 spine1 spine2; do
  ip netns add $switch
  ip netns exec $switch sh -ec 'cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 1 >icmp_errors_use_inbound_ifaddr
    echo 3 >fib_multipath_hash_policy; echo 0x37 >fib_multipath_hash_fields'
done
# Linux hashes both directions of a flow alike. With other fields, the way back does not mirror the way out.
ip netns exec leaf2 sh -c 'echo 0x16 >/proc/sys/net/ipv4/fib_multipath_hash_fields'
for L in 1 2; do
  wire=veth$((L - 1)) other=10.$((3 - L)).0.0/16
  ip -batch - <<E
link add $wire up type veth peer name host netns leaf$L
link add up1 netns leaf$L type veth peer name down$L netns spine1
link add up2 netns leaf$L type veth peer name down$L netns spine2
addr add 10.$L.0.2/24 dev $wire
route add $other via 10.$L.0.1 table $L
route add $other via 10.$L.0.1
rule add pref 10 iif lo from 10.$L.0.2 table $L
E
  for S in 1 2; do
    printf '%s\n' "addr add 10.$L.$S.2/24 dev down$L" "link set down$L up" "route add 10.$L.0.0/24 via 10.$L.$S.1" |
      ip -n spine$S -batch -
  done
  ip -n leaf$L -batch - <<E
addr add 10.$L.0.1/24 dev host
addr add 10.$L.1.1/24 dev up1
addr add 10.$L.2.1/24 dev up2
link set host up
link set up1 up
link set up2 up
route add $other nexthop via 10.$L.1.2 nexthop via 10.$L.2.2
E
  rdma link add rxe$((L - 1)) type rxe netdev $wire
done
# Both ends are addresses of this host, and must still be reached through the fabric.
ip rule add pref 20 table local; ip rule del pref 0
"#;
const REMOVE: &str = "
ip rule add pref 0 table local; for pref in 10 10 20; do ip rule del pref $pref; done
for n in 0 1; do rdma link del rxe$n; ip link del veth$n; done
ip -all netns del
ip link add veth0 address 02:00:00:00:00:01 type veth peer name veth1 address 02:00:00:00:00:02";

struct RoutedFabric(Guest);

impl Drop for RoutedFabric {
    fn drop(&mut self) {
        self.0.run(REMOVE);
    }
}

fn json_of(arguments: &[&str]) -> Value {
    serde_json::from_str(&finish(rdmapulse(arguments).arg("--json")).stdout).unwrap()
}

/// The spine of each path, out and back, once all are known.
fn spines(a: &Daemon) -> Vec<[char; 2]> {
    eventually("every route", || {
        let spine = |route: &Value, direction| route[direction]["hops"][1].as_str()?.chars().nth("10.L.".len());
        let routes = a.snapshot()["pairs"][0]["routes"].as_array()?.clone();
        routes.iter().map(|route| Some([spine(route, "out")?, spine(route, "back")?])).collect()
    })
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_slow_or_lossy_link_is_named_in_either_direction_and_a_moved_route_is_a_change() {
    let fabric = RoutedFabric(Guest::take());
    let guest = &fabric.0;
    guest.run(BUILD);
    let probe = "{ flow_labels = 12, burst = 4, interval = '100ms', deadline = '15ms', objective = 0.999 }";
    let (mut a, _b) = guest.pair(CPU, &format!("metrics.window = '6s'\nrdma.ack_timeout = 13\nprobes = [{probe}]"));
    let (taken, host) = (spines(&a), a.http.to_string());
    let busier =
        |leaf: usize| if 2 * taken.iter().filter(|it| it[leaf - 1] == '1').count() > taken.len() { 1 } else { 2 };

    for (leaf, fault) in [(1, "delay 30ms"), (2, "delay 30ms"), (1, "loss 40%"), (2, "loss 40%")] {
        let (spine, other) = (busier(leaf), 3 - leaf);
        guest.run(&format!("tc -n leaf{leaf} qdisc add dev up{spine} root netem {fault}"));
        // With two leaves, every path up that link goes on down the same one.
        let expected = BTreeSet::from([format!("10.{leaf}.{spine}.2"), format!("10.{other}.{spine}.1")]);
        eventually(&format!("{expected:?} to be named for {fault}"), || {
            let suspects = json_of(&["status", &host])["suspects"].as_array()?.clone();
            let [only] = &suspects[..] else { return None };
            let named = only["candidates"].as_array()?.iter().map(|link| link["to"].as_str().map(String::from));
            (named.collect::<Option<BTreeSet<_>>>()? == expected).then_some(())
        });
        guest.run(&format!("tc -n leaf{leaf} qdisc del dev up{spine} root"));
    }
    assert!(!a.get("/metrics").1.contains("10.1."), "a series names a hop");

    a.reconfigure("probes = [{ deadline = '15ms' }]");
    let (other, before) =
        (if spines(&a)[0][0] == '1' { 2 } else { 1 }, a.setup.path("before.json").display().to_string());
    finish(&mut rdmapulse(&["baseline", "save", "--from", &host, "--output", &before]));
    guest.run(&format!("ip -n leaf1 route replace 10.2.0.0/16 via 10.1.{other}.2; tc -n leaf1 qdisc add dev up{other} root netem delay 30ms"));
    let moved = format!("to 10.1.0.1 > 10.1.{other}.2 > 10.2.{other}.1");
    eventually("the change", || a.snapshot()["events"][0]["message"].as_str()?.ends_with(&moved).then_some(()));
    assert_eq!(json_of(&["compare", &before, &host])["changes"][0]["field"], "route");

    let unknown = |a: &Daemon, why: &str| {
        eventually(why, || {
            a.snapshot()["pairs"][0]["routes"][0]["out"]["unknown"].as_str()?.contains(why).then_some(())
        });
    };
    // A switch with no route back to the sender cannot answer it.
    guest.run(&format!(
        "tc -n leaf1 qdisc del dev up{other} root; ip -n spine{other} rule add iif lo ipproto icmp blackhole"
    ));
    a.reconfigure("probes = [{ name = 'silent' }]");
    unknown(&a, "the switch at hop 2 does not answer");
    a.reconfigure("rdma.trace_routes = false\nprobes = [{ name = 'off' }]");
    unknown(&a, "rdma.trace_routes is off");
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn an_ipv6_router_answers_a_packet_with_a_flow_label() {
    let guest = Guest::take();
    guest.run(
        "ip netns add router; ip link add near up type veth peer name far netns router
        ip netns exec router sh -c 'echo 1 >/proc/sys/net/ipv6/conf/all/forwarding'
        ip addr add 2001:db8::2/64 dev near nodad; ip -n router addr add 2001:db8::1/64 dev far nodad
        ip -n router link set far up; ip route add 2001:db8:1::/64 via 2001:db8::1; ip -n router route add 2001:db8:1::/64 dev far",
    );
    let address = |text: &str| text.parse::<IpAddr>().unwrap();
    let (source, destination) = ((address("2001:db8::2"), 0xc123).into(), address("2001:db8:1::2"));
    let flow = Flow { source, destination, netdev: "near".into(), traffic_class: 104, flow_label: 0x123 };
    let answer = eventually("an answer", || flow.send(ROCE_PORT, 1, Duration::from_secs(1)).unwrap());
    guest.run("ip link del near; ip netns del router");
    assert_eq!(answer, Answer::Router(address("2001:db8::1")));
}

#[test]
#[ignore = "needs Soft-RoCE"]
fn a_router_answers_a_port_that_is_in_a_vrf() {
    let guest = Guest::take();
    guest.run(
        "ip netns add router; ip link add rail up type vrf table 7
        ip link add near up master rail type veth peer name far netns router
        ip netns exec router sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
        ip addr add 198.51.100.2/24 dev near; ip -n router addr add 198.51.100.1/24 dev far; ip -n router link set far up
        ip route add 203.0.113.0/24 via 198.51.100.1 vrf rail; ip -n router route add 203.0.113.0/24 dev far",
    );
    let address = |text: &str| text.parse::<IpAddr>().unwrap();
    let (source, destination) = ((address("198.51.100.2"), 0xc123).into(), address("203.0.113.2"));
    let flow = Flow { source, destination, netdev: "near".into(), traffic_class: 104, flow_label: 0x123 };
    let answer = eventually("an answer", || flow.send(ROCE_PORT, 1, Duration::from_secs(1)).unwrap());
    guest.run("ip link del near; ip link del rail; ip netns del router");
    assert_eq!(answer, Answer::Router(address("198.51.100.1")));
}
