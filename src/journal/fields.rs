//! Facts by name, and how two sets of them differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

/// Facts as text, such as an environment. What is unknown is absent.
pub type Fields = BTreeMap<String, String>;

/// A field that differs. A value that is unknown reads `unknown`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    /// Its name.
    pub field: String,
    /// What it was.
    pub old: String,
    /// What it is.
    pub new: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} to {}", self.field, self.old, self.new)
    }
}

/// The fields that differ, by name.
pub fn changes(old: &Fields, new: &Fields) -> Vec<Change> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
    let value = |fields: &Fields, name| fields.get(name).map_or("unknown".into(), String::clone);
    names.into_iter().map(|name| Change { field: name.clone(), old: value(old, name), new: value(new, name) }).collect()
}
