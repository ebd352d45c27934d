//! What every operation must do, whoever runs it.

use rdmapulse::base::error::ErrorKind;
use rdmapulse::daemon::pair::atomic_penalty::penalty;
use rdmapulse::engine::loopback::Loopback;
use rdmapulse::measure::ping::outcome::Outcome;
use rdmapulse::measure::ping::spec::{Op, Posting, Spec};
use rdmapulse::measure::ping::trace::Findings;
use rdmapulse::rdma::emulated::impairments::Impairments;
use strum::IntoEnumIterator;

use crate::ends::{Ends, MS, quickest, spec, until, whole};
use crate::port_engines::path;

fn spec_of(op: Op, size: u32, batch: u32) -> Spec {
    Spec { op, size: if op == Op::FetchAdd { 8 } else { size }, batch, ..spec() }
}

fn findings(ends: &Ends, spec: Spec) -> Findings {
    let (mut loopback, mut sum) = (ends.connect(spec), Findings::default());
    (0..3).for_each(|_| sum += whole(&mut loopback, 8).burst.findings);
    sum
}

pub fn every_operation_runs_in_every_shape_and_finds_nothing_wrong(ends: Ends) {
    let shapes = [(1, 1), (8, 1), (13, 3), (28, 64), (33, 1), (64, 2), (65, 1), (4099, 5), (16_384, 1), (131_072, 2)];
    for op in Op::iter() {
        for ((size, batch), posting) in shapes.into_iter().zip([Posting::Staged, Posting::Built].into_iter().cycle()) {
            let found = findings(&ends, Spec { posting, ..spec_of(op, size, batch) });
            let arrivals = 3 * 8 * 2;
            let completions = if op.is_received() { arrivals * u64::from(batch) } else { 0 };
            let watched = if op == Op::Write && (batch > 1 || size > 4096) { arrivals } else { 0 };
            assert_eq!(found, Findings { completions, watched, ..Findings::default() }, "{op} of {batch} x {size} B");
        }
    }
}

/// Neither a batch nor an atomic adds a round trip, and no ping ends before its reply is back.
pub fn every_operation_takes_one_round_trip(ends: Ends) {
    ends.set(Impairments { delay: MS / 4, ..Impairments::default() });
    for spec in Op::iter().flat_map(|op| [spec_of(op, 8, 1), spec_of(op, 100, 4)]) {
        let time = quickest(&mut ends.connect(spec), 8);
        assert!((MS / 2..3 * MS / 4).contains(&time), "{spec:?}: {time:?}");
    }
}

pub fn a_damaged_payload_is_an_error_in_either_direction(ends: Ends) {
    for (op, size) in Op::iter().flat_map(|op| [(op, 20), (op, 20_000)]) {
        for end in (0..2).filter(|&end| end == 0 || op.is_ping_pong()) {
            ends.set(Impairments::default());
            let mut loopback = ends.connect(spec_of(op, size, 1));
            ends.nics[end].set(&Impairments { corrupt: 1.0, ..Impairments::default() });
            let burst = whole(&mut loopback, 8).burst;
            assert!(burst.pings.iter().all(|ping| ping.outcome == Outcome::Error), "{op} {size} {end}: {burst:?}");
            assert_eq!(burst.findings.corrupt, 8);
        }
    }
}

pub fn each_ordering_fault_shows_in_its_own_finding_alone(ends: Ends) {
    let plain = Impairments { delay: MS / 4, tail: MS / 2, ..Impairments::default() };
    for (fault, impairments) in [
        ("none", plain.clone()),
        ("waits", Impairments { stall_atomics: true, ..plain.clone() }),
        ("displaced", Impairments { reorder: true, ..plain.clone() }),
        ("torn", Impairments { early_completions: true, ..plain.clone() }),
        ("misordered", Impairments { swap_completions: true, ..plain.clone() }),
    ] {
        ends.set(impairments);
        let time = |op, batch| quickest(&mut ends.connect(spec_of(op, 8, batch)), 8).as_secs_f64();
        let waits = penalty(time(Op::WriteFetchAdd, 1), time(Op::Write, 2), time(Op::FetchAdd, 1));
        assert!((waits - f64::from(fault == "waits")).abs() < 0.25, "{fault}: {waits}");

        let write = findings(&ends, spec_of(Op::Write, 16_384, 1));
        assert_eq!(
            (write.displaced > 0, write.farthest),
            if fault == "displaced" { (true, 3) } else { (false, 0) },
            "{fault}"
        );
        for op in [Op::WriteImm, Op::Send] {
            let found = findings(&ends, spec_of(op, 16_384, 2));
            let seen = (found.torn > 0, found.misordered > 0, found.corrupt);
            assert_eq!(seen, (fault == "torn", fault == "misordered", 0), "{fault} on {op}: {found:?}");
        }
    }
}

pub fn an_operation_that_a_nic_lacks_is_unsupported(ends: Ends) {
    ends.nics[1].set(&Impairments { no_atomics: true, ..Impairments::default() });
    for op in Op::iter() {
        let refusal =
            Loopback::connect(ends.port_engines.clone(), spec_of(op, 8, 1), path()).err().map(|fault| fault.kind);
        assert_eq!(refusal, op.is_atomic().then_some(ErrorKind::Unsupported), "{op}");
    }
}

pub fn receives_last_over_many_laps_and_survive_a_burst_that_was_cut_short(ends: Ends) {
    for op in [Op::Send, Op::WriteImm, Op::WriteFetchAdd] {
        ends.set(Impairments::default());
        let mut loopback = ends.connect(Spec { burst: 400, deadline: MS, timeout: 30 * MS, ..spec_of(op, 8, 60) });
        // Each reply comes after its ping has been given up, and is left lying in the queue.
        ends.nics[1].set(&Impairments { tail_share: 0.01, tail: 32 * MS, ..Impairments::default() });
        (0..3).for_each(|_| drop(until(&mut loopback, 400, |it| it.own.summary.open != 0)));
        ends.set(Impairments::default());
        let mut messages = 0;
        while messages < 70_000 {
            let exchange = until(&mut loopback, 400, |it| it.peer.answered > 0);
            let found = exchange.burst.findings;
            assert_eq!(
                (found.misordered, found.torn, found.corrupt, exchange.own.delivery.fault),
                (0, 0, 0, None),
                "{op}"
            );
            messages += 60 * exchange.peer.answered;
        }
    }
}
