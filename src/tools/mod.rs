//! The one-shot tools: `bench`, `ordering`, `compare`, `doctor`, `status` and `probe`.

pub mod bench;
pub mod compare;
pub mod doctor;
pub mod fleet;
pub mod ordering;
pub mod status;
