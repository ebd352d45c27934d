//! What each end runs on, what its NIC counts, and where the time went.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::common::{NodeSetup, alone, assert_mentions, eventually, finish};
use crate::{OK, pair};

#[test]
fn a_change_at_either_end_is_counted_and_logged_without_a_reconnect() {
    let _alone = alone();
    let mut b = NodeSetup::new("b").with("emulated.firmware = '1.0'").start();
    let a = NodeSetup::new("a").probing(&[b.address()]).start();
    a.until_is("pair_environment_info{peer_firmware=1.0,mtu=4096,service_level=0,peer_engine=cpu}", 1);
    b.reconfigure("emulated.firmware = '1.1'");

    let metrics = b.until_is("environment_info{firmware=1.1}", 1);
    assert_eq!(metrics.sum("environment_changes_total"), 1.0);
    assert!(metrics.sum("environment_last_change_timestamp_seconds{fields=firmware,change=firmware 1.0 to 1.1}") > 1e9);
    let metrics = a.until_is("pair_environment_info{peer_firmware=1.1}", 1);
    assert_eq!((metrics.sum("environment_changes_total"), metrics.sum("reconnects_total")), (1.0, 0.0));
    for (node, field, in_words) in [(&a, "peer_firmware", "peer's firmware"), (&b, "firmware", "firmware")] {
        let logged = &node.setup.events("the environment has changed")[0];
        assert_eq!(json!([logged["field"], logged["old"], logged["new"]]), json!([field, "1.0", "1.1"]));
        assert_eq!(node.snapshot()["events"][0]["message"], format!("{in_words} 1.0 to 1.1"));
    }
}

#[test]
fn a_change_across_a_restart_is_seen_and_a_file_that_cannot_be_read_is_never_lost() {
    let mut a = NodeSetup::new("a").with("state_dir = 'state'\nemulated.firmware = '1.0'").start();
    let file = a.setup.path("state/environment.json");
    eventually("the state to be written", || file.exists().then_some(()));
    a.stop(Signal::KILL);
    a.edit("emulated.firmware = '2.0'");
    a.start_again();
    a.until_is("environment_changes_total", 1);
    eventually("the change to be written", || fs::read_to_string(&file).unwrap().contains("\"2.0\"").then_some(()));
    a.stop(Signal::TERM);
    a.start_again();
    let metrics = a.until_is("environment_info", 1);
    assert_eq!(metrics.sum("environment_changes_total"), 0.0);
    assert_eq!(metrics.values("environment_last_change_timestamp_seconds", "change"), ["firmware 1.0 to 2.0"].into());
    a.stop(Signal::TERM);

    fs::write(&file, r#"{"format": 2}"#).unwrap();
    finish(&mut a.setup.command(&[], "run")).assert_refused(2, &["environment.json", "format 2", "upgrade"]);
    fs::write(&file, "{\"format\": 1, \"subj").unwrap();
    a.start_again();
    assert_mentions(&a.setup.log(), &["is damaged"]);
    assert_eq!(fs::read_to_string(a.setup.path("state/environment.json.damaged-1")).unwrap(), "{\"format\": 1, \"subj");
}

#[test]
fn environments_of_format_1_open_for_good() {
    let setup = NodeSetup::new("a").with("state_dir = '.'\nemulated.firmware = '3.0'");
    fs::write(setup.path("environment.json"), include_str!("environment-format-1.json")).unwrap();
    let metrics = setup.start().until_is("environment_changes_total", 1);
    assert_eq!(metrics.values("environment_last_change_timestamp_seconds", "change"), ["firmware 2.0 to 3.0"].into());
}

#[test]
fn a_state_directory_that_cannot_be_written_shows_and_recovers() {
    let mut a = NodeSetup::new("a").with("state_dir = 'state'\nrdma.refresh = '100ms'").start();
    let obstacle = a.setup.path("state/environment.json");
    eventually("the first write", || fs::remove_file(&obstacle).ok());
    fs::create_dir(&obstacle).unwrap();
    a.reconfigure("emulated.firmware = '2'");
    a.until_is("state_last_write_successful", 0);
    fs::remove_dir(obstacle).unwrap();
    a.until_is("state_last_write_successful", 1);
    assert!(a.setup.path("state/environment.json").is_file());
}

#[test]
fn lost_packets_show_as_retransmits() {
    let _alone = alone();
    let (mut a, _b) = pair("rdma = { refresh = '100ms', ack_timeout = 5 }");
    a.until_is("nic_events_total{kind=retransmit}", 0);
    assert_eq!(a.until_gains(OK, 8).sum("nic_events_total{kind=retransmit}"), 0.0);
    a.reconfigure("emulated.loss = 0.2");
    let metrics = a.until_gains("nic_events_total{kind=retransmit}", 3);
    assert_eq!(
        metrics.sum("nic_raw_total{counter=local_ack_timeout_err}"),
        metrics.sum("nic_events_total{kind=retransmit}")
    );
}

#[test]
fn a_delay_on_the_wire_is_transit_and_the_slowest_pings_say_so() {
    let _alone = alone();
    for engine in ["engine = 'cpu'", "engine = 'gpu', kernel_on_cpu = true, launch_limit = '1s', budget = '100%'"] {
        let config = format!("gpu = {{ {engine} }}\nemulated.delay = '200us'\nrdma.flow_label = 77");
        let b = NodeSetup::new("b").with(&config).start();
        let a = NodeSetup::new("a").with(&config).probing(&[b.address()]).start();
        let metrics = a.until_gains("stage_pings_total", 24);
        let total = |stage| metrics.sum(&format!("stage_seconds_total{{stage={stage}}}"));
        assert!(total("post") > 0.0 && total("turnaround") > 0.0, "{engine}");
        assert!(
            total("transit") / metrics.sum("stage_pings_total") > 3e-4
                && total("transit") > total("post") + total("turnaround")
        );
        // A ping that was interrupted has a time and no stages.
        let without_stages = metrics.sum("rtt_seconds_count") - metrics.sum("stage_pings_total");
        let unexplained = metrics.sum("rtt_seconds_sum") - metrics.sum("stage_seconds_total");
        let longest = metrics.sum("rtt_window_seconds{quantile=1}");
        assert!((-1e-8..=without_stages * longest + 1e-8).contains(&unexplained), "{unexplained}");

        let snapshot = a.snapshot();
        let (slowest, pair) = (snapshot["slowest"].as_array().unwrap(), &snapshot["pairs"][0]);
        let seconds = |key: &str| slowest[0][key].as_f64().unwrap();
        assert_eq!((slowest.len(), &slowest[0]["rtt_seconds"]), (20, &pair["rtt_seconds"]["max"]));
        assert_eq!(
            json!([slowest[0]["pair"], slowest[0]["peer"], slowest[0]["flow_label"]]),
            json!([pair["id"], "b", 77])
        );
        let sum = seconds("post_seconds") + seconds("turnaround_seconds") + seconds("transit_seconds");
        assert!(
            (sum - seconds("rtt_seconds")).abs() < 1e-9
                && (snapshot["time"].as_f64().unwrap() - seconds("time")).abs() < 300.0
        );
    }
}
