//! The forms that a report takes, JSON apart.

pub mod html;
pub mod raw;
mod table;
pub mod text;
