//! `rdmapulse check`.

use std::process::ExitCode;

use crate::config::cost::Cost;
use crate::config::{Invalid, Source};
use crate::mesh::list::Listing;
use crate::node::discovery::{STRANGER, read_file, view};
use crate::regress::Registry;
use crate::secrets::Secrets;

pub(super) fn check(source: &Source) -> anyhow::Result<ExitCode> {
    let config = source.load()?;
    Secrets::load(&config)?;
    Registry::open(&config.node, None, &config.baseline)?;
    let Listing { members, problem } = config.peers.file.as_deref().map(read_file).unwrap_or_default();
    problem.map_or(Ok(()), |why| Err(Invalid(why)))?;

    let view = view(&config, config.control.address(), members);
    let (peers, mesh) = match &config.peers.dns {
        Some(name) => (
            config.peers.fanout,
            format!("It probes up to {} of those that {name} resolves to.\n", config.peers.fanout),
        ),
        None if view.chosen.len() + 1 < view.members => {
            let names: Vec<_> = view.chosen.iter().map(|member| member.name.as_str()).collect();
            let warning = if view.is_a_stranger { format!("warning: {STRANGER}\n") } else { String::new() };
            (names.len(), format!("Of {} other members it probes {}.\n{warning}", view.members - 1, names.join(", ")))
        }
        None => (view.chosen.len(), String::new()),
    };
    super::print(format_args!("The config is valid.\n{mesh}{}", Cost(&config, peers)))?;
    Ok(ExitCode::SUCCESS)
}
