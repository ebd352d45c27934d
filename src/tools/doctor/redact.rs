//! Hides what identifies a host, so that a report can be shared.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::report::Report;

/// The longest address is IPoIB's: 20 bytes with their colons.
const MAX_ADDRESS_LEN: usize = 59;

/// A piece of text with its length in bytes. A private one also has the kind that its placeholder shows.
enum Token {
    Public(usize),
    Private(&'static str, usize),
}

struct Redactor {
    /// The host's name, its first label and its domain, in lower case.
    names: Vec<String>,
    /// Versions are kept visible, though one with four numbers looks like an IPv4 address.
    versions: Vec<String>,
    hidden: Vec<(&'static str, String)>,
}

impl Report {
    /// Replaces host names, IP addresses, GIDs, GUIDs, MACs and GPU UUIDs, wherever they stand, by
    /// placeholders such as `<ip-1>`. Equal values get equal placeholders. PCI addresses stay.
    pub fn redact(&mut self) {
        let firmware = self.devices.iter().filter_map(|device| device.firmware.as_deref());
        let versions = self.versions.known().map(|(_, version)| version).chain(firmware);
        let mut redactor = Redactor::new(self.host.as_deref(), versions);

        let mut texts: Vec<&mut String> = self.host.iter_mut().chain(&mut self.versions.kernel).collect();
        for device in &mut self.devices {
            texts.push(&mut device.name);
            for port in &mut device.ports {
                texts.extend(port.problem.iter_mut().flat_map(|problem| [&mut problem.cause, &mut problem.fix]));
                for gid in port.gids.iter_mut().flatten() {
                    texts.push(&mut gid.address);
                    texts.extend(&mut gid.netdev);
                }
            }
        }
        texts.extend(self.gpus.iter_mut().flat_map(|gpu| &mut gpu.uuid));
        texts.extend(self.matrix.iter_mut().map(|row| &mut row.device));
        for check in &mut self.checks {
            // An id is a fixed word, which must stay even if the host has the same name. A device's name in it is
            // hidden.
            check.id = redactor.hide(&check.id, false);
            texts.extend([&mut check.detail, &mut check.fix]);
        }
        for text in texts {
            *text = redactor.hide(text, true);
        }
    }
}

impl Redactor {
    fn new<'a>(host: Option<&str>, versions: impl Iterator<Item = &'a str>) -> Self {
        let (label, domain) = host.and_then(|host| host.split_once('.')).unzip();
        // A domain of one label, such as `local`, is an everyday word and names nobody.
        let names = [host, label, domain.filter(|domain| domain.contains('.'))].into_iter().flatten();
        let names = names.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase);
        Self { names: names.collect(), versions: versions.map(str::to_owned).collect(), hidden: Vec::new() }
    }

    fn hide(&mut self, mut rest: &str, hide_host_names: bool) -> String {
        let mut out = String::new();
        while let Some(first) = rest.chars().next() {
            let word = span(rest, |c| c.is_ascii_alphanumeric());
            let token = (gpu_uuid(rest).or_else(|| self.address(rest)))
                .or_else(|| self.host_name(rest).filter(|_| hide_host_names))
                .or_else(|| hex_word(&rest[..word]));
            let token = token.unwrap_or(Token::Public(word.max(first.len_utf8())));
            let (Token::Public(len) | Token::Private(_, len)) = token;
            let (taken, left) = rest.split_at(len);
            match token {
                Token::Private(kind, _) => out += &self.placeholder(kind, taken),
                Token::Public(_) => out += taken,
            }
            rest = left;
        }
        out
    }

    fn placeholder(&mut self, kind: &'static str, value: &str) -> String {
        let entry = (kind, value.to_ascii_lowercase());
        let before = self.hidden.iter().take_while(|other| **other != entry).filter(|other| other.0 == kind).count();
        if !self.hidden.contains(&entry) {
            self.hidden.push(entry);
        }
        format!("<{kind}-{}>", before + 1)
    }

    /// One of the host's names, with any labels that follow it.
    fn host_name(&self, text: &str) -> Option<Token> {
        let starts = |name: &&String| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let mut len = self.names.iter().filter(starts).map(String::len).find(|&len| ends_word(text, len))?;
        if text[len..].starts_with('.') {
            len += span(&text[len..], |c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-'));
        }
        Some(Token::Private("host", text[..len].trim_end_matches('.').len().max(1)))
    }

    /// The longest address at the start of `text`. A port or a full stop may follow it.
    fn address(&self, text: &str) -> Option<Token> {
        let longest = span(text, |c| c.is_ascii_hexdigit() || matches!(c, ':' | '.' | '-')).min(MAX_ADDRESS_LEN);
        (1..=longest).rev().filter(|&len| ends_word(text, len)).find_map(|len| {
            let start = &text[..len];
            let is_version = |version: &String| version.starts_with(start) && text.starts_with(version);
            let kind = address_kind(start)?;
            Some(if self.versions.iter().any(is_version) { Token::Public(len) } else { Token::Private(kind, len) })
        })
    }
}

fn address_kind(text: &str) -> Option<&'static str> {
    let groups = |separator: char, digits: usize| {
        let regular = text.split(separator).all(|group| group.len() == digits && is_hex(group));
        regular.then(|| text.split(separator).count())
    };
    if text.parse::<Ipv4Addr>().is_ok() || (text != "::" && text.parse::<Ipv6Addr>().is_ok()) {
        Some("ip")
    } else if groups(':', 2).or_else(|| groups('-', 2)).is_some_and(|count| count >= 6) {
        Some("mac")
    } else {
        (groups(':', 4) == Some(4)).then_some("guid")
    }
}

/// `GPU-8f6c…` or `MIG-8f6c…`.
fn gpu_uuid(text: &str) -> Option<Token> {
    let (prefix, rest) = text.split_at_checked(4)?;
    let len = span(rest, |c| c.is_ascii_hexdigit() || c == '-');
    let is_uuid = ["GPU-", "MIG-"].iter().any(|known| prefix.eq_ignore_ascii_case(known))
        && span(rest, |c| c.is_ascii_hexdigit()) >= 4;
    is_uuid.then_some(Token::Private("uuid", 4 + len))
}

/// A MAC, GUID or GID without separators: bare, after `0x`, or in a name such as `enx…`, `ibx…` or `rocex…`.
fn hex_word(word: &str) -> Option<Token> {
    let digits = word.rsplit(['x', 'X']).next().filter(|digits| is_hex(digits))?;
    let kind = match digits.len() {
        // Twelve decimal digits by themselves are more likely a count.
        12 if word.parse::<u64>().is_err() => "mac",
        16 | 32 | 40 => "guid",
        _ => return None,
    };
    Some(Token::Private(kind, word.len()))
}

fn is_hex(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_hexdigit())
}

/// The length of the start of `text` whose characters all pass.
fn span(text: &str, passes: impl Fn(char) -> bool) -> usize {
    text.find(|c| !passes(c)).unwrap_or(text.len())
}

fn ends_word(text: &str, at: usize) -> bool {
    !text[at..].starts_with(|c: char| c.is_ascii_alphanumeric())
}
