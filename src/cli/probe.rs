//! `rdmapulse probe`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Deserialize;

use super::fleet::{Answer, Fleet, FleetOptions};
use super::survey::{ReportOptions, survey};
use crate::base::address::PeerAddress;
use crate::base::error::Invalid;
use crate::base::units::parse_duration;
use crate::daemon::on_demand::{LENGTHS, Request, WantedPeer};
use crate::measure::fleet::plan::plan;
use crate::measure::fleet::view::{NodeView, PairView};
use crate::measure::regression::document::Unreachable;
use crate::tools::status::report::{Report, Survey};

/// Each takes a connection and a thread for the whole run.
const HOSTS_AT_ONCE: usize = 512;
const PROGRESS_STEP: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Options {
    /// Hosts or URLs, with ranges such as gpu-[001-128] or "$SLURM_JOB_NODELIST".
    #[arg(required = true)]
    hosts: Vec<String>,
    /// Probe each of HOSTS against these known good ones, and not against each other.
    #[arg(long, value_name = "HOSTS", num_args = 1..)]
    against: Vec<String>,
    /// Take the usual peers of HOSTS for the known good ones.
    #[arg(long, conflicts_with = "against")]
    against_peers: bool,
    /// Exit 1 only if the suspect is one of HOSTS or a NIC of one. Any other suspect gives 3.
    #[arg(long)]
    own_faults: bool,
    /// How long to probe, from 5s to 45s.
    #[arg(long, value_name = "D", default_value = "8s", value_parser = parse_length)]
    duration: Duration,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    access: FleetOptions,
}

fn parse_length(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|it| LENGTHS.contains(it))
        .ok_or_else(|| format!("give {:?} to {:?}", LENGTHS.start(), LENGTHS.end()))
}

#[derive(Deserialize)]
struct Results {
    pairs: Vec<PairView>,
    left_out: Vec<String>,
}

/// A node, with the names that a list of peers may have for it.
fn wanted(node: &NodeView) -> WantedPeer {
    let host = node.url.parse::<ureq::http::Uri>().ok().and_then(|uri| Some(uri.host()?.to_owned()));
    let as_reached = host.and_then(|host| format!("{host}:{}", node.control_port).parse::<PeerAddress>().ok());
    let aliases = [node.member.clone()].into_iter().chain(as_reached.map(|it| it.to_string()));
    WantedPeer { node: node.node.clone(), aliases: aliases.collect() }
}

/// Draws a bar on stderr, if that is a terminal, while `work` runs for about `length`.
fn with_progress<T>(message: String, length: Duration, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {elapsed}").expect("a valid template");
    let bar = ProgressBar::new(length.div_duration_f64(PROGRESS_STEP) as u64).with_style(style).with_message(message);
    let (bar, is_done) = (bar.with_finish(ProgressFinish::AndClear), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                std::thread::sleep(PROGRESS_STEP);
                bar.inc(1);
            }
        });
        let result = work();
        is_done.store(true, Relaxed);
        result
    })
}

/// Replaces the standing pairs of `survey` with those of a probe. Its first `checked` nodes are under test.
fn run(fleet: &Fleet, survey: &mut Survey, checked: usize, length: Duration) {
    let peers = plan(checked, survey.nodes.len() - checked);
    let request = |peers: &[usize]| Request {
        peers: peers.iter().map(|&it| wanted(&survey.nodes[it])).collect(),
        seconds: length.as_secs_f64(),
    };
    let asked = survey.nodes.iter().zip(&peers).filter(|(_, peers)| !peers.is_empty());
    let requests: BTreeMap<_, _> = asked.map(|(node, peers)| (node.url.clone(), request(peers))).collect();
    let fleet = fleet.with_hosts(requests.keys().cloned().collect());
    let ask = |host: &str| -> Answer<Results> {
        serde_json::from_str(&fleet.post_json(host, "/-/probe", &requests[host])?)
            .map_err(|_| "its answer cannot be read".into())
    };
    let (message, rounds) = (format!("probing among {} nodes", requests.len()), requests.len().div_ceil(HOSTS_AT_ONCE));
    let answers = with_progress(message, length * rounds as u32, || fleet.each_up_to(HOSTS_AT_ONCE, ask));
    let mut answers = BTreeMap::from_iter(answers);

    for node in &mut survey.nodes {
        node.pairs.clear();
        match answers.remove(&*node.url) {
            Some(Ok(Results { pairs, left_out })) => {
                node.pairs = pairs;
                survey.gaps.extend(left_out.iter().map(|why| format!("{}: {why}", node.node)));
            }
            Some(Err(cause)) => survey.unreachable.push(Unreachable { host: node.url.clone(), cause }),
            None => {}
        }
    }
    // Known good nodes that the plan had no use for are no part of the result.
    let mut is_used =
        (0..).map(|index| index < checked || !peers[index].is_empty() || peers.iter().flatten().any(|&it| it == index));
    survey.nodes.retain(|_| is_used.next() == Some(true));
}

impl Options {
    /// The known good nodes, if any were asked for.
    fn references(&self, fleet: &Fleet, checked: &[NodeView]) -> Result<Option<Survey>, Invalid> {
        if !self.against_peers {
            return Ok((!self.against.is_empty())
                .then(|| self.access.fleet(&self.against))
                .transpose()?
                .as_ref()
                .map(survey));
        }
        let pages = checked
            .iter()
            .flat_map(|it| &it.pairs)
            .filter_map(|it| Some(it.peer_page.as_ref()?.trim_end_matches('/').to_owned()));
        Ok(Some(survey(&fleet.with_hosts(BTreeSet::from_iter(pages).into_iter().collect()))))
    }
}

pub(super) fn probe(options: Options) -> anyhow::Result<ExitCode> {
    options.report.check(&options.access)?;
    let fleet = options.access.fleet(&options.hosts)?;
    if fleet.hosts().len() < 2 && options.against.is_empty() && !options.against_peers {
        return Err(Invalid(
            "one host has no pair; give two or more, or add --against HOSTS or --against-peers".into(),
        )
        .into());
    }
    let mut all = survey(&fleet);
    let checked: BTreeSet<_> = all.nodes.iter().map(|it| it.node.clone()).collect();
    let mut can_run = !checked.is_empty();
    if let Some(mut good) = options.references(&fleet, &all.nodes)? {
        good.nodes.retain(|it| !checked.contains(&it.node) && it.paused_until.is_none());
        // A known good host that is away says nothing of the checked ones, as long as others stand in for it.
        if good.nodes.len() < 2 {
            all.unreachable.extend(good.unreachable);
        }
        can_run &= !good.nodes.is_empty();
        all.gaps.extend(
            good.nodes
                .is_empty()
                .then(|| "no known good node answered; name some whose http.listen this host can reach".into()),
        );
        all.nodes.extend(good.nodes);
    }
    let paused = all.nodes.iter().filter(|it| it.paused_until.is_some());
    all.gaps
        .extend(paused.map(|it| format!("{} is paused, and was not probed; `rdmapulse resume` ends that", it.node)));
    if can_run {
        let patient = options.access.with_timeout(|wait| wait + options.duration).fleet(&options.hosts)?;
        run(&patient, &mut all, checked.len(), options.duration);
    } else {
        all.nodes.iter_mut().for_each(|node| node.pairs.clear());
    }
    let mut report = Report::new(&all, SystemTime::now());
    if options.own_faults {
        report.judge_only(&checked);
    }
    options.report.show(&report, &all.nodes)
}
