//! The forms that a comparison takes, JSON apart. Names come from files and hosts, so each form escapes them.

mod html;
mod markdown;
mod text;
mod wording;

pub use html::html;
pub use markdown::markdown;
pub use text::text;
