//! One burst of a probe, from top to bottom: wait for its tick, book it with the peer, run it on the engine, judge
//! it, and record it. A benchmark has no ticks and no series, and takes only the three steps in the middle.

use std::time::Duration;

use tokio::time::sleep_until;

use super::session::{Session, SessionEnd};
use super::ticks::Ticks;
use crate::base::clock::{Moment, nanos};
use crate::base::sync::lock;
use crate::daemon::control::channel::PEER_TIMEOUT;
use crate::daemon::control::message::{CloseReason, EnvironmentUpdate, Message};
use crate::daemon::port::state::LocalPort;
use crate::engine::port_engine::Reservation;
use crate::measure::ping::bounds::Bounds;
use crate::measure::ping::judge::judge;
use crate::measure::ping::outcome::{Burst, Unsent};
use crate::measure::ping::plan::Plan;
use crate::measure::ping::stages::split;
use crate::measure::ping::trace::{Delivery, End, Report, Trace};
use crate::measure::stats::counts::Counts;

/// How far ahead a burst is scheduled, so that the server hears of it in time.
const LEAD_TIME: Duration = Duration::from_millis(2);

/// A burst, whether it ran or not.
pub struct BurstResult {
    /// What became of each of its pings.
    pub burst: Burst,
    /// What this end saw.
    pub trace: Trace,
    /// Why the session is over, if it is.
    pub ended: Option<SessionEnd>,
}

/// Runs the next burst of a probe. An error says why the session is over, and is `None` if the local port changed.
pub(super) async fn probe_once(
    session: &mut Session,
    ticks: &mut Ticks,
    port: &mut LocalPort,
) -> Result<(), Option<SessionEnd>> {
    let tick = ticks.timetable.next();
    tokio::select! {
        biased;
        _ = port.state.changed() => return Err(None),
        ended = session.close_reason() => return Err(Some(ended)),
        () = sleep_until(ticks.timetable.booking().instant.into()) => ticks.timetable.advance(Moment::now()),
    }
    let result = run(session, Moment::now().at(tick.instant), session.settings.spec.burst).await;
    // A burst that did not run may not have asked the peer.
    if !result.burst.pings.is_empty() {
        let own = *lock(&port.conditions);
        lock(&ticks.series).set_conditions(own, session.peer_conditions, Moment::now());
    }
    record(session, ticks, &result);
    session.was_bad = Counts::of(&result.burst).misses() > 0;
    result.ended.map_or(Ok(()), |ended| Err(Some(ended)))
}

/// The start time for a burst that is scheduled now.
pub fn next_burst_start() -> Moment {
    Moment::now().shifted(nanos(LEAD_TIME) as i64)
}

/// Books, runs and judges a burst of `count` pings at `start`.
pub async fn run(session: &mut Session, start: Moment, count: u32) -> BurstResult {
    let plan = session.next_plan(count);
    let ran = async {
        let reservation = match book(session, &plan, start).await? {
            Ok(reservation) => reservation,
            Err(reason) => return Ok(unsent(&plan, reason, None)),
        };
        let trace = session.link.run(plan.first_seq, plan.count, reservation).await?;
        let mut report = receive_report(session).await;
        // A peer that has just left took its queue pair with it, and the path is not to blame for that.
        if trace.delivery.fault.is_some() && !report.as_ref().is_err_and(SessionEnd::is_excused) {
            report = session
                .recent_close_reason()
                .await
                .filter(|it| it.is_excused() || !plan.op().is_ping_pong())
                .map_or(report, Err);
        }
        Ok(judge_both_ends(&plan, trace, report))
    };
    let mut result = ran.await.unwrap_or_else(|ended: SessionEnd| unsent(&plan, ended.unsent_reason(), Some(ended)));
    if result.burst.rest.0 == Unsent::LaunchLimit && !session.has_launches() {
        // The limit of a thread allows for every ping to time out, so one that reaches it was not running.
        result.burst.rest.0 = Unsent::Preempted;
    }
    result.trace.start_seconds = start.wall_ns as f64 / 1e9;
    session.estimator.complete(&mut result.burst.pings);
    if result.ended.is_none() {
        result.ended = session.prove_if_due().await.err();
    }
    result
}

fn unsent(plan: &Plan, reason: Unsent, ended: Option<SessionEnd>) -> BurstResult {
    BurstResult { burst: Burst::unsent(reason, plan.count), trace: Trace::default(), ended }
}

/// Reserves time at this end and then at the peer. The inner error says why either end has none.
async fn book(session: &mut Session, plan: &Plan, start: Moment) -> Result<Result<Reservation, Unsent>, SessionEnd> {
    let reservation = match session.port_engine.book(&session.settings.spec, start.instant) {
        Ok(reservation) => reservation,
        Err(reason) => return Ok(session.channel.send(&Message::Idle).await.map(|()| Err(reason))?),
    };
    let declined = ask_peer(session, plan, start.at(reservation.start())).await?;
    Ok(declined.map_or(Ok(reservation), Err))
}

/// Tells the peer of a burst, and takes its news. Returns why the peer declines the burst, if it does.
pub(super) async fn ask_peer(session: &mut Session, plan: &Plan, start: Moment) -> Result<Option<Unsent>, SessionEnd> {
    let sent_ns = Moment::now().wall_ns;
    let start_ns = start.wall_ns.saturating_add(session.clock_offset.offset_ns());
    let (first_seq, count, retrace) = (plan.first_seq, plan.count, session.was_bad);
    session.channel.send(&Message::Prepare { first_seq, count, start_ns, retrace }).await?;
    match session.channel.receive(PEER_TIMEOUT).await? {
        Message::Booked { wall_ns, declined, news, hops, conditions, loopback } => {
            session.peer_loopback = loopback.unwrap_or_default();
            session.peer_conditions = conditions.unwrap_or_default();
            session.new_hops_back = hops;
            session.clock_offset.observe(sent_ns, wall_ns, Moment::now().wall_ns);
            if let Some(EnvironmentUpdate { environment, ordering }) = news.map(|news| *news) {
                (session.peer.environment, session.peer.ordering, session.environment_changed) =
                    (environment, ordering, true);
            }
            Ok(declined)
        }
        other => Err(other.into()),
    }
}

/// What the responder saw. If its NIC answered alone it has seen nothing.
async fn receive_report(session: &mut Session) -> Result<Report, SessionEnd> {
    let spec = session.settings.spec;
    if !spec.op.is_ping_pong() {
        return Ok(session.channel.send(&Message::Idle).await.map(|()| Report::default())?);
    }
    let within = PEER_TIMEOUT + spec.paced_length() + 3 * spec.timeout + session.settings.drain_bound();
    match session.channel.receive(within).await? {
        Message::Report(report) => Ok(report),
        other => Err(other.into()),
    }
}

fn judge_both_ends(plan: &Plan, mut trace: Trace, report: Result<Report, SessionEnd>) -> BurstResult {
    if let Ok(report) = &report {
        trace.turnarounds.clone_from(&report.turnarounds);
        trace.reply_completion = report.completion;
    }
    let burst = match &report {
        // The peer left in good order and took its queue pair with it, so the fabric lost nothing.
        Err(ended) if ended.is_excused() => {
            (trace.delivery, trace.summary.unacknowledged) = (Delivery::default(), 0);
            trace.completion = Bounds::default();
            let gone = Report { end: End::Done, leaving_ns: u64::MAX, ..Report::default() };
            let burst = judge(plan, &trace, Some(&gone));
            Burst { rest: (Unsent::Paused, burst.rest.1), ..burst }
        }
        report => judge(plan, &trace, report.as_ref().ok()),
    };
    let own = trace.delivery.fault.clone().map(SessionEnd::Fault);
    let ended = match report {
        // Requests to a peer that has died fail, and the path is not to blame for that.
        Err(ended) => Some(ended),
        Ok(report) => own.or(report.delivery.fault.map(CloseReason::Failed).map(SessionEnd::Peer)),
    };
    BurstResult { burst, ended, trace }
}

/// Adds the burst to the pair's series, with the ticks that passed while it ran.
fn record(session: &Session, ticks: &mut Ticks, BurstResult { burst, trace, ended }: &BurstResult) {
    let (spec, now) = (session.settings.spec, Moment::now());
    let stages = split(&session.link.plan, burst, trace);
    let between_launches = if burst.pings.is_empty() { burst.rest.0 } else { Unsent::Rearm };
    let mut series = lock(&ticks.series);
    series.record(ticks.path, burst, &stages, |ping| trace.time_of(ping), now);
    series.record_waits(trace);
    series.unsent(ticks.path, between_launches, (spec.scheduled() - spec.burst).into(), now);
    drop(series);

    // A continuous probe would rather start late than lose a whole interval.
    let grace = if spec.continuous { spec.interval / 2 } else { Duration::ZERO };
    let overran = || burst.reason_for_overrunning(spec.interval, spec.pace.is_some());
    ticks.skip_to(now.shifted(-(nanos(grace) as i64)), ended.as_ref().map_or_else(overran, SessionEnd::unsent_reason));
}
