//! Text for a terminal.

use super::names::{MAX_NAME, is_unprintable};

/// Spells out what [`is_unprintable`] in untrusted text, as `\n` and `\u{1b}`.
pub fn escaped(text: &str) -> String {
    let spell =
        |letter: char| if is_unprintable(letter) { letter.escape_default().collect() } else { letter.to_string() };
    text.chars().map(spell).collect()
}

/// Like [`escaped`], but first cuts the text to the length of the longest name.
pub fn printable(text: &str) -> String {
    escaped(&text.chars().take(MAX_NAME).collect::<String>())
}

/// Orders runs of digits by their length first, and so by value.
pub fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}

/// A count with commas between its thousands.
pub fn grouped(count: u64) -> String {
    let digits = count.to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

/// A count with its noun, such as `1 pair` or `16,384 pairs`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The text with a capital as its first letter.
pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_break_a_line_or_drive_a_terminal_is_changed() {
        assert_eq!(printable("a\"b\n\u{1b}[2J<é>\\n"), r#"a"b\n\u{1b}[2J<é>\n"#);
        assert_eq!(printable("gpu\u{202e}10\u{2066}\u{200b}"), r"gpu\u{202e}10\u{2066}\u{200b}");
        assert_eq!(printable("می\u{200c}رود"), "می\u{200c}رود");
        assert_eq!(printable(&"x".repeat(9999)).len(), MAX_NAME);
    }
}
