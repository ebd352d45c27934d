//! The output formats of a comparison, other than JSON. Names come from files and hosts, so each format escapes them.

pub mod html;
pub mod markdown;
pub mod ordering;
mod summary;
pub mod text;
mod wording;
