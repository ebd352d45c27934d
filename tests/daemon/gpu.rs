//! What the whole process does about a real GPU.

use std::fs;
use std::process::Command;

use crate::common::{NodeSetup, eventually, finish};

/// Builds `faulty_cuda.c` in `setup`, and returns the setting that puts it ahead of the driver's library.
fn faulty_cuda(setup: &NodeSetup) -> String {
    fs::write(setup.path("cuda.c"), include_str!("faulty_cuda.c")).unwrap();
    let libraries = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let build = "-shared -fPIC -o libcuda.so cuda.c -Wl,--no-as-needed -l:libcuda.so.1 -ldl";
    finish(Command::new("cc").args(build.split(' ')).env("LIBRARY_PATH", &libraries).current_dir(setup.path("")))
        .success();
    format!("LD_LIBRARY_PATH={}:{libraries}", setup.path("").display())
}

#[test]
#[ignore = "needs a GPU"]
fn after_a_kernel_faults_the_cpu_probes_until_a_restart_in_place_brings_the_gpu_back() {
    let (b, on) = (NodeSetup::new("b").start(), |engine| format!("rtt_seconds_count{{engine={engine}}}"));
    let setup = NodeSetup::new("a").with("gpu = { engine = 'auto', budget = '100%' }").probing(&[b.address()]);
    let setting = faulty_cuda(&setup);
    let a = setup.start_under(&["env", &setting]);
    a.until("pings from the GPU", |it| it.sum(&on("gpu")) > 0.0);

    fs::write(a.setup.path("fault"), "").unwrap();
    let faulted = a.until("pings from the CPU", |it| it.sum(&on("cpu")) > 0.0);
    assert!(faulted.sum("errors_total{kind=cuda}") > 0.0 && a.setup.log().contains("ILLEGAL_ADDRESS"));
    assert_eq!(faulted.sum("path_errors_total"), 0.0);

    eventually("a restart in place", || {
        (a.get("/metrics").0 == 200 && a.setup.events("listening").len() == 2).then_some(())
    });
    assert_ne!(fs::read_to_string(format!("/proc/{}/comm", a.pid())).unwrap(), "exe\n");
    a.until("pings from the GPU again", |it| it.sum(&on("gpu")) > 100.0);
}

#[test]
fn a_gpu_is_taken_up_once_the_fabric_manager_has_started() {
    let setup = NodeSetup::new("a").with("gpu.engine = 'auto'");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/deploy/libcuda.c");
    let flags = ["-DNO_SANDBOX", "-shared", "-fPIC", source, "-o"];
    finish(Command::new("cc").args(flags).arg(setup.path("libcuda.so.1"))).success();
    std::fs::write(setup.path("no-fabric-manager"), "").unwrap();
    let libraries = format!("LD_LIBRARY_PATH={}", setup.path("").display());
    let a = setup.start_under(&["env", &libraries]);
    a.until_says("start nvidia-fabricmanager");
    std::fs::remove_file(a.setup.path("no-fabric-manager")).unwrap();
    crate::mps::until_restarts(&a, 1);
    let lists_gpus = || a.get("/api/v1/snapshot").1.contains("prohibited mode").then_some(());
    eventually("the stand-in's GPUs", lists_gpus);
}
