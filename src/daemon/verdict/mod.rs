//! How a node is doing, decided once for the status page, `status.txt` and the API. Plain logic over a snapshot.

mod concerns;
pub mod health;
pub mod node;
pub mod status;
