//! Tells which entries of a list are this node.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};

use super::member::Member;

/// This node, as a list might name it.
pub struct LocalNode<'a> {
    pub node: &'a str,
    /// Where its control channel listens.
    pub listen: SocketAddr,
}

impl LocalNode<'_> {
    /// Whether `member` is this node. It may wait for a resolver, but only about a name that resembles this node's.
    pub fn is(&self, member: &Member) -> bool {
        let (host, port) = (member.address.host.as_str(), member.address.port);
        match (&member.node, host.parse()) {
            (Some(node), _) => node == self.node,
            _ if port != self.listen.port() => false,
            (_, Ok(ip)) => self.listens_on(ip),
            _ => {
                let resolved = || (host, port).to_socket_addrs().into_iter().flatten();
                let (theirs, ours) = (host, self.node.to_lowercase());
                let extends = |long: &str, short: &str, by: &[char]| {
                    long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with(by))
                };
                let short = ours.split('.').next().unwrap_or_default();
                extends(theirs, &ours, &['.'])
                    || extends(&ours, theirs, &['.'])
                    || (theirs == "localhost" || extends(theirs, short, &['.', '-', '_']))
                        && resolved().any(|address| self.listens_on(address.ip()))
            }
        }
    }

    /// Whether `member` is listed under this node's name, with or without a domain.
    pub fn shares_name_with(&self, member: &Member) -> bool {
        let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
        member.address.host.parse::<IpAddr>().is_err() && short(&member.address.host) == short(self.node)
    }

    fn listens_on(&self, ip: IpAddr) -> bool {
        if !self.listen.ip().is_unspecified() {
            return self.listen.ip() == ip;
        }
        // The route to an address of this host starts at that address. Nothing is sent.
        let any: IpAddr = if ip.is_ipv4() { [0_u8; 4].into() } else { [0_u8; 16].into() };
        let source = || UdpSocket::bind((any, 0)).and_then(|it| it.connect((ip, 9)).and_then(|()| it.local_addr()));
        ip.is_loopback() || source().is_ok_and(|source| source.ip() == ip)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is(node: &str, listen: &str, entry: &str) -> bool {
        LocalNode { node, listen: listen.parse().unwrap() }.is(&Member::listed(entry.parse().unwrap(), String::new()))
    }

    #[test]
    fn a_node_knows_its_name_in_any_case_with_or_without_its_domain() {
        for (node, entry) in [("GPU-1", "gpu-1"), ("gpu-1", "gpu-1.example"), ("gpu-1.example", "gpu-1")] {
            assert!(is(node, "0.0.0.0:18585", entry), "{node} {entry}");
        }
        assert!(["gpu-10", "gpu", "gpu-1:7"].iter().all(|entry| !is("gpu-1", "0.0.0.0:18585", entry)));
    }

    #[test]
    fn a_node_knows_its_address_by_its_port_too() {
        assert!(is("a", "127.0.0.1:7", "127.0.0.1:7") && is("a", "0.0.0.0:7", "localhost:7"));
        assert!(!is("a", "127.0.0.1:7", "127.0.0.1:8") && !is("a", "127.0.0.1:7", "127.0.0.2:7"));
    }
}
