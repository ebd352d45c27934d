//! Tells hosts from zones in a peers file. `node01 node02` and `node01 rack1` differ only in what their words look like,
//! so those decide. Each line is read by itself.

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

/// Whether `field` is a host like `first`, from which it differs only in its numbers.
fn is_like(field: &str, first: &str) -> bool {
    let own = shape(field);
    (own.contains('#') || own == ADDRESS_SHAPE) && own == shape(first)
}

impl Fields<'_> {
    /// Reads the last of two or more fields, or says why the line could mean two things.
    pub(super) fn last_field(&self) -> Result<LastField, String> {
        let all = &self.all;
        let (first, between, last) = (all[0], &all[1..all.len() - 1], all[all.len() - 1]);
        let as_host = || Ok(LastField::Host { note: Some(format!("{last} is read as a host, and not as a zone")) });
        let ambiguous = || {
            Err(format!(
                "{last:?} could be a host, a zone or another name of {first:?}; give each host a line of its own, \
                 and write a zone like \"zone=rack1\""
            ))
        };
        let is_a_host = all[..all.len() - 1].iter().any(|earlier| is_like(last, earlier));
        let is_address = shape(last) == ADDRESS_SHAPE;
        let is_range = last.contains('[');
        // Slurm writes its lists of hosts like this: `gpu-[1-4],login1`.
        let is_hostlist = first.contains('[') && !is_address;

        let Some(spaced) = self.first_spaced else {
            return if between.iter().any(|field| is_zone_word(field) && !is_like(field, first)) {
                ambiguous()
            } else if is_a_host || is_range && !is_address {
                Ok(LastField::Host { note: None })
            } else if between.is_empty() && is_zone_word(last) {
                Ok(LastField::Zone { note: Some(format!("{last} is read as a zone, and not as a host")) })
            } else if between.is_empty() && !is_hostlist || is_zone_word(last) {
                ambiguous()
            } else {
                as_host()
            };
        };
        if !all[spaced..all.len() - 1].iter().all(|field| is_like(field, first)) {
            return Err("write hosts and then at most a zone, like \"gpu-[001-032] rack1\"".into());
        }
        if is_a_host {
            return as_host();
        }
        if is_address || is_range {
            return ambiguous();
        }
        let note = if last.parse::<u64>().is_ok() {
            Some(format!("{last} is read as a zone, and not as a count"))
        } else if is_zone_word(last) || !between.is_empty() || first.contains('[') {
            None
        } else {
            Some(format!("{last} is read as a zone, and not as a host"))
        };
        Ok(LastField::Zone { note })
    }
}
