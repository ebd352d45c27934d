//! The verdict of each check.

use rdmapulse::base::names::PortName;
use rdmapulse::export::report::Form;
use rdmapulse::host::gpus::{ComputeMode, Inventory};
use rdmapulse::measure::verdict::Verdict;
use rdmapulse::tools::doctor::examine;
use rdmapulse::tools::doctor::facts::DriverFacts;
use rdmapulse::tools::doctor::report::Status::{self, Fail, Pass, Unknown, Warn};

use crate::mentions::assert_mentions;
use crate::tree::{IPV4, LINK_LOCAL, Tree, V1, V2, behind_switch};

#[track_caller]
fn assert_check_live(tree: &Tree, live: Option<&DriverFacts>, id: &str, status: Status, words: &[&str]) {
    let report = examine(&tree.host, live);
    let check = report.checks.iter().find(|check| check.id == id).unwrap();
    assert_eq!(check.status, status, "{check:?}");
    assert!(status < Warn || !check.fix.is_empty(), "no fix: {check:?}");
    assert!(status != Pass || check.fix.is_empty(), "a fix for nothing: {check:?}");
    assert!(status != Fail || report.verdict() == Verdict::Fail);
    assert_mentions(&format!("{}\n{}", check.detail, check.fix), words);
}

#[track_caller]
pub fn assert_check(tree: &Tree, id: &str, status: Status, words: &[&str]) {
    assert_check_live(tree, None, id, status, words);
}

fn with_inventory(tree: &Tree, change: impl FnOnce(&mut Inventory)) -> DriverFacts {
    let mut live = tree.live();
    change(live.inventory.as_mut().unwrap());
    live
}

#[test]
fn a_healthy_host_passes_every_check() {
    let tree = Tree::healthy();
    let report = examine(&tree.host, Some(&tree.live()));
    assert!(report.checks.iter().all(|check| check.status == Pass), "{}", report.draw(Form::Text));
}

#[test]
fn an_empty_host_fails_for_its_ports_alone_and_lists_every_check() {
    let (tree, healthy) = (Tree::new(), Tree::healthy());
    assert_check(&tree, "rdma-ports", Fail, &["no RDMA port", "driver"]);
    assert_check(&tree, "gpu", Warn, &["cpu engine"]);
    let report = examine(&tree.host, None);
    assert_eq!(report.checks.iter().filter(|check| check.status == Fail).count(), 1);
    assert!(report.checks.iter().map(|it| &it.id).eq(examine(&healthy.host, None).checks.iter().map(|it| &it.id)));
    tree.infiniband("mlx5_0");
    assert_eq!(examine(&tree.host, None).verdict(), Verdict::Pass, "the cpu engine needs no GPU");
}

#[test]
fn a_lost_port_is_a_warning_until_it_is_the_last() {
    let tree = Tree::healthy();
    tree.infiniband("iwp1s0").set("node_type", "4: RNIC");
    assert_check(&tree, "rdma-ports", Pass, &["iwp1s0:1: left out", "iWARP"]);
    tree.infiniband("mlx5_1").set("ports/1/state", "2: INIT");
    assert_check(&tree, "rdma-ports", Warn, &["mlx5_1:1", "subnet manager"]);
    tree.sys.set("class/infiniband/mlx5_0/ports/1/state", "1: DOWN");
    assert_check(&tree, "rdma-ports", Fail, &["mlx5_0:1: the port is down", "cable"]);
}

#[test]
fn gids_are_judged_by_how_far_they_reach() {
    let tree = Tree::new();
    let device = tree.roce("mlx5_0");
    assert_check(&tree, "gids", Fail, &["no usable GID", "hostNetwork"]);
    device.gid(0, LINK_LOCAL, V1).gid(1, IPV4, V1);
    assert_check(&tree, "gids", Warn, &["RoCE v1, at index 1"]);
    device.gid(1, LINK_LOCAL, V2);
    assert_check(&tree, "gids", Warn, &["link-local", "IP address"]);
    device.usual_gids(0);
    assert_check(&tree, "gids", Pass, &["index 3"]);
}

#[test]
fn a_port_needs_a_full_membership_somewhere_in_its_table() {
    let tree = Tree::new();
    let table = tree.infiniband("mlx5_0").dir("ports/1/pkeys");
    table.set("0", "0x7fff");
    assert_check(&tree, "pkeys", Warn, &["limited", "0x7fff", "subnet manager"]);
    table.set("1", "0x8001");
    assert_check(&tree, "pkeys", Pass, &["0x7fff, 0x8001"]);
}

#[test]
fn ports_of_one_link_layer_should_share_an_mtu() {
    let tree = Tree::healthy();
    tree.roce("mlx5_1").usual_gids(0);
    tree.sys.set("class/net/eth0/mtu", "1500").set("class/net/eth1/mtu", "9000");
    assert_check(&tree, "mtu", Unknown, &["mlx5_1:1: RDMA MTU 1024"]);
    let mut live = tree.live();
    live.mtus.insert(PortName { device: "mlx5_1".into(), port: 1 }, 1024);
    assert_check_live(&tree, Some(&live), "mtu", Pass, &["4096", "1024"]);

    tree.roce("mlx5_2").usual_gids(0).set("ports/1/gid_attrs/ndevs/3", "eth1");
    assert_check(&tree, "mtu", Warn, &["mlx5_1:1: RDMA MTU 1024", "mlx5_2:1: RDMA MTU 4096"]);
    assert_check_live(&tree, Some(&tree.live()), "mtu", Pass, &["mlx5_0:1, mlx5_1:1, mlx5_2:1: RDMA MTU 4096"]);
}

#[test]
fn a_roce_port_should_have_a_traffic_class_and_only_one() {
    let tree = Tree::healthy();
    let with_class = |traffic_class| DriverFacts { traffic_class, ..tree.live() };
    assert_check_live(&tree, Some(&with_class(0)), "traffic-class", Pass, &[]);
    let roce = tree.roce("mlx5_1");
    roce.usual_gids(0);
    assert_check_live(&tree, Some(&with_class(0)), "traffic-class", Warn, &["mlx5_1:1", "class 0", "NCCL_IB_TC"]);
    assert_check_live(&tree, Some(&with_class(104)), "traffic-class", Pass, &["class 104"]);
    roce.set("tc/1/traffic_class", "Global tclass=236\n");
    assert_check_live(&tree, Some(&with_class(0)), "traffic-class", Pass, &["class 236, which the host forces"]);
    assert_check_live(&tree, Some(&with_class(104)), "traffic-class", Warn, &["236", "104"]);
}

#[test]
fn boards_of_one_kind_should_share_rate_and_firmware() {
    let tree = Tree::healthy();
    let other = tree.infiniband("mlx5_1");
    other.set("fw_ver", "28.39.1002").set("ports/1/rate", "100 Gb/sec (1X NDR)");
    assert_check(&tree, "firmware", Warn, &["mlx5_1: firmware 28.39.1002"]);
    assert_check(&tree, "link-rate", Warn, &["mlx5_1:1: rate 100 Gb/s", "cable"]);
    other.set("board_id", "MT_0000000884");
    assert_check(&tree, "firmware", Pass, &[]);
    assert_check(&tree, "link-rate", Pass, &[]);
}

#[test]
fn an_nvswitch_management_function_is_named_or_admitted_to_be_unknown() {
    let tree = Tree::healthy();
    tree.nic("mlx5_1", "40 40:01.0 41:00.0", 0).break_file("device/vpd");
    assert_check(&tree, "nvswitch-management", Unknown, &["mlx5_1", "root"]);
    tree.nic("mlx5_2", "40 40:01.0 41:00.1", 0).set("device/vpd", "SMDL=SW_MNG");
    assert_check(&tree, "nvswitch-management", Pass, &["mlx5_1, mlx5_2", "left out"]);
    assert_check(&tree, "gpu-nic-pairing", Pass, &[]);
}

#[test]
fn verbs_must_load_and_open_a_port() {
    let tree = Tree::healthy();
    assert_check(&tree, "verbs", Unknown, &[]);
    let missing = DriverFacts { verbs: Err("libibverbs.so.1 was not found".into()), ..tree.live() };
    assert_check_live(&tree, Some(&missing), "verbs", Fail, &["not found", "rdma-core"]);
    let mut live = tree.live();
    tree.infiniband("mlx5_1");
    assert_check_live(&tree, Some(&live), "verbs", Warn, &["mlx5_1:1", "/dev/infiniband"]);
    live.mtus.clear();
    assert_check_live(&tree, Some(&live), "verbs", Fail, &["mlx5_0:1, mlx5_1:1"]);
}

#[test]
fn a_low_locked_memory_limit_is_fine_only_with_the_capability() {
    let tree = Tree::healthy();
    tree.proc.set("self/limits", "Max locked memory         8388608              unlimited            bytes");
    assert_check(&tree, "memlock", Warn, &["8.0 MiB"]);
    tree.proc.set("self/limits", "Max locked memory         65536                65536                bytes");
    assert_check(&tree, "memlock", Fail, &["64.0 KiB", "LimitMEMLOCK=infinity", "IPC_LOCK"]);
    tree.proc.set("self/status", "CapPrm:\t0000000000000000\nCapEff:\t0000000000004000");
    assert_check(&tree, "memlock", Pass, &["CAP_IPC_LOCK"]);
    tree.proc.set("self/uid_map", "         0       1000          1");
    assert_check(&tree, "memlock", Fail, &[]);
    tree.proc.break_file("self/limits");
    assert_check(&tree, "memlock", Unknown, &[]);
}

#[test]
fn gpu_memory_needs_dma_buf_or_peermem() {
    let tree = Tree::healthy();
    let without = DriverFacts { dma_buf: Some(false), ..tree.live() };
    assert_check_live(&tree, Some(&without), "gpu-memory", Warn, &["host memory", "modprobe nvidia_peermem"]);
    assert_check(&tree, "gpu-memory", Unknown, &["is not loaded", "--selftest"]);
    tree.proc.set("sys/kernel/osrelease", "4.18.0-553.el8_10.x86_64");
    assert_check_live(&tree, Some(&tree.live()), "gpu-memory", Unknown, &["Linux 5.12 or a backport"]);
    tree.proc.set("driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.127.05  Tue Oct 8");
    assert_check(&tree, "gpu-memory", Warn, &["open kernel modules"]);
    tree.proc.set("modules", "nvidia 1 1 nvidia_peermem, Live\nnvidia_peermem 16384 0 - Live");
    assert_check_live(&tree, Some(&without), "gpu-memory", Pass, &["nvidia_peermem is loaded"]);
}

#[test]
fn mapping_the_doorbell_needs_the_override_or_the_capability() {
    let tree = Tree::healthy();
    let dwords = [("", Warn), ("PeerMappingOverride=0;", Warn), ("RMForceP2P=1; PeerMappingOverride=0x1", Pass)];
    for (dwords, status) in dwords {
        tree.proc.set("driver/nvidia/params", &format!("RegistryDwords: \"{dwords}\""));
        assert_check(&tree, "peer-mapping", status, &["PeerMappingOverride"]);
    }
    tree.proc.remove("driver/nvidia/params");
    assert_check(&tree, "peer-mapping", Unknown, &[]);
    tree.proc.set("driver/nvidia/params", "RegistryDwords: \"\"").set("self/status", "CapEff:\t0000000000200000");
    assert_check(&tree, "peer-mapping", Pass, &["CAP_SYS_ADMIN"]);
}

#[test]
fn acs_is_read_on_the_switch_ports_between_a_nic_and_its_gpu() {
    let tree = Tree::healthy();
    let config = |control: u8| {
        let mut config = vec![0; 4096];
        // Error reporting comes first, and points to ACS at 0x148.
        config[0x100..0x104].copy_from_slice(&0x1481_0001_u32.to_le_bytes());
        config[0x148..0x150].copy_from_slice(&[0x0d, 0, 1, 0, 0x5f, 0, control, 0]);
        config
    };
    let port = tree.sys.dir("bus/pci/devices/0000:02:01.0");
    tree.sys.set_bytes("bus/pci/devices/0000:00:01.0/config", &config(0x1d));
    port.set_bytes("config", &config(0x01));
    assert_check(&tree, "acs", Pass, &["0000:02:00.0, 0000:02:01.0"]);
    port.set_bytes("config", &config(0x1d));
    assert_check(&tree, "acs", Warn, &["0000:02:01.0: ACS sends", "setpci"]);
    port.set_bytes("config", &config(0x1d)[..64]);
    assert_check(&tree, "acs", Unknown, &["root"]);
    let mut looped = config(0x1d);
    looped[0x100..0x104].copy_from_slice(&0x1001_0001_u32.to_le_bytes());
    port.set_bytes("config", &looped);
    assert_check(&tree, "acs", Unknown, &[]);
}

#[test]
fn an_iommu_that_translates_is_a_warning() {
    let tree = Tree::healthy();
    tree.sys.link("bus/pci/devices/0000:10:00.0/iommu_group", tree.sys.dir("kernel/iommu_groups/7").0);
    assert_check(&tree, "iommu", Unknown, &["0000:10:00.0"]);
    for (kind, status) in [("identity", Pass), ("DMA", Warn), ("DMA-FQ", Warn)] {
        tree.sys.set("kernel/iommu_groups/7/type", kind);
        assert_check(&tree, "iommu", status, &["0000:10:00.0: the IOMMU"]);
    }
}

#[test]
fn a_gpu_that_cannot_be_shared_is_named() {
    let tree = Tree::healthy();
    tree.gpu(&behind_switch(2), 0);
    assert_check(&tree, "gpu-mode", Unknown, &[]);
    let live = with_inventory(&tree, |inventory| {
        inventory.gpus[0].compute_mode = Some(ComputeMode::ExclusiveProcess);
        inventory.gpus[1].mig = Some(true);
    });
    assert_check_live(
        &tree,
        Some(&live),
        "gpu-mode",
        Warn,
        &["GPU 0 is in exclusive-process", "GPU 1 is split by MIG"],
    );
    assert_check_live(&tree, Some(&live), "gpu-driver", Pass, &["580.105.08", "CUDA 13.0"]);
}

#[test]
fn the_kernels_must_fit_driver_and_gpu() {
    let tree = Tree::healthy();
    let old_gpu = with_inventory(&tree, |inventory| inventory.gpus[0].capability = Some((7, 0)));
    assert_check_live(&tree, Some(&old_gpu), "gpu-driver", Warn, &["capability 8.0"]);
    assert_check_live(&tree, Some(&old_gpu), "gpu-mode", Pass, &[]);
    let old_cuda = with_inventory(&tree, |inventory| inventory.cuda = Some(12_000));
    assert_check_live(&tree, Some(&old_cuda), "gpu-driver", Warn, &["CUDA 12.0", "535"]);
    assert_check(&tree, "gpu-driver", Unknown, &["580.105.08"]);
    tree.proc.set("driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  470.82.01  Wed Oct 27");
    assert_check(&tree, "gpu-driver", Warn, &["470.82.01", "535"]);
}

#[test]
fn gpus_that_the_driver_does_not_list_leave_the_cpu_engine() {
    let tree = Tree::healthy();
    let broken = DriverFacts { inventory: Err("libcuda.so.1 was not found".into()), ..tree.live() };
    assert_check_live(&tree, Some(&broken), "gpu", Warn, &["cpu engine", "libcuda.so.1"]);
    let emptied = with_inventory(&tree, |inventory| inventory.gpus.clear());
    assert_check_live(&tree, Some(&emptied), "gpu", Warn, &["no NVIDIA GPU"]);
    assert_check_live(&tree, Some(&emptied), "gpu-nic-pairing", Unknown, &[]);
}

#[test]
fn a_nic_far_from_every_gpu_is_flagged_and_an_unknown_distance_is_not() {
    let tree = Tree::healthy();
    let hidden = tree.nic("mlx5_1", "40 40:01.0 41:00.0", -1);
    assert_check(&tree, "gpu-nic-pairing", Unknown, &["mlx5_1 with GPU 0", "gpu.map"]);
    hidden.set("device/numa_node", "1");
    assert_check(&tree, "gpu-nic-pairing", Warn, &["mlx5_1 with GPU 0: SYS", "mlx5_0 with GPU 0: PIX"]);
    hidden.set("ports/1/state", "1: DOWN");
    assert_check(&tree, "gpu-nic-pairing", Pass, &[]);
}

#[test]
fn a_driver_that_boosts_an_idle_gpu_for_any_context_is_told_with_its_cost() {
    let tree = Tree::healthy();
    assert_check_live(&tree, Some(&tree.live()), "gpu-power", Pass, &["idle clock"]);
    let older = with_inventory(&tree, |inventory| inventory.driver = Some("580.95.05".into()));
    assert_check_live(&tree, Some(&older), "gpu-power", Warn, &["580.95.05", "about 50 W", "580.105.08"]);
}
