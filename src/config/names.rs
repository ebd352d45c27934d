//! Config values that name something: a device, a peer, an address, or `auto`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use strum::IntoEnumIterator;

use super::CONTROL_PORT;

fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(from: D) -> Result<T, D::Error> {
    String::deserialize(from)?.parse().map_err(D::Error::custom)
}

/// One of `T`, or `None` for `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice<T>(pub Option<T>);

impl<T: IntoEnumIterator + fmt::Display> FromStr for Choice<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        match T::iter().find(|choice| choice.to_string() == word) {
            None if word != "auto" => {
                let known: Vec<_> = T::iter().map(|choice| choice.to_string()).collect();
                Err(format!("{text:?} is not one of auto, {}", known.join(", ")))
            }
            choice => Ok(Self(choice)),
        }
    }
}

impl<'de, T: IntoEnumIterator + fmt::Display> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from)
    }
}

/// `mlx5_0` for all its ports, or `mlx5_0:2` for one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceName {
    pub device: String,
    pub port: Option<u8>,
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (device, port) = text.trim().split_once(':').map_or((text.trim(), None), |(name, port)| (name, Some(port)));
        let named = device.starts_with(char::is_alphanumeric) && !device.contains(['/', ',', ' ', '*']);
        match port.map(str::parse).transpose() {
            Ok(port) if named && port != Some(0) => Ok(Self { device: device.into(), port }),
            _ => Err(format!("{text:?} is not a device; write it like \"mlx5_0\", \"mlx5_0:1\" or \"emulated\"")),
        }
    }
}

impl<'de> Deserialize<'de> for DeviceName {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from)
    }
}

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

impl FromStr for PeerAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.trim().to_ascii_lowercase();
        let bare = plain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&plain);
        let numeric = plain.parse().or_else(|_| bare.parse().map(|ip: IpAddr| SocketAddr::new(ip, CONTROL_PORT)));
        let named = || {
            let (host, port) =
                plain.split_once(':').map_or((&*plain, Ok(CONTROL_PORT)), |(host, port)| (host, port.parse()));
            let fits = (1..=super::MAX_NAME).contains(&host.len())
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
                && !is_padded_address(host);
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

/// An address to listen on. `:9785` is every IPv4 address.
pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let full = match text.trim().rsplit_once(':') {
        Some(("", port)) => format!("{}:{port}", Ipv4Addr::UNSPECIFIED),
        Some(("localhost", port)) => format!("{}:{port}", Ipv4Addr::LOCALHOST),
        _ => text.trim().into(),
    };
    full.parse().map_err(|_| {
        format!("{text:?} is not an IP address and a port; write it like \"127.0.0.1:9785\" or \"[::]:9785\"")
    })
}

pub(super) fn listen<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    parse_listen(&String::deserialize(from)?).map_err(D::Error::custom)
}

pub(super) fn some_listen<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    listen(from).map(Some)
}
