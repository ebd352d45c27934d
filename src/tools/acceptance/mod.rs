//! What the acceptance reports of `bench` and `report` share: the figures of a run, the words for its verdict, its lists
//! and its plots.

mod curves;
pub mod demand;
pub mod measured;
pub mod plots;
pub mod tables;
