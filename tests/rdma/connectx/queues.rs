//! The `gpu` engine's own queues, which it makes through DEVX, and the choice between them and the driver's.

use std::time::Duration;

use serde_json::json;

use crate::common::assert_mentions;
use crate::fabric::{Fabric, ON_CPU, on_cpu};
use crate::{ENGINES, OK};

#[test]
fn every_setting_of_a_path_takes_effect_as_it_does_through_verbs() {
    let settings = "rdma = { service_level = 5, traffic_class = 104, flow_label = 0xabcde, mtu = 1024, \
                    ack_timeout = 13, retry_count = 3 }";
    for options in ["", "roce"] {
        let fabric = Fabric::new(options);
        let b = fabric.start(2, ON_CPU, on_cpu("b", "cpu"));
        let a = fabric.start(1, ON_CPU, on_cpu("a", "gpu").with(settings).probing(&[b.address()]));
        a.until_gains(OK, 8);
        let paths = fabric.connections();
        let last = |host: u8| paths.iter().rfind(|path| path["host"] == host).unwrap().clone();
        let (own, mut peers) = (last(1), last(2));
        assert_eq!([&own["devx"], &peers["devx"]], [true, false]);
        let mut wanted = json!({"mtu": 1024, "service_level": 5, "ack_timeout": 13, "retry_count": 3});
        if options == "roce" {
            // The source port is the flow label, folded to 14 bits.
            let routed = json!({"traffic_class": 104, "flow_label": 0xabcde, "udp_source_port": 0xfcf4});
            wanted.as_object_mut().unwrap().extend(routed.as_object().unwrap().clone());
        }
        for (setting, value) in wanted.as_object().unwrap() {
            assert_eq!(&own[setting], value, "{options}: {setting} of {own}");
        }
        (peers["host"], peers["devx"], peers["counter_set"]) = (json!(1), json!(true), json!(1));
        assert_eq!(own, peers, "{options}");
    }
}

#[test]
fn every_engine_sends_the_class_that_the_host_forces_and_says_so() {
    for engine in ENGINES {
        let fabric = Fabric::new("roce forced_class=236");
        let (a, _b) = fabric.pair(engine, "");
        a.until_gains(OK, 8);
        let paths = fabric.connections();
        assert_eq!(paths.iter().any(|path| path["devx"] == true), engine == "gpu");
        assert!(paths.iter().all(|path| path["traffic_class"] == 236), "{engine}: {paths:?}");
        assert_eq!(a.snapshot()["pairs"][0]["environment"]["traffic_class"], "236", "{engine}");
    }
}

#[test]
fn a_port_steps_down_to_the_drivers_queues_if_devx_fails_on_a_real_path() {
    let fabric = Fabric::new("roce refuse_devx_paths");
    let (a, _b) = fabric.pair("gpu", "rdma.refresh = '200ms'");
    let metrics = a.until_gains(OK, 8);
    assert_eq!(metrics.values("environment_info", "queues"), ["host"].into());
    a.until_says("DEVX fails on a path that verbs connects");
    assert_mentions(&fabric.take_violations(), &["refuse_devx_paths"]);
}

#[test]
fn the_queue_pairs_of_a_port_share_one_doorbell_register() {
    let most_uars = |paths: u32| {
        let fabric = Fabric::new("");
        let (a, _b) = fabric.pair("gpu", &format!("probes = [{{ flow_labels = {paths} }}]"));
        a.until_gains(OK, 16 * paths);
        assert_eq!(a.metrics().sum("errors_total"), 0.0);
        fabric.stop(a).most_uars
    };
    // The driver's queue pairs, which are made for a moment to check each path, take a few pages of their own.
    let (few, many) = (most_uars(1), most_uars(24));
    assert!(many <= few + 4, "{few} pages for one path, and {many} for 24");
}

#[test]
fn queues_that_are_refused_or_damage_payloads_give_way_to_the_drivers() {
    for (options, queues, cause) in [("", "gpu", ""), ("no_devx", "host", "DEVX"), ("damage=devx", "host", "not land")]
    {
        let fabric = Fabric::new(options);
        let (a, b) = fabric.pair("gpu", "probes = [{ size = 224 }]");
        let metrics = a.until_gains(OK, 8);
        assert_eq!(metrics.values("environment_info", "queues"), [queues].into());
        assert_eq!(metrics.values("fallback", "rung").contains("gpu-queues"), queues == "host");
        assert_eq!(metrics.sum("errors_total"), 0.0, "{options}");
        a.until_says(cause);
        fabric.stop(a);
        fabric.stop(b);
    }
}

#[test]
fn no_engine_passes_its_self_test_on_a_nic_that_damages_payloads() {
    let fabric = Fabric::new("damage=all");
    let node = fabric.start(1, ON_CPU, on_cpu("a", "auto"));
    node.until_is("port_state{state=failed}", 1);
    node.until_says("did not land as it was sent");
}

#[test]
fn the_device_is_not_opened_again_while_it_is_in_use() {
    let fabric = Fabric::new("");
    let (a, _b) = fabric.pair("gpu", "rdma.refresh = '100ms'");
    a.until_gains(OK, 8);
    let opens_by_now = || {
        let requests = fabric.account_when(a.pid(), "an account", |_| true).requests;
        fabric.account_when(a.pid(), "a newer account", |it| it.requests > requests).device_opens
    };
    let before = opens_by_now();
    std::thread::sleep(Duration::from_millis(2500));
    assert_eq!(opens_by_now(), before);
}
