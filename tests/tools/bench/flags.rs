//! The flags of other tools, bad usage, keys, and verdicts.

use crate::harness::{Server, eventually, one_at_a_time, run};

#[test]
fn a_perftest_command_line_works_at_both_ends() {
    let _guard = one_at_a_time();
    let flags = "bench -i 1 -x 0 -s 2K -n 5 -m 1024 -I 0 -S 3 -F --tclass=96 --flow_label=77";
    let mut server = Server::start(flags, &[]);
    let report =
        run(&format!("{flags} -d emulated -p {} --engine cpu --json localhost", server.port), &[]).exits(0).json();
    let path = &report["path"];
    assert!(path["service_level"] == 3 && path["traffic_class"] == 96 && path["flow_label"] == 77, "{path}");
    assert!(report["mtu_bytes"] == 1024 && report["results"][0]["size_bytes"] == 2048, "{report}");
    eventually(|| server.status() == Some(0));
}

#[test]
fn perftests_other_flags_pick_the_operation_or_are_noted_and_case_does_not_matter() {
    let _guard = one_at_a_time();
    let server = Server::start("bench --keep", &[]);
    let bench = |flags| server.run(&format!("bench --engine CPU -n 5 --json {flags}")).exits(0);
    assert_eq!(
        bench("--write_with_imm --report_gbit").complains("--report_gbits is ignored").json()["op"],
        "write-imm"
    );
    assert_eq!(bench("-A FETCH_AND_ADD -c RC -R --report-histogram").json()["op"], "fetch-add");
    assert_eq!(bench("--op SEND --posting Built --timeout 100MS").json()["posting"], "built");
    server.run("bench --use_cuda=7 -n 5").exits(1).complains("--use_cuda is read as --gpu");
}

#[test]
fn an_nvidia_command_line_works_and_its_gpu_is_never_ignored() {
    let _guard = one_at_a_time();
    let mut server = Server::start("bench --keep", &[]);
    let client = |gpu| {
        let flags = format!("-c 127.0.0.1 -p {} -d emulated --gid-index 0 --gpu {gpu}", server.port);
        run(&format!("bench {flags} -n 5 --server-engine cpu --posting built"), &[("GPU__KERNEL_ON_CPU", "true")])
    };
    client("0").exits(0).prints("built posting").prints("-on-cpu engine against cpu");
    client("ca:00.0").exits(1).complains("--gpu").complains("0000:ca:00.0");
    assert_eq!(server.status(), None, "--keep stays");
}

#[test]
fn all_sizes_are_the_powers_of_two() {
    let _guard = one_at_a_time();
    let report = Server::start("bench", &[]).run("bench --engine cpu -a -n 1 --json").exits(0).json();
    let sizes = report["results"].as_array().unwrap().iter().map(|row| row["size_bytes"].as_u64().unwrap());
    assert!(sizes.eq((1..=20).map(|power| 1 << power)));
}

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    let _guard = one_at_a_time();
    let server = Server::start("bench --keep", &[]);
    for (arguments, expected) in [
        ("bench -n 0", "--iters"),
        ("bench -s 2MiB", "1 MiB"),
        ("bench --op fetch-add -s 64", "8 B"),
        ("bench --batch 65", "batch"),
        ("bench -m 1500", "4096"),
        ("bench -S 16", "service_level"),
        ("bench -S 0,1", "one -S"),
        ("bench -I 99999", "inline"),
        ("bench --deadline 50", "no unit"),
        ("bench --deadline 1s --timeout 1ms", "timeout"),
        ("bench --objective 0.9", "--deadline"),
        ("bench --deadline 1ms --objective 101%", "up to 1"),
        ("bench --max-miss-run 2", "--deadline"),
        ("bench --duration 0", "above zero"),
        ("bench --duration 30days --pace 1us", "19 hours at most"),
        ("bench --duration 1s -n 5", "cannot be used with"),
        ("bench --pace 1min", "--pace may be"),
        ("bench --pace 1ns", "at least 1us"),
        ("bench -A CMP_AND_SWAP", "--op fetch-add"),
        ("bench --output=latency", "--json"),
        ("bench --engines auto", "all, or a list"),
        ("bench --load 1000", "Gb/s"),
        ("bench --csv /nonexistent/raw.csv", "--csv"),
        ("bench --key-file /nonexistent/key", "keygen"),
        ("ordering -s 4096", "above the MTU"),
        ("ordering --rounds 9", "--rounds"),
        ("ordering -n 5", "at least --rounds"),
    ] {
        assert_eq!(server.run(arguments).exits(2).complains(expected).stdout, "");
    }
}

#[test]
fn a_client_leaves_loopback_only_with_a_key_or_when_told_to() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[]);
    // Not a loopback address, though Linux takes it to mean this host.
    let client = |flag| run(&format!("bench -d emulated --engine cpu -n 1 0.0.0.0:{} {flag}", server.port), &[]);
    client("").exits(2).complains("--key-file").complains("--no-key");
    client("--no-key").exits(0);
}

#[test]
fn a_client_without_the_key_neither_runs_nor_ends_the_server() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let key = directory.path().join("key").display().to_string();
    run(&format!("keygen --output {key}"), &[]).exits(0);
    let server = Server::start(&format!("bench --key-file {key}"), &[("CONTROL__LISTEN", "127.0.0.1:0")]);
    server.run("bench -n 1").exits(1).complains("keys differ");
    server.run(&format!("bench --engine cpu -n 1 --key-file {key}")).exits(0);
}

#[test]
fn a_deadline_gives_a_verdict_and_a_status() {
    let _guard = one_at_a_time();
    let server = Server::start("bench --keep", &[("EMULATED__DELAY", "100us")]);
    let bench = |flags| server.run(&format!("bench --engine cpu {flags}"));
    bench("-n 500 --deadline 1s").exits(0).prints("PASS");
    bench("-n 50 --deadline 1s --objective 90%").exits(0).prints("PASS");
    bench("-n 50 --deadline 1s").exits(3).prints("UNDECIDED").prints("a pass takes -n 149");
    assert_eq!(bench("-n 50 --deadline 150us --json").exits(1).json()["verdict"], "fail");
}
