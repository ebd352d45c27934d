//! When things happen. Plain logic that is handed the time.

pub mod backoff;
pub mod budget;
pub mod clock_offset;
pub mod random_moments;
pub mod timetable;
