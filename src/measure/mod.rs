//! Plain logic that is handed the time. Round trips go to a `recorder`, which gives their figures and their `verdict`.

pub mod about;
pub mod conditions;
pub mod counter_kind;
mod evidence;
pub mod fields;
pub mod incident;
pub mod journal;
pub mod loops;
pub mod method;
pub mod ping;
pub mod recorder;
pub mod regression;
pub mod route;
pub mod schedule;
pub mod stats;
pub mod verdict;
