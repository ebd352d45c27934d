//! The peers file and DNS as they last answered, and whom this node probes of all their members.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tracing::{info, warn};
use ts_rs::TS;

use super::assignment;
use super::dns::DnsMembers;
use super::local_node::LocalNode;
use super::member::{Member, distinct};
use super::peers_file::{self, Listing, MAX_FILE_BYTES};
use crate::base::files::read_text;
use crate::base::host_ranges::MAX_HOSTS;
use crate::config::Config;

/// The warning for a node with [`Membership::is_not_listed`].
pub const NOT_LISTED: &str = "no entry of the peers is this node, so the others may not be probed evenly; \
                            if it is listed under another name, set node to that name";

/// Peers leave only once the file has been without them, and unchanged, for this long.
const FILE_SETTLES_IN: Duration = Duration::from_secs(2);

const LOGGED_NOTES: usize = 5;

/// This node's place in the fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// What the other members call this node.
    pub name: String,
    /// Empty if this node has no zone.
    pub zone: String,
    /// How many nodes there are, with this one.
    pub members: usize,
    /// The members that this node probes.
    pub chosen: Vec<Member>,
    /// Whether there are more members than the fanout, and this node is not among them.
    pub is_not_listed: bool,
    /// What was made of each entry that could be read in another way.
    pub notes: Vec<String>,
}

/// A source of peers that is in use.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct PeerSource {
    /// `file` or `dns`.
    pub source: String,
    /// What is wrong with the source. Its last good answer is used meanwhile.
    pub problem: Option<String>,
}

/// The last good answer of each source.
#[derive(Default)]
pub(crate) struct Sources {
    in_file: Vec<Member>,
    /// What the file has held since then, if that lacks some of `in_file`. It may be in the middle of being written.
    shrunken: Option<(Instant, Vec<Member>)>,
    pub(crate) file_problem: Option<String>,
    pub(crate) dns_members: DnsMembers,
    pub(crate) dns_problem: Option<String>,
    /// The notes on the file and on DNS that have been logged.
    logged_notes: Vec<String>,
}

/// What the peers file holds now. It blocks.
pub fn read_file(path: &Path) -> Listing {
    let mut listing = match read_text(path, MAX_FILE_BYTES) {
        Ok(text) => peers_file::parse(&text),
        Err(error) => Listing { problem: Some(error.to_string()), ..Listing::default() },
    };
    for text in listing.problem.iter_mut().chain(&mut listing.notes) {
        *text = format!("peers.file {}: {text}", path.display());
    }
    listing
}

/// A note for each entry whose zone gives way to that of `peers.zones` or of an earlier entry.
fn zone_conflicts(entries: &[Member], config: &Config) -> Vec<String> {
    let mut first_zones = BTreeMap::new();
    let conflicts =
        entries.iter().filter(|member| !member.zone.is_empty()).filter_map(|Member { name, zone, .. }| {
            let kept = config.peers.zone_of(name).unwrap_or(first_zones.entry(name).or_insert(zone));
            (kept != zone).then(|| format!("{name} is listed in zones {kept} and {zone}, and is taken to be in {kept}"))
        });
    conflicts.collect()
}

/// Logs the first few of `notes`, unless they are those that were logged `before`.
pub(crate) fn log_notes(before: &[String], notes: &[String]) {
    if notes != before {
        notes.iter().take(LOGGED_NOTES).for_each(|note| warn!("{note}"));
        if notes.len() > LOGGED_NOTES {
            warn!("`rdmapulse check` lists all {} notes on the peers", notes.len());
        }
    }
}

/// The membership of a node that listens on `listen`, given the members `found` in its file and DNS. It may block.
pub fn membership(config: &Config, listen: SocketAddr, found: Vec<Member>) -> Membership {
    let listed = config.peers.listed.iter().map(|address| Member::listed(address.clone(), String::new()));
    let zoned = |mut member: Member| {
        member.zone = config.peers.zone_of(&member.name).cloned().unwrap_or(member.zone);
        member
    };
    let own = LocalNode { node: &config.node, listen };
    let mut entries: Vec<_> = listed.chain(found).collect();
    let mut notes: Vec<_> = entries.iter_mut().filter_map(|member| member.drop_process_count(listen.port())).collect();
    notes.extend(zone_conflicts(&entries, config));
    let (selves, others): (Vec<_>, Vec<_>) =
        distinct(entries.into_iter()).into_iter().map(zoned).partition(|member| own.is(member));
    if selves.len() > 1 {
        let names: Vec<_> = selves.iter().map(|member| member.name.as_str()).collect();
        notes.push(format!("{} are all read as this node, so none of them is probed", names.join(", ")));
    }
    notes.extend(others.iter().filter(|member| own.shares_name_with(member)).map(|Member { name, .. }| {
        format!("{name} has this node's name but not its address, so it is probed as another node")
    }));
    // A node that is not listed still probes its share, from the place that its name would have.
    let unlisted =
        || zoned(Member { name: config.node.to_lowercase(), ..Member::listed(listen.into(), config.zone.clone()) });
    let is_not_listed = selves.is_empty() && others.len() > config.fanout();
    let this = selves.into_iter().next().unwrap_or_else(unlisted);
    let zones = [Some(&config.zone), config.peers.zone_of(&config.node), Some(&this.zone)];
    let zone = zones.into_iter().flatten().find(|zone| !zone.is_empty()).cloned().unwrap_or_default();
    Membership {
        name: this.name.clone(),
        zone,
        is_not_listed,
        notes,
        members: others.len() + 1,
        chosen: assignment::choose(this, others, config.fanout()),
    }
}

pub(crate) fn log_problem(last: &mut Option<String>, problem: Option<String>, source: &str) {
    match &problem {
        _ if problem == *last => {}
        Some(why) => warn!("{why}; the peers that it last gave stay"),
        None => info!("{source} is good again"),
    }
    *last = problem;
}

impl Sources {
    /// Takes what the file holds, or `None` if there is no file. No peer leaves while it has a problem.
    pub(crate) fn take_file(&mut self, listing: Option<Listing>) {
        let is_in_use = listing.is_some();
        let Listing { mut members, problem, mut notes } = listing.unwrap_or_default();
        notes.extend(self.dns_members.shared_names());
        log_notes(&self.logged_notes, &notes);
        self.logged_notes = notes;
        if problem.is_some() {
            members = distinct(members.into_iter().chain(std::mem::take(&mut self.in_file)).take(2 * MAX_HOSTS));
        }
        let names: BTreeSet<_> = members.iter().map(|member| &member.name).collect();
        let has_shrunk = is_in_use && self.in_file.iter().any(|member| !names.contains(&member.name));
        let since = self.shrunken.take().filter(|(_, before)| *before == members).map_or_else(Instant::now, |it| it.0);
        if has_shrunk && since.elapsed() < FILE_SETTLES_IN {
            self.shrunken = Some((since, members));
        } else {
            self.in_file = members;
        }
        log_problem(&mut self.file_problem, problem, "peers.file");
    }

    /// How soon the file must be read again, if a change of it is waiting to be confirmed.
    pub(crate) fn reread_after(&self) -> Option<Duration> {
        self.shrunken.as_ref().map(|_| FILE_SETTLES_IN)
    }

    /// Forgets the members from DNS, for when `peers.dns` has changed.
    pub(crate) fn forget_dns(&mut self) {
        (self.dns_members, self.dns_problem) = Default::default();
    }

    pub(crate) fn members(&self) -> Vec<Member> {
        [self.in_file.clone(), self.dns_members.members(Instant::now())].concat()
    }

    pub(crate) fn status(&self, config: &Config) -> Vec<PeerSource> {
        let file = config
            .peers
            .file
            .as_ref()
            .map(|_| PeerSource { source: "file".into(), problem: self.file_problem.clone() });
        let dns =
            config.peers.dns.as_ref().map(|_| PeerSource { source: "dns".into(), problem: self.dns_problem.clone() });
        file.into_iter().chain(dns).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The peers that `node01` probes when it listens on `port`, and the notes on them.
    fn read(file: &str, port: u16) -> (Vec<String>, String) {
        let config = Config { node: "node01".into(), ..Config::default() };
        let found = membership(&config, ([127, 0, 0, 1], port).into(), peers_file::parse(file).members);
        (found.chosen.into_iter().map(|member| member.name).collect(), found.notes.join("\n"))
    }

    #[test]
    fn an_mpi_process_count_is_no_port_unless_this_node_listens_on_it() {
        let (peers, notes) = read("node01:8\nnode02:8\nnode03:18586", 18585);
        assert_eq!(peers, ["node02", "node03:18586"]);
        assert!(notes.contains("node02:8 is read as node02 with 8 MPI processes"), "{notes}");
        assert_eq!(read("node01:443\nnode02:443", 443), (vec!["node02:443".into()], String::new()));
    }

    #[test]
    fn no_entry_is_dropped_or_changed_in_silence() {
        for (file, note) in [
            ("node01:18586", "node01:18586 has this node's name"),
            ("node01.east\nnode01.west", "node01.east, node01.west are all read as this node"),
            ("node02 rack1\nnode02 rack2", "listed in zones rack1 and rack2, and is taken to be in rack1"),
        ] {
            assert!(read(file, 18585).1.contains(note), "{file}");
        }
    }
}
