//! TCP addresses as people write them: a peer to dial, or an address to listen on.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::host_ranges;
use super::names::MAX_NAME;
use super::units::parsed;

pub const HTTP_PORT: u16 = 9785;
pub const CONTROL_PORT: u16 = 18585;

/// A peer's control port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PeerAddress {
    pub host: String,
    pub port: u16,
}

impl From<SocketAddr> for PeerAddress {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

/// A resolver reads `192.0.2.010` in octal, as `192.0.2.8`.
fn is_padded_address(host: &str) -> bool {
    host.split('.').all(|part| part.parse::<u32>().is_ok())
        && host.split('.').any(|part| part.len() > 1 && part.starts_with('0'))
}

/// A resolver reads `8` as the address `0.0.0.8`.
fn is_bare_number(host: &str) -> bool {
    host.bytes().all(|byte| byte.is_ascii_digit())
}

impl FromStr for PeerAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.trim().to_ascii_lowercase();
        let bare = plain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&plain);
        let numeric = plain.parse().or_else(|_| bare.parse().map(|ip: IpAddr| SocketAddr::new(ip, CONTROL_PORT)));
        let named = || {
            let (host, port) =
                plain.split_once(':').map_or((&*plain, Ok(CONTROL_PORT)), |(host, port)| (host, port.parse()));
            let fits = (1..=MAX_NAME).contains(&host.len())
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
                && !host.starts_with(['-', '.'])
                && !is_padded_address(host)
                && !is_bare_number(host);
            Some(Self { host: host.into(), port: port.ok().filter(|_| fits)? })
        };
        numeric.ok().map(Self::from).or_else(named).filter(|peer| peer.port != 0).ok_or_else(|| {
            format!("{text:?} is not a peer; write it like \"gpu-002\", \"192.0.2.7:18585\" or \"[2001:db8::7]:18585\"")
        })
    }
}

impl<'de> Deserialize<'de> for PeerAddress {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from)
    }
}

/// The default port is left out, so that a peer listed by its node name has that label from the start.
impl fmt::Display for PeerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.host, self.port) {
            (host, CONTROL_PORT) => f.write_str(host),
            (host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            (host, port) => write!(f, "{host}:{port}"),
        }
    }
}

/// Parses an address to listen on. `:9785` is every IPv4 address.
pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let full = match text.trim().rsplit_once(':') {
        Some(("", port)) => format!("{}:{port}", Ipv4Addr::UNSPECIFIED),
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => format!("{}:{port}", Ipv4Addr::LOCALHOST),
        _ => text.trim().into(),
    };
    full.parse().map_err(|_| {
        format!("{text:?} is not an IP address and a port; write it like \"127.0.0.1:9785\" or \"[::]:9785\"")
    })
}

pub(crate) fn listen<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    parse_listen(&String::deserialize(from)?).map_err(D::Error::custom)
}

pub(crate) fn some_listen<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    listen(from).map(Some)
}

/// Every peer of a list with ranges.
pub fn addresses(list: &str) -> Result<Vec<PeerAddress>, String> {
    host_ranges::expand(list)?.iter().map(|host| host.parse()).collect()
}
