use super::*;
use crate::fault::ErrorKind;
use crate::ping::trace::{Delivery, Stall, Summary};

const US: u64 = 1000;
const TIMEOUT: u64 = 10_000 * US;

fn plan() -> Plan {
    Plan { count: 8, deadline_ns: 50 * US, timeout_ns: TIMEOUT, ..Plan::default() }
}

/// An initiator that sent pings of these times, the last one open unless it ended `Done`.
fn trace(times_us: &[u64], end: End) -> Trace {
    let summary = Summary {
        end: end as u32,
        pings: times_us.len() as u32,
        open: (end != End::Done && !times_us.is_empty()).into(),
        ..Summary::default()
    };
    let records = times_us.iter().map(|us| Record { elapsed_ns: us * US, ..Record::default() }).collect();
    Trace { summary, records, ..Trace::default() }
}

fn report(answered: u32, end: End) -> Report {
    Report { end, answered, ..Report::default() }
}

fn outcomes(own: &Trace, peer: &Report) -> Vec<Outcome> {
    judge(&plan(), own, Some(peer)).pings.iter().map(|ping| ping.outcome).collect()
}

fn failure(slow: bool) -> Delivery {
    Delivery { slow, fault: Some(ErrorKind::RetryExceeded.because("")) }
}

#[test]
fn slowness_alone_is_late_never_preempted() {
    let own = trace(&[50, 51, 2400], End::Done);
    assert_eq!(outcomes(&own, &report(3, End::Done)), [Outcome::Ok, Outcome::Late, Outcome::Late]);
}

#[test]
fn a_jump_preempts_only_if_it_began_before_the_deadline() {
    let mut own = trace(&[2400, 2400], End::Done);
    own.records[0] = Record { jump_ns: 2380 * US, jump_at_ns: 10 * US, ..own.records[0] };
    own.records[1] = Record { jump_ns: 2200 * US, jump_at_ns: 190 * US, ..own.records[1] };
    assert_eq!(outcomes(&own, &report(2, End::Done)), [Outcome::Preempted, Outcome::Late]);
}

#[test]
fn the_responder_and_a_proxy_are_witnesses_too() {
    let mut own = trace(&[2400, 2400, 2400], End::Done);
    own.stalls.push(Stall { request: 0, ns: 2390 * US });
    let peer = Report { jumps: vec![(1, 2390 * US), (2, 300 * US), (99, 1)], ..report(3, End::Done) };
    assert_eq!(outcomes(&own, &peer), [Outcome::Preempted, Outcome::Preempted, Outcome::Late]);
}

#[test]
fn two_ends_that_take_turns_on_one_core_are_preempted() {
    let mut own = trace(&[6000, 6000], End::Done);
    own.records.fill(Record { jump_ns: 3000 * US, jump_at_ns: 3000 * US, elapsed_ns: 6000 * US, ..Record::default() });
    let peer = Report { jumps: vec![(0, 2990 * US), (1, 1000 * US)], ..report(2, End::Done) };
    assert_eq!(outcomes(&own, &peer), [Outcome::Preempted, Outcome::Late]);
}

#[test]
fn one_lost_packet_is_one_timeout_and_ends_the_burst() {
    for (lost_request, end, waited) in [
        (true, End::Timeout, 10_000),
        (false, End::Timeout, 10_000),
        (true, End::Limit, 1500),
        (false, End::PeerLeft, 900),
    ] {
        let mut own = trace(&[10, 10, waited], end);
        let mut peer = report(if lost_request { 2 } else { 3 }, End::Limit);
        own.delivery.slow = lost_request;
        peer.delivery.slow = !lost_request;
        let burst = judge(&plan(), &own, Some(&peer));
        assert_eq!(burst.pings[2], Ping { outcome: Outcome::Timeout, rtt_ns: TIMEOUT, overrun: 0 });
        assert_eq!(burst.rest, (Unsent::Timeout, 5));
    }
}

#[test]
fn a_jump_does_not_excuse_a_ping_that_was_never_answered() {
    let mut own = trace(&[10_000], End::Timeout);
    own.records[0].jump_ns = 9990 * US;
    own.delivery.slow = true;
    assert_eq!(outcomes(&own, &report(0, End::NoMeeting)), [Outcome::Timeout]);
}

#[test]
fn an_error_enters_at_the_timeout_unless_the_timeout_came_first() {
    let mut own = trace(&[60], End::Fault);
    own.delivery = failure(false);
    let burst = judge(&plan(), &own, Some(&report(0, End::NoMeeting)));
    assert_eq!(burst.pings, [Ping { outcome: Outcome::Error, rtt_ns: TIMEOUT, overrun: 0 }]);
    assert_eq!(burst.rest, (Unsent::Error, 7));
    own.delivery = failure(true);
    assert_eq!(outcomes(&own, &report(0, End::NoMeeting)), [Outcome::Timeout]);
}

#[test]
fn a_request_that_arrived_after_the_responder_left_is_preempted() {
    let burst = judge(&plan(), &trace(&[10, 12], End::PeerLeft), Some(&report(1, End::Limit)));
    assert_eq!(burst.pings[1].outcome, Outcome::Preempted);
    assert_eq!(burst.rest, (Unsent::LaunchLimit, 6));
}

#[test]
fn a_request_that_a_polling_responder_never_saw_is_a_miss() {
    for (waited, end, outcome) in [(1400, End::PeerLeft, Outcome::Late), (10_000, End::Timeout, Outcome::Timeout)] {
        let burst = judge(&plan(), &trace(&[waited], end), Some(&report(0, End::NoMeeting)));
        assert!(burst.pings[0].outcome == outcome && burst.rest.0.is_miss(), "{burst:?}");
    }
}

#[test]
fn a_fabric_slower_than_the_launch_limit_misses_the_slo() {
    let mut own = trace(&[1900], End::Limit);
    assert_eq!(outcomes(&own, &report(1, End::Limit)), [Outcome::Late], "a slow reply");
    own.summary.unacknowledged = 1;
    let burst = judge(&plan(), &own, Some(&report(0, End::NoMeeting)));
    assert_eq!((burst.pings[0].outcome, burst.pings[0].rtt_ns), (Outcome::Late, 1900 * US), "a slow request");
    assert!(burst.rest.0.is_miss());

    let unheard = Report { unacknowledged_ns: 1400 * US, ..report(0, End::NoMeeting) };
    assert_eq!(judge(&plan(), &trace(&[], End::NoMeeting), Some(&unheard)).rest, (Unsent::Timeout, 8));
}

#[test]
fn a_ping_cut_short_before_its_deadline_is_not_timed() {
    assert_eq!(outcomes(&trace(&[20], End::Limit), &report(1, End::Limit)), [Outcome::Preempted]);
}

#[test]
fn a_missed_meeting_lowers_coverage_but_a_cut_link_or_silent_peer_misses() {
    let own = trace(&[], End::NoMeeting);
    let reason = |peer: Option<&Report>| judge(&plan(), &own, peer).rest;
    assert_eq!(reason(Some(&report(0, End::NoMeeting))), (Unsent::Meeting, 8));
    assert_eq!(reason(Some(&Report { delivery: failure(true), ..Report::default() })), (Unsent::Timeout, 8));
    assert_eq!(reason(None), (Unsent::Down, 8));
    assert!(!Unsent::Meeting.is_miss() && Unsent::Timeout.is_miss() && Unsent::Down.is_miss());
}

#[test]
fn an_overrun_slot_is_a_miss_unless_its_ping_was_preempted() {
    let mut own = trace(&[250, 250, 10], End::Done);
    own.records[0].overrun = 2;
    own.records[1] = Record { overrun: 2, jump_ns: 240 * US, ..own.records[1] };
    own.summary.overslept = 1;
    let burst = judge(&plan(), &own, Some(&report(3, End::PeerLeft)));
    assert_eq!(burst.pings[0].overrun_reason(), Unsent::Overrun);
    assert_eq!(burst.pings[1].overrun_reason(), Unsent::Preempted);
    assert_eq!((burst.overslept, burst.rest.1), (1, 0));
}
