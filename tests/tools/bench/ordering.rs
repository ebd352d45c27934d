//! Each answer flips when, and only when, its fault is on.

use crate::harness::{Output, Server, one_at_a_time};

const QUESTIONS: [&str; 4] = ["atomic_penalty", "write_placement", "write_imm_completions", "send_completions"];
const WIRE: [(&str, &str); 2] = [("EMULATED__DELAY", "100us"), ("EMULATED__TAIL", "200us")];

fn each_answer_follows_its_fault(flags: &str) {
    let _guard = one_at_a_time();
    for (fault, expected, evidence) in [
        (None, ["no", "not_seen", "yes", "yes"], None),
        (Some("EMULATED__STALL_ATOMICS"), ["yes", "not_seen", "yes", "yes"], None),
        (Some("EMULATED__REORDER"), ["no", "yes", "yes", "yes"], Some("/write_placement/farthest_pieces")),
        (Some("EMULATED__EARLY_COMPLETIONS"), ["no", "not_seen", "no", "no"], Some("/send_completions/torn")),
        (Some("EMULATED__SWAP_COMPLETIONS"), ["no", "not_seen", "no", "no"], Some("/send_completions/misordered")),
    ] {
        let variables: Vec<_> = WIRE.into_iter().chain(fault.map(|name| (name, "true"))).collect();
        // Two processes on one GPU would take turns.
        let server = Server::start("ordering --engine cpu", &variables);
        let report = server.run(&format!("ordering -n 200 --rounds 10 --json {flags}")).exits(0).json();
        let class = &report["results"][0];
        assert_eq!(
            QUESTIONS.map(|question| class[question]["answer"].as_str().unwrap()),
            expected,
            "{fault:?}: {class}"
        );
        assert!(evidence.is_none_or(|count| class.pointer(count).unwrap() != 0), "{fault:?}: {class}");
        let penalty = class["atomic_penalty"]["round_trips"].as_f64().unwrap();
        assert!((penalty - f64::from(expected[0] == "yes")).abs() < 0.3, "{fault:?}: {penalty}");
    }
}

#[test]
fn on_the_cpu_engine() {
    each_answer_follows_its_fault("");
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    each_answer_follows_its_fault("--engine gpu --server-engine cpu");
}

#[test]
fn atomics_that_wait_at_one_end_only_are_found_with_their_direction() {
    let _guard = one_at_a_time();
    for (at_client, at_server, direction) in
        [("true", "false", "client_to_server"), ("false", "true", "server_to_client")]
    {
        let server = Server::start("ordering --engine cpu", &[WIRE[0], ("EMULATED__STALL_ATOMICS", at_server)]);
        let mut client = server.client("ordering -n 200 --rounds 10 --json");
        client.env("RDMAPULSE_EMULATED__STALL_ATOMICS", at_client);
        let report = Output::of(client.spawn().unwrap()).exits(0).json();
        let penalty = &report["results"][0]["atomic_penalty"];
        assert!(penalty["answer"] == "yes" && penalty["direction"] == direction, "{penalty}");
    }
}

#[test]
fn each_class_gets_its_answers_and_the_claims_of_both_nics() {
    let _guard = one_at_a_time();
    let output = Server::start("ordering", &WIRE).run("ordering -n 100 --rounds 10 -S 0,3 --tclass 96").exits(0);
    let output =
        output.prints("EMULATED").prints("SL 0, traffic class 96").prints("SL 3, traffic class 96: cpu engine");
    for (text, times) in [("NO: the penalty", 2), ("Not seen in", 2), ("YES, in all of", 4), ("data in order", 4)] {
        assert_eq!(output.stdout.matches(text).count(), times, "{text}: {}", output.stdout);
    }
}

#[test]
fn a_write_takes_as_long_as_its_last_piece() {
    let _guard = one_at_a_time();
    let server = Server::start("bench", &[WIRE[0], WIRE[1], ("EMULATED__REORDER", "true")]);
    let report = server.run("bench --engine cpu -s 16KiB -n 50 --json").exits(0).json();
    assert!(report["results"][0]["rtt_seconds"]["min"].as_f64().unwrap() >= 600e-6, "{report}");
}
