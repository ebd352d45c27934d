//! The HTTP server and its routes.

mod admin;
pub mod authorization;
pub mod baseline;
pub mod incidents;
pub mod reads;
mod renderer;
mod routes;
pub mod server;
pub mod service;
mod span_query;
