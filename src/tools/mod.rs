//! The one-shot tools: `bench`, `ordering`, `report`, `compare`, `doctor`, `status` and `probe`.

pub mod acceptance;
pub mod bench;
pub mod compare;
pub mod cycles;
pub mod doctor;
pub mod fleet;
pub mod ordering;
pub mod status;
