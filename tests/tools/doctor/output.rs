//! The report as JSON, as text, and redacted.

use rdmapulse::export::report::Form;
use rdmapulse::tools::doctor::examine;
use rdmapulse::tools::doctor::report::{Check, Report, Status};
use serde_json::{Value, json};

use crate::mentions::assert_mentions;
use crate::tree::Tree;

fn to_json(report: &Report) -> Value {
    serde_json::to_value(report).unwrap()
}

fn with_check(tree: &Tree, id: &str, detail: &str) -> Report {
    let mut report = examine(&tree.host, Some(&tree.live()));
    report.checks.push(Check { id: id.into(), status: Status::Fail, detail: detail.into(), fix: detail.into() });
    report
}

#[test]
fn json_has_the_promised_shape_and_null_for_what_is_unknown() {
    let tree = Tree::healthy();
    tree.sys.dir("class/infiniband/mlx5_0").set("ports/1/link_layer", "Ethernet").usual_gids(0);
    tree.sys.dir("class/infiniband/rdmap0s0/ports/1");
    let json = to_json(&examine(&tree.host, None));
    let summary = |device: &Value| {
        let port = ["port", "state", "rate_gbps", "gid_index", "mtu"].map(|key| device["ports"][0].get(key).cloned());
        json!([device["name"], device.get("pci").unwrap(), device.get("numa_node").unwrap(), port.map(Option::unwrap)])
    };
    assert_eq!(summary(&json["devices"][0]), json!(["mlx5_0", "0000:10:00.0", 0, [1, "active", 400.0, 3, null]]));
    assert_eq!(summary(&json["devices"][1]), json!(["rdmap0s0", null, null, [1, null, null, null, null]]));
    let pairing = json!({"id": "gpu-nic-pairing", "status": "pass", "detail": "mlx5_0 with GPU 0: PIX", "fix": ""});
    assert!(json["checks"].as_array().unwrap().contains(&pairing), "{json}");
    assert_eq!(json["matrix"][0], json!({"device": "mlx5_0", "gpu": 0, "distance": "PIX", "distances": ["PIX"]}));
    assert_eq!(json["versions"]["driver"], "580.105.08");
    assert_eq!(json["versions"]["rdma_core"], Value::Null, "this machine's libraries are not that host's");
}

#[test]
fn text_shows_the_matrix_with_the_chosen_gpu_marked() {
    let tree = Tree::healthy();
    tree.gpu("80 80:01.0 81:00.0", 1);
    tree.nic("mlx5_1", "c0 c0:01.0 c1:00.0", 1);
    tree.roce("rxe0").usual_gids(0);
    let text = examine(&tree.host, Some(&tree.live())).draw(Form::Text);
    let matrix = "Distance  GPU0  GPU1   NUMA\n\
                  mlx5_0    PIX*  SYS    0\n\
                  mlx5_1    SYS   NODE*  1\n\
                  rxe0      ?*    ?      ?\n\
                  NUMA      0     1\n";
    assert_mentions(&text, &[matrix, "WARN  gpu-nic-pairing", "fix: move the NIC", "192.0.2.12", "0 fail"]);
}

#[test]
fn redaction_leaves_nothing_that_names_the_host() {
    let tree = Tree::healthy();
    for name in ["rocex02005efffe005301", "rocex02005efffe005302"] {
        let device = tree.roce(name);
        device.usual_gids(0).set("ports/1/gid_attrs/ndevs/3", "enx00005e005301.100").set("fw_ver", "229.2.52.0");
    }
    let mut report = with_check(&tree, "selftest-rocex02005efffe005301", "gpu-001 cannot reach 192.0.2.12");
    let ids: Vec<_> = report.checks.iter().map(|check| check.id.clone()).collect();
    report.redact();
    for shown in [report.draw(Form::Text), to_json(&report).to_string()] {
        for secret in ["gpu-001", "example", "192.0.2", "fe80", "5301", "5302", "8f6c"] {
            assert!(!shown.contains(secret), "{secret} is in: {shown}");
        }
        assert_mentions(&shown, &["0000:10:00.0", "0000:02:01.0", "28.41.1000", "firmware 229.2.52.0", "580.105.08"]);
    }
    assert_ne!(report.devices[1].name, report.devices[2].name);
    assert_eq!(report.devices[1].name, report.matrix[1].device);
    assert!(report.checks.iter().zip(ids).rev().skip(1).all(|(check, id)| check.id == id));
}

#[test]
fn redaction_finds_addresses_in_any_spelling_and_spares_the_rest() {
    let tree = Tree::healthy();
    let redacted = |text: &str| {
        let mut report = with_check(&tree, "selftest", text);
        report.redact();
        // The numbers depend on what else the report holds.
        let detail = report.checks.pop().unwrap().detail;
        let parts =
            detail.split('>').map(|part| part.rsplit_once('-').filter(|_| part.contains('<')).map_or(part, |it| it.0));
        parts.collect::<Vec<_>>().join(">")
    };
    for (text, expected) in [
        ("to 198.51.100.7:18585, from 10.0.0.1.", "to <ip>:18585, from <ip>."),
        ("[2001:db8::7]:18585 or fe80::1%eth0 or ::ffff:192.0.2.9: no", "[<ip>]:18585 or <ip>%eth0 or <ip>: no"),
        ("gid:fe80:0000:0000:0000:0200:5eff:fe00:5309", "gid:<ip>"),
        ("0200:5eff:fe00:5301 0x02005efffe005301 02005EFFFE005301", "<guid> <guid> <guid>"),
        ("00:00:5e:00:53:01 00-00-5E-00-53-01 wlx00005e005301", "<mac> <mac> <mac>"),
        ("(MIG-8f6c1d2e-0000-4000-8000-00005e005301)", "(<uuid>)"),
        ("GPU-001, gpu-001.other.example. «gpu-001-ib0»", "<host>, <host>. «<host>-ib0»"),
    ] {
        assert_eq!(redacted(text), expected);
    }
    let harmless = "mlx5_0:1 00000000:0A:00.0 gpu-assisted 17.5 µs 12:30:45 0x8001 107374182400 std::io é";
    assert_eq!(redacted(harmless), harmless);
}

#[test]
fn a_host_with_no_gpu_is_told_so_once() {
    let tree = Tree::new();
    tree.roce("rxe0").usual_gids(0);
    let text = examine(&tree.host, None).draw(Form::Text);
    assert_mentions(&text, &["no NVIDIA GPU was found", "9 not applicable"]);
    assert!(!text.contains("no GPU") && !text.contains("gpu-driver"), "{text}");
}
