//! Text that came from elsewhere.

use crate::config::MAX_NAME;

/// With line breaks and terminal codes spelt out, as `\n` and `\u{1b}`.
pub fn escaped(text: &str) -> String {
    let spell = |letter: char| if letter.is_control() { letter.escape_default().collect() } else { letter.to_string() };
    text.chars().map(spell).collect()
}

/// The same, and no longer than a name.
pub fn printable(text: &str) -> String {
    escaped(&text.chars().take(MAX_NAME).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_break_a_line_or_drive_a_terminal_is_changed() {
        assert_eq!(printable("a\"b\n\u{1b}[2J<é>\\n"), r#"a"b\n\u{1b}[2J<é>\n"#);
        assert_eq!(printable(&"x".repeat(9999)).len(), MAX_NAME);
    }
}
