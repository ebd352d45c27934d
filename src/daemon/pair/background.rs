//! The background probe on one connected pair. A thread sends its READs, and this records them once a tick.

use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use super::burst::ask_peer;
use super::session::{Session, SessionEnd};
use super::ticks::Ticks;
use crate::base::clock::Moment;
use crate::base::error::Fault;
use crate::base::sync::lock;
use crate::daemon::control::message::Message;
use crate::daemon::port::state::LocalPort;
use crate::engine::background::reads::{BackgroundReads, Results};
use crate::engine::background::threads::BackgroundThreads;
use crate::measure::ping::outcome::{Outcome, Unsent};
use crate::measure::stats::counts::Counts;

/// How often the peer is asked for its news, which also tells it that the pair is still wanted. After a miss it is asked
/// at once.
const NEWS_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct BackgroundProbe {
    reads: BackgroundReads,
    news_due: Instant,
}

impl BackgroundProbe {
    pub(super) fn start(session: &mut Session, threads: &BackgroundThreads) -> Result<Self, Fault> {
        let link = session.link.take()?.into_read_link()?;
        Ok(Self { reads: threads.start(link), news_due: Instant::now() })
    }

    /// Waits for the next tick, and records the READs up to then. An error says why the session is over, and is `None` if
    /// the local port changed.
    pub(super) async fn record_once(
        &mut self,
        session: &mut Session,
        ticks: &mut Ticks,
        port: &mut LocalPort,
    ) -> Result<(), Option<SessionEnd>> {
        let mut outcome = tokio::select! {
            biased;
            _ = port.state.changed() => Err(None),
            ended = session.close_reason() => Err(Some(ended)),
            () = sleep_until(ticks.timetable.next().instant.into()) => Ok(()),
        };
        let mut results = self.reads.take();
        // The thread has counted every moment itself, so no tick is counted here.
        ticks.timetable.skip_to(results.taken);
        if let (Ok(()), Some(fault)) = (&outcome, results.fault.clone()) {
            outcome = Err(Some(session.recent_close_reason().await.unwrap_or(fault.into())));
        }
        if matches!(&outcome, Err(Some(ended)) if ended.is_excused()) {
            excuse_failure(&mut results);
        }
        let own = *lock(&port.conditions);
        lock(&ticks.series).set_conditions(own, session.peer_conditions, Moment::now());
        lock(&ticks.series).record(ticks.path, &results.burst, &[], |ping| results.time_of(ping), Moment::now());
        session.was_bad = Counts::of(&results.burst).misses() > 0;
        outcome?;
        self.exchange_news(session).await?;
        lock(&ticks.series).set_peer_loopback(session.peer_loopback);
        Ok(())
    }

    async fn exchange_news(&mut self, session: &mut Session) -> Result<(), SessionEnd> {
        if Instant::now() < self.news_due && !session.was_bad {
            return Ok(());
        }
        self.news_due = Instant::now() + NEWS_INTERVAL;
        let no_pings = session.next_plan(0);
        ask_peer(session, &no_pings, Moment::now()).await?;

        Ok(session.channel.send(&Message::Idle).await?)
    }
}

/// A peer that left on purpose took its queue pair with it, so the fabric lost nothing.
fn excuse_failure(Results { burst, fault, .. }: &mut Results) {
    if fault.is_some() {
        let failed = burst.pings.pop_if(|ping| ping.outcome == Outcome::Error);
        burst.rest = (Unsent::Paused, burst.rest.1 + failed.map_or(0, |ping| 1 + ping.overrun));
    }
}
