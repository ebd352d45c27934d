//! A node of the fleet.

use std::net::IpAddr;

use crate::base::address::{CONTROL_PORT, PeerAddress};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// What every node calls it, and so what decides its place in the mesh.
    pub name: String,
    pub address: PeerAddress,
    /// Its rack or leaf, or empty.
    pub zone: String,
    /// The name that it gave when it was asked, and must answer with.
    pub node: Option<String>,
}

impl Member {
    /// A member that is known only by its address.
    pub fn listed(address: PeerAddress, zone: String) -> Self {
        Self { name: address.to_string(), address, zone, node: None }
    }

    /// MPI writes a count of processes as `node01:8`. So a number below 1024 is a port only if this node listens on it
    /// too, or on a loopback address, where only ports tell daemons apart. Returns a note if it has dropped a count.
    pub fn drop_process_count(&mut self, own_port: u16) -> Option<String> {
        let PeerAddress { host, port } = self.address.clone();
        let is_loopback = host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if self.node.is_some() || port >= 1024 || port == own_port || is_loopback {
            return None;
        }
        let note = format!("{} is read as {host} with {port} MPI processes, and not as port {port}", self.name);
        *self = Self::listed(PeerAddress { host, port: CONTROL_PORT }, std::mem::take(&mut self.zone));
        Some(note)
    }
}

/// Keeps the first member of each name, sorted by name. One with no zone takes the zone of a later entry.
pub fn distinct(members: impl Iterator<Item = Member>) -> Vec<Member> {
    let mut members: Vec<_> = members.collect();
    members.sort_by(|a, b| a.name.cmp(&b.name));
    members.dedup_by(|later, first| {
        if later.name == first.name && first.zone.is_empty() {
            first.zone = std::mem::take(&mut later.zone);
        }
        later.name == first.name
    });
    members
}
