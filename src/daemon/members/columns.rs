//! Tells hosts from zones in a peers file. `node01 node02` and `node01 rack1` differ only in what their words look like,
//! so each line is read in the light of the whole file.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

/// What the names of zones usually start with.
const ZONE_WORDS: [&str; 11] = ["rack", "leaf", "zone", "row", "pod", "switch", "spine", "cabinet", "tor", "su", "az"];
const ADDRESS_SHAPE: &str = "an address";

/// The fields of a line.
pub(super) struct Fields<'a> {
    pub(super) all: Vec<&'a str>,
    /// The index of the first field that follows a space and no comma.
    pub(super) first_spaced: Option<usize>,
}

impl<'a> Fields<'a> {
    /// Splits at spaces, commas and semicolons outside brackets, and drops quotes.
    pub(super) fn of(line: &'a str) -> Self {
        let (mut fields, mut inside, mut after_comma) = (Self { all: Vec::new(), first_spaced: None }, false, true);
        let is_separator = |letter: char| matches!(letter, ',' | ';') || letter.is_whitespace();
        let separates = |letter: char| {
            inside = letter == '[' || inside && letter != ']';
            !inside && is_separator(letter)
        };
        for part in line.split_inclusive(separates) {
            let field = part.trim_end_matches(is_separator).trim_matches(['"', '\'']);
            if !field.is_empty() {
                fields.first_spaced = fields.first_spaced.or((!after_comma).then_some(fields.all.len()));
                fields.all.push(field);
                after_comma = false;
            }
            after_comma |= part.ends_with([',', ';']);
        }
        fields
    }
}

/// A name without its numbers, its domain and its port: `gpu-[1-4].example:80` has the shape of `gpu-7`.
fn shape(name: &str) -> String {
    let is_address = name.parse::<IpAddr>().is_ok()
        || name.contains("::")
        || name.matches('.').count() == 3 && !name.contains(char::is_alphabetic);
    if is_address {
        return ADDRESS_SHAPE.into();
    }
    let (mut shape, mut inside) = (String::new(), false);
    for letter in name.chars().take_while(|letter| !matches!(letter, '.' | ':')) {
        inside |= letter == '[';
        if !inside && !letter.is_ascii_digit() {
            shape.push(letter.to_ascii_lowercase());
        } else if !shape.ends_with('#') {
            shape.push('#');
        }
        inside &= letter != ']';
    }
    shape
}

fn is_zone_word(name: &str) -> bool {
    let first_word = name.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default();
    ZONE_WORDS.iter().any(|word| word.eq_ignore_ascii_case(first_word))
}

/// How the last field of a line is read. A note tells the user of a reading that could be wrong.
pub(super) enum LastField {
    Host { note: Option<String> },
    Zone { note: Option<String> },
}

/// What the lines of a file have in common.
#[derive(Default)]
pub(super) struct Columns {
    lines: usize,
    lines_of_two: usize,
    first_shapes: HashSet<String>,
    /// How many lines end in each field, other than lines of one field.
    endings: HashMap<String, usize>,
}

impl Columns {
    pub(super) fn add(&mut self, fields: &[&str]) {
        let [first, rest @ ..] = fields else { return };
        self.lines += 1;
        self.lines_of_two += usize::from(rest.len() == 1);
        self.first_shapes.insert(shape(first));
        rest.last().into_iter().for_each(|&last| *self.endings.entry(last.into()).or_default() += 1);
    }

    fn looks_like_a_host(&self, field: &str) -> bool {
        let shape = shape(field);
        (shape.contains('#') || shape == ADDRESS_SHAPE) && self.first_shapes.contains(&shape)
    }

    /// Reads the last of two or more fields, or says why the line could mean two things.
    pub(super) fn last_field(&self, Fields { all, first_spaced }: &Fields) -> Result<LastField, String> {
        let (first, last) = (all[0], all[all.len() - 1]);
        let is_shared = self.endings.get(last).is_some_and(|&lines| lines > 1);
        let is_address = shape(last) == ADDRESS_SHAPE;
        let ambiguous = || {
            format!(
                "{last:?} could be a host, a zone or another name of {first:?}; give each host a line of its own, \
                 and write a zone like \"zone=rack1\""
            )
        };
        let Some(spaced) = *first_spaced else {
            let is_a_table = self.lines > 1 && self.lines_of_two == self.lines;
            return match () {
                () if all[1..all.len() - 1].iter().any(|it| is_zone_word(it) && !self.looks_like_a_host(it)) => {
                    Err(ambiguous())
                }
                () if self.looks_like_a_host(last) => Ok(LastField::Host { note: None }),
                () if all.len() == 2 && !is_address && (is_zone_word(last) || is_a_table && is_shared) => {
                    Ok(LastField::Zone { note: Some(format!("{last} is read as a zone, and not as a host")) })
                }
                () if is_a_table || is_zone_word(last) => Err(ambiguous()),
                () => Ok(LastField::Host { note: Some(format!("{last} is read as a host, and not as a zone")) }),
            };
        };
        if !all[spaced..all.len() - 1].iter().all(|field| self.looks_like_a_host(field)) {
            return Err("write hosts and then at most a zone, like \"gpu-[001-032] rack1\"".into());
        }
        if self.looks_like_a_host(last) && !is_shared {
            return Ok(LastField::Host { note: Some(format!("{last} is read as a host, and not as a zone")) });
        }
        if is_address || last.contains('[') {
            return Err(ambiguous());
        }
        let note = match () {
            () if last.parse::<u64>().is_ok() => Some(format!("{last} is read as a zone, and not as a count")),
            () if is_zone_word(last) || is_shared || all.len() > 2 || first.contains('[') => None,
            () => Some(format!("{last} is read as a zone, though {first} is alone in it")),
        };
        Ok(LastField::Zone { note })
    }
}
