//! Reads the cycles of a CSV file, one to a row.

use std::io::{BufRead, BufReader, Read};

use super::heading::{self, Choice, Layout, MAX_TITLE_LINES, number};
use super::marks::Marks;
use super::own_columns::{OwnColumns, Remarks};
use super::report::{Cycles, Report, Request};
use crate::base::clock::{Moment, nanos};
use crate::base::text::escaped;
use crate::measure::ping::outcome::{Burst, Outcome, Ping, Unsent};
use crate::tools::acceptance::measured::Axis;

const BATCH_ROWS: usize = 4096;
const MAX_LINE_BYTES: u64 = 64 << 10;
/// A longer time is as a rule a time of day, from a wrong column.
const LONGEST_NS: f64 = 3600e9;

/// The lines of a file. Each is one row, so that its number can be named.
struct Lines<R> {
    reader: BufReader<R>,
    ending: u8,
    bytes: Vec<u8>,
    count: usize,
}

impl<R: Read> Lines<R> {
    fn next(&mut self) -> Result<Option<std::borrow::Cow<'_, str>>, String> {
        self.bytes.clear();
        self.count += 1;
        let mut limited = self.reader.by_ref().take(MAX_LINE_BYTES);
        match limited.read_until(self.ending, &mut self.bytes).map_err(|error| error.to_string())? as u64 {
            0 => Ok(None),
            _ if self.count == 1 && self.bytes.contains(&0) => {
                Err("it is not UTF-8 text; save it as CSV in UTF-8".into())
            }
            MAX_LINE_BYTES => {
                Err(format!("line {} is over {} KiB; give one cycle to a line", self.count, MAX_LINE_BYTES >> 10))
            }
            _ => Ok(Some(String::from_utf8_lossy(self.bytes.trim_ascii_end()))),
        }
    }
}

/// Turns rows into cycles.
struct Rows {
    layout: Layout,
    deadline_ns: u64,
    marks: Marks,
    own_columns: Option<OwnColumns>,
    /// Whether the rows begin with a number. One that then does not is a summary, and no cycle.
    are_numbered: Option<bool>,
    pings: Vec<Ping>,
    lines: Vec<usize>,
    cycles: Cycles,
}

impl Rows {
    fn time_ns<'a>(&mut self, cells: impl Iterator<Item = &'a str>) -> Result<Option<u64>, String> {
        let Layout { column, columns, unit, .. } = self.layout;
        let (mut first, mut time, mut filled) = ("", "", 0);
        for (index, cell) in cells.map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty()) {
            first = if index == 0 { cell } else { first };
            time = if index == column { cell } else { time };
            filled = index + 1;
        }
        if filled == 0 {
            return Ok(None);
        }
        if filled > columns {
            return Err(format!(
                "it has {filled} cells, where {columns} are expected; a decimal comma needs semicolons between the cells"
            ));
        }
        let shown = |cell: &str| escaped(&cell.chars().take(40).collect::<String>());
        let value =
            number(time).ok_or_else(|| format!("\"{}\" is not a number; mend the row, or remove it", shown(time)))?;
        let is_numbered = first.starts_with(|letter: char| letter.is_ascii_digit() || "+-.".contains(letter));
        if *self.are_numbered.get_or_insert(is_numbered) && !is_numbered {
            return Err(format!(
                "it begins with \"{}\", unlike the rows above; remove it if it is no cycle",
                shown(first)
            ));
        }
        self.marks.add(time)?;
        match value * unit.nanoseconds() {
            ns if ns < 0.0 => Err(format!("{time} {unit} is below zero; check the clocks that timed it")),
            ns if ns > LONGEST_NS => Err(format!("{time} {unit} is over an hour; check --column and --unit")),
            ns => Ok(Some(ns.round() as u64)),
        }
    }

    fn add(&mut self, line: &str, line_number: usize) -> Result<(), String> {
        // Few files quote anything, and splitting is much quicker than setting up a parser for each line.
        let time_ns = if line.contains('"') {
            self.time_ns(heading::cells(line, self.layout.delimiter).iter().map(String::as_str))
        } else {
            self.time_ns(line.split(char::from(self.layout.delimiter)))
        };
        let at_line = |why| format!("line {line_number}: {why}");
        let Some(ns) = time_ns.map_err(at_line)? else { return Ok(()) };
        let Remarks { had_no_reply, skipped_before, unlisted_before } =
            self.own_columns.as_mut().map(|own| own.read(line)).transpose().map_err(at_line)?.unwrap_or_default();
        if skipped_before + unlisted_before > 0 {
            self.flush();
            self.cycles.recorder.add_unseen(unlisted_before, Moment::now());
            self.cycles.recorder.add_unsent(Unsent::Overrun, skipped_before, line_number as f64, Moment::now());
        }
        self.pings.push(match had_no_reply {
            true => Ping::unanswered(ns),
            false => Ping::measured(if ns > self.deadline_ns { Outcome::Late } else { Outcome::Ok }, ns),
        });
        self.lines.push(line_number);
        if self.pings.len() == BATCH_ROWS {
            self.flush();
        }
        Ok(())
    }

    fn flush(&mut self) {
        let burst = Burst { pings: std::mem::take(&mut self.pings), ..Burst::unsent(Unsent::Preempted, 0) };
        self.cycles.add(&burst, |index| self.lines[index] as f64);
        self.lines.clear();
    }
}

/// The report on the file that the user calls `name`. The error names the first thing that is wrong with it.
pub fn report(file: impl Read, name: &str, choice: &Choice, request: Request) -> Result<Report, String> {
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let start = reader.fill_buf().map_err(|error| error.to_string())?;
    let ending = if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' };
    let mut lines = Lines { reader, ending, bytes: Vec::new(), count: 0 };
    let mut top = Vec::new();
    while top.len() <= MAX_TITLE_LINES {
        let Some(line) = lines.next()? else { break };
        top.push(line.trim_start_matches('\u{feff}').to_owned());
    }
    if top.iter().all(|line| line.is_empty()) {
        return Err("it is empty".into());
    }
    let layout = heading::find(&top, choice)?;
    let mut rows = Rows {
        deadline_ns: request.deadline.map_or(u64::MAX, nanos),
        cycles: Cycles::new(request, None, Axis::Lines),
        layout: layout.clone(),
        marks: Marks::default(),
        own_columns: top[..layout.lines_before].last().and_then(|heading| OwnColumns::of(heading, layout.delimiter)),
        are_numbered: None,
        pings: Vec::new(),
        lines: Vec::new(),
    };
    for (index, line) in top.iter().enumerate().skip(layout.lines_before) {
        rows.add(line, index + 1)?;
    }
    let mut line_number = top.len();
    while let Some(line) = lines.next()? {
        line_number += 1;
        rows.add(&line, line_number)?;
    }
    rows.flush();
    let warning = rows.marks.doubt(&layout)?;
    let mut report = rows.cycles.finish(escaped(name));
    report.column = Some(format!("{}, in {}", layout.name, layout.unit));
    report.warnings.extend(warning);
    for run in &mut report.results {
        run.over_time.retain(|point| point.met + point.missed > 0);
    }
    Ok(report)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::tools::cycles::heading::Unit;

    /// The number of cycles, the slowest in nanoseconds, and its line.
    fn read_as(text: impl AsRef<[u8]>, column: Option<&str>, unit: Option<Unit>) -> Result<(u64, u64, u64), String> {
        let request =
            Request { deadline: Some(Duration::from_micros(5)), share: 0.99, max_miss_run: None, samples: None };
        let report = report(text.as_ref(), "times.csv", &Choice { column: column.map(Into::into), unit }, request)?;
        let [run] = &report.results[..] else { return Ok((0, 0, 0)) };
        Ok((run.iterations, (run.slowest[0].rtt_seconds * 1e9).round() as u64, run.slowest[0].time as u64))
    }

    fn read(text: impl AsRef<[u8]>) -> Result<(u64, u64, u64), String> {
        read_as(text, None, None)
    }

    #[test]
    fn a_file_as_people_save_it_gives_what_a_clean_one_gives() {
        for (text, line) in [
            ("latency_us\n3.5\n6.25\n", 3),
            ("latency_us\r3.500\r6.250\r", 3),
            ("shot,send_sec,send_nsec,recv_sec,recv_nsec,delta_ns\n0,9,0,9,3500,3500\n1,9,10,9,6260,6250\n", 3),
            (
                "request_id,shot,local,kind,send_sec,send_nsec,recv_sec,recv_nsec,delta_ns\n0,0,0,enqueue,1,1,1,1,3500\n1,0,1,get_corrections,1,1,1,1,6250",
                3,
            ),
            (
                "\u{feff}Latency test, bench 3;;\r\nSamples;2;\r\n;;\r\nNr;Round trip (µs);\r\n1;3,5;\r\n\r\n2; 6,25;\r\n;;\r\n",
                7,
            ),
            ("sep=;\nNr;LatencyUs\n1;3,500\n2;6,250\n", 4),
            ("Latency in us\n\nRTT [uS]\n3,5\n6,25", 5),
            ("\"id\",\"cycle time, ms\"\n\"1\",\"0,0035\"\n\"2\",\"0,00625\"\n", 3),
            ("time_s\tlatency_s\n1700000000\t3.5e-6\n1700000001\t6.25E-6\n", 3),
        ] {
            assert_eq!(read(text), Ok((2, 6250, line)), "{text}");
        }
        assert_eq!(read_as("3.5\n6.25\n", None, Some(Unit::Us)), Ok((2, 6250, 2)));
        assert_eq!(read_as("a,b\n1,3.5\n2,6.25\n", Some("B"), Some(Unit::Us)), Ok((2, 6250, 3)));
        assert_eq!(read_as("1,3.5\n2,6.25\n", Some("2"), Some(Unit::Us)), Ok((2, 6250, 2)));
        assert_eq!(read_as("a,b_us\n1,3.5\n2,6.25\n", Some("2"), None), Ok((2, 6250, 3)));
        let long = format!("latency_ns\n{}6250\n", "3500\n".repeat(9000));
        assert_eq!(read(long), Ok((9001, 6250, 9002)));
    }

    #[test]
    fn its_own_files_keep_the_cycles_that_had_no_reply_never_ran_or_are_left_out() {
        let counts = |text: &str| {
            let request =
                Request { deadline: Some(Duration::from_micros(5)), share: 0.99, max_miss_run: None, samples: None };
            let report = report(text.as_bytes(), "times.csv", &Choice::default(), request).unwrap();
            let run = serde_json::json!(report.results[0]);
            serde_json::json!([run["missed"], run["longest_miss_run"], run["coverage"]])
        };
        let around = "cycle,time,rtt_ns,outcome,skipped_before\n7,1.5,9000,late,0\n8,1.6,100,ok,7\n19,1.7,100,ok,0\n";
        assert_eq!(counts(around), serde_json::json!([8, 8, 0.5]));
        assert_eq!(counts("time,outcome,rtt_ns\n1.5,timeout,5000\n1.6,ok,5000\n"), serde_json::json!([1, 1, 1.0]));
    }

    #[test]
    fn what_is_ambiguous_or_bad_is_refused_with_its_cause() {
        for (text, cause) in [
            (&b""[..], "it is empty"),
            (b"3.5\n6.25\n", "give --unit"),
            (b"latency\n3.5\n", "names no unit"),
            (b"latency (\xb5s)\n3.5\n", "names no unit"),
            (b"\xff\xfel\0a\0t\0\n\0", "not UTF-8"),
            (b"n,time_us\n1,2\n", "it has \"n\", \"time_us\""),
            (b"tx_latency_us,rx_latency_us\n1,2\n", "could each be its times"),
            (b"n,latency_us\n1,3\n2,timeout\n", "line 3: \"timeout\" is not a number"),
            (b"n,latency_us\n1,NaN\n2,3\n", "line 2: \"NaN\" is not a number"),
            (b"n,latency_us\n1,3\n2\n", "line 3: \"\" is not a number"),
            (b"n,latency_us\n1,3\n2,3,5\n", "line 3: it has 3 cells"),
            (b"n,latency_us\n1,3\nMean,3\n", "line 3: it begins with \"Mean\""),
            (b"n,delta_ns\n1,3\n2,-40\n", "line 3: -40 ns is below zero"),
            (b"n;latency_us\n1;1.234\n2;3,5\n", "line 3: points and commas are mixed"),
            (b"n,delta_ns\n1,\"3,589\"\n2,980\n", "separators of thousands"),
            (b"n;delta_ns\n1;3.589\n2;4.100\n", "separators of thousands"),
            (b"n;latency_us\n1;980\n2;1.020\n", "separators of thousands"),
            (b"delta_s\n1700000000\n", "over an hour"),
        ] {
            let refusal = read(text).unwrap_err();
            assert!(refusal.contains(cause), "{}: {refusal}", text.escape_ascii());
        }
    }
}
