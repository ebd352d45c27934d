//! The commands that ask many daemons.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::common::wrapped;
use crate::common::{Daemon, Finished, NodeSetup, alone, assert_mentions, finish, rdmapulse};
use crate::workspace::printed;

const TOKEN: &str = "0123456789abcdef0123";

fn run(daemon: &Daemon, line: &str) -> Finished {
    let mut command = rdmapulse(&line.split_whitespace().collect::<Vec<_>>());
    // Nothing listens there, and it must not be used.
    let proxy = NodeSetup::new("proxy");
    finish(command.current_dir(daemon.setup.path("")).env("ALL_PROXY", format!("http://{}", proxy.address())))
}

#[test]
fn one_line_pauses_and_resumes_a_fleet_and_lists_the_hosts_that_failed() {
    let [a, b] = ["a", "b"].map(|name| NodeSetup::new(name).start());
    let (dead, silent) = (NodeSetup::new("dead"), TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = [a.http, dead.address(), b.http].map(|address| address.port().to_string()).join(",");
    let paused = run(&a, &format!("pause 127.0.0.1:[{ports}] --for 2h"));
    assert_mentions(&paused.stderr, &["1 of 3 hosts", &format!("{}: Connection refused", dead.address())]);
    assert_eq!(printed(paused, 1).matches("paused for 2h").count(), 2);
    [&a, &b].iter().for_each(|daemon| drop(daemon.until_is("paused", 1)));

    run(&a, &format!("resume {} http://{}/", a.http, b.http)).success();
    [&a, &b].iter().for_each(|daemon| drop(daemon.until_is("paused", 0)));

    run(&a, &format!("pause {} --gpu 98,99", a.http)).assert_refused(1, &["GPU 98: 400", "GPU 99: 400"]);
    let waited = run(&a, &format!("resume {} --timeout 100ms", silent.local_addr().unwrap()));
    waited.assert_refused(1, &["no answer in time"]);
    run(&a, &format!("pause {} --for 8d", a.http)).assert_refused(2, &["7 days"]);
    run(&a, "resume 127.0.0.1:[9-1]").assert_refused(2, &["downwards"]);
}

#[test]
fn a_save_keeps_what_it_can_and_never_replaces_a_file_with_nothing() {
    let _alone = alone();
    let (b, dead) = (NodeSetup::new("b").start(), NodeSetup::new("dead"));
    let a = NodeSetup::new("a").probing(&[b.address()]).start();
    a.until_gains("pings_total", 1);
    let save = |from: String| run(&a, &format!("baseline save --from {from} --output saved.json"));
    save(format!("{},{}", a.http, dead.address())).assert_refused(1, &["saved.json: 1", &dead.address().to_string()]);
    let saved = fs::read_to_string(a.setup.path("saved.json")).unwrap();
    assert_mentions(&saved, &[r#""format":1"#, r#""peer":"b""#, r#""unreachable""#]);

    save(dead.address().to_string()).assert_refused(1, &["nothing was saved"]);
    save(b.http.to_string()).assert_refused(3, &["nothing was saved"]);
    assert_eq!(fs::read_to_string(a.setup.path("saved.json")).unwrap(), saved);
    assert_mentions(&printed(run(&a, &format!("compare saved.json {}", dead.address())), 3), &["Unreachable:"]);
    let accepted = run(&a, &format!("baseline accept {} --peer nobody", a.http));
    assert!(accepted.code == Some(1) && accepted.stderr.contains("nothing was accepted"), "{accepted:?}");
    assert_eq!(a.get("/api/v1/baseline?since=soon").0, 400);
}

#[test]
fn a_token_and_a_certificate_open_a_guarded_daemon() {
    let setup = NodeSetup::new("a").with(
        "http = { token_file = 'token', admin_token_file = 'admin', tls_cert_file = 'cert', tls_key_file = 'key' }",
    );
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let files = [
        ("token", format!("{TOKEN}\n")),
        ("admin", format!("admin-{TOKEN}\r\n")),
        ("cert", own.cert.pem()),
        ("key", own.signing_key.serialize_pem()),
        ("other", other.cert.pem()),
    ];
    files.iter().for_each(|(name, text)| fs::write(setup.path(name), text).unwrap());
    let a = setup.start();
    let save = |flags: &str| run(&a, &format!("baseline save --from {} -o saved.json {flags}", a.http));
    save("--ca-file cert --token-file token").assert_refused(3, &["nothing was saved"]);
    save("--ca-file cert").assert_refused(1, &["401", "--token-file"]);
    save("--ca-file other --token-file token").assert_refused(1, &["certificate"]);
    save("--ca-file token").assert_refused(2, &["--ca-file", "PEM"]);
    save("--ca-file cert --token-file cert").assert_refused(2, &["--token-file"]);

    let resume = |token: &str| run(&a, &format!("resume https://{} --ca-file cert --token-file {token}", a.http));
    resume("token").assert_refused(1, &["refused"]);
    resume("admin").success();
}

#[test]
fn a_save_replaces_a_file_only_with_a_whole_result_and_harms_nothing_beside_it() {
    let _alone = alone();
    let (b, dead) = (NodeSetup::new("b").start(), NodeSetup::new("dead"));
    let a = NodeSetup::new("a").probing(&[b.address()]).start();
    let saved = a.setup.path("saved.json");
    fs::write(&saved, "the user's").unwrap();
    fs::set_permissions(&saved, fs::Permissions::from_mode(0o600)).unwrap();
    a.until_gains("rtt_seconds_count", 700);
    let save = |flags: String| run(&a, &format!("baseline save --output saved.json --from {} {flags}", a.http));

    save(dead.address().to_string()).assert_refused(1, &["saved.json is left as it was", "saved.json.partial-1"]);
    save("--since 200ms".into()).assert_refused(3, &["too few to compare: 1", "saved.json.partial-2"]);
    let mut on_a_full_disk = wrapped(&["prlimit", "--fsize=500"]);
    on_a_full_disk.args(["baseline", "save", "--from", &a.http.to_string(), "--output"]).arg(&saved);
    assert_ne!(finish(&mut on_a_full_disk).code, Some(0));
    assert_eq!(fs::read_to_string(&saved).unwrap(), "the user's");

    let now_against_earlier = format!("compare {0},{1} {0},{1} --until 2s --since 1s --json", a.http, dead.address());
    let report = crate::workspace::json(run(&a, &now_against_earlier), 3);
    assert!(report["pairs"][0]["bursts_before"].as_u64() > Some(0) && report["unreachable"][0].is_object(), "{report}");
    assert_eq!(report["warnings"], serde_json::json!([]), "a host that is away now is not excused");

    save(String::new()).success();
    assert_mentions(&fs::read_to_string(&saved).unwrap(), &[r#""peer":"b""#]);
    assert_eq!(saved.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn two_hosts_that_share_a_node_name_are_refused_by_both_addresses() {
    let _alone = alone();
    let b = NodeSetup::new("b").start();
    let [one, other] = [(); 2].map(|()| NodeSetup::new("twin").probing(&[b.address()]).start());
    let [first, second] = [&one, &other].map(|it| (it.until_gains("pings_total", 8), it.http.to_string()).1);
    for line in ["baseline save -o saved.json --from HOSTS", "compare HOSTS HOSTS"] {
        let line = line.replace("HOSTS", &format!("{first},{second}"));
        run(&one, &line).assert_refused(2, &[&first, &second, "both answer as node twin"]);
    }
}
