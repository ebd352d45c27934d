//! Turns the pairs of many nodes into suspects. `docs/development/fleet.md` gives the method.

pub mod blame;
pub mod culprit;
pub mod diagnosis;
pub mod plan;
pub mod slower;
pub mod switch_links;
pub mod view;
