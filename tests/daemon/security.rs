//! Only members get in, and only to what they are allowed.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::common::{Daemon, NodeSetup, alone, assert_mentions, eventually, finish, new_key, rdmapulse};
use crate::{OK, pair};

/// What a server sends to a client that says `bytes` and no more, until it closes.
fn answer_to(address: SocketAddr, bytes: &[u8]) -> Vec<u8> {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    // It may close before it has read it all.
    let _ = stream.write_all(bytes);
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    answer
}

/// Passes one connection on to `to`, and returns the first `len` bytes that its client sent.
fn record(listener: &TcpListener, to: SocketAddr, len: usize) -> Vec<u8> {
    let (mut client, mut server) = (listener.accept().unwrap().0, TcpStream::connect(to).unwrap());
    let (mut back, mut forth) = (client.try_clone().unwrap(), server.try_clone().unwrap());
    std::thread::spawn(move || std::io::copy(&mut forth, &mut back));
    let mut recorded = vec![0; len];
    for byte in &mut recorded {
        client.read_exact(std::slice::from_mut(byte)).and_then(|()| server.write_all(&[*byte])).unwrap();
    }
    server.shutdown(std::net::Shutdown::Both).unwrap();
    recorded
}

fn queue_pairs(node: &Daemon) -> usize {
    node.open_files().iter().filter(|file| file.contains("memfd")).count()
}

#[test]
fn a_replay_bad_greetings_and_a_thousand_silent_connections_get_nothing_and_the_probes_carry_on() {
    let _alone = alone();
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let (key, tap) = (new_key(), TcpListener::bind("127.0.0.1:0").unwrap());
    let b = NodeSetup::new("b").with_key(&key).start();
    let member = NodeSetup::new("member").with_key(&key).probing(&[tap.local_addr().unwrap()]).start();
    // The preamble, the handshake, the proof, and the start of a message.
    let overheard = record(&tap, b.address(), 11 + 50 + 18 + 100);
    drop(member);
    let a = NodeSetup::new("a").with_key(&key).probing(&[b.address()]).start();
    a.until_gains(OK, 8);
    let (before, held) = (b.until_is("control_connections", 1), queue_pairs(&b));
    assert!(held > 0);

    assert!(answer_to(b.address(), &overheard).len() <= 11 + 50, "no more than its own half of a handshake");
    b.until_is("control_refused_total{reason=key}", 1);
    assert_eq!(answer_to(b.address(), b"GET"), b"");
    assert_eq!(answer_to(b.address(), b"rdmapulse\x09\x09"), b"rdmapulse\x01\x01");
    assert!(answer_to(b.address(), b"rdmapulse\x01\x09\xff\xffmuch").len() <= 11, "a huge length is not waited for");
    let silent: Vec<_> = (0..1000).map(|_| TcpStream::connect(b.address()).unwrap()).collect();
    let late = NodeSetup::new("late").with_key(&key).probing(&[b.address()]).start();
    late.until_gains(OK, 8);
    drop(late);

    let after = b.until("all to be closed", |it| it.since(&before, "control_refused_total") >= 1004.0);
    assert!(silent.into_iter().all(|mut stream| stream.read(&mut [0]).is_ok_and(|len| len == 0)));
    let refused = |reason| after.sum(&format!("control_refused_total{{reason={reason}}}"));
    assert_eq!(["key", "protocol", "version"].map(refused), [1.0, 2.0, 1.0]);
    eventually("only a's buffers to be left", || (queue_pairs(&b) == held).then_some(()));
    let metrics = a.until_gains(OK, 8);
    assert_eq!((metrics.sum("errors_total"), metrics.sum("reconnects_total")), (0.0, 0.0));
    assert!(b.setup.events("refused").len() <= 10, "the log is not filled");
}

#[test]
fn a_key_is_rotated_without_an_error_and_the_old_one_then_opens_nothing() {
    let _alone = alone();
    let (old, new) = (new_key(), new_key());
    let b = NodeSetup::new("b").with_key(&old).start();
    let [a, left_behind] = ["a", "c"].map(|name| NodeSetup::new(name).with_key(&old).probing(&[b.address()]).start());
    left_behind.until_gains(OK, 8);
    for keys in [format!("{new}{old}"), new] {
        for node in [&a, &b] {
            fs::write(node.setup.path("key"), &keys).unwrap();
            node.post_ok("/-/reload");
            assert_eq!(a.until_gains(OK, 24).sum("errors_total"), 0.0);
        }
    }
    left_behind.until_says("the keys differ");
    b.until_is("control_connections", 1);
}

#[test]
fn a_peer_is_refused_what_is_over_a_limit_by_name() {
    let _alone = alone();
    let mut b = NodeSetup::new("b").with("limits.size = '4KiB'").start();
    let a = NodeSetup::new("a").with("probes = [{}, { name = 'big', size = '8KiB' }]").probing(&[b.address()]).start();
    a.until_says("over limits.size, 4096");
    a.until_is("pair_up{probe=write}", 1);
    b.reconfigure("limits = { size = '1MiB', paths = 1 }");
    a.until_says("limits.paths, 1");
    b.reconfigure("limits.paths = 2");
    a.until_is("pair_up", 2);
}

#[test]
fn https_and_tokens_guard_all_but_the_health_routes() {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (reader, admin) = (new_key(), new_key());
    let config =
        "http = { tls_cert_file = 'cert', tls_key_file = 'private', token_file = 'read', admin_token_file = 'admin' }";
    let setup = NodeSetup::new("a").with(config);
    let files = [("cert", &certified.cert.pem()), ("read", &reader), ("admin", &admin), ("private", &reader)];
    files.into_iter().for_each(|(name, text)| fs::write(setup.path(name), text).unwrap());
    let refused = finish(&mut setup.command(&[], "check"));
    refused.assert_refused(2, &["http.tls_key_file", "no private key"]);
    assert!(!refused.stderr.contains(reader.trim()));
    fs::write(setup.path("private"), certified.signing_key.serialize_pem()).unwrap();
    let a = setup.start();

    let roots = RootCerts::new_with_certs(&[Certificate::from_der(certified.cert.der()).to_owned()]);
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = config.tls_config(TlsConfig::builder().root_certs(roots).build()).build().new_agent();
    let status = |method: &str, path: &str, token: &str| {
        let request = ureq::http::Request::builder().method(method).uri(format!("https://{}{path}", a.http));
        let request = request.header("authorization", format!("Bearer {}", token.trim())).body("").unwrap();
        agent.run(request).unwrap().status().as_u16()
    };
    for path in
        ["/", "/page/main.js", "/status.txt", "/metrics", "/api/v1/snapshot", "/api/v1/baseline", "/api/v1/doctor"]
    {
        assert_eq!(["", &reader, &admin].map(|token| status("GET", path, token)), [401, 200, 200], "{path}");
    }
    for path in ["/-/reload", "/-/pause", "/-/resume", "/-/baseline/accept"] {
        assert_eq!(["", &reader, &admin].map(|token| status("POST", path, token)), [401, 401, 200], "{path}");
    }
    assert_eq!((status("GET", "/healthz", ""), status("POST", "/-/inject?fault=dead-link", &admin)), (200, 400));
    assert!(!answer_to(a.http, b"GET /healthz HTTP/1.0\r\n\r\n").starts_with(b"HTTP"));

    fs::write(a.setup.path("read"), new_key()).unwrap();
    assert_eq!([status("POST", "/-/reload", &admin), status("GET", "/metrics", &reader)], [200, 401]);
}

#[test]
fn a_peer_without_tls_is_never_sent_the_token() {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let mut b = NodeSetup::new("b").start();
    let config = "http = { tls_cert_file = 'cert', tls_key_file = 'private', admin_token_file = 'admin' }";
    let setup = NodeSetup::new("a").with(config).probing(&[b.address()]);
    let files =
        [("cert", certified.cert.pem()), ("private", certified.signing_key.serialize_pem()), ("admin", new_key())];
    files.into_iter().for_each(|(name, text)| fs::write(setup.path(name), text).unwrap());
    let a = setup.start();
    eventually("the pair", || a.setup.events("pair is up").pop());
    // The test now listens where the peer said that it serves.
    b.stop(rustix::process::Signal::TERM);
    let announced = TcpListener::bind(b.http).unwrap();

    let with_token = |arguments: &[&str]| {
        let mut command = rdmapulse(arguments);
        command.arg(a.http.to_string()).args(["--ca-file", "cert", "--token-file", "admin", "--timeout", "2s"]);
        finish(command.current_dir(a.setup.path("")))
    };
    let checked = with_token(&["probe", "--against-peers"]);
    assert_eq!(checked.code, Some(3), "{checked:?}");
    assert_mentions(&checked.stdout, &["it has no TLS, so it was not asked"]);
    assert!(announced.set_nonblocking(true).and_then(|()| announced.accept()).is_err());
    with_token(&["status", "--listen", "0.0.0.0:0"]).assert_refused(2, &["the fleet page has no TLS"]);
}

#[test]
fn slow_and_oversized_http_clients_keep_no_scrape_out() {
    let _alone = alone();
    let (a, _b) = pair("");
    let begin = |_| TcpStream::connect(a.http).and_then(|mut it| it.write_all(b"GET /metr").map(|()| it)).unwrap();
    let slow: Vec<_> = (0..400).map(begin).collect();
    a.until_gains(OK, 8);
    assert!(a.open_files().len() < 200);
    let huge = [&b"GET /metrics HTTP/1.1\r\nX: "[..], &vec![b'x'; 1 << 20], b"\r\n\r\n"].concat();
    assert!(!answer_to(a.http, &huge).starts_with(b"HTTP/1.1 200"));
    let mut last = slow.into_iter().next_back().unwrap();
    last.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    last.read_to_end(&mut Vec::new()).expect("one that never finishes its request is closed");
}

#[test]
fn odd_names_stay_text_in_labels_and_logs() {
    let _alone = alone();
    for name in ["<script>alert(1)</script>", r#"a"b\n"#] {
        let b = NodeSetup::new(name).start();
        let a = NodeSetup::new("a").probing(&[b.address()]).start();
        a.until_gains(OK, 8);
        a.assert_promtool_accepts();
        assert_eq!(
            (&a.snapshot()["pairs"][0]["peer"], &a.setup.events("pair is up")[0]["node"]),
            (&name.into(), &name.into())
        );
        assert_mentions(&a.get("/metrics").1, &[&format!("peer={name:?}")]);
    }
    finish(&mut NodeSetup::new("a\"b\n").command(&[], "check")).assert_refused(2, &[r#""a\"b\n""#, "printable"]);
}
