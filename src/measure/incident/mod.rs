//! Incidents: how they are found among round trips, what is kept with them, and what likely caused them.
//! `docs/reference/incidents.md` is the manual.

pub mod cause;
pub mod cycles;
pub mod evidence;
pub mod finder;
pub mod finding;
pub mod record;
mod spell;
pub mod surroundings;
mod wording;
