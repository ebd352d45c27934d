//! `status`, `probe` and the node check, on real daemons.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{
    Daemon, Finished, NodeSetup, Process, alone, assert_mentions, eventually, finish, rdmapulse, start_mesh,
};

const TOKEN: &str = "an-admin-token-of-some-length";

/// Nodes that all list each other. The wire is slow enough that the host's own noise is small beside it.
/// A READ needs no thread at the far end, so many pairs can be judged on two cores.
fn fleet(names: &[&str], config: &str) -> Vec<Daemon> {
    let common = "emulated = { delay = '100us', firmware = '1' }\nmetrics.window = '3s'\nrdma.retry_count = 1";
    let setup = |name| {
        NodeSetup::new(name)
            .with(common)
            .with(config)
            .with_probes("op = 'read'\ninterval = '200ms'\nburst = 16\nobjective = 0.99")
    };
    let setups: Vec<_> = names.iter().copied().map(setup).collect();
    setups.iter().for_each(|setup| fs::write(setup.path("token"), TOKEN).unwrap());
    start_mesh(setups)
}

fn hosts(daemons: &[Daemon]) -> String {
    Vec::from_iter(daemons.iter().map(|it| it.http.to_string())).join(",")
}

fn report(arguments: &[&str]) -> (i32, Value) {
    let Finished { code, stdout, stderr } = finish(rdmapulse(arguments).arg("--json"));
    (code.unwrap(), serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{stderr}")))
}

/// Waits until `status` has exactly one suspect, with these fields.
#[track_caller]
fn until_suspect(hosts: &str, fields: Value) -> Value {
    eventually(&format!("the suspect {fields}"), || {
        let (code, report) = report(&["status", hosts]);
        let [only] = &report["suspects"].as_array()?[..] else { return None };
        assert_eq!(code, 1);
        fields.as_object()?.iter().all(|(name, value)| only[name] == *value).then(|| only.clone())
    })
}

#[test]
fn status_reaches_daemons_over_http_and_writes_their_names_as_text() {
    let _alone = alone();
    let odd = "c<b>&\"";
    let mut all = fleet(&["a", "b", odd], "peers.fanout = 1\nrdma.ack_timeout = 8");
    let hosts = hosts(&all);
    let healthy =
        eventually("a pass", || Some(finish(&mut rdmapulse(&["status", &hosts]))).filter(|it| it.code == Some(0)));
    assert!(healthy.stdout.starts_with("PASS: every objective is met on 3 pairs of 3 nodes."), "{healthy:?}");
    assert_mentions(
        &healthy.stdout,
        &["P99.9", "write, slowest pair", "would meet a deadline of", "for 99% of its pings"],
    );
    let (code, away) =
        report(&["status", &hosts, &format!("localhost:{}", all[0].http.port()), &all[0].address().to_string()]);
    assert_eq!((code, &away["nodes"], away["unreachable"].as_array().unwrap().len()), (3, &json!(3), 1), "{away}");
    let peer_page = all[0].snapshot()["pairs"][0]["peer_page"].as_str().unwrap().to_owned();
    assert!(all[1..].iter().any(|it| peer_page == format!("http://{}/", it.http)), "{peer_page}");

    all[2].reconfigure("emulated.loss = 1");
    until_suspect(&hosts, json!({ "kind": "nic", "node": odd, "symptom": "down" }));
    let file = all[0].setup.path("fleet.html");
    let text = finish(rdmapulse(&["status", &hosts, "--output"]).arg(&file)).stdout;
    assert!(text.starts_with("FAIL: NIC emulated:1 of c"), "{text}");
    let page = fs::read_to_string(file).unwrap();
    assert!(page.contains("c&lt;b&gt;&amp;") && !page.contains(odd) && !page.contains("<script"));
}

#[test]
fn probe_covers_all_pairs_needs_the_token_and_leaves_nothing_behind() {
    let _alone = alone();
    let all = fleet(&["a", "b", "c", "d"], "peers.fanout = 1\nhttp.admin_token_file = 'token'");
    let (hosts, token) = (hosts(&all), all[0].setup.path("token").display().to_string());
    let (code, refused) = report(&["probe", &hosts]);
    assert!(code == 3 && refused["unreachable"][3]["cause"].to_string().contains("admin_token_file"), "{refused}");
    assert!(!refused["gaps"].to_string().contains("no pair is being probed"), "{refused}");
    let is_as_before = || {
        all.iter().for_each(|it| assert_eq!(it.until_is("control_connections", 1).select("pair_up").len(), 1));
    };
    is_as_before();

    let mut interrupted =
        Process(rdmapulse(&["probe", &hosts, "--token-file", &token, "--duration", "45s"]).spawn().unwrap());
    // Each of the three others has a path for its pings and one for its large READs.
    assert_eq!(all[0].until_is("control_connections", 7).select("pair_up").len(), 1);
    interrupted.0.kill().unwrap();
    let began = std::time::Instant::now();
    is_as_before();
    assert!(began.elapsed().as_secs() < 30, "the pairs ran to their end");

    let (code, found) = report(&["probe", &hosts, "--token-file", &token, "--duration", "5s"]);
    assert_eq!((code, &found["pairs"]), (0, &json!(12)), "{found}");
    is_as_before();
    let stored = all[0].get("/api/v1/baseline").1;
    assert_eq!(serde_json::from_str::<Value>(&stored).unwrap()["pairs"].as_array().unwrap().len(), 1);
}

#[test]
fn probe_reaches_only_members_and_keeps_to_pauses_and_limits() {
    let _alone = alone();
    let mut all = fleet(&["a", "b", "c"], "peers.fanout = 1");
    all[1].reconfigure("limits.paths = 0");
    all[2].post_ok("/-/pause");
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let request =
        json!({ "seconds": 5, "peers": [{ "node": "x", "aliases": [stranger.local_addr().unwrap().to_string()] }] });
    let url = format!("http://{}/-/probe", all[0].http);
    let asking = std::thread::spawn(move || {
        let post = ureq::post(url).config().proxy(None).build().content_type("application/json");
        post.send(request.to_string()).unwrap().body_mut().read_to_string().unwrap()
    });
    let (code, found) = report(&["probe", &hosts(&all), "--duration", "5s"]);
    assert_eq!((code, &found["suspects"]), (3, &json!([])), "{found}");
    assert_mentions(&found["gaps"].to_string(), &["c is paused", "limits.paths"]);
    assert_mentions(&asking.join().unwrap(), &["x is not among its peers"]);
    assert!(stranger.set_nonblocking(true).and_then(|()| stranger.accept()).is_err());
    finish(&mut rdmapulse(&["probe", "one-host"])).assert_refused(2, &["two or more"]);
}

/// Runs the node check for `daemon`, with a log that is full. Returns its exit status and its output.
fn node_check(daemon: &Daemon, arguments: &[&str]) -> (i32, String) {
    let mut check = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/slurm/node-check"));
    check.env_clear().env("PATH", Path::new(rdmapulse(&[]).get_program()).parent().unwrap());
    check.env("RUST_LOG", "debug").env("RDMAPULSE_THIS_HOST", daemon.http.to_string());
    let Finished { code, stdout, .. } = finish(check.args(["--duration", "5s"]).args(arguments));
    (code.unwrap(), stdout)
}

#[test]
fn the_node_check_fails_for_the_nodes_own_fault_and_never_for_a_peers() {
    let _alone = alone();
    let mut all = fleet(&["a", "b", "c", "d"], "");
    all.iter().for_each(|it| drop(it.until_is("pair_up", 3)));
    let (code, line) = node_check(&all[0], &["--ca-file", "absent.pem"]);
    assert!(code == 3 && line.starts_with("UNDECIDED: ") && line.contains("absent.pem"), "{line}");
    all[1].reconfigure("emulated.loss = 1");
    let [own, peers] = std::thread::scope(|scope| {
        [&all[1], &all[0]].map(|it| scope.spawn(move || node_check(it, &[]))).map(|check| check.join().unwrap())
    });
    assert_eq!(own, (1, "FAIL: NIC emulated:1 of b: down.\n".into()));
    assert!(peers.0 == 3 && peers.1.starts_with("UNDECIDED: NIC emulated:1 of b: down, which is not"), "{peers:?}");
}

#[test]
fn a_node_that_is_slower_only_in_the_pairs_that_it_starts_is_named() {
    let _alone = alone();
    let mut all = fleet(&["a", "b", "c", "d", "e", "f"], "peers.fanout = 2");
    all[2].reconfigure("emulated.delay = '160us'");
    let (code, found) = report(&["probe", &hosts(&all), "--duration", "5s"]);
    let named = Vec::from_iter(found["suspects"].as_array().unwrap().iter().map(|it| [&it["node"], &it["symptom"]]));
    assert_eq!((code, json!(named)), (1, json!([["c", "slower"]])), "{found}");
}

#[test]
fn a_host_without_a_rail_is_no_fault_unless_it_once_had_it_or_all_known_good_hosts_have_it() {
    let _alone = alone();
    let rails = "rdma = { devices = ['emulated:1', 'emulated:2'], rails = { 'emulated:1' = 'compute', 'emulated:2' = 'storage' } }";
    let setups = ["a", "b", "c"].map(|name| NodeSetup::new(name).with(rails).with("metrics.window = '3s'"));
    let addresses = setups.each_ref().map(NodeSetup::address);
    let setups = setups.map(|it| it.with_probes("op = 'read'\nobjective = 0.9").probing(&addresses));
    let ([a, b, c], compute_only) = (setups, "rdma.devices = ['emulated:1']");
    let mut all = [a, b, c.with(compute_only)].map(NodeSetup::start);
    let passes = |all: &[Daemon]| eventually("a pass", || (report(&["status", &hosts(all)]).0 == 0).then_some(()));
    let page = all[0].until_says("is no pair");
    assert_mentions(&page, &["it has no port on rail \"storage\""]);
    passes(&all);

    let (code, checked) = report(&["probe", &hosts(&all[2..]), "--against", &hosts(&all[..2]), "--duration", "5s"]);
    assert_eq!((code, &checked["suspects"][0]["summary"]), (1, &json!("NIC emulated:2 of c: c has no such port")));

    all[2].reconfigure("rdma.devices = ['emulated:1', 'emulated:2']");
    all[2].until_is("pair_up", 4);
    all[2].reconfigure(compute_only);
    all[0].stop(rustix::process::Signal::TERM);
    all[0].start_again();
    let lost = eventually("the lost port", || {
        let (code, found) = report(&["status", &hosts(&all)]);
        (code == 1 && found["suspects"][0]["summary"].as_str()?.ends_with("c has no such port")).then_some(found)
    });
    assert!(!lost["suspects"].to_string().contains("cable"), "{lost}");
    finish(&mut rdmapulse(&["baseline", "accept", &hosts(&all)])).success();
    passes(&all);
}

#[test]
fn a_port_that_reaches_none_of_its_peers_fails() {
    let _alone = alone();
    let b = NodeSetup::new("b").with("rdma.rails.emulated = 'left'").start();
    let a = NodeSetup::new("a").with("rdma.rails.emulated = 'right'").probing(&[b.address()]).start();
    a.until_says("this port reaches none of its peers");
    let (code, found) = report(&["status", &a.http.to_string()]);
    assert_eq!((code, &found["suspects"][0]["peer"]), (1, &json!("b")), "{found}");
}

#[test]
fn slurms_topology_gives_the_zones_that_the_config_does_not() {
    let setup =
        NodeSetup::new("n1").with("peers = { static = 'n[1-3]', topology_file = 'topology.conf', zones.own = 'n3' }");
    finish(&mut setup.command(&[], "check")).assert_refused(2, &["peers.topology_file topology.conf"]);
    fs::write(setup.path("topology.conf"), "\u{feff}SwitchName=leaf7 Nodes=n[1-3]\r\n").unwrap();
    assert_mentions(&finish(&mut setup.command(&[], "check")).success(), &["n2 (zone leaf7)", "n3 (zone own)"]);
}

#[test]
fn probe_under_load_shows_a_tail_that_only_load_brings_out_in_a_file_that_compare_takes() {
    let _alone = alone();
    let config = "bench.max_load = 0.05\nbackground = { deadline = '20ms', objective = 0.9 }";
    let mut all = fleet(&["a", "b"], config);
    all[0].reconfigure("emulated.tail_under_load = '40ms'");
    let file = all[0].setup.path("loaded.json").display().to_string();
    let failed = finish(&mut rdmapulse(&["probe", &hosts(&all), "--load", "0.05", "--duration", "5s", "-o", &file]));
    assert_eq!(failed.code, Some(1), "{failed:?}");
    assert_mentions(&failed.stdout, &["QUIET MEDIAN", "a emulated:1 > b", "Gb/s"]);

    let result: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    let path = result["loaded_paths"].as_array().unwrap().iter().find(|path| path["node"] == "a").unwrap();
    let number = |pointer| path.pointer(pointer).unwrap().as_f64().unwrap();
    assert!(number("/quiet_seconds/p90") < 0.001 && number("/loaded_seconds/p90") > 0.035, "{path}");
    assert!((0.001..=0.05).contains(&number("/load/carried_gbps")), "{path}");
    assert_eq!(report(&["compare", &file, &file]).1["before"]["pairs"], 4);
}

#[test]
fn status_waits_for_all_hosts_at_once() {
    const HOSTS: usize = 100;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("http://{}/[1-{HOSTS}]", listener.local_addr().unwrap());
    // No host answers until all have been asked.
    let server = std::thread::spawn(move || {
        let mut asked = Vec::from_iter(listener.incoming().take(HOSTS).map(Result::unwrap));
        asked.iter_mut().for_each(|stream| drop(stream.write_all(b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n")));
        asked
    });
    let (code, report) = report(&["status", &hosts]);
    let answered =
        report["unreachable"].as_array().unwrap().iter().filter(|it| it["cause"].to_string().contains("503"));
    assert_eq!((code, answered.count()), (3, HOSTS), "{report}");
    server.join().unwrap();
}
