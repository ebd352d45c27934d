//! Starting, logging and stopping.

use std::io::Write;
use std::net::TcpStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Daemon, NodeSetup, Process, alone, eventually, finish, reserved_port};
use crate::{OK, pair};

#[track_caller]
fn assert_stops_cleanly(node: &mut Daemon, signal: Signal) {
    let began = Instant::now();
    assert_eq!(node.stop(signal).code(), Some(0));
    assert!(began.elapsed() < Duration::from_secs(2), "{:?}", began.elapsed());
}

#[test]
fn a_node_that_is_told_to_stop_reads_as_paused_at_its_peer() {
    let _alone = alone();
    let (mut a, mut b) = pair("");
    for signal in [Signal::TERM, Signal::INT] {
        a.until_gains(OK, 8);
        assert_stops_cleanly(&mut b, signal);
        let away = a.until_gains("pings_unsent_total{reason=paused}", 40);
        assert_eq!((away.sum("pair_up"), away.sum("pair_paused")), (0.0, 1.0));
        b.start_again();
    }
    let back = a.until_gains(OK, 8);
    assert_eq!((back.sum("errors_total"), back.misses()), (0.0, 0.0));

    assert_stops_cleanly(&mut a, Signal::TERM);
    b.until_is("control_connections", 0);
    assert!(!b.setup.log().contains("WARN"), "an initiator that leaves is no fault");
}

#[test]
fn nothing_holds_up_a_stop() {
    let _alone = alone();
    let (frozen, mut b) = (NodeSetup::new("frozen").start(), NodeSetup::new("b").start());
    frozen.signal(Signal::STOP);
    let slow = "probes = [{ timeout = '5s' }]";
    let mut a = NodeSetup::new("a").with(slow).probing(&[b.address(), frozen.address()]).start();
    a.until_gains(OK, 1);
    a.reconfigure("emulated.delay = '4s'");
    let mut half_a_request = TcpStream::connect(a.http).unwrap();
    half_a_request.write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
    let _silent = TcpStream::connect(a.address()).unwrap();
    std::thread::sleep(Duration::from_millis(300));

    assert_stops_cleanly(&mut b, Signal::TERM);
    assert_stops_cleanly(&mut a, Signal::TERM);
}

#[test]
fn each_line_of_a_json_log_is_an_object() {
    let _alone = alone();
    let (mut a, mut b) = pair("");
    a.until_gains(OK, 1);
    b.stop(Signal::KILL);
    a.until_is("pair_up", 0);
    a.edit("nonsense = 1");
    assert_eq!(a.post("/-/reload").0, 400);
    a.stop(Signal::TERM);

    for line in a.setup.log().lines() {
        let entry: serde_json::Value = serde_json::from_str(line).expect(line);
        assert!(["timestamp", "level", "message"].iter().all(|key| entry[key].is_string()), "{line}");
    }
    for (start, level) in
        [("pair is up", "INFO"), ("pair is down", "WARN"), ("the old config stays", "ERROR"), ("shutting down", "INFO")]
    {
        assert_eq!(a.setup.events(start)[0]["level"], level);
    }
    assert_eq!(a.setup.events("pair is down")[0]["span"]["peer"], b.address().to_string());
}

#[test]
fn the_environment_overrides_the_file() {
    let a = NodeSetup::new("a").start_under(&["env", "RDMAPULSE_NODE=other", "RDMAPULSE_GPU__BUDGET=5%"]);
    assert_eq!(a.metrics().sum("gpu_budget_ratio{node=other}"), 0.05);
}

#[test]
fn a_log_that_nobody_reads_stops_neither_the_daemon_nor_its_shutdown() {
    let (setup, port) = (NodeSetup::new("a"), reserved_port());
    let http = port.local_addr().unwrap();
    let setup = setup.with(&format!("http.listen = '{http}'"));
    let mut process = Process(setup.command(&[], "run").stderr(Stdio::piped()).spawn().unwrap());
    let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(5)));
    let agent = agent.build().new_agent();
    eventually("the daemon to listen", || agent.get(format!("http://{http}/healthz")).call().ok());
    // Each logs about 100 bytes, and a pipe holds 64 KiB.
    for _ in 0..1500 {
        agent.post(format!("http://{http}/-/reload")).send_empty().unwrap().body_mut().read_to_string().unwrap();
    }
    kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
    assert_eq!(process.exit().code(), Some(0));
}

#[test]
fn state_is_kept_by_default_and_by_one_daemon_at_a_time() {
    let mut a = NodeSetup::new("rack/1").start();
    a.post_ok("/-/pause");
    assert!(a.setup.path("state-home/rdmapulse/rack%2F1/pause.json").exists());
    let mut second = a.setup.command(&["env", "RDMAPULSE_CONTROL__LISTEN=127.0.0.1:0"], "run");
    finish(&mut second).assert_refused(2, &["another rdmapulse keeps its state in", "rack%2F1"]);

    a.stop(Signal::KILL);
    a.start_again();
    assert_eq!(a.metrics().sum("paused"), 1.0);
}

#[test]
fn a_state_folder_that_cannot_be_made_shows_as_a_failed_write() {
    NodeSetup::new("a").start_under(&["env", "XDG_STATE_HOME=/proc/absent"]).until_is("state_last_write_successful", 0);
}

#[test]
fn a_config_from_a_pipe_is_read_once_and_gets_the_default_state_folder() {
    let a = NodeSetup::new("piped").start_under(&["bash", "-c", r#"exec "$0" run --config <(cat "$3") "$4""#]);
    assert_eq!(a.post("/-/pause"), (200, "paused for 1h\n".into()));
    assert!(a.setup.path("state-home/rdmapulse/piped/pause.json").exists());
}

#[test]
fn all_threads_share_one_arena_beside_the_main_one() {
    // glibc aligns each further arena to this size, and reserves the part that it has not used yet.
    const ARENA_BYTES: u64 = 64 << 20;
    let _alone = alone();
    let (a, _b) = pair("");
    a.until_gains(OK, 16);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", a.pid())).unwrap();
    let is_reserve_of_arena = |line: &&str| {
        let (range, rest) = line.split_once(' ').unwrap();
        let end = u64::from_str_radix(range.split_once('-').unwrap().1, 16).unwrap();
        end % ARENA_BYTES == 0 && rest.trim() == "---p 00000000 00:00 0"
    };
    assert_eq!(maps.lines().filter(is_reserve_of_arena).count(), 1, "{maps}");
}
