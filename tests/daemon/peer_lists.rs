//! What `check` makes of lists of hosts and of values, as people write them.

use std::fs;

use rdmapulse::config::load::Source;
use rdmapulse::measure::ping::spec::Op;

use crate::common::{Finished, assert_mentions, finish, rdmapulse};

/// Runs `check` on `node01`, with this peers file.
fn check(peers: &str) -> Finished {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("peers"), peers).unwrap();
    fs::write(directory.path().join("config"), "node = 'node01'\npeers.file = 'peers'").unwrap();
    finish(rdmapulse(&["check", "--config", "config"]).current_dir(&directory))
}

#[test]
fn check_shows_what_it_made_of_each_doubtful_entry() {
    for (peers, shown) in [
        ("node01:8\nnode02:8", ["it probes node02.", "node02:8 is read as node02 with 8 MPI processes"]),
        ("node01 slots=8\nnode02 slots=8", ["it probes node02.", "line 2: slots=8 is for a job launcher"]),
        ("node01,rack1\nnode02,rack1", ["it probes node02 (zone rack1).", "line 2: rack1 is read as a zone"]),
        ("node01 node02", ["it probes node02.", "line 1: node02 is read as a host"]),
        ("node01 beta", ["This node is in zone beta", "it probes nobody"]),
    ] {
        assert_mentions(&check(peers).success(), &shown);
    }
    check("node01,east\nnode02,west").assert_refused(2, &["line 1", "could be a host, a zone"]);
}

#[test]
fn a_config_takes_values_in_any_case_and_no_name_that_reads_backwards() {
    let config = Source::default().parse("probes = [{ op = 'WRITE_IMM', size = '4K', deadline = '100 US' }]").unwrap();
    let probe = &config.probes[0];
    assert_eq!((probe.op, probe.size, probe.deadline.as_micros()), (Op::WriteImm, 4096, 100));
    assert_mentions(&Source::default().parse("node = 'gpu\u{202e}10'").unwrap_err().0, &[r"\u{202e}", "printable"]);
}
