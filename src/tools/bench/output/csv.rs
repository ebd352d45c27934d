//! Every ping as a line of CSV, written between bursts.

use std::fs::File;
use std::path::PathBuf;

use crate::base::error::{ErrorKind, Result};
use crate::base::text::escaped;
use crate::measure::method::Method;
use crate::measure::ping::outcome::Burst;
use crate::measure::ping::spec::Spec;

const HEADER: [&str; 11] =
    ["fabric", "engine", "server_engine", "op", "size_bytes", "batch", "burst", "outcome", "rtt_ns", "timing", "time"];

/// A file of raw samples.
pub struct SampleFile {
    writer: csv::Writer<File>,
    path: PathBuf,
    bursts: u64,
}

/// Escapes text from the server, so that no spreadsheet takes it for a formula.
fn escape_cell(text: &str) -> String {
    let text = escaped(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

impl SampleFile {
    /// Writes the header to `file`, which is at `path`.
    pub fn new(file: File, path: PathBuf) -> Result<Self> {
        let mut samples = Self { writer: csv::Writer::from_writer(file), path, bursts: 0 };
        samples.write(|writer| writer.write_record(HEADER))?;
        Ok(samples)
    }

    /// Appends the pings of `burst`, preempted ones included. `time_of` gives the time of each by its index.
    pub fn add(&mut self, method: &Method, spec: &Spec, burst: &Burst, time_of: &dyn Fn(usize) -> f64) -> Result<()> {
        let server_engine = escape_cell(&method.peer_engine);
        let case = (method.fabric, &method.engine, &server_engine, spec.op, spec.size, spec.batch, self.bursts);
        self.bursts += u64::from(!burst.pings.is_empty());
        self.write(|writer| {
            burst.pings.iter().enumerate().try_for_each(|(index, ping)| {
                writer.serialize((
                    case,
                    <&str>::from(ping.outcome),
                    ping.rtt_ns,
                    <&str>::from(ping.timing),
                    format!("{:.6}", time_of(index)),
                ))
            })
        })
    }

    fn write(&mut self, lines: impl FnOnce(&mut csv::Writer<File>) -> csv::Result<()>) -> Result<()> {
        let written = lines(&mut self.writer).and_then(|()| Ok(self.writer.flush()?));
        written
            .map_err(|error| ErrorKind::Other.because(format!("cannot write --csv {}: {error}", self.path.display())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_the_server_is_never_a_formula_or_a_line() {
        assert_eq!(["cpu", "=1+1", " @a", "a\nb"].map(escape_cell), ["cpu", "'=1+1", "' @a", "a\\nb"]);
    }
}
