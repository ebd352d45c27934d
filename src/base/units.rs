//! Durations, sizes and shares as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use humantime::DurationError;
use serde::de::{Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use toml::Value;

/// Parses `50us`, `50 µs`, `50 US` or `1m 30s`. A bare number is refused: its unit would be a guess.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M") {
        return Err(format!("in {text:?}, M could mean minutes or months; write it with \"min\" or \"months\""));
    }
    let plain = text.trim().to_lowercase().replace(['µ', 'μ'], "u");
    if plain.parse::<f64>().is_ok() {
        return Err(format!(
            "the duration {plain} has no unit; write it as \"{plain}us\", \"{plain}ms\" or \"{plain}s\""
        ));
    }
    // The library panics on a sum that is exactly one nanosecond over the longest duration.
    std::panic::catch_unwind(|| humantime::parse_duration(&plain))
        .unwrap_or(Err(DurationError::NumberOverflow))
        .map_err(|error| format!("{text:?} is not a duration ({error}); write it like \"50us\", \"10ms\" or \"1s\""))
}

fn duration_of(value: &Value) -> Result<Duration, String> {
    value.as_str().map_or_else(|| parse_duration(&value.to_string()), parse_duration)
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    duration_of(&Value::deserialize(from)?).map_err(D::Error::custom)
}

pub(crate) fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration(from).map(Some)
}

pub(crate) fn durations<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Duration>, D::Error> {
    Vec::<Value>::deserialize(from)?.iter().map(duration_of).collect::<Result<_, _>>().map_err(D::Error::custom)
}

/// Parses `4096`, `0x1000`, `4KiB` or `4K`. A bare `K`, `M` or `G` is binary, as in perftest, and `4kB` is 4,000.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    let binary = if text.ends_with(['k', 'm', 'g', 't', 'p', 'e']) { "ib" } else { "" };
    format!("{text}{binary}").parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64())
}

fn bytes_of(value: &Value) -> Option<u64> {
    match value {
        Value::Integer(bytes) => u64::try_from(*bytes).ok(),
        Value::String(text) => parse_bytes(text),
        _ => None,
    }
}

/// Bytes of a message, as a number or as `4KiB`.
pub(crate) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    let value = Value::deserialize(from)?;
    bytes_of(&value).and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| {
        D::Error::custom(format!("{value} is not a size from 1 B to 1 MiB; write it like 8 or \"4KiB\""))
    })
}

/// Bytes of memory, as a number or as `512MiB`.
pub(crate) fn memory<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let value = Value::deserialize(from)?;
    bytes_of(&value).ok_or_else(|| D::Error::custom(format!("{value} is not a size; write it like \"512MiB\"")))
}

/// A share, as `0.002` or as `0.2%`.
pub(crate) fn share<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    let value = Value::deserialize(from)?;
    let share = match &value {
        Value::Integer(whole) => Some(*whole as f64),
        Value::Float(share) => Some(*share),
        // Through the text, so that "99.9%" is exactly 0.999.
        Value::String(text) => text.trim().replace(" %", "%").replace('%', "e-2").parse().ok(),
        _ => None,
    };
    share
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| D::Error::custom(format!("{value} is not a share from 0 to 1; write it like 0.002 or \"0.2%\"")))
}

pub(crate) fn some_share<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    share(from).map(Some)
}

/// A share, or the word `none`.
pub(crate) fn share_or_none<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    let value = Value::deserialize(from)?;
    if value.as_str().is_some_and(|text| keyword(text) == "none") {
        return Ok(None);
    }
    share(value).map(Some).map_err(|error| D::Error::custom(format!("{}, or \"none\"", error.message())))
}

/// A word of the config or of a flag, spelt as the manual spells it: `WRITE_IMM` becomes `write-imm`.
pub fn keyword(text: &str) -> String {
    text.trim().to_ascii_lowercase().replace('_', "-")
}

/// A variant of an enum, by its name in any case. An error lists the names, which the `config` crate's own does not.
pub(crate) fn variant<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    T::deserialize(keyword(&String::deserialize(from)?).into_deserializer())
}

/// A value that is read from a string by its `FromStr`.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(from: D) -> Result<T, D::Error> {
    String::deserialize(from)?.parse().map_err(D::Error::custom)
}

/// A share in percent, rounded down so that a miss never reads as 100%. It has up to `decimals` decimals.
pub fn percent(share: f64, decimals: i32) -> String {
    if share.is_nan() {
        return "-".into();
    }
    let steps = 100.0 * 10_f64.powi(decimals);
    let whole_steps = (share * steps + 1e-6).floor().min(if share < 1.0 { steps - 1.0 } else { steps });
    format!("{}%", whole_steps * 100.0 / steps)
}

/// Seconds, shown to three figures in the unit that suits them.
pub struct Seconds(pub f64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match self.0 {
            seconds if seconds.is_nan() => return f.pad("-"),
            seconds if seconds < 1e-3 => (seconds * 1e6, "us"),
            seconds if seconds < 1.0 => (seconds * 1e3, "ms"),
            seconds => (seconds, "s"),
        };
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

/// A length of time, which may be hours or days.
pub fn span(seconds: f64) -> String {
    match seconds.max(0.0) {
        seconds if seconds < 120.0 => Seconds(seconds).to_string(),
        seconds if seconds < 7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_means_the_same_in_any_case_and_a_bare_prefix_is_binary() {
        for text in ["4096", "4K", "4k", " 4 K ", "4KiB", "4kib", "4Ki", "0x1000"] {
            assert_eq!(parse_bytes(text), Some(4096), "{text}");
        }
        assert_eq!(["1M", "2G", "4kB", "many"].map(parse_bytes), [Some(1 << 20), Some(2 << 30), Some(4000), None]);
    }

    #[test]
    fn the_case_of_a_duration_matters_only_where_it_could_mean_two_things() {
        for text in ["100us", "100 US", "100 µS", "0.1MS", "100 Usec"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_micros(100)), "{text}");
        }
        assert_eq!(parse_duration("1H 5MIN"), Ok(Duration::from_secs(3900)));
        assert!(parse_duration("5M").unwrap_err().contains("minutes or months"));
    }

    #[test]
    fn a_share_is_rounded_down_but_not_by_its_binary_form() {
        assert_eq!(
            [1.0, 0.999_999_999_999_9, 0.57, f64::NAN].map(|share| percent(share, 2)),
            ["100%", "99.99%", "57%", "-"]
        );
    }
}
