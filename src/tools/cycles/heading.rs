//! Finds the column of a CSV file that holds the cycles' times, and its unit.

use crate::base::text::escaped;

/// The heading must be within this many lines of the top.
pub(super) const MAX_TITLE_LINES: usize = 100;
const DURATION_WORDS: [&str; 9] =
    ["latency", "lat", "rtt", "delta", "duration", "elapsed", "roundtrip", "trip", "delay"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    Ns,
    Us,
    Ms,
    S,
}

impl Unit {
    pub(super) fn nanoseconds(self) -> f64 {
        match self {
            Self::Ns => 1.0,
            Self::Us => 1e3,
            Self::Ms => 1e6,
            Self::S => 1e9,
        }
    }

    fn of_word(word: &str) -> Option<Self> {
        match word {
            "ns" | "nsec" | "nanos" | "nanoseconds" => Some(Self::Ns),
            "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => Some(Self::Us),
            "ms" | "msec" | "millis" | "milliseconds" => Some(Self::Ms),
            "s" | "sec" | "secs" | "seconds" => Some(Self::S),
            _ => None,
        }
    }
}

/// What the user has said of a file.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// A heading, or a column's number from 1.
    pub column: Option<String>,
    pub unit: Option<Unit>,
}

/// Where a file's times are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    /// How many lines come before the first cycle.
    pub(super) lines_before: usize,
    pub(super) delimiter: u8,
    pub(super) column: usize,
    pub(super) columns: usize,
    pub(super) name: String,
    pub(super) unit: Unit,
}

/// The words of a heading such as `latency_us`, `LatencyUs` or `Round trip (us)`, in lower case.
fn words(heading: &str) -> Vec<String> {
    // A unit's letter that is not UTF-8 must stay in its word, or what is left of a microsecond would read as a second.
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == char::REPLACEMENT_CHARACTER;
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in heading.chars() {
        // The capital of a unit such as uS starts no word.
        let starts_word = previous.is_lowercase() && letter.is_uppercase() && letter != 'S';
        spaced.extend(starts_word.then_some(' '));
        spaced.push(letter);
        previous = letter;
    }
    spaced.split(|letter| !is_letter(letter)).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn unit_of(heading: &str) -> Option<Unit> {
    words(heading).iter().rev().find_map(|word| Unit::of_word(word))
}

fn names_a_duration(heading: &str) -> bool {
    let words = words(heading);
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    DURATION_WORDS.into_iter().any(has) || has("time") && (has("cycle") || has("response"))
}

pub(super) fn number(cell: &str) -> Option<f64> {
    let cell = cell.trim();
    let parsed = if cell.contains(',') { cell.replace(',', ".").parse() } else { cell.parse() };
    parsed.ok().filter(|number: &f64| number.is_finite())
}

pub(super) fn cells(line: &str, delimiter: u8) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).from_reader(line.as_bytes());
    let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| cell.trim().into()).collect()
}

/// A line with no delimiter is one column, whose commas are decimal ones.
fn delimiter_of(line: &str) -> u8 {
    [b'\t', b';', b','].into_iter().find(|&delimiter| cells(line, delimiter).len() > 1).unwrap_or(b';')
}

/// The columns of `headings` that may be the one.
fn candidates(headings: &[String], wanted: Option<&str>) -> Vec<usize> {
    let having = |test: &dyn Fn(&str) -> bool| Vec::from_iter((0..headings.len()).filter(|&at| test(&headings[at])));
    if let Some(wanted) = wanted {
        return having(&|heading| heading.eq_ignore_ascii_case(wanted.trim()));
    }
    let with_unit = having(&|heading| names_a_duration(heading) && unit_of(heading).is_some());
    match with_unit.len() {
        0 if headings.len() == 1 && number(&headings[0]).is_none() => vec![0],
        0 => having(&names_a_duration),
        _ => with_unit,
    }
}

fn listed<'a>(headings: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(headings.into_iter().take(20).map(|heading| format!("\"{}\"", escaped(heading)))).join(", ")
}

/// A line that may be the heading.
struct Heading {
    index: usize,
    delimiter: u8,
    cells: Vec<String>,
    /// The cells of the next line that is not blank.
    below: Vec<String>,
}

impl Heading {
    fn at(lines: &[String], index: usize) -> Self {
        let delimiter = delimiter_of(&lines[index]);
        let below = lines[index + 1..].iter().find(|line| !line.trim().is_empty());
        let below = below.map(|line| cells(line, delimiter)).unwrap_or_default();
        Self { index, delimiter, cells: cells(&lines[index], delimiter), below }
    }

    fn has_number_below(&self, column: usize) -> bool {
        self.below.get(column).and_then(|cell| number(cell)).is_some()
    }

    fn layout(&self, column: usize, choice: &Choice) -> Result<Layout, String> {
        let name = escaped(&self.cells[column]);
        let no_unit = || format!("the heading \"{name}\" names no unit; give --unit ns, us, ms or s");
        let unit = choice.unit.or(unit_of(&self.cells[column])).ok_or_else(no_unit)?;
        Ok(Layout {
            lines_before: self.index + 1,
            delimiter: self.delimiter,
            column,
            columns: self.cells.len(),
            name,
            unit,
        })
    }
}

/// The layout of a file whose column is given by its `number`. Its cycles begin at the first line with a number there.
fn by_number(lines: &[String], number_from_one: usize, choice: &Choice) -> Result<Layout, String> {
    let column = number_from_one.checked_sub(1).ok_or("the first column is --column 1")?;
    let has_number = |line: &Heading| line.cells.get(column).and_then(|cell| number(cell)).is_some();
    let first = (0..lines.len()).map(|index| Heading::at(lines, index)).find(has_number);
    let first = first.ok_or_else(|| format!("none of its first lines has a number in column {number_from_one}"))?;
    if let Some(above) = first
        .index
        .checked_sub(1)
        .map(|index| Heading::at(lines, index))
        .filter(|it| it.has_number_below(column) && column < it.cells.len())
    {
        return above.layout(column, choice);
    }
    let unit = choice.unit.ok_or("it has no heading to name a unit; give --unit ns, us, ms or s")?;
    let (delimiter, columns) = (first.delimiter, first.cells.len());
    Ok(Layout { lines_before: first.index, delimiter, column, columns, name: number_from_one.to_string(), unit })
}

/// Finds the layout in a file's first `lines`.
pub(super) fn find(lines: &[String], choice: &Choice) -> Result<Layout, String> {
    if let Some(column) = choice.column.as_ref().and_then(|text| text.trim().parse().ok()) {
        return by_number(lines, column, choice);
    }
    let all = Vec::from_iter((0..lines.len()).map(|index| Heading::at(lines, index)));
    let columns_of = |line: &Heading| candidates(&line.cells, choice.column.as_deref());
    let is_before_numbers = |line: &&Heading| line.cells.iter().all(|cell| number(cell).is_none());
    let names_column = |line: &&Heading| {
        columns_of(line).iter().any(|&at| names_a_duration(&line.cells[at]) && unit_of(&line.cells[at]).is_some())
    };
    let is_above_number = |line: &&Heading| columns_of(line).into_iter().any(|column| line.has_number_below(column));
    // A title may name the latency too. A heading whose first row is bad is still taken, so that this row is named.
    let in_words = || all.iter().filter(is_before_numbers);
    let found = in_words()
        .filter(is_above_number)
        .find(names_column)
        .or(in_words().rfind(names_column).filter(|line| line.cells.len() > 1));
    let Some(heading) = found.or(in_words().find(is_above_number)) else {
        let is_one_column =
            all.iter().all(|line| line.cells.is_empty() || line.cells.len() == 1 && number(&line.cells[0]).is_some());
        if is_one_column && choice.column.is_none() {
            return by_number(lines, 1, choice);
        }
        let likely = in_words().find(|line| (0..line.cells.len()).any(|column| line.has_number_below(column)));
        let has = likely.map_or(String::new(), |line| format!("; it has {}", listed(&line.cells)));
        return Err(match &choice.column {
            Some(wanted) => format!("it has no column \"{}\" with numbers below it{has}", escaped(wanted)),
            None => format!("no heading such as latency_us names its times; give --column and --unit{has}"),
        });
    };
    if ["outcome", "timing"].iter().all(|own| heading.cells.iter().any(|cell| cell == own)) {
        return Err(
            "it is from `bench --csv`, whose interrupted pings cannot be judged here; use `bench --html`".into()
        );
    }
    match columns_of(heading)[..] {
        [column] => heading.layout(column, choice),
        ref several => Err(format!(
            "{} could each be its times; give --column",
            listed(several.iter().map(|&at| &heading.cells[at]))
        )),
    }
}
