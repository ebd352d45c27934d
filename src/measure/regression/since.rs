//! The point from which samples count, or up to which they do.

use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use super::block::unix_ms;
use crate::base::units::parse_duration;

/// As given to `--since` or `--until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Since {
    /// This long before the samples were saved.
    Ago(Duration),
    /// In milliseconds since the Unix epoch, by the clock of whoever gave it.
    Time(u64),
}

impl Since {
    /// In seconds since the Unix epoch, as `now` is.
    pub fn unix_seconds_at(self, now: f64) -> f64 {
        match self {
            Self::Ago(age) => (now - age.as_secs_f64()).max(0.0),
            Self::Time(ms) => ms as f64 / 1e3,
        }
    }

    /// How long ago it is at `now_ms`. Hosts are told this and not a time, since their clocks may differ.
    pub fn age_at(self, now_ms: u64) -> Duration {
        match self {
            Self::Ago(age) => age,
            Self::Time(ms) => Duration::from_millis(now_ms.saturating_sub(ms)),
        }
    }
}

/// RFC 3339 with its zone, or `@` and Unix seconds.
fn parse_time(text: &str) -> Option<u64> {
    if let Some(seconds) = text.strip_prefix('@') {
        return Some(unix_ms(UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?)?));
    }
    let text = text.strip_suffix('Z').map_or(text.into(), |local| format!("{local}+00:00"));
    let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
    let (sign, (hours, minutes)) = (zone.get(..1)?, zone.get(1..)?.split_once(':')?);
    let offset_ms = (i64::from(hours.parse::<u8>().ok()?) * 60 + i64::from(minutes.parse::<u8>().ok()?)) * 60_000;
    let local_ms = unix_ms(humantime::parse_rfc3339_weak(local).ok()?);
    match sign {
        "+" => local_ms.checked_add_signed(-offset_ms),
        "-" => local_ms.checked_add_signed(offset_ms),
        _ => None,
    }
}

impl FromStr for Since {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_time(text.trim()).map(Self::Time).or(parse_duration(text).ok().map(Self::Ago)).ok_or_else(|| {
            format!("{text:?} is no duration and no time with a zone; write it like 30m, 2026-03-01T22:00:00Z or @1772402400")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone() {
        for text in ["2026-03-01T22:00:00Z", "2026-03-02 00:30:00+02:30", "2026-03-01T17:00:00-05:00", "@1772402400"] {
            assert_eq!(text.parse(), Ok(Since::Time(1_772_402_400_000)), "{text}");
        }
        assert_eq!("30m".parse(), Ok(Since::Ago(Duration::from_secs(1800))));
        for text in ["2026-03-01T22:00:00", "30", "@1e300", "@-1", "", "ééééé", "yesterday"] {
            assert!(text.parse::<Since>().is_err(), "{text}");
        }
    }
}
