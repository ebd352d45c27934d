//! The daemon as a client of NVIDIA's Multi-Process Service.

use std::os::unix::net::UnixListener;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::OK;
use crate::common::control_loop::{Mps, build, loops_in_memory};
use crate::common::{Daemon, NodeSetup, Process, assert_mentions, eventually, finish};

const AS_CLIENT: &str = "environment_info{engine=gpu,mps=true}";

pub fn until_restarts(daemon: &Daemon, times: usize) {
    eventually("a restart in place", || (daemon.setup.events("listening").len() == times + 1).then_some(()));
}

fn example(setup: &NodeSetup, seconds: &str) -> Command {
    let mut command = Command::new(build(setup, "nvcc", "loop.cu", include_str!("../../examples/loop.cu")));
    command.args(["mirror", seconds]).envs(setup.shared_with_loops());
    command
}

#[test]
fn a_control_daemon_that_starts_late_causes_one_restart_in_place() {
    let a = NodeSetup::new("a").with("gpu = { engine = 'auto', kernel_on_cpu = true, launch_limit = '1s' }").start();
    std::fs::create_dir(a.setup.path("mps")).unwrap();
    let _control = UnixListener::bind(a.setup.path("mps/control")).unwrap();
    until_restarts(&a, 1);
    // The new process image is told of the user's folder again, and keeps it because it joins.
    let environment = std::fs::read_to_string(format!("/proc/{}/environ", a.pid())).unwrap();
    assert_mentions(&environment, &[&format!("CUDA_MPS_PIPE_DIRECTORY={}\0", a.setup.path("mps").display())]);
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn without_mps_the_cuda_example_gets_its_gpu_to_itself() {
    let b = NodeSetup::new("b").start();
    let setup = NodeSetup::new("a").with("gpu = { engine = 'auto', budget = '100%' }").probing(&[b.address()]);
    let (_loops, mut example) = (loops_in_memory(&setup), example(&setup, "3"));
    let a = setup.start();
    a.until_is("environment_info{engine=gpu}", 1);
    finish(&mut example).success();
    let metrics = a.until_is("loop_cycles_total", 30_000);
    assert_eq!((metrics.sum("loop_rtt_seconds_count"), metrics.sum("loop_cycles_skipped_total")), (30_000.0, 0.0));
    assert_eq!((metrics.sum("environment_info{engine=cpu}"), metrics.sum("loop_info{gpu=0,mps=false}")), (1.0, 1.0));
}

#[test]
#[ignore = "needs a GPU, nvcc and nvidia-cuda-mps-control"]
fn it_joins_a_server_that_starts_late_and_leaves_one_that_quits() {
    let b = NodeSetup::new("b").start();
    let a = NodeSetup::new("a").with("gpu = { engine = 'auto', budget = '100%' }").probing(&[b.address()]).start();
    a.until_is("environment_info{engine=gpu,mps=false}", 1);
    let mps = Mps::start(&a.setup);
    until_restarts(&a, 1);
    a.until_is(AS_CLIENT, 1);
    a.until_gains(OK, 16);
    assert_mentions(&finish(&mut a.setup.command(&[], "doctor")).stdout, &["is a client of the MPS control daemon"]);
    drop(mps);
    a.until_is("environment_info{engine=gpu,mps=false}", 1);
    a.until_gains(OK, 16);
}

#[test]
#[ignore = "needs a GPU, nvcc and nvidia-cuda-mps-control"]
fn a_signal_ends_a_continuous_probe_only_after_its_kernel_and_the_loop_runs_on() {
    let b = NodeSetup::new("b").with("dedicated = true").start();
    let config =
        "dedicated = true\ngpu.engine = 'gpu'\nprobes = [{ continuous = true, pace = '500us', interval = '4s' }]";
    let setup = NodeSetup::new("a").with(config).probing(&[b.address()]);
    let (_loops, mps) = (loops_in_memory(&setup), Mps::start(&setup));
    let mut example = Process(example(&setup, "25").spawn().unwrap());
    let mut a = setup.start();
    for signal in [Signal::TERM, Signal::QUIT] {
        // A burst has just been counted, so the next kernel has nearly all of its four seconds to run.
        let counted = a.until("a burst", |it| it.sum(AS_CLIENT) == 1.0 && it.sum(OK) > 0.0);
        assert_eq!(counted.sum("loop_up"), 1.0);
        std::thread::sleep(Duration::from_millis(100));
        let began = std::time::Instant::now();
        a.stop(signal);
        assert!(began.elapsed() > Duration::from_secs(2), "{signal:?} ended it after {:?}", began.elapsed());
        if signal == Signal::TERM {
            a.start_again();
        }
    }
    assert!(example.exit().success() && !mps.server_log().contains("FAULT"), "{}", mps.server_log());
    drop(mps);
}
