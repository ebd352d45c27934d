//! The acceptance report on a control loop's own cycles, which `rdmapulse report` gives. `docs/reference/report.md` is its manual.

pub mod document;
pub mod from_file;
pub mod from_loop;
pub mod heading;
mod marks;
mod own_columns;
pub mod report;
