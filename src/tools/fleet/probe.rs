//! Has the daemons of a fleet probe each other now.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use super::client::{Answer, Fleet};
use super::missing_ports::{add_missing_ports, missing_route};
use super::plan::plan;
use super::roll_call::NodeAnswer;
use super::survey::Survey;
use crate::daemon::node::on_demand::request::{Request, Results, Step, WantedPeer};
use crate::daemon::node::snapshot::Snapshot;
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::measure::regression::document::Unreachable;
use crate::measure::regression::identity::PairId;
use crate::measure::verdict::Verdict;

/// Each takes a connection and a thread for the whole run.
const HOSTS_AT_ONCE: usize = 512;
/// A port starts this many loads at most, and answers as many. Each takes a core at both ends.
const LOADS_EACH_WAY: usize = 2;

/// For how long daemons probe. They go on from `least` to `most` while a pair is undecided.
#[derive(Clone, Copy, Debug)]
pub struct Length {
    pub least: Duration,
    pub most: Duration,
}

impl Default for Length {
    /// A health check of Slurm has a minute in all.
    fn default() -> Self {
        Self { least: Duration::from_secs(8), most: Duration::from_secs(30) }
    }
}

/// A probe on demand, from its plan to its results.
pub struct Probing {
    /// The nodes that take part. Those under test come first.
    survey: Survey,
    /// The names of the nodes under test.
    pub checked: BTreeSet<String>,
    /// What each daemon is asked in the first step, by its base URL.
    requests: BTreeMap<String, Request>,
}

fn wanted(node: &Snapshot, url: &str) -> WantedPeer {
    WantedPeer { node: node.node.clone(), aliases: node.aliases(url) }
}

/// Asks the peers that `nodes` probe all the time, with the client of `fleet`.
pub fn survey_usual_peers(fleet: &Fleet, nodes: &[Snapshot]) -> Survey {
    let pages = nodes.iter().flat_map(|node| &node.pairs).filter_map(|pair| pair.peer_page.as_ref());
    let (mut urls, mut refused) = (Vec::new(), Vec::new());
    for url in BTreeSet::from_iter(pages.map(|page| page.trim_end_matches('/').to_owned())) {
        match fleet.check_announced(&url) {
            Ok(()) => urls.push(url),
            Err(cause) => refused.push(Unreachable { host: url, cause }),
        }
    }
    let mut survey = Survey::of(&fleet.with_hosts(urls));
    survey.unreachable.extend(refused);
    survey
}

fn paused_gap(node: &Snapshot) -> String {
    format!("{} is paused, and was not probed; `rdmapulse resume` ends that", node.node)
}

/// The steps of a probe on demand, with a load of this many Gb/s or with none.
pub fn steps(load_gbps: Option<f64>) -> Vec<Step> {
    [Step::Pings].into_iter().chain(load_gbps.into_iter().flat_map(|gbps| [Step::Quiet, Step::Loaded(gbps)])).collect()
}

impl Probing {
    /// Plans a probe of the nodes of `survey`: against those that are `known_good`, or else against each other.
    pub fn plan(mut survey: Survey, known_good: Option<Survey>, length: Length) -> Self {
        let checked = BTreeSet::from_iter(survey.nodes.iter().map(|node| node.node.clone()));
        let mut can_run = !checked.is_empty();
        if let Some(mut good) = known_good {
            good.nodes.retain(|node| !checked.contains(&node.node));
            // Each node starts at another place in the list, so that the checks of a whole fleet spread over all of it.
            let start =
                BuildHasherDefault::<DefaultHasher>::default().hash_one(&checked) as usize % good.nodes.len().max(1);
            good.nodes.rotate_left(start);
            let paused = Vec::from_iter(good.nodes.extract_if(.., |node| node.paused_until.is_some()));
            // A known good host that is away says nothing of the checked ones, as long as others stand in for it.
            if good.nodes.len() < 2 {
                survey.unreachable.extend(good.unreachable);
                survey.gaps.extend(paused.iter().map(paused_gap));
            }
            if good.nodes.is_empty() {
                can_run = false;
                survey.gaps.push("no known good node answered; name some whose http.listen this host can reach".into());
            }
            survey.nodes.extend(good.nodes);
            survey.urls = good.urls.into_iter().chain(survey.urls).collect();
        }
        for node in &mut survey.nodes {
            // Only what is probed now takes part in the verdict.
            node.pairs.clear();
            node.loops.clear();
            for port in &mut node.ports {
                port.idle_loopback = None;
            }
            if node.paused_until.is_some() {
                survey.gaps.push(paused_gap(node));
            }
        }
        let mut probing = Self { survey, checked, requests: BTreeMap::new() };
        if can_run {
            probing.choose_pairs(length);
        }
        probing
    }

    fn choose_pairs(&mut self, length: Length) {
        let Survey { nodes, urls, .. } = &mut self.survey;
        let mut used = self.checked.clone();
        for (node, peers) in nodes.iter().zip(plan(self.checked.len(), nodes.len() - self.checked.len())) {
            let peers = Vec::from_iter(peers.iter().map(|&index| wanted(&nodes[index], &urls[&nodes[index].node])));
            if peers.is_empty() {
                continue;
            }
            used.insert(node.node.clone());
            used.extend(peers.iter().map(|peer| peer.node.clone()));
            let (seconds, max_seconds) = (length.least.as_secs_f64(), Some(length.most.as_secs_f64()));
            let request = Request { peers, seconds, max_seconds, step: Step::Pings };
            self.requests.insert(urls[&node.node].clone(), request);
        }
        // Known good nodes that the plan has no use for are no part of the result.
        nodes.retain(|node| used.contains(&node.node));
    }

    /// What each daemon is asked in `step`, by its base URL.
    pub fn requests(&self, step: Step) -> BTreeMap<String, Request> {
        let mut requests = self.requests.clone();
        let mut answered = BTreeMap::<String, usize>::new();
        for request in requests.values_mut().filter(|_| step != Step::Pings) {
            request.step = step;
            // Nodes that are far apart in the list tend to be so in the fabric, so each part of the peers gives one.
            let peers = std::mem::take(&mut request.peers);
            for part in peers.chunks(peers.len().div_ceil(LOADS_EACH_WAY)) {
                let loads_of = |peer: &&WantedPeer| answered.get(&peer.node).copied().unwrap_or(0);
                if let Some(peer) = part.iter().filter(|peer| loads_of(peer) < LOADS_EACH_WAY).min_by_key(loads_of) {
                    *answered.entry(peer.node.clone()).or_default() += 1;
                    request.peers.push(peer.clone());
                }
            }
        }
        requests.retain(|_, request| !request.peers.is_empty());
        requests
    }

    /// Sends the requests of `step` with the client of `fleet`, and waits for every answer.
    pub fn ask(&self, fleet: &Fleet, length: Length, step: Step) -> BTreeMap<String, Answer<Results>> {
        let requests = self.requests(step);
        let asked = fleet.with_hosts(requests.keys().cloned().collect()).with_timeout(|wait| wait + length.most);
        let ask = |host: &str| {
            let text = asked.post_json(host, "/-/probe", &requests[host])?;
            serde_json::from_str(&text).map_err(|_| "its answer cannot be read".to_owned())
        };
        asked.each_up_to(HOSTS_AT_ONCE, ask).into_iter().map(|(host, answer)| (host.to_owned(), answer)).collect()
    }

    /// Takes the answers to `step`, which are by the URLs of the requests. A daemon that has failed is not asked again.
    pub fn add(&mut self, step: Step, mut answers: BTreeMap<String, Answer<Results>>) {
        let Survey { nodes, urls, unreachable, gaps, notes, samples } = &mut self.survey;
        for node in nodes {
            let url = &urls[&node.node];
            match answers.remove(url) {
                Some(Ok(Results { samples: None, .. })) if step != Step::Pings => {
                    gaps.push(format!("{} runs a release that has no test under load; upgrade it", node.node));
                    self.requests.remove(url);
                }
                Some(Ok(results)) => {
                    let lacks_large_reads =
                        |pair: &PairSnapshot| pair.state == PairState::Up && pair.large_read_gbps.is_none();
                    if step == Step::Pings && results.pairs.iter().any(lacks_large_reads) {
                        notes.push(format!("{} could not time large READs on every pair; an end is of an older release, or its [limits] refuse them", node.node));
                    }
                    node.pairs.extend(results.pairs);
                    for (name, loopback) in results.loopbacks {
                        if let Some(port) = node.ports.iter_mut().find(|port| port.name == name) {
                            port.idle_loopback = Some(loopback);
                        }
                    }
                    samples.extend(results.samples.into_iter().flatten());
                    let new = results.left_out.iter().map(|why| format!("{}: {why}", node.node));
                    gaps.extend(Vec::from_iter(new.filter(|gap| !gaps.contains(gap))));
                }
                Some(Err(cause)) => {
                    unreachable.push(Unreachable { host: url.clone(), cause });
                    self.requests.remove(url);
                }
                None => {}
            }
        }
    }

    /// The survey, with the pairs that have been probed.
    pub fn finish(mut self) -> Survey {
        let (checked, known_good) = self.survey.nodes.split_at_mut(self.checked.len());
        for node in checked {
            add_missing_ports(node, known_good);
            self.survey.gaps.extend(missing_route(node, known_good));
        }
        // The pairs among known good nodes are there to show a fault of their own, and need not prove a pass.
        for node in known_good {
            let is_undecided = |pair: &PairSnapshot| pair.status.health.verdict() == Some(Verdict::Undecided);
            node.pairs.retain(|pair| self.checked.contains(&pair.labels.peer) || !is_undecided(pair));
        }
        // A quiet path alone would let two results pass in which no load ran.
        let path_of = |id: &PairId| PairId { probe: String::new(), ..id.clone() };
        let loaded = self.survey.samples.iter().filter(|series| series.carried_gbps.is_some());
        let loaded = BTreeSet::from_iter(loaded.map(|series| path_of(&series.id)));
        self.survey.samples.retain(|series| loaded.contains(&path_of(&series.id)));
        self.survey
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survey(numbers: std::ops::Range<usize>) -> Survey {
        let urls = Vec::from_iter(numbers.map(|number| format!("http://n{number}")));
        Survey::of_answers(
            urls.iter().map(|url| (url.as_str(), Ok(Snapshot { node: url.clone(), ..Snapshot::default() }))),
        )
    }

    #[test]
    fn no_node_starts_or_answers_more_than_two_loads_and_each_has_one_unless_the_good_ones_are_few() {
        for (checked, good) in [(2, 0), (3, 0), (9, 0), (17, 0), (200, 0), (1, 4), (100, 4)] {
            let known_good = (good > 0).then(|| survey(checked..checked + good));
            let probing = Probing::plan(survey(0..checked), known_good, Length::default());
            let mut loads = BTreeMap::<_, [usize; 2]>::new();
            for (url, request) in probing.requests(Step::Loaded(1.0)) {
                loads.entry(url).or_default()[0] += request.peers.len();
                request.peers.into_iter().for_each(|peer| loads.entry(peer.node).or_default()[1] += 1);
            }
            assert!(loads.values().flatten().all(|&count| count <= 2), "{loads:?}");
            assert!(checked == 100 || probing.checked.iter().all(|node| loads.contains_key(node)), "{loads:?}");
        }
    }
}
