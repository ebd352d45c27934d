//! The names of nodes, zones, devices and ports.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use ts_rs::TS;

use super::units::parsed;

/// The longest name of a node, a zone or a probe.
pub const MAX_NAME: usize = 253;

/// Whether a character would break a line, drive a terminal, turn the text around it backwards, or not show at all.
/// The joiners that some scripts need are none of these.
pub fn is_unprintable(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

/// Refuses a name that cannot be a label. The error calls it `key`.
pub fn check_name(key: &str, name: &str) -> Result<(), String> {
    let fits = (1..=MAX_NAME).contains(&name.len()) && !name.contains(is_unprintable);
    if fits { Ok(()) } else { Err(format!("{key} is {name:?}; it must be 1 to {MAX_NAME} printable characters")) }
}

/// A device and one of its ports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
pub struct PortName {
    /// Such as `mlx5_0`.
    pub device: String,
    /// Ports are numbered from 1.
    pub port: u8,
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.device, self.port)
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
        let device = if device.eq_ignore_ascii_case("emulated") { "emulated" } else { device };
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
