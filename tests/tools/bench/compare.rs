//! `bench --json` as an input of `compare`.

use crate::harness::{Server, one_at_a_time, run};

#[test]
fn two_runs_are_compared_unless_their_engines_differ() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let save = |name: &str, variables: &[(&'static str, &'static str)], flags: &str| {
        // The server has no part in a READ, so most escape preemption.
        let output = Server::start("bench", variables).run(&format!("bench --json --op read  {flags}"));
        assert!(output.json()["format"] == 1 && output.json()["results"][0]["size_bytes"] == 8, "{output:?}");
        std::fs::write(directory.path().join(name), output.stdout).unwrap();
    };
    let compare = |before: &str, after: &str| {
        let [before, after] = [before, after].map(|name| directory.path().join(name).display().to_string());
        run(&format!("compare {before} {after}"), &[])
    };
    save("fast", &[("EMULATED__DELAY", "5us")], "--engine cpu -n 2000");
    save("slow", &[("EMULATED__DELAY", "150us")], "--engine cpu -n 2000");
    save("short", &[], "--engine cpu -n 50");
    save("kernel", &[("GPU__KERNEL_ON_CPU", "true")], "--engine gpu-proxy -n 10");
    compare("fast", "slow").exits(1).prints("FAIL: regressed (median").prints("EMULATED");
    compare("fast", "short").exits(3).prints("too little data").prints("it takes bench -n 100000 before and after");
    compare("fast", "kernel").exits(3).prints("not comparable (engine cpu to gpu-proxy");
}

#[test]
fn stalls_that_are_too_rare_to_move_a_quantile_are_a_regression() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let [before, after] = [("before", "0"), ("after", "0.0003")].map(|(name, share)| {
        let variables = [("EMULATED__DELAY", "10us"), ("EMULATED__TAIL", "30ms"), ("EMULATED__TAIL_SHARE", share)];
        let output = Server::start("bench", &variables).run("bench --engine cpu --op read -n 100000 --json");
        let path = directory.path().join(name);
        std::fs::write(&path, output.exits(0).stdout).unwrap();
        path.display().to_string()
    });
    let report = run(&format!("compare {before} {after} --json"), &[]).exits(1).json();
    assert_eq!(report["pairs"][0]["statistics"]["stalled"]["regressed"], true, "{report}");
}

#[test]
fn results_of_every_release_open() {
    for (name, verdict) in [("bench", "Pairs: 1 "), ("ordering", "PASS: ")] {
        for release in ["0.1.0", "0.3.0"] {
            let path = format!("{}/tests/tools/bench/format-1/{name}-{release}.json", env!("CARGO_MANIFEST_DIR"));
            let output = run(&format!("compare {path} {path}"), &[]).prints(verdict).prints("EMULATED");
            assert!(matches!(output.status, 0 | 3), "{output:?}");
        }
    }
}

#[test]
fn two_results_of_ordering_show_what_came_and_what_went() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let path = |name: &str| directory.path().join(name).display().to_string();
    let wire = [("EMULATED__DELAY", "100us"), ("EMULATED__TAIL", "200us")];
    let adaptive = [("EMULATED__REORDER", "true"), ("EMULATED__STALL_ATOMICS", "true"), ("EMULATED__FIRMWARE", "2")];
    for (name, variables) in [("static", wire.to_vec()), ("adaptive", [&wire[..], &adaptive].concat())] {
        let output = Server::start("ordering --engine cpu", &variables).run("ordering -n 200 --rounds 10 --json");
        std::fs::write(path(name), output.exits(0).stdout).unwrap();
    }
    let mut broken: serde_json::Value = serde_json::from_slice(&std::fs::read(path("static")).unwrap()).unwrap();
    broken["results"][0]["write_placement"] = ().into();
    broken["error"] = "interrupted".into();
    std::fs::write(path("broken"), broken.to_string()).unwrap();

    let compare = |before, after, flags| run(&format!("compare {} {} {flags}", path(before), path(after)), &[]);
    for format in ["--format table", "--format markdown", "--format html"] {
        let came = compare("static", "adaptive", format).exits(1).prints("EMULATED").prints("Came");
        came.prints("now shows the atomic penalty, out-of-order placement")
            .prints("firmware unknown to 2 at both ends");
    }
    let went = compare("adaptive", "static", "--json").exits(0).json();
    let verdicts = Vec::from_iter(went["ordering"].as_array().unwrap().iter().map(|it| it["verdict"].clone()));
    assert_eq!(verdicts, ["improved", "improved", "ok", "ok"]);
    compare("static", "broken", "").exits(3).prints("broke off: interrupted").prints("not asked after");
    let edited = |pointer, value: u64| {
        let mut result: serde_json::Value = serde_json::from_slice(&std::fs::read(path("static")).unwrap()).unwrap();
        *result.pointer_mut(pointer).unwrap() = value.into();
        std::fs::write(path("edited"), result.to_string()).unwrap();
        compare("adaptive", "edited", "").exits(3)
    };
    edited("/size_bytes", 4104).prints("not measured alike: size in bytes 16384 to 4104");
    edited("/results/0/write_placement/watched", 4).prints("Not known on both sides:\n  out-of-order placement");
    compare("static", "absent.json", "").exits(2).complains("give two of a kind");
}
