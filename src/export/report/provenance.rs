//! When a report was made, and by which command, so that it can stand alone on a ticket.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::base::text::escaped;

/// The last second of the year 9999, after which a time cannot be written.
const LATEST_SECONDS: f64 = 253_402_300_799.0;

/// Results of releases up to 0.2.0 have neither field.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// In RFC 3339.
    pub date: String,
    pub command: String,
}

fn system_time(unix_seconds: f64) -> SystemTime {
    UNIX_EPOCH + Duration::try_from_secs_f64(unix_seconds.min(LATEST_SECONDS)).unwrap_or_default()
}

/// A time in RFC 3339, to the second.
pub fn date(unix_seconds: f64) -> String {
    humantime::format_rfc3339_seconds(system_time(unix_seconds)).to_string()
}

/// A time in RFC 3339, to the millisecond.
pub fn precise_date(unix_seconds: f64) -> String {
    humantime::format_rfc3339_millis(system_time(unix_seconds)).to_string()
}

/// A time in RFC 3339, to the microsecond.
pub fn exact_date(unix_seconds: f64) -> String {
    humantime::format_rfc3339_micros(system_time(unix_seconds)).to_string()
}

/// Two times, and how long it is from one to the other.
pub fn period(from: f64, to: f64) -> String {
    let length = system_time(to).duration_since(system_time(from)).unwrap_or_default();
    let rounded = match length.as_secs() {
        0..10 => Duration::from_millis(length.as_millis() as u64),
        _ => Duration::from_secs(length.as_secs_f64().round() as u64),
    };
    format!("{} to {} ({})", date(from), date(to), humantime::format_duration(rounded))
}

/// `argument` without the user and the password of any URL in it.
pub fn without_credentials(argument: &str) -> String {
    let mut parts = argument.split("://");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + "://" + part.rsplit('@').next().unwrap_or_default())
}

/// An argument as it would be typed into a shell.
fn quoted(argument: &str) -> String {
    let argument = escaped(&without_credentials(argument));
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_./:=,%+@".contains(letter);
    if !argument.is_empty() && argument.chars().all(is_plain) {
        argument
    } else {
        format!("'{}'", argument.replace('\'', r"'\''"))
    }
}

impl Provenance {
    /// That of a report which this process makes now.
    pub fn now() -> Self {
        let arguments = std::env::args_os().skip(1).map(|argument| format!(" {}", quoted(&argument.to_string_lossy())));
        Self {
            date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            command: format!("rdmapulse{}", arguments.collect::<String>()),
        }
    }

    /// The rows of a report's list of facts, around those of its `inputs`.
    pub fn facts(&self, inputs: impl IntoIterator<Item = (&'static str, String)>) -> Vec<(&'static str, String)> {
        let all = [("Date", self.date.clone())].into_iter().chain(inputs).chain([("Command", self.command.clone())]);
        all.filter(|(_, text)| !text.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_can_be_typed_again_and_shows_no_password() {
        let typed = ["--since=30m", "gpu-[1-2]", "it's", "https://me:s3cret@a:9785,http://b"].map(quoted);
        assert_eq!(typed, ["--since=30m", "'gpu-[1-2]'", r"'it'\''s'", "https://a:9785,http://b"]);
    }

    #[test]
    fn any_number_is_a_date() {
        assert_eq!(period(60.0, 3720.0), "1970-01-01T00:01:00Z to 1970-01-01T01:02:00Z (1h 1m)");
        assert_eq!([-1.0, 1e30].map(date), ["1970-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]);
    }
}
