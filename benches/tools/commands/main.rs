//! What each command and each route takes, on a usual input and on one ten times as large. Arguments pick parts by name.

#[path = "../../common/mod.rs"]
mod common;
mod cost;
mod incidents;
mod local;
#[path = "../../measure/regression/model.rs"]
#[allow(dead_code, reason = "the regression benchmark uses the rest")]
mod model;
mod probe;
mod routes;
mod samples;
mod stand_ins;
mod status;

type Part = fn(usize) -> anyhow::Result<()>;

/// Each is given 1, and then 10.
const PARTS: [(&str, Part); 7] = [
    ("status", status::of_fleet),
    ("silent", status::of_silent_hosts),
    ("incidents", incidents::day),
    ("samples", samples::save_and_compare),
    ("local", local::commands),
    ("probe", probe::among_nodes),
    ("routes", routes::of_node),
];

fn main() -> anyhow::Result<()> {
    for part in common::chosen_parts(PARTS)? {
        [1, 10].into_iter().try_for_each(part)?;
    }
    Ok(())
}
