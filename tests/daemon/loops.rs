//! Control loops that report through the real header.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::time::SystemTime;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::io::Errno;
use rustix::process::Signal;

use crate::common::control_loop::{build, loops_in_memory};
use crate::common::{Daemon, NodeSetup, Process, assert_mentions, eventually, finish, rdmapulse};

const MET: &str = "loop_cycles_total{result=met}";
const STRICT: &str = "-Wall -Wextra -Wconversion -pedantic -Werror";

/// `scripted_loop.c`, with a ring of 1,024 cycles.
struct ScriptedLoop(Process, BufReader<ChildStdout>);

fn scripted(setup: &NodeSetup) -> PathBuf {
    let compiler = format!("cc -std=c11 {STRICT} -DRDMAPULSE_CAPACITY=1024u");
    build(setup, &compiler, "scripted.c", include_str!("scripted_loop.c"))
}

impl ScriptedLoop {
    fn start(setup: &NodeSetup, program: &Path) -> Self {
        let mut command = Command::new(program);
        let mut child =
            command.envs(setup.shared_with_loops()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(Process(child), answers)
    }

    fn ask(&mut self, line: &str) -> i32 {
        writeln!(self.0.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        (&mut self.1).lines().next().unwrap().unwrap().parse().unwrap()
    }

    #[track_caller]
    fn run(&mut self, lines: &str) {
        lines.split("; ").for_each(|line| assert_eq!(self.ask(line), 0, "{line}"));
    }
}

/// A daemon, and a program that has not opened its loop yet.
fn start(config: &str) -> (Daemon, ScriptedLoop) {
    let setup = NodeSetup::new("a").with(config);
    let program = ScriptedLoop::start(&setup, &scripted(&setup));
    (setup.start(), program)
}

#[test]
fn every_cycle_is_accounted_for_and_each_run_over_the_limit_is_logged_with_its_time() {
    let (a, mut program) =
        start("loops = [{ name = 'mirror', deadline = '30us', objective = 0.99, max_miss_run = 2 }]");
    let before = a.until_is("loop_up{loop=mirror}", 0);
    assert_eq!(before.values("loop_info", "configured"), ["true"].into());
    program.run("o mirror; r 900 4000; r 50 25000; r 2 31000; r 10 4000; r 1 -1; s 4; r 1 40000; r 20 4000");
    let metrics = a.until_is(MET, 980);
    let expected = [
        ("loop_cycles_total{result=missed}", 8.0),
        ("loop_cycles_total{result=unjudged}", 0.0),
        ("loop_cycles_skipped_total", 4.0),
        ("loop_rtt_seconds_count", 984.0),
        ("loop_rtt_window_seconds{quantile=1}", 40e-6),
        ("loop_longest_miss_run", 6.0),
        ("loop_longest_miss_run_since_start", 6.0),
        ("loop_miss_runs_total", 1.0),
        ("loop_deadline_seconds", 30e-6),
        ("loop_period_seconds", 100e-6),
        ("loop_objective_ratio", 0.99),
    ];
    expected.iter().for_each(|&(name, value)| assert_eq!(metrics.sum(name), value, "{name}"));
    for (quantile, value) in [("0.5", 4e-6), ("0.99", 25e-6)] {
        let found = metrics.sum(&format!("loop_rtt_window_seconds{{quantile={quantile}}}"));
        assert!((found / value - 1.0).abs() < 0.01, "{found}");
    }
    assert!(metrics.select("rtt_seconds_count").is_empty() && !metrics.mentions("probe", "mirror"));
    a.assert_promtool_accepts();

    let logged = eventually("the run to be logged", || a.setup.events("a run of misses").pop());
    assert_eq!((logged["subject"].as_str(), logged["length"].as_u64()), (Some("loop mirror"), Some(6)));
    let began = humantime::parse_rfc3339(logged["began"].as_str().unwrap()).unwrap();
    let began = began.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
    assert!((began - metrics.sum("loop_longest_miss_run_timestamp_seconds")).abs() < 1e-3);
    assert!((0.0..70.0).contains(&(a.snapshot()["time"].as_f64().unwrap() - began)));
    assert_eq!(a.get("/api/v1/pair?id=loop-mirror").0, 200);
}

#[test]
fn either_side_may_start_first_or_be_killed_and_no_cycle_is_counted_twice() {
    let setup = NodeSetup::new("a").with("state_dir = 'state'\nloops = [{ name = 'mirror', stopped_after = '1s' }]");
    let binary = scripted(&setup);
    let mut program = ScriptedLoop::start(&setup, &binary);
    program.run("o mirror; r 500 4000");
    let mut a = setup.start();
    a.until_is(MET, 500);
    program.run("r 7 4000");
    a.until_is(MET, 507);

    let mut second = ScriptedLoop::start(&a.setup, &binary);
    assert_eq!(second.ask("o mirror"), Errno::BUSY.raw_os_error());
    assert_eq!(second.ask("o ../mirror"), Errno::INVAL.raw_os_error());
    second.run("r 5 4000");
    drop(program);
    assert!(a.until_is("loop_up", 0).select("loop_baseline_info").is_empty());
    a.until_says("it has recorded nothing since 20");
    second.run("o mirror; r 3 4000; r 1 50000");
    a.until_is(MET, 510);

    // A miss has the position stored at once.
    let stored = || serde_json::from_slice::<serde_json::Value>(&fs::read(a.setup.path("state/loops.json")).ok()?).ok();
    eventually("the position", || stored().filter(|it| it["format"] == 1 && it["rings"]["mirror"]["next"] == 4));
    a.stop(Signal::KILL);
    second.run("r 100 4000");
    a.start_again();
    a.until_is(MET, 100);
    fs::remove_file(a.setup.path("loops/mirror.ring")).unwrap();
    second.run("r 2 4000");
    assert_eq!(a.until_is(MET, 102).sum("loop_cycles_total{result=missed}"), 0.0);
}

#[test]
fn recording_goes_on_beside_a_stopped_daemon_and_what_was_overwritten_lowers_coverage() {
    let (a, mut program) = start("");
    program.run("o mirror; r 24 4000");
    a.until_is(MET, 24);
    a.signal(Signal::STOP);
    program.run("r 9976 4000");
    a.signal(Signal::CONT);
    let metrics = a.until_is("loop_cycles_total", 10_000);
    let met = metrics.sum(MET);
    assert!((1048.0..2100.0).contains(&met) && metrics.sum("loop_cycles_total{result=missed}") == 0.0, "{met}");
    assert_eq!(a.snapshot()["loops"][0]["coverage"], met / 10_000.0);
}

#[test]
fn files_that_are_damaged_strange_or_too_many_get_a_cause_and_no_series() {
    let (a, mut program) = start("limits.loops = 3\nloops = [{ name = 'wanted' }]");
    program.run("o mirror; r 5 4000");
    a.until_is(MET, 5);
    let path = |name: &str| a.setup.path(&format!("loops/{name}.ring"));
    let good = fs::read(path("mirror")).unwrap();
    let changed = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    for (name, bytes) in
        [("empty", vec![]), ("text", vec![b'x'; 999]), ("newer", changed(12, 2)), ("huge", changed(23, 1))]
    {
        fs::write(path(name), bytes).unwrap();
    }
    mknodat(CWD, path("pipe"), FileType::Fifo, Mode::RUSR, 0).unwrap();
    std::os::unix::fs::symlink("mirror.ring", path("link")).unwrap();
    fs::create_dir(path("folder")).unwrap();
    (0..10)
        .map(|number| format!("copy-{number}"))
        .chain(["wanted".into()])
        .for_each(|name| fs::write(path(&name), &good).unwrap());
    let metrics = a.until_is("loops_refused", 15);
    assert!(metrics.select("loop_up").len() == 4 && metrics.mentions("loop", "wanted"));
    assert_mentions(
        &a.get("/status.txt").1,
        &["upgrade rdmapulse", "not a plain file", "header is damaged", "over limits.loops"],
    );

    let ring = File::options().write(true).open(path("mirror")).unwrap();
    ring.write_all_at(&u64::MAX.to_le_bytes(), 128).unwrap();
    a.until_says("its count of cycles has jumped");
    ring.set_len(100).unwrap();
    let state = || Some(a.snapshot()["loops"].as_array()?.iter().find(|it| it["name"] == "mirror")?.clone());
    let damaged = eventually("the damage", || state().filter(|it| it["problem"].to_string().contains("cut short")));
    assert_eq!((&damaged["state"], &damaged["cycles"]["unjudged"]), (&"damaged".into(), &0.into()));
    assert_eq!(a.metrics().sum("loop_up{loop=mirror}"), 0.0);
}

#[test]
fn the_header_writes_version_1_of_the_layout_and_the_daemon_reads_it() {
    let stored = hex::decode(include_str!("loop-format-1.hex").replace('\n', "")).unwrap();
    let (a, mut program) = start("");
    program.run("g fresh; r 1 4000; s 1; r 1 -1");
    let mut written = fs::read(a.setup.path("loops/fresh.ring")).unwrap();
    written[40..48].copy_from_slice(&stored[40..48]);
    assert_eq!(written[..stored.len()], stored);

    written[..stored.len()].copy_from_slice(&stored);
    fs::write(a.setup.path("loops/draft"), written).unwrap();
    fs::rename(a.setup.path("loops/draft"), a.setup.path("loops/stored.ring")).unwrap();
    let metrics = a.until_is("loop_cycles_total{loop=stored}", 3);
    assert_eq!((metrics.sum("loop_rtt_seconds_sum{loop=stored}") * 1e9).round(), 24_000.0);
}

#[test]
fn the_daemon_leaves_the_gpu_of_a_loop_and_does_not_come_back_at_a_restart() {
    let (mut a, mut program) = start("gpu = { engine = 'auto', kernel_on_cpu = true, launch_limit = '1s' }");
    a.until_is("environment_info{engine=gpu-on-cpu,mps=false}", 1);
    program.run("g mirror");
    a.until_is("environment_info{engine=cpu}", 1);
    a.until_says("GPU 0 runs the loop mirror, which a kernel would stall");
    drop(program);
    a.stop(Signal::TERM);
    a.start_again();
    assert_eq!(a.until_is("environment_info{engine=cpu}", 1).values("gpu_busy_seconds_total", "gpu"), ["none"].into());
    fs::remove_file(a.setup.path("loops/mirror.ring")).unwrap();
    a.until_is("environment_info{engine=gpu-on-cpu}", 1);
}

#[test]
fn the_c_example_builds_as_c_and_as_cpp_and_reports() {
    let a = NodeSetup::new("a").start();
    for (name, compiler) in [("c", "cc -std=c11"), ("cpp", "c++ -std=c++11")] {
        let program = build(
            &a.setup,
            &format!("{compiler} {STRICT}"),
            &format!("loop.{name}"),
            include_str!("../../examples/loop.c"),
        );
        finish(Command::new(program).args([name, "0.2"]).envs(a.setup.shared_with_loops())).success();
        a.until("its cycles", |it| it.sum(&format!("loop_rtt_seconds_count{{loop={name}}}")) > 0.0);
    }
}

#[test]
fn of_several_programs_that_open_one_name_at_once_only_one_succeeds() {
    let setup = NodeSetup::new("a");
    let _loops = loops_in_memory(&setup);
    let program = build(&setup, "cc -pthread -DRDMAPULSE_CAPACITY=1024u", "racing.c", include_str!("racing_loops.c"));
    assert_eq!(finish(Command::new(program).envs(setup.shared_with_loops())).success(), "");
}

#[test]
fn a_cycle_that_ends_before_it_starts_is_no_miss_and_a_ring_of_such_cycles_says_so() {
    let (a, mut program) = start("");
    program.run("o mirror; r 5 4000; b 3 10; r 5 4000");
    let metrics = a.until_is("loop_cycles_total", 13);
    assert_eq!([MET, "loop_cycles_total{result=unjudged}"].map(|it| metrics.sum(it)), [10.0, 3.0]);
    assert_eq!(a.snapshot()["loops"][0]["backwards"], 3);
    program.run("o swapped; b 50 4000");
    a.until_says("loop swapped is damaged: its cycles end before they start");
}

#[test]
fn a_ring_with_two_writers_or_with_wrong_checks_is_damaged() {
    let (a, mut program) = start("");
    program.run("o shared; r 100 4000; w 200 4000; r 200 4000");
    a.until_says("loop shared is damaged: its ring cannot be read: two recorders");

    let mut bytes = fs::read(a.setup.path("loops/shared.ring")).unwrap();
    bytes[136..].fill(0x55);
    bytes[136..256].fill(0);
    fs::write(a.setup.path("loops/draft"), bytes).unwrap();
    fs::rename(a.setup.path("loops/draft"), a.setup.path("loops/forged.ring")).unwrap();
    a.until_says("loop forged is damaged: the checks of its samples are wrong");
}

#[test]
fn a_ring_beyond_the_limit_keeps_no_probe_off_its_gpu_and_takes_the_place_of_one_that_is_deleted() {
    let (mut a, mut program) =
        start("limits.loops = 1\ngpu = { engine = 'auto', kernel_on_cpu = true, launch_limit = '1s' }");
    program.run("o first; r 5 4000");
    a.until_is(MET, 5);
    program.run("g second; r 7 4000");
    a.until_says("over limits.loops");
    a.stop(Signal::TERM);
    a.start_again();
    a.until_is("environment_info{engine=gpu-on-cpu}", 1);

    fs::remove_file(a.setup.path("loops/first.ring")).unwrap();
    assert_eq!(a.until_is("environment_info{engine=cpu}", 1).values("loop_up", "loop"), ["second"].into());
    assert!(!a.open_files().iter().any(|file| file.contains("first.ring")));
}

#[test]
fn a_coarse_clock_is_shown() {
    let (a, mut program) = start("");
    program.run("o mirror");
    for _ in 0..10 {
        program.run("r 3 4000; r 3 5000");
    }
    a.until_says("loop mirror has a clock that steps by 1.00 us");
}

#[test]
fn a_host_that_only_watches_loops_needs_no_rdma_setting_and_is_ready() {
    let (a, mut program) =
        start("rdma.devices = []\nloops = [{ name = 'mirror', objective = 0.99, stopped_after = '1m' }]");
    assert_eq!(a.get("/readyz").0, 200);
    program.run("o mirror; r 900 4000");
    eventually("a pass", || (finish(&mut rdmapulse(&["status", &a.http.to_string()])).code == Some(0)).then_some(()));
}

/// Runs `report` on the loop `mirror` for a second, with no daemon. `before_end` runs once it watches, and `after_end` once
/// that second is over.
fn report_on(arguments: &[&str], before_end: &str, after_end: &str) -> (Option<i32>, serde_json::Value, String) {
    let setup = NodeSetup::new("a");
    let mut program = ScriptedLoop::start(&setup, &scripted(&setup));
    program.run("o mirror; r 10 99000");
    let mut command = rdmapulse(&["report", "mirror", "--duration", "1s", "--json", "--csv", "cycles.csv"]);
    command.args(arguments).envs(setup.shared_with_loops()).current_dir(setup.path(""));
    let mut watching = Process(command.stdout(File::create(setup.path("report.json")).unwrap()).spawn().unwrap());
    let folder = format!("/proc/{}/fd", watching.0.id());
    let is_ring = |entry: fs::DirEntry| fs::read_link(entry.path()).is_ok_and(|path| path.ends_with("mirror.ring"));
    eventually("it to open the ring", || fs::read_dir(&folder).ok()?.flatten().any(is_ring).then_some(()));
    for (wait_ms, lines) in [(300, before_end), (1000, after_end)] {
        std::thread::sleep(std::time::Duration::from_millis(wait_ms));
        program.run(lines);
    }
    let code = watching.exit().code();
    let read = |name| fs::read_to_string(setup.path(name)).unwrap();
    (code, serde_json::from_str(&read("report.json")).unwrap(), read("cycles.csv"))
}

#[test]
fn report_judges_the_cycles_of_a_running_loop_from_its_own_start() {
    let cycles = "r 400 4000; r 1 30000; s 2; r 500 4000";
    let (code, report, samples) = report_on(&[], cycles, "r 1 4000");
    let run = &report["results"][0];
    assert_eq!((code, &report["verdict"], &report["deadline_seconds"]), (Some(0), &"pass".into(), &20e-6.into()));
    assert_eq!([&run["met"], &run["missed"], &run["longest_miss_run"]], [901, 3, 3], "{report}");
    assert!(samples.starts_with("time,outcome,rtt_ns\n1") && samples.contains(",late,30000\n"), "{samples}");
    assert_eq!(report_on(&["--max-miss-run", "2"], cycles, "r 1 4000").0, Some(1));

    let (code, stopped, _) = report_on(&[], cycles, "s 1");
    assert_eq!(code, Some(1));
    assert_mentions(&stopped["error"].to_string(), &["the loop has recorded nothing since 20"]);
}
