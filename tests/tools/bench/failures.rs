//! Runs that cannot start, or cannot finish.

use std::net::TcpListener;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::harness::{Output, Server, eventually, one_at_a_time, run, signal};

const EXIT_WITHIN: Duration = Duration::from_secs(12);

/// Starts an endless run, and calls `interrupt` to end it once it has samples.
fn broken_off(interrupt: impl FnOnce(&Server, &Child)) -> (Output, Server) {
    let directory = tempfile::tempdir().unwrap();
    let (csv, server) = (directory.path().join("raw.csv"), Server::start("bench", &[]));
    let mut client = server.client(&format!("bench --engine cpu -n 4000000000 --json --csv {}", csv.display()));
    let client = client.spawn().unwrap();
    let timed = || {
        let lines = std::fs::read_to_string(&csv).unwrap_or_default();
        lines.lines().skip(1).filter(|line| !line.contains(",unknown,")).count()
    };
    eventually(|| timed() > 1);
    interrupt(&server, &client);
    let since = Instant::now();
    let output = Output::of(client).exits(1);
    assert!(since.elapsed() < EXIT_WITHIN, "{:?}", since.elapsed());
    let report = output.json();
    assert_eq!(report["results"][0]["iterations"], timed());
    assert!(output.stderr.contains(report["error"].as_str().unwrap()));
    (output, server)
}

#[test]
fn a_server_that_dies_leaves_the_samples_so_far() {
    let _guard = one_at_a_time();
    broken_off(|server, _| signal(&server.child, Signal::KILL)).0.complains("lost the server");
}

#[test]
fn a_server_that_freezes_leaves_the_samples_so_far() {
    let _guard = one_at_a_time();
    broken_off(|server, _| signal(&server.child, Signal::STOP)).0.complains("lost the server");
}

#[test]
fn ctrl_c_leaves_the_samples_so_far_and_ends_the_server() {
    let _guard = one_at_a_time();
    let (output, mut server) = broken_off(|_, client| signal(client, Signal::INT));
    output.complains("interrupted");
    eventually(|| server.status() == Some(0));
}

#[test]
fn a_server_that_never_answers_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, since) = (silent.local_addr().unwrap().to_string(), Instant::now());
    run(&format!("bench -d emulated {address}"), &[]).exits(1).complains(&address).complains("did not answer");
    assert!(since.elapsed() < EXIT_WITHIN);
}

#[test]
fn a_fabric_slower_than_the_timeout_is_a_failure() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[("EMULATED__TAIL_SHARE", "0.3"), ("EMULATED__TAIL", "30ms")]);
    server.run("bench --engine cpu -n 30 --timeout 10ms").exits(1).prints("timed out");
}

#[test]
fn corruption_is_a_failure() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[("EMULATED__CORRUPT", "0.2")]);
    let output = server.run("bench --engine cpu -s 1024 -n 100").exits(1);
    assert!((output.stdout + &output.stderr).contains("corrupt"));
}

#[test]
fn an_operation_that_a_nic_lacks_is_not() {
    let _guard = one_at_a_time();
    let server = Server::start("bench --keep", &[("EMULATED__NO_ATOMICS", "true")]);
    server.run("bench --engine cpu --op fetch-add").exits(0).prints("fetch-add on engine cpu is unsupported");
    server.run("bench --engine cpu --op fetch-add --deadline 1ms").exits(3);
    let report = server.run("ordering -n 20 --json").exits(0).json();
    assert_eq!(report["results"][0]["atomic_penalty"]["answer"], "unsupported");
    assert_eq!(report["results"][0]["send_completions"]["answer"], "yes");
}

#[test]
fn a_busy_host_does_not_let_a_slow_path_pass() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[("EMULATED__TAIL_SHARE", "0.3"), ("EMULATED__TAIL", "4ms")]);
    let output = crate::common::on_a_busy_host(|| server.run("bench --engine cpu --op read -n 300 --deadline 3ms"));
    assert!(matches!(output.status, 1 | 3) && output.stdout.contains("EMULATED"), "{output:?}");
}

#[test]
fn a_run_that_broke_off_passes_no_comparison() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let path = directory.path().join("broken.json");
    std::fs::write(&path, broken_off(|_, client| signal(client, Signal::INT)).0.stdout).unwrap();
    run(&format!("compare {0} {0}", path.display()), &[])
        .exits(3)
        .prints("AFTER is of a run that broke off: interrupted");
}

#[test]
fn a_client_that_comes_while_its_server_starts_learns_the_servers_environment() {
    let _guard = one_at_a_time();
    for _ in 0..5 {
        let report = Server::daemon(&[("GPU__ENGINE", "cpu")]).run("bench --engine cpu -n 10 --json").json();
        assert_eq!(report["server"]["environment"]["fabric"], "emulated", "{report}");
    }
}

#[test]
fn two_outputs_that_name_one_file_are_refused_before_either_touches_it() {
    let (server, file) = (Server::start("bench", &[]), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "the user's").unwrap();
    server.run(&format!("bench --csv {0} --html {0}", file.path().display())).exits(2).complains("same file");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "the user's");
}

#[test]
fn an_older_report_stays_until_a_new_one_is_whole() {
    let _guard = one_at_a_time();
    let after = |sent| {
        let (server, directory) = (Server::start("bench", &[]), tempfile::tempdir().unwrap());
        let [page, csv] = ["report.html", "raw.csv"].map(|name| directory.path().join(name));
        std::fs::write(&page, "the old report").unwrap();
        let files = format!("--html {} --csv {}", page.display(), csv.display());
        let mut client = server.client(&format!("bench --engine cpu --op read -n 4000000000 {files}")).spawn().unwrap();
        eventually(|| csv.metadata().is_ok_and(|it| it.len() > 10_000));
        signal(&client, sent);
        client.wait().unwrap();
        assert_eq!(directory.path().read_dir().unwrap().count(), 2, "no draft is left");
        std::fs::read_to_string(page).unwrap()
    };
    assert_eq!(after(Signal::KILL), "the old report");
    let page = after(Signal::HUP);
    assert!(
        page.contains("the run broke off") && page.contains("<polyline") && page.trim_end().ends_with("</html>"),
        "{page}"
    );
}
