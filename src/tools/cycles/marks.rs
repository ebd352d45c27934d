//! Tells the decimal marks in a column of times from separators of thousands, or says that it cannot.

use super::heading::{Layout, Unit};

/// How the times so far are written.
#[derive(Default)]
pub(super) struct Marks {
    has_point: bool,
    has_comma: bool,
    has_whole_number: bool,
    /// Whether some mark cannot be one that separates thousands.
    has_decimal_mark: bool,
}

impl Marks {
    pub(super) fn add(&mut self, time: &str) -> Result<(), &'static str> {
        match time.bytes().position(|byte| matches!(byte, b'.' | b',')) {
            Some(at) => {
                let is_comma = time.as_bytes()[at] == b',';
                self.has_comma |= is_comma;
                self.has_point |= !is_comma;
                self.has_decimal_mark |= !(1..=3).contains(&at) || time.starts_with('0') || time.len() != at + 4;
            }
            None => self.has_whole_number = true,
        }
        if self.has_point && self.has_comma {
            return Err("points and commas are mixed in this column; save it with no separators of thousands");
        }
        Ok(())
    }

    /// Fails if the marks may well separate thousands, and gives a warning if that is unlikely but possible.
    pub(super) fn doubt(&self, layout: &Layout) -> Result<Option<String>, &'static str> {
        if self.has_decimal_mark || !(self.has_point || self.has_comma) {
            return Ok(None);
        }
        // Programs put semicolons between the cells where the decimal mark is a comma.
        let is_usual_mark = self.has_comma == (layout.delimiter == b';' && layout.columns > 1);
        if layout.unit == Unit::Ns || !is_usual_mark && (self.has_comma || self.has_whole_number) {
            return Err("its points or commas may be decimal marks or separators of thousands; \
                        save it with commas between the cells, and no separators of thousands");
        }
        Ok((!is_usual_mark)
            .then(|| "the points in its times were read as decimal marks, and not as separators of thousands".into()))
    }
}
