//! What a burst of WRITEs must do, whoever runs it.

use std::time::{Duration, Instant};

use rdmapulse::base::error::ErrorKind;
use rdmapulse::engine::link::{Link, LinkSettings};
use rdmapulse::engine::loopback::{Exchange, Loopback};
use rdmapulse::measure::method::Fabric;
use rdmapulse::measure::ping::outcome::{Outcome, Unsent};
use rdmapulse::measure::ping::plan::Role;
use rdmapulse::measure::ping::spec::{Posting, Spec};
use rdmapulse::measure::ping::trace::End;
use rdmapulse::rdma::emulated::impairments::Impairments;
use rdmapulse::rdma::route::{Path, agree};

use crate::ends::{Ends, MS, quickest, seen_after_ns, spec, until, whole};
use crate::port_engines::{LIMIT, path};

pub fn every_size_and_posting_is_answered(ends: Ends) {
    for size in [1, 2, 7, 8, 9, 13, 28, 29, 4096, 4099, 65_536, 1 << 20] {
        for posting in [Posting::Staged, Posting::Built] {
            let exchange = whole(&mut ends.connect(Spec { size, posting, ..spec() }), 8);
            assert!(exchange.burst.pings.iter().all(|ping| seen_after_ns(ping) > 0), "{size} {posting:?}");
        }
    }
}

pub fn an_injected_delay_is_reported_within_five_percent(ends: Ends) {
    let mut loopback = ends.connect(spec());
    let plain = quickest(&mut loopback, 8);
    ends.set(Impairments { delay: MS / 2, ..Impairments::default() });
    let added = quickest(&mut loopback, 8) - plain;
    assert!(added.abs_diff(MS) < MS / 20, "{added:?}");
}

pub fn the_clock_stops_at_the_last_piece_to_arrive(ends: Ends) {
    ends.nics[1].set(&Impairments { reorder: true, tail: MS, ..Impairments::default() });
    assert!(quickest(&mut ends.connect(Spec { size: 16_384, ..spec() }), 8) >= MS);
}

/// A tag that matched too early would give a round trip shorter than the wire's delay.
pub fn no_stale_reply_answers_a_ping_where_the_sequence_wraps(ends: Ends) {
    ends.nics[1].set(&Impairments { delay: MS / 5, ..Impairments::default() });
    for size in [1, 3, 4097] {
        let mut loopback = ends.connect(Spec { size, ..spec() });
        // One burst crosses each boundary, and the next starts on the low byte that it ended on.
        for (bits, past) in [8, 16, 24, 32].into_iter().flat_map(|bits| [(bits, 0), (bits, 256 + 7)]) {
            loopback.next_seq = (1 << bits) - 4 + past;
            let pings = whole(&mut loopback, 8).burst.pings;
            assert!(pings.iter().all(|ping| seen_after_ns(ping) >= 200_000), "{size} B at 2^{bits}: {pings:?}");
        }
    }
}

pub fn a_lost_request_is_one_timeout_and_then_an_error_kind(ends: Ends) {
    let spec = Spec { deadline: 5 * MS, timeout: 50 * MS, ..spec() };
    let mut loopback = Loopback::connect(ends.port_engines.clone(), spec, Path { retry_count: 1, ..path() }).unwrap();
    whole(&mut loopback, 8);
    ends.nics[0].set(&Impairments { loss: 1.0, ..Impairments::default() });
    let Exchange { burst, own, .. } = until(&mut loopback, 8, |it| it.own.delivery.fault.is_some());
    assert_eq!(
        burst.pings.iter().map(|ping| (ping.outcome, ping.rtt_ns)).collect::<Vec<_>>(),
        [(Outcome::Timeout, 50_000_000)]
    );
    assert_eq!((burst.rest, own.delivery.fault.unwrap().kind), ((Unsent::Timeout, 7), ErrorKind::RetryExceeded));
}

pub fn a_paced_burst_keeps_its_timetable_and_a_slow_ping_overruns_it(ends: Ends) {
    let mut loopback = ends.connect(Spec { pace: Some(MS), burst: 6, ..spec() });
    let summary = whole(&mut loopback, 6).own.summary;
    assert!(summary.elapsed_ns - summary.meeting_ns >= 5_000_000);
    ends.nics[1].set(&Impairments { delay: 5 * MS / 2, ..Impairments::default() });
    until(&mut loopback, 6, |it| it.burst.pings.iter().map(|ping| ping.overrun).eq([2, 2]));
}

fn links(ends: &Ends, spec: Spec) -> [Link; 2] {
    let port = ends.port_engines[0].nic.describe().unwrap();
    let settings = |role| LinkSettings {
        spec,
        role,
        fabric: Fabric::Emulated,
        route: agree(&port, &port, &path()).unwrap()[0],
        path: path(),
    };
    let mut links = [(0, Role::Initiator), (1, Role::Responder)]
        .map(|(end, role)| Link::open(ends.port_engines[end].clone(), settings(role)).unwrap());
    let endpoints = links.each_ref().map(Link::endpoint);
    (0..2).for_each(|end| drop(links[end].connect(&endpoints[1 - end]).unwrap()));
    links
}

pub fn neither_end_waits_for_ever_for_a_silent_or_dead_peer(ends: Ends) {
    let spec = Spec { deadline: MS, timeout: 20 * MS, ..spec() };
    for (end, dead) in [(0, false), (1, false), (0, true), (1, true)] {
        let mut links = Vec::from(links(&ends, spec));
        let link = links.remove(end);
        links.retain(|_| !dead);
        let trace = link.run(1, 8, ends.port_engines[end].book(&spec, Instant::now()).unwrap()).unwrap().1;
        assert!(matches!(trace.summary.end(), End::NoMeeting | End::Fault) && trace.records.is_empty());
        assert!(Duration::from_nanos(trace.summary.elapsed_ns) < 5 * LIMIT);
        assert_eq!(trace.delivery.fault.map(|fault| fault.kind), dead.then_some(ErrorKind::RetryExceeded));
    }
}

pub fn a_wrong_key_comes_back_as_the_nics_error(ends: Ends) {
    let [peer, mut link] = links(&ends, spec());
    let mut wrong = peer.endpoint();
    wrong.landing.rkey ^= 1;
    link.connect(&wrong).unwrap();
    let trace = link.run(1, 8, ends.port_engines[1].book(&spec(), Instant::now()).unwrap()).unwrap().1;
    assert_eq!((trace.summary.end(), trace.delivery.fault.unwrap().kind), (End::Fault, ErrorKind::RemoteAccess));
}

pub fn the_sixteen_bit_index_wraps_under_way(ends: Ends) {
    let (mut loopback, mut sent) = (ends.connect(Spec { burst: 10_000, ..spec() }), 0);
    while sent < 70_000 {
        let exchange = until(&mut loopback, 10_000, |it| it.peer.answered > 0);
        assert_eq!((exchange.own.delivery.fault, exchange.peer.delivery.fault), (None, None));
        sent += exchange.peer.answered;
    }
}
