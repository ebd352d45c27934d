//! Input past a limit is refused by its cause, within 256 MiB of memory and five seconds of CPU time.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::common::{Finished, NodeSetup, assert_mentions, finish, wrapped};

fn capped(setup: &NodeSetup, line: &str) -> Finished {
    let mut command = wrapped(&["prlimit", "--as=268435456", "--cpu=5"]);
    finish(command.current_dir(setup.path("")).args(line.split(' ')))
}

#[test]
fn a_huge_file_is_refused_wherever_a_file_is_read() {
    let setup = NodeSetup::new("a");
    for (name, size) in [("huge", 1 << 30), ("larger", (1 << 30) + 1)] {
        File::create(setup.path(name)).unwrap().set_len(size).unwrap();
    }
    for (key, why) in [
        ("peers.file", "over 16.0 MiB"),
        ("control.key_file", "over 16.0 KiB"),
        ("http.token_file", "over 16.0 KiB"),
        ("baseline.file", "not UTF-8"),
    ] {
        fs::write(setup.path("config"), format!("{key} = 'huge'")).unwrap();
        capped(&setup, "check --config config").assert_refused(2, &[key, why]);
    }
    for (line, why) in [
        ("check --config huge", "over 1.0 MiB"),
        ("check --config /dev/zero", "not UTF-8"),
        ("compare larger larger", "over 1.0 GiB"),
        ("compare /dev/zero /dev/zero", "not UTF-8"),
    ] {
        capped(&setup, line).assert_refused(2, &[why]);
    }
}

#[test]
fn a_huge_range_is_refused_wherever_hosts_are_listed() {
    let (setup, range) = (NodeSetup::new("a"), "gpu-[0-99999999999]");
    fs::write(setup.path("peers"), format!("{range}\n").repeat(100_000)).unwrap();
    for config in
        [format!("peers.static = '{range}'"), format!("peers.zones.a = '{range}'"), "peers.file = 'peers'".into()]
    {
        fs::write(setup.path("config"), config).unwrap();
        capped(&setup, "check --config config").assert_refused(2, &["65536 hosts"]);
    }
    for command in ["pause", "resume", "baseline accept", "baseline save --output out --from"] {
        capped(&setup, &format!("{command} {range}")).assert_refused(2, &["65536 hosts"]);
    }
}

#[test]
fn a_mistake_in_a_long_line_is_told_briefly() {
    let setup = NodeSetup::new("a");
    fs::write(setup.path("config"), format!("node = '{}", "a".repeat(900_000))).unwrap();
    let refused = capped(&setup, "check --config config");
    refused.assert_refused(2, &["line 1"]);
    assert!(refused.stderr.len() < 2000);
}

#[test]
fn an_endless_answer_is_cut_short() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n").unwrap();
        (0..).take_while(|_| stream.write_all(&[b'x'; 1 << 20]).is_ok()).count()
    });
    assert_mentions(&capped(&NodeSetup::new("a"), &format!("resume {address}")).stderr, &["404", "xxx"]);
    assert!(server.join().unwrap() < 64, "MiB were sent");
}

#[test]
fn a_pipe_that_nothing_writes_to_is_refused_wherever_a_file_is_read() {
    // `compare` must not take it for a host, and no host has this name.
    let (setup, pipe) = (&NodeSetup::new("a"), "pipe.invalid");
    rustix::fs::mkfifoat(rustix::fs::CWD, setup.path(pipe), 0o600.into()).unwrap();
    let mut lines = vec![format!("run --config {pipe}"), format!("compare {pipe} {pipe}")];
    for (command, key) in [("check", "peers.file"), ("run", "control.key_file"), ("check", "baseline.file")] {
        fs::write(setup.path(key), format!("{key} = '{pipe}'")).unwrap();
        lines.push(format!("{command} --config {key}"));
    }
    std::thread::scope(|scope| {
        for line in &lines {
            scope.spawn(move || capped(setup, line).assert_refused(2, &["it is a pipe", "give a file"]));
        }
    });
}

#[test]
fn a_pipe_is_read_however_slow_its_writer() {
    for seconds in [0, 6] {
        let script = format!(r#""$0" check --config <(sleep {seconds}; echo 'node = "piped"')"#);
        assert_mentions(&finish(&mut wrapped(&["bash", "-c", &script])).success(), &["node piped"]);
    }
}

#[test]
fn what_a_baseline_holds_beside_its_own_keys_is_passed_over_and_not_kept() {
    let (setup, saved) = (NodeSetup::new("a"), include_str!("../measure/regression/format-1/after.json"));
    let padded = saved.replacen("\"probe\":", &format!("\"notes\":[{}0],\"probe\":", "0,".repeat(10 << 20)), 1);
    assert!(padded.len() > saved.len());
    let [plain, padded] = [saved, &padded].map(|text| {
        fs::write(setup.path("baseline"), text).unwrap();
        let Finished { code, stdout, .. } = capped(&setup, "compare baseline baseline");
        (code, String::from_iter(stdout.split_inclusive('\n').filter(|line| !line.starts_with("Date "))))
    });
    assert!(plain.1.contains("Pairs: 1 ok"), "{plain:?}");
    assert_eq!(plain, padded);
}

#[test]
fn the_largest_mesh_of_the_smallest_zones_is_checked_within_the_cap() {
    let setup = NodeSetup::new("a");
    let lines: String = (0..65_000).map(|host| format!("gpu-{host}.invalid zone-{}\n", host / 2)).collect();
    fs::write(setup.path("peers"), lines).unwrap();
    fs::write(setup.path("config"), "node = 'gpu-7.invalid'\npeers = { file = 'peers', fanout = 1024 }").unwrap();
    assert_mentions(&capped(&setup, "check --config config").success(), &["1024"]);
}

#[test]
fn idle_connections_keep_no_scrape_out_when_descriptors_run_short() {
    let a = NodeSetup::new("a").start();
    a.until_is("port_state{state=ready}", 1);
    let limit = Some(a.open_files().len() as u64 + 4);
    let pid = Pid::from_raw(a.pid() as i32);
    prlimit(pid, Resource::Nofile, Rlimit { current: limit, maximum: limit }).unwrap();
    // If each waited for the usual timeout, the scrape would come after the test has given up.
    let _idle: Vec<_> = (0..60).map(|_| TcpStream::connect(a.http).unwrap()).collect();
    assert_eq!(a.get("/metrics").0, 200);
}
