use super::*;
use crate::base::error::ErrorKind;
use crate::measure::ping::completion_timer::Flight;
use crate::measure::ping::spec::Op;
use crate::measure::ping::trace::{Record, Stall, Summary};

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
    own.stalls.push(Stall { request: 0, ns: 2390 * US, in_flight_ns: 0 });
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
        assert_eq!(burst.pings[2], Ping::measured(Outcome::Timeout, TIMEOUT));
        assert_eq!(burst.rest, (Unsent::Blocked, 5));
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
    assert_eq!(burst.pings, [Ping::measured(Outcome::Error, TIMEOUT)]);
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
        assert!(burst.pings[0].outcome == outcome && burst.rest == (Unsent::Blocked, 7), "{burst:?}");
    }
}

#[test]
fn a_fabric_slower_than_the_launch_limit_misses_the_slo() {
    let mut own = trace(&[1900], End::Limit);
    assert_eq!(outcomes(&own, &report(1, End::Limit)), [Outcome::Late], "a slow reply");
    own.summary.unacknowledged = 1;
    let burst = judge(&plan(), &own, Some(&report(0, End::NoMeeting)));
    assert_eq!((burst.pings[0].outcome, burst.pings[0].rtt_ns), (Outcome::Late, 1900 * US), "a slow request");
    assert_eq!(burst.rest, (Unsent::Blocked, 7), "one slow ping is one miss");

    let unheard = Report { unacknowledged_ns: 1400 * US, ..report(0, End::NoMeeting) };
    let burst = judge(&plan(), &trace(&[], End::NoMeeting), Some(&unheard));
    assert_eq!((burst.pings, burst.rest), (vec![Ping::measured(Outcome::Late, 1400 * US)], (Unsent::Blocked, 7)));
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
    let burst = judge(&Plan { pace_ns: 100 * US, ..plan() }, &own, Some(&report(3, End::PeerLeft)));
    assert_eq!(burst.pings[0].overrun_reason(), Unsent::Overrun);
    assert_eq!(burst.pings[1].overrun_reason(), Unsent::Preempted);
    assert_eq!((burst.overslept, burst.rest.1), (1, 0));
}

#[test]
fn slots_that_passed_because_a_ping_was_posted_late_are_not_its_overruns() {
    let mut own = trace(&[10, 150], End::Done);
    own.records[0].overrun = 1;
    own.records[1].overrun = 5;
    let burst = judge(&Plan { pace_ns: 100 * US, ..plan() }, &own, Some(&report(2, End::PeerLeft)));
    assert_eq!((burst.pings[0].overrun, burst.pings[1].overrun, burst.overslept), (0, 1, 5));
}

fn between(least_us: u64, most_us: u64) -> Bounds {
    Bounds { least_ns: least_us * US, most_ns: most_us * US }
}

fn last(plan: &Plan, own: &Trace, peer: &Report) -> Ping {
    *judge(plan, own, Some(peer)).pings.last().unwrap()
}

#[test]
fn a_ping_that_outlasts_its_loop_is_timed_by_the_completions_at_either_end() {
    // The request's completion, the reply's if there was a reply, and the round trip.
    for (request, reply, rtt_us) in [
        (between(7990, 8010), None, 8000),
        (between(0, 51), Some(between(2990, 3010)), 3000),
        (between(2990, 3010), Some(between(0, 51)), 3000),
        (between(1010, 1010), Some(between(3000, 3000)), 4000),
    ] {
        let own = Trace { completion: request, ..trace(&[10, 1900], End::Limit) };
        let peer =
            Report { completion: reply.unwrap_or_default(), ..report(1 + u32::from(reply.is_some()), End::Limit) };
        assert_eq!(last(&plan(), &own, &peer), Ping::measured(Outcome::Late, rtt_us * US), "{request:?} {reply:?}");
    }
    let own = Trace { completion: between(1400, 1400), ..trace(&[1300], End::Limit) };
    let peer = Report { completion: between(1400, 1400), ..report(1, End::Limit) };
    assert_eq!(last(&plan(), &own, &peer).rtt_ns, 1400 * US, "on a path that is always slow, each is a round trip");
}

#[test]
fn a_ping_that_outlasts_its_loop_can_still_meet_its_deadline() {
    let plan = Plan { op: Op::Read as u32, deadline_ns: 3000 * US, ..plan() };
    let own = Trace { completion: between(2490, 2510), ..trace(&[1900], End::Limit) };
    assert_eq!(last(&plan, &own, &Report::default()), Ping::measured(Outcome::Ok, 2500 * US));
}

#[test]
fn waiting_for_a_responder_that_had_left_is_not_the_fabrics_time() {
    let mut own = Trace { completion: between(0, 51), ..trace(&[10, 1500], End::Limit) };
    own.summary.flight = Flight { seen_ns: 51 * US, ..Flight::default() };
    let slow_to_say_so = Report { leaving_ns: 8000 * US, ..report(1, End::Limit) };
    assert_eq!(last(&plan(), &own, &slow_to_say_so).outcome, Outcome::Preempted);
}

#[test]
fn a_lost_signal_is_no_lost_ping() {
    let lost = Delivery { slow: true, fault: None };
    let own = Trace { completion: between(0, 51), ..trace(&[1900], End::Limit) };
    let peer = Report { delivery: lost.clone(), completion: between(3000, 3000), ..report(1, End::Limit) };
    assert_eq!(last(&plan(), &own, &peer), Ping::measured(Outcome::Late, 3000 * US));
    let burst = judge(&plan(), &trace(&[], End::NoMeeting), Some(&Report { delivery: lost, ..Report::default() }));
    assert_eq!((burst.pings.len(), burst.rest), (0, (Unsent::Blocked, 8)));
}

#[test]
fn a_paced_ping_that_outlasts_its_loop_misses_only_the_slots_that_it_took() {
    let own = Trace { completion: between(3100, 3100), ..trace(&[10, 1000], End::Limit) };
    let burst = judge(&Plan { pace_ns: 1000 * US, ..plan() }, &own, Some(&report(1, End::Limit)));
    assert_eq!((burst.pings[1].overrun, burst.rest), (3, (Unsent::Blocked, 3)));
}

#[test]
fn an_interrupted_ping_keeps_its_bounds() {
    let plan =
        Plan { op: Op::Read as u32, deadline_ns: 3000 * US, timeout_ns: 100_000 * US, jump_ns: 20 * US, ..plan() };
    let judged = |record: Record| {
        let own = Trace { records: vec![record], ..trace(&[0], End::Done) };
        let ping = last(&plan, &own, &Report::default());
        (ping.outcome, ping.timing)
    };
    let away = |last_look_us: u64, jump_us: u64, elapsed_us: u64| Record {
        absent_ns: last_look_us * US,
        jump_ns: jump_us * US,
        elapsed_ns: elapsed_us * US,
        ..Record::default()
    };
    assert_eq!(judged(away(1000, 39_000, 40_000)), (Outcome::Preempted, Timing::AtLeast(between(1000, 40_000))));
    assert_eq!(judged(away(3500, 36_500, 40_000)), (Outcome::Late, Timing::AtLeast(between(3500, 40_000))));
    assert_eq!(judged(away(5, 995, 1000)), (Outcome::Ok, Timing::AtLeast(between(5, 1000))));
    assert_eq!(judged(away(3999, 2000, 4000)), (Outcome::Late, Timing::Measured), "it was back before the reply");
    let before_the_doorbell = Record { post_ns: 3_990_000, ..away(3999, 3990, 4000) };
    assert_eq!(judged(before_the_doorbell), (Outcome::Preempted, Timing::AtLeast(between(10, 4000))));
}

#[test]
fn when_both_ends_were_away_the_first_to_stop_gives_the_lower_bound() {
    let mut own = trace(&[10, 40_000], End::Done);
    own.records[1] = Record { jump_ns: 38_000 * US, jump_at_ns: 2000 * US, posted_ns: 20 * US, ..own.records[1] };
    let peer = Report { jumps: vec![(1, 30_000 * US)], stops: vec![(1, 1020 * US)], ..report(2, End::Done) };
    assert_eq!(last(&plan(), &own, &peer).timing, Timing::AtLeast(between(1000, 40_000)));
    own.records[1].posted_ns = 30_000 * US;
    assert_eq!(last(&plan(), &own, &peer).outcome, Outcome::Preempted, "it had stopped before the post");
}
