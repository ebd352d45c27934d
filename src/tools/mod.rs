//! The one-shot tools and their reports: `bench`, `compare`, `doctor` and `ordering`.

pub mod bench;
pub mod compare;
pub mod doctor;
mod html;
pub mod ordering;
pub mod status;
