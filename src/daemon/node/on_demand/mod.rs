//! Probes some members for a few seconds, because an operator has asked. The pairs end with the request. They share
//! the launches of the standing pairs, and so their budget.

mod loads;
mod probes;
pub mod request;
mod run;

use std::collections::BTreeMap;
use std::time::Duration;

use self::loads::PairLoad;
use self::request::{LENGTHS, LOADED, QUIET, Request, Results, Step, WantedPeer};
use self::run::{Loopbacks, Run};
use super::Node;
use crate::base::error::{Fault, Invalid, Refusal};
use crate::base::sync::lock;
use crate::base::text::printable;
use crate::config::Config;
use crate::daemon::members::member::Member;
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::load::RATES;
use crate::daemon::pair::load_result::LoadResult;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::measure::ping::spec::BACKGROUND;
use crate::measure::verdict::Verdict;

pub(super) const MAX_AT_ONCE: usize = 32;
/// A step of a test under load shares nothing, and counts as this many requests.
const WEIGHT_OF_A_LOAD_TEST: u32 = 8;
const MAX_PEERS: usize = 16;

/// Why a pair could not be tried, for a reason that says nothing of the fabric.
fn refusal(pair: &PairSnapshot) -> Option<&Fault> {
    let is_over_limits = |fault: &&Fault| fault.refusal == Some(Refusal::OverLimits) && pair.method.is_none();
    pair.last_error.as_ref().filter(is_over_limits)
}

fn fails(pair: &PairSnapshot) -> bool {
    pair.status.health.verdict() == Some(Verdict::Fail) && refusal(pair).is_none()
}

fn length_of(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|length| LENGTHS.contains(length))
}

/// Gives each pair the speed of its large READs. Those become a pair of the result only if they alone fail.
fn with_large_reads(mut pairs: Vec<PairSnapshot>, large_reads: Vec<PairSnapshot>) -> Vec<PairSnapshot> {
    for large in large_reads {
        let Some(pair) = pairs.iter_mut().find(|pair| pair.has_ends_of(&large)) else { continue };
        let gbps = 8.0 * f64::from(probes::LARGE_BYTES) / large.figures.rtt_seconds.min / 1e9;
        pair.large_read_gbps = Some(gbps).filter(|gbps| gbps.is_normal());
        if fails(&large) && !fails(pair) {
            pairs.push(large);
        }
    }
    pairs
}

impl Results {
    /// Leaves out the pairs for which `cause` gives a reason, with their samples.
    fn leave_out(&mut self, cause: impl Fn(&PairSnapshot) -> Option<String>) {
        for pair in std::mem::take(&mut self.pairs) {
            let Some(cause) = cause(&pair) else {
                self.pairs.push(pair);
                continue;
            };
            self.left_out.push(cause);
            self.samples.iter_mut().for_each(|samples| samples.retain(|series| !pair.is_of(&series.id)));
        }
    }

    /// Gives each pair its load. A pair whose load did not run throughout was not measured under load.
    fn add_loads(&mut self, loads: &[PairLoad<LoadResult>]) {
        let load_of = |pair: &PairSnapshot| {
            loads.iter().find(|load| pair.is_from(&load.port) && load.peer == pair.labels.peer).map(|found| &found.load)
        };
        for pair in &mut self.pairs {
            pair.load = load_of(pair).and_then(|load| load.clone().ok());
            let mut samples = self.samples.iter_mut().flatten();
            if let Some((load, series)) = pair.load.as_ref().zip(samples.find(|series| pair.is_of(&series.id))) {
                series.method.insert("load".into(), format!("{} Gb/s", load.asked_gbps));
                series.carried_gbps = Some(load.carried_gbps);
            }
        }
        self.leave_out(|pair| {
            let cause = match load_of(pair).filter(|_| !fails(pair) && pair.state != PairState::Unsupported)? {
                Ok(load) => load.error.clone()?,
                Err(fault) => fault.message.clone(),
            };
            Some(format!("{}:{} has no load to {}: {cause}", pair.labels.device, pair.labels.port, pair.labels.peer))
        });
    }
}

impl Node {
    /// The member that `wanted` means. No address is ever taken from a request.
    fn member_for(&self, config: &Config, wanted: &WantedPeer) -> Option<Member> {
        let names: Vec<_> = wanted.aliases.iter().chain([&wanted.node]).map(|name| name.to_lowercase()).collect();
        let listed = || config.peers.listed.iter().map(|address| Member::listed(address.clone(), String::new()));
        let discovered = lock(&self.discovered);
        let find = |name: &String| {
            let is_like = |it: &Member| it.name == *name || it.address.host == *name;
            let mut like =
                discovered.iter().flatten().filter(|it| is_like(it)).cloned().chain(listed().filter(is_like));
            like.find_map(|mut member| {
                member.drop_process_count(self.address.port());
                (member.name == *name).then_some(member)
            })
        };
        let member = names.iter().find_map(find)?;
        let zone = config.peers.zone_of(&member.name).cloned().unwrap_or(member.zone);
        Some(Member { node: Some(printable(&wanted.node)), zone, ..member })
    }

    async fn send_pings(&self, members: &[Member], length: Duration, longest: Duration) -> anyhow::Result<Results> {
        let probe = probes::pings(&self.config(), length);
        let run = Run::join(self, members, &probe, &probe.name)?;
        let large = Run::join(self, members, &probes::large_reads(), &probe.name)?;
        let loopbacks = Loopbacks::start(self, &probes::loopback());
        run.wait(self, length, longest).await?;
        Ok(Results {
            pairs: with_large_reads(run.pairs(), large.pairs()),
            loopbacks: loopbacks.idle(),
            ..Results::default()
        })
    }

    /// Sends small READs, beside `load_gbps` on each pair if that is given. All take the routes of the usual pings.
    async fn send_reads(
        &self,
        members: &[Member],
        length: Duration,
        load_gbps: Option<f64>,
    ) -> anyhow::Result<Results> {
        let config = self.config();
        let routed_as = probes::pings(&config, length).name;
        let running_loads = match load_gbps {
            Some(gbps) => loads::start(self, members, &routed_as, gbps).await,
            None => Vec::new(),
        };
        let probe = probes::small_reads(if load_gbps.is_some() { LOADED } else { QUIET }, &config);
        let run = Run::start(self, members, &probe, &routed_as)?;
        run.wait(self, length, length).await?;
        let (pairs, mut samples) = (run.pairs(), run.samples());
        drop(run);
        // The load is known here, so `compare` is to judge their times too.
        for series in &mut samples {
            series.method.remove(BACKGROUND);
        }
        let mut results = Results { pairs, samples: Some(samples), ..Results::default() };
        results.add_loads(&loads::stop(running_loads).await);
        results.leave_out(|pair| {
            let fault = pair.last_error.as_ref().filter(|_| pair.state == PairState::Unsupported)?;
            fault.refusal.is_none().then(|| fault.to_string())
        });
        Ok(results)
    }

    /// Probes the members of `request` from every port. Dropping the future ends the pairs and their loads.
    pub async fn probe_on_demand(&self, request: Request) -> anyhow::Result<Results> {
        let longest = length_of(request.max_seconds.unwrap_or(request.seconds));
        let (Some(length), Some(longest), ..=MAX_PEERS) = (length_of(request.seconds), longest, request.peers.len())
        else {
            return Err(Invalid(format!("give at most {MAX_PEERS} peers, and a length within {LENGTHS:?}")).into());
        };
        if matches!(request.step, Step::Loaded(gbps) if !RATES.contains(&gbps)) {
            return Err(Invalid(format!("give a load within {RATES:?} Gb/s")).into());
        }
        let busy = || anyhow::anyhow!("too many probes on demand are running here; try again when they have ended");
        let weight = if request.step == Step::Pings { 1 } else { WEIGHT_OF_A_LOAD_TEST };
        let _permit = self.on_demand.try_acquire_many(weight).map_err(|_| busy())?;
        let config = self.config();
        let (mut members, mut strangers) = (BTreeMap::new(), Vec::new());
        for wanted in &request.peers {
            match self.member_for(&config, wanted) {
                Some(member) => drop(members.insert(member.name.clone(), member)),
                None => strangers
                    .push(format!("{} is not among its peers; list it under [peers] there", printable(&wanted.node))),
            }
        }

        let members = Vec::from_iter(members.into_values());
        let mut results = match request.step {
            Step::Pings => self.send_pings(&members, length, longest).await?,
            Step::Quiet => self.send_reads(&members, length, None).await?,
            Step::Loaded(gbps) => self.send_reads(&members, length, Some(gbps)).await?,
        };
        results.left_out.extend(strangers);
        results.leave_out(|pair| Some(format!("{} declined: {}", pair.labels.peer, refusal(pair)?)));
        Ok(results)
    }
}
