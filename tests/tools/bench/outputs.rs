//! Each output parses, and says what the raw samples say.

use serde::Deserialize;
use serde_json::Value;

use crate::harness::{Server, one_at_a_time};

#[derive(Deserialize)]
struct Sample {
    fabric: String,
    size_bytes: u64,
    outcome: String,
    rtt_ns: u64,
    timing: String,
    time: f64,
}

fn samples(path: &std::path::Path) -> Vec<Sample> {
    let all: Vec<Sample> = csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(all.iter().all(|sample| (now - 300.0..now).contains(&sample.time)), "a ping's time is not of this run");
    all
}

fn timed<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Vec<u64> {
    let mut times: Vec<_> = samples.into_iter().filter(|it| it.timing != "unknown").map(|it| it.rtt_ns).collect();
    times.sort_unstable();
    times
}

/// The cells of the first row of a table, by column.
fn first_row(text: &str) -> std::collections::BTreeMap<&str, &str> {
    let mut lines = text.lines().skip_while(|line| !line.trim_start().starts_with("bytes"));
    lines.next().unwrap().split_whitespace().zip(lines.next().unwrap().split_whitespace()).collect()
}

#[test]
fn the_json_agrees_with_the_raw_samples() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let csv = directory.path().join("raw.csv");
    let arguments = format!("bench --engine cpu -s 8,4KiB -n 1000 --json --csv {}", csv.display());
    let report = Server::start("bench", &[]).run(&arguments).exits(0).json();
    let samples = samples(&csv);
    assert!(samples.iter().all(|sample| sample.fabric == "emulated"));
    assert!(report["notice"].as_str().unwrap().contains("EMULATED"));
    assert_eq!(report["server"]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(report["server"]["environment"]["fabric"], "emulated");

    for (index, size) in [8, 4096].into_iter().enumerate() {
        let row = &report["results"][index];
        let all: Vec<_> = samples.iter().filter(|sample| sample.size_bytes == size).collect();
        let times = timed(all.iter().copied());
        assert!(row["size_bytes"] == size && row["iterations"] == 1000 && row["fabric"] == "emulated", "{row}");
        assert!(times.len() == 1000, "{row}");
        assert_eq!(row["preempted"], all.iter().filter(|sample| sample.outcome == "preempted").count());
        let mean = times.iter().sum::<u64>() as f64 / 1000.0;
        let ranks = [("min", 0), ("median", 499), ("p99", 989), ("max", 999)];
        for (name, ns) in ranks.map(|(name, rank)| (name, times[rank] as f64)).into_iter().chain([("mean", mean)]) {
            let shown = row["rtt_seconds"][name].as_f64().unwrap() * 1e9;
            assert!((shown / ns - 1.0).abs() < 1e-3, "{name}: {shown} against {ns}");
        }
        assert!(row["rtt_seconds"]["p999"].is_null() && row["kernel_seconds"].is_null());
        let bins = row["histogram"].as_array().unwrap();
        assert_eq!(bins.iter().map(|bin| bin["count"].as_u64().unwrap()).sum::<u64>(), 1000);
    }
    assert!(report["warnings"].to_string().contains("too few samples (1000) for p99.9"));
}

#[test]
fn a_smoke_test_prints_its_one_sample() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let csv = directory.path().join("raw.csv");
    let output =
        Server::start("bench", &[]).run(&format!("bench --engine cpu -n 1 --histogram --csv {}", csv.display()));
    let output = output.exits(0).prints("EMULATED").prints("too few samples").prints("1  ####");
    let ([ns], row) = (<[u64; 1]>::try_from(timed(&samples(&csv))).unwrap(), first_row(&output.stdout));
    for (column, share) in [("t_half_iter", 0.5), ("t_full_iter", 1.0), ("min", 1.0), ("median", 1.0), ("max", 1.0)] {
        assert!((row[column].parse::<f64>().unwrap() - share * ns as f64 / 1e3).abs() < 0.006, "{column}: {row:?}");
    }
    assert_eq!(
        [row["iterations"], row["t_cuda"], row["p99"], row["p99.9"], row["timeouts"]],
        ["1", "-", "-", "-", "0"]
    );
    assert_eq!(output.stderr, "", "no progress bar without a terminal");
}

#[test]
fn every_operation_runs_and_only_a_ping_pong_is_halved() {
    let _guard = one_at_a_time();
    let server = Server::start("bench --keep", &[("EMULATED__DELAY", "100us")]);
    for op in ["write", "write-imm", "send", "read", "fetch-add", "write-fetch-add"] {
        let report = server.run(&format!("bench --engine cpu --op {op} -n 50 --json")).exits(0).json();
        let row = &report["results"][0];
        assert_eq!(row["one_way_mean_seconds"].is_null(), ["read", "fetch-add"].contains(&op), "{op}");
        assert!(report["op"] == op && row["rtt_seconds"]["min"].as_f64().unwrap() >= 200e-6, "{report}");
    }
}

#[test]
fn engines_stand_side_by_side_and_a_missing_one_gives_its_cause() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[("GPU__KERNEL_ON_CPU", "true")]);
    let report = server.run("bench --engines all -n 100 --json").exits(0).json();
    let [results, skipped] = ["results", "skipped"].map(|key| report[key].as_array().unwrap());
    assert!(results.len() > 1 && results.len() + skipped.len() == 4, "{report}");
    let median = |row: &Value| row["rtt_seconds"]["median"].as_f64().unwrap();
    for row in results {
        assert_eq!(row["engine"], row["server_engine"]);
        assert_eq!(row["kernel_seconds"].is_null(), row["engine"] == "cpu");
        let ratio = median(row) / median(results.last().unwrap());
        assert!((row["median_ratio"].as_f64().unwrap() / ratio - 1.0).abs() < 1e-9);
    }

    let server = Server::start("bench", &[("GPU__EXCLUDE", "all")]);
    server.run("bench --engines all -n 10").exits(0).prints("write on engine gpu-proxy is unavailable: ");
}

#[test]
fn a_batch_sweep_gives_the_cost_of_a_request() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[("EMULATED__DELAY", "100us")]);
    let output = server.run("bench --engine cpu --batch 8,2 -n 50").exits(0);
    let row = first_row(&output.stdout);
    let [median, per_request] = ["median", "per_request"].map(|column| row[column].parse::<f64>().unwrap());
    assert!(row["batch"] == "2" && (median / 2.0 - per_request).abs() < 0.011, "{row:?}");
}

#[test]
fn the_page_stands_alone_and_escapes_names() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let path = directory.path().join("report.html");
    let server = Server::start("bench", &[("NODE", "<script>a&b")]);
    server.run(&format!("bench --engine cpu -s 8,64 --batch 1,2 -n 20 --html {}", path.display())).exits(0);
    let page = std::fs::read_to_string(path).unwrap();
    assert!(page.contains("&lt;script&gt;a&amp;b") && page.contains("EMULATED"));
    for title in ["Round trip by size", "Cost per request", "Round trip by percentile", "logarithmic"] {
        assert!(page.contains(title), "{title}");
    }
    for foreign in ["<script", "http:", "https:", "src=", "href=", "url(", "NaN", "inf,"] {
        assert!(!page.contains(foreign), "{foreign}");
    }
}

#[test]
fn a_run_that_lost_pings_starts_with_a_red_banner_and_plots_no_timeout() {
    let (_guard, directory) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let path = directory.path().join("report.html");
    let page = |fault, flags| {
        let arguments = format!("bench --engine cpu {flags} --html {}", path.display());
        assert!(Server::start("bench", &[fault]).run(&arguments).exits(1).stdout.starts_with("FAIL: "));
        std::fs::read_to_string(&path).unwrap()
    };
    let corrupt = page(("EMULATED__CORRUPT", "0.2"), "-s 1024 -n 100 --deadline 1s --objective 10%");
    assert!(
        corrupt.contains(r#"</h1><main><p class="banner fail" id="verdict">FAIL"#)
            && corrupt.contains("arrived corrupt")
    );
    assert!(!corrupt.contains("by size"), "one size is no plot by size");
    let silent = page(("EMULATED__DELAY", "10ms"), "--op read -s 8,64 -n 3 --timeout 2ms");
    assert!(silent.contains("FAIL: 6 pings timed out") && silent.contains("&gt;2000.00"), "{silent}");
    assert!(!silent.contains("<polyline"));
}

#[test]
fn a_load_runs_beside_the_pings_and_never_above_its_rate() {
    let _guard = one_at_a_time();
    let report = Server::start("bench", &[]).run("bench --engine cpu -n 200 --load 0.05 --json").exits(0).json();
    let carried = report["load"]["carried_gbps"].as_f64().unwrap();
    assert!(carried > 0.0 && carried <= 0.05 && report["load"]["error"].is_null(), "{report}");
}
