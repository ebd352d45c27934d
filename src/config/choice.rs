//! A config value that is one of several words, or `auto`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};
use strum::IntoEnumIterator;

use crate::base::units::{keyword, parsed};

/// One of `T`, or `None` for `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice<T>(pub Option<T>);

impl<T: IntoEnumIterator + fmt::Display> FromStr for Choice<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = keyword(text);
        match T::iter().find(|choice| choice.to_string() == word) {
            None if word != "auto" => {
                let known: Vec<_> = T::iter().map(|choice| choice.to_string()).collect();
                Err(format!("{text:?} is not one of auto, {}", known.join(", ")))
            }
            choice => Ok(Self(choice)),
        }
    }
}

impl<'de, T: IntoEnumIterator + fmt::Display> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from)
    }
}
