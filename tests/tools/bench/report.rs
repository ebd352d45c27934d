//! `rdmapulse report` on a CSV file.

use std::fs;

use crate::common::{assert_mentions, finish, rdmapulse};

#[test]
fn a_file_gets_the_verdicts_and_the_outputs_of_bench() {
    let folder = tempfile::tempdir().unwrap();
    let name = "<b>times.csv";
    let time_of = |row| if (700..703).contains(&row) { 9000 } else { 3500 + row % 100 };
    let rows: String = (0..2000).map(|row| format!("{row},1,0,1,0,{}\n", time_of(row))).collect();
    let text = format!("shot,send_sec,send_nsec,recv_sec,recv_nsec,delta_ns\n{rows}");
    fs::write(folder.path().join(name), &text).unwrap();
    let run = |flags: &str| finish(rdmapulse(&["report", name]).args(flags.split_whitespace()).current_dir(&folder));

    assert_mentions(&run("").success(), &["no --deadline was given", "delta_ns, in ns", "line 702"]);
    assert!(
        run("--deadline 5us").success().starts_with("PASS: at least 99% of round trips met the deadline of 5.00 us.")
    );
    assert_eq!(run("--deadline 10us --objective 99.999%").code, Some(3));
    let failed = run("--deadline 5us --max-miss-run 2 --html page.html --json");
    let report: serde_json::Value = serde_json::from_str(&failed.stdout).unwrap();
    assert_eq!((failed.code, &report["verdict"], &report["times"]), (Some(1), &"fail".into(), &"lines".into()));
    assert_eq!(report["results"][0]["miss_runs"][0], serde_json::json!({ "time": 702.0, "length": 3 }));
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(page.contains("&lt;b&gt;times.csv") && !page.contains(name) && page.contains("<svg"));

    run("--objective 99%").assert_refused(2, &["give --deadline"]);
    run("--csv ./<b>times.csv").assert_refused(2, &["the same file"]);
    assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), text);
    finish(&mut rdmapulse(&["report", "mirror"])).assert_refused(2, &["for a running loop, give --duration"]);
}
