//! The members behind a DNS name. DNS gives only addresses, so each is asked for its name: a pod that
//! comes back at another address then keeps its place in the mesh. This file does no I/O and reads no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::member::{Member, distinct};

/// Known addresses that are asked again in each round, in case they have changed hands.
const RECHECKED_PER_ROUND: usize = 4;

/// What a node says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName {
    pub node: String,
    /// Empty if the node has no zone.
    pub zone: String,
}

struct Entry {
    /// An address that has not answered is left out until this time, since it is most likely a pod that is starting.
    new_until: Instant,
    /// When the address is forgotten. This is set once DNS no longer lists it.
    kept_until: Option<Instant>,
    who: Option<NodeName>,
    asked: Option<Instant>,
    answers: bool,
}

/// Every address of the last good answer, and those that left a moment ago.
#[derive(Default)]
pub struct DnsMembers(BTreeMap<SocketAddr, Entry>);

impl DnsMembers {
    /// Takes the addresses of a successful lookup.
    pub fn set_addresses(&mut self, addresses: &BTreeSet<SocketAddr>, linger: Duration, now: Instant) {
        let new_until = now + linger;
        self.0.retain(|address, entry| {
            entry.kept_until =
                (!addresses.contains(address)).then(|| entry.kept_until.unwrap_or(new_until).min(new_until));
            entry.kept_until.is_none_or(|until| entry.who.is_some() && now < until)
        });
        for &address in addresses {
            self.0.entry(address).or_insert(Entry {
                new_until,
                kept_until: None,
                who: None,
                asked: None,
                answers: false,
            });
        }
    }

    /// Whom to ask for their names, most urgent first. `probed` are the members that this node has chosen.
    pub fn addresses_to_ask(&self, probed: &[Member]) -> Vec<SocketAddr> {
        let mut listed: Vec<_> = self.0.iter().filter(|(_, entry)| entry.kept_until.is_none()).collect();
        listed.sort_by_key(|(_, entry)| entry.asked);
        let is_probed = |who: &NodeName| probed.iter().take(64).any(|member| member.node.as_ref() == Some(&who.node));
        let (urgent, known): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|(_, entry)| !entry.answers || entry.who.as_ref().is_some_and(is_probed));
        urgent.into_iter().chain(known.into_iter().take(RECHECKED_PER_ROUND)).map(|(address, _)| *address).collect()
    }

    /// Records the name that an address gave. An address that did not reply keeps its old name.
    pub fn record_reply(&mut self, address: SocketAddr, who: Option<NodeName>, now: Instant) {
        if let Some(entry) = self.0.get_mut(&address) {
            (entry.asked, entry.answers) = (Some(now), who.is_some());
            entry.who = who.or(entry.who.take());
        }
    }

    /// A note for each name that two listed addresses answer with. Only one of them becomes a member.
    pub fn shared_names(&self) -> Vec<String> {
        let answering = self.0.iter().filter(|(_, entry)| entry.kept_until.is_none() && entry.answers);
        let mut seen = BTreeMap::new();
        let note = |(address, entry): (&SocketAddr, &Entry)| {
            let name = entry.who.as_ref()?.node.to_lowercase();
            let other = seen.insert(name.clone(), *address)?;
            Some(format!(
                "{other} and {address} both answer as {name}, so only one is a member; give each its own name"
            ))
        };
        answering.filter_map(note).collect()
    }

    /// Each member once, at its best address.
    pub fn members(&self, now: Instant) -> Vec<Member> {
        let mut entries: Vec<_> = self.0.iter().filter(|(_, it)| it.who.is_some() || now >= it.new_until).collect();
        entries.sort_by_key(|(_, entry)| (entry.kept_until.is_some(), !entry.answers));
        let member = |(&address, entry): (&SocketAddr, &Entry)| match entry.who.clone() {
            Some(NodeName { node, zone }) => {
                Member { name: node.to_lowercase(), address: address.into(), zone, node: Some(node) }
            }
            None => Member::listed(address.into(), String::new()),
        };
        distinct(entries.into_iter().map(member))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINGER: Duration = Duration::from_secs(60);

    fn address(host: u8) -> SocketAddr {
        ([192, 0, 2, host], 18585).into()
    }

    /// One round at `seconds`, in which these hosts are listed and answer with these names.
    fn round(directory: &mut DnsMembers, start: Instant, seconds: u64, hosts: &[(u8, Option<&str>)]) -> Vec<String> {
        let now = start + Duration::from_secs(seconds);
        directory.set_addresses(&hosts.iter().map(|host| address(host.0)).collect(), LINGER, now);
        for &(host, name) in hosts {
            directory.record_reply(
                address(host),
                name.map(|node| NodeName { node: node.into(), zone: String::new() }),
                now,
            );
        }
        directory.members(now).iter().map(|it| format!("{}@{}", it.name, &it.address.host[8..])).collect()
    }

    #[test]
    fn a_pod_that_returns_elsewhere_keeps_its_name_and_one_that_does_not_is_forgotten() {
        let (directory, start) = (&mut DnsMembers::default(), Instant::now());
        assert_eq!(round(directory, start, 0, &[(1, Some("a")), (2, Some("b"))]), ["a@1", "b@2"]);
        assert_eq!(round(directory, start, 10, &[(3, None)]), ["a@1", "b@2"]);
        assert_eq!(round(directory, start, 20, &[(3, Some("a"))]), ["a@3", "b@2"]);
        assert_eq!(round(directory, start, 70, &[(3, None)]), ["a@3"]);
    }

    #[test]
    fn an_address_that_never_answers_is_a_member_that_is_down() {
        let (directory, start) = (&mut DnsMembers::default(), Instant::now());
        assert!(round(directory, start, 0, &[(1, None)]).is_empty(), "it may be starting");
        assert!(round(directory, start, 10, &[(1, None), (2, None)]).is_empty());
        assert_eq!(round(directory, start, 60, &[(1, None), (2, None)]), ["192.0.2.1@1"]);
        assert_eq!(round(directory, start, 70, &[(1, None), (2, None)]).len(), 2);
    }

    #[test]
    fn two_addresses_that_answer_with_one_name_are_noted() {
        let (directory, start) = (&mut DnsMembers::default(), Instant::now());
        round(directory, start, 0, &[(1, Some("a")), (2, Some("a"))]);
        assert!(directory.shared_names()[0].contains("192.0.2.1:18585 and 192.0.2.2:18585 both answer as a"));
        round(directory, start, 10, &[(2, Some("a"))]);
        assert!(directory.shared_names().is_empty());
    }

    #[test]
    fn a_settled_fleet_is_asked_little_and_in_turn() {
        let (directory, start) = (&mut DnsMembers::default(), Instant::now());
        let names: Vec<_> = (0..200).map(|host| format!("n{host}")).collect();
        round(directory, start, 0, &(0..).zip(&names).map(|(host, name)| (host, Some(&**name))).collect::<Vec<_>>());
        let probed: Vec<_> = directory.members(start).into_iter().filter(|it| it.name == "n150").collect();
        assert_eq!(directory.addresses_to_ask(&probed), [150, 0, 1, 2, 3].map(address));
        directory.record_reply(
            address(0),
            Some(NodeName { node: "other".into(), zone: String::new() }),
            start + LINGER,
        );
        assert_eq!(directory.addresses_to_ask(&[]), [1, 2, 3, 4].map(address));
    }
}
