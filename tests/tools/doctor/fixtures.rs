//! Sysfs trees of real hosts. `RDMAPULSE_TEST_FIXTURES` names the folder that holds their archives.

use std::path::Path;
use std::process::Command;

use rdmapulse::export::report::Form;
use rdmapulse::measure::verdict::Verdict;
use rdmapulse::tools::doctor::examine;
use rdmapulse::tools::doctor::report::{Report, Status};

use crate::mentions::assert_mentions;
use crate::tree::Tree;

fn unpack(archive: &str) -> (Tree, Report) {
    let folder = std::env::var_os("RDMAPULSE_TEST_FIXTURES").expect("RDMAPULSE_TEST_FIXTURES is not set");
    let (tree, archive) = (Tree::new(), Path::new(&folder).join(archive));
    assert!(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(&tree.sys.0).status().unwrap().success());
    let report = examine(&tree.host, None);
    assert_eq!(report.verdict(), Verdict::Pass, "{}", report.draw(Form::Text));
    (tree, report)
}

fn status(report: &Report, id: &str) -> Status {
    report.checks.iter().find(|check| check.id == id).unwrap().status
}

#[test]
#[ignore = "needs RDMAPULSE_TEST_FIXTURES"]
fn fixtures_an_h100_host_has_eight_infiniband_ports_and_a_bond() {
    let (tree, report) = unpack("h100-host.tar.gz");
    assert_eq!(tree.usable(), [0, 1, 4, 5, 6, 7, 8, 9].map(|number| format!("mlx5_{number}:1")));
    let (bond, rails) = report.devices.split_last().unwrap();
    for rail in rails {
        assert_eq!((rail.model.as_deref(), rail.firmware.as_deref()), (Some("MT4129"), Some("28.41.1000")));
        assert_eq!((&rail.pci, rail.numa_node, rail.ports[0].rate_gbps), (&None, None, Some(400.0)));
    }
    // The tree holds no GID tables.
    assert_eq!((&*bond.name, bond.ports[0].rate_gbps, bond.ports[0].gid_index), ("mlx5_bond_0", Some(200.0), None));
    assert_eq!(["gids", "firmware"].map(|id| status(&report, id)), [Status::Unknown, Status::Pass]);
}

#[test]
#[ignore = "needs RDMAPULSE_TEST_FIXTURES"]
fn fixtures_an_iwarp_device_does_not_hide_a_two_port_mlx4() {
    let (tree, report) = unpack("mlx4-iwarp-host.tar.gz");
    assert_eq!(tree.usable(), ["mlx4_0:1", "mlx4_0:2"]);
    assert_eq!(report.ports().map(|(_, _, port)| port.rate_gbps).collect::<Vec<_>>(), [10.0, 40.0, 40.0].map(Some));
    assert_eq!(report.devices[1].firmware.as_deref(), Some("2.31.5050"));
    assert_mentions(&report.devices[0].ports[0].problem.as_ref().unwrap().cause, &["iWARP"]);
    assert_eq!(status(&report, "rdma-ports"), Status::Pass);
}
