//! Asks many daemons, and turns their pairs into suspects. `docs/development/fleet.md` gives the method.

pub mod bandwidth;
pub mod blame;
pub mod client;
pub mod culprit;
pub mod diagnosis;
mod missing_ports;
pub mod overlap;
pub mod pair;
pub mod plan;
pub mod probe;
pub mod roll_call;
pub mod slower;
pub mod survey;
pub mod switch_links;
