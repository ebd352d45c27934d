//! The commands that end by themselves.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::common::{NodeSetup, alone, assert_mentions, finish, rdmapulse};

#[test]
fn keygen_makes_a_private_key_that_check_takes_and_never_overwrites_one() {
    let setup = NodeSetup::new("a").with("control.key_file = 'key'");
    let file = setup.path("key");
    let keygen = || finish(rdmapulse(&["keygen", "--output"]).arg(&file));
    assert_eq!(keygen().success(), "");
    let key = fs::read_to_string(&file).unwrap();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_mentions(&finish(&mut setup.command(&[], "check")).success(), &["The config is valid"]);

    keygen().assert_refused(2, &["exists"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), key);
    let printed = finish(&mut rdmapulse(&["keygen"])).success();
    assert!(printed.len() == 65 && printed != key);
}

#[test]
fn check_prints_the_cost_and_needs_no_device() {
    let config = "
        rdma.devices = ['absent0']
        gpu.engine = 'gpu'
        probes = [{ interval = '10ms', burst = 50, size = '4KiB' }]";
    let setup = NodeSetup::new("a").with(config).probing(&["gpu-002", "gpu-003"]);
    let text = finish(&mut setup.command(&[], "check")).success();
    assert_mentions(&text, &["2 peers and", "50 pings of 4096 B every 10ms", "10000 pings/s", "over gpu.budget"]);
}

#[test]
fn check_and_run_warn_of_a_variable_that_nearly_spells_a_key() {
    let (setup, variables) =
        (NodeSetup::new("a"), ["env", "RDMAPULSE_HTTP_LISTEN=x", "RDMAPULSE_PORT=tcp://192.0.2.1:9785"]);
    let checked = finish(&mut setup.command(&variables, "check")).success();
    for text in [checked, setup.start_under(&variables).setup.log()] {
        assert_mentions(&text, &["RDMAPULSE_HTTP_LISTEN is ignored", "RDMAPULSE_HTTP__LISTEN?"]);
        assert!(!text.contains("RDMAPULSE_PORT"), "{text}");
    }
}

#[test]
fn the_shipped_config_passes_check_without_a_warning() {
    let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/rdmapulse.toml");
    let text = finish(&mut rdmapulse(&["check", "--config", shipped])).success();
    assert!(text.starts_with("The config is valid") && !text.contains("warning"), "{text}");
}

#[test]
fn doctor_reads_a_copy_of_sysfs_and_fails_a_host_with_no_port() {
    let root = tempfile::tempdir().unwrap();
    let examine = || {
        let done = finish(rdmapulse(&["doctor", "--json", "--sysfs-root"]).arg(root.path()));
        (done.code, serde_json::from_str::<Value>(&done.stdout).unwrap())
    };
    let (code, report) = examine();
    assert_eq!((code, &report["devices"]), (Some(1), &json!([])));

    for (file, text) in [
        ("state", "4: ACTIVE"),
        ("rate", "400 Gb/sec (4X NDR)"),
        ("link_layer", "Ethernet"),
        ("gids/3", "0000:0000:0000:0000:0000:ffff:c000:020c"),
        ("gid_attrs/types/3", "RoCE v2"),
    ] {
        let path = root.path().join("class/infiniband/mlx5_0/ports/1").join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let (code, report) = examine();
    let (device, port) = (&report["devices"][0], &report["devices"][0]["ports"][0]);
    assert_eq!((code, json!([device["name"], device["numa_node"]])), (Some(0), json!(["mlx5_0", null])));
    assert_eq!(
        json!([port["port"], port["state"], port["rate_gbps"], port["gid_index"]]),
        json!([1, "active", 400.0, 3])
    );
    let pairing = report["checks"].as_array().unwrap().iter().find(|check| check["id"] == "gpu-nic-pairing");
    assert_eq!(pairing.unwrap()["status"], "unknown");
}

#[test]
fn the_demo_ends_on_time_and_says_what_is_emulated() {
    let _alone = alone();
    let arguments = ["demo", "--duration=2s", "--listen=127.0.0.1:0", "--engine=cpu", "--delay=30us"];
    let text = finish(&mut rdmapulse(&arguments)).success();
    assert_mentions(&text, &["The NIC is EMULATED", "No GPU is in use", "status page is at http://127.0.0.1:"]);
    let row: Vec<_> = text.lines().rfind(|line| line.contains("cpu/cpu")).unwrap().split_whitespace().collect();
    assert_eq!(row[..7], ["emulated:1", ">", "demo-b", "write", "up", "cpu/cpu", "emulated"]);
    assert!(row[7].parse::<u32>().unwrap() > 0, "{text}");
}

#[test]
fn the_shipped_unit_lifts_the_limit_on_locked_memory() {
    assert!(include_str!("../../deploy/systemd/rdmapulse.service").lines().any(|line| line == "LimitMEMLOCK=infinity"));
}

#[test]
fn check_asks_for_a_name_if_a_probe_would_be_labelled_with_another_operation() {
    let check = |probe| finish(&mut NodeSetup::new("a").with_probes(probe).command(&[], "check")).success();
    assert_mentions(&check("op = 'read'"), &["warning: probes[0]", "such as name = \"read\"", "The config is valid."]);
    assert!(!check("op = 'read'\nname = 'mine'").contains("warning") && !check("op = 'write'").contains("warning"));
}

#[test]
fn every_command_with_a_report_writes_it_in_each_format() {
    let _alone = crate::common::alone();
    let (a, b) = crate::pair("");
    a.until_gains(crate::OK, 8);
    let (hosts, server) = (format!("{},{}", a.http, b.http), format!("{} -d emulated --engine cpu", b.address()));
    std::fs::write(a.setup.path("cycles.csv"), "latency_us\n4\n5\n").unwrap();
    let commands = [
        format!("status {hosts}"),
        format!("status {hosts} --since 1m"),
        format!("probe {hosts} --duration 5s"),
        format!("compare {hosts} {hosts}"),
        format!("bench {server} -n 10"),
        format!("ordering {server} -n 20"),
        "report cycles.csv".into(),
        "doctor --sysfs-root .".into(),
    ];
    for command in commands {
        let mut run = rdmapulse(&Vec::from_iter(command.split(' ')));
        run.args(["--json", "--output", "report.md", "--html", "page"]).current_dir(a.setup.path(""));
        let finished = finish(&mut run);
        assert!(serde_json::from_str::<serde_json::Value>(&finished.stdout).is_ok(), "{command}: {finished:?}");
        for (file, start) in [("report.md", "# "), ("page", "<!DOCTYPE html>")] {
            assert!(std::fs::read_to_string(a.setup.path(file)).unwrap().starts_with(start), "{command}");
            std::fs::remove_file(a.setup.path(file)).unwrap();
        }
    }
}
