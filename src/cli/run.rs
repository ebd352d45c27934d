//! `rdmapulse run`.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::config::Source;
use crate::export::http::{self, Service};
use crate::node::Node;
use crate::node::hardware::Hardware;
use crate::node::pause::Pauses;

/// Carries the pauses over a restart in place, for a node that has no state directory.
const INHERITED: &str = "RDMAPULSE_INHERITED_PAUSES";
const LAST_REQUESTS: Duration = Duration::from_millis(300);

pub(super) async fn run(source: Source) -> anyhow::Result<ExitCode> {
    let (termination, mut hangup) = (super::termination()?, signal(SignalKind::hangup())?);
    tokio::pin!(termination);
    let config = source.load()?;
    let inherited = std::env::var(INHERITED).ok().and_then(|text| Pauses::from_json(&text).ok());
    let pauses = inherited.map_or_else(|| Pauses::load(config.state_dir.as_deref()), Ok)?;
    let hardware = Hardware::live(&config);
    crate::control::key::Key::load(config.control.key_file.as_deref())?;
    // A paused node may be in the middle of a driver upgrade.
    if pauses.of_node(SystemTime::now()).is_none() {
        hardware.require(&config)?;
    }
    raise_limits();

    let listener = http::bind(config.http.listen).await?;
    let node = Node::start(source, config, hardware, pauses).await?;
    info!(node = node.config().node, http = %listener.local_addr()?, control = %node.address(), "listening");
    let (service, stop) = (Service { node: node.clone(), paused: Arc::default() }, CancellationToken::new());
    let server = tokio::spawn(service.clone().serve(listener, stop.clone().cancelled_owned()));

    let restart = loop {
        tokio::select! {
            () = &mut termination => break false,
            _ = hangup.recv() => drop(tokio::spawn({
                let node = node.clone();
                // The failure is logged, and shows in the metrics.
                async move { drop(node.reload().await) }
            })),
            () = service.paused.notified() => if must_restart(&node) { break true },
        }
    };
    info!("{}", if restart { "restarting in place, to close the NVIDIA driver's files" } else { "shutting down" });
    stop.cancel();
    drop(tokio::join!(node.shut_down(), tokio::time::timeout(LAST_REQUESTS, server)));
    if restart {
        let mut arguments = std::env::args_os();
        let mut command = Command::new("/proc/self/exe");
        command.arg0(arguments.next().unwrap_or_default()).args(arguments).env(INHERITED, node.pauses().to_json());
        return Err(command.exec()).context("cannot restart in place; start rdmapulse again");
    }
    Ok(ExitCode::SUCCESS)
}

/// libcuda keeps the driver in use until the process image ends, with or without a context.
fn must_restart(node: &Node) -> bool {
    let not_with_this_config =
        |why: &_| warn!("the NVIDIA driver stays in use until the config is mended and the pause repeated: {why}");
    node.hardware().gpus.driver().is_loaded_for_good() && node.reread().inspect_err(not_with_this_config).is_ok()
}

/// Each path takes a socket and locked pages, and soft limits are often far below the hard ones.
fn raise_limits() {
    for resource in [Resource::Nofile, Resource::Memlock] {
        let limit = getrlimit(resource);
        // If the old limit proves too low, the error then says so.
        let _ = setrlimit(resource, Rlimit { current: limit.maximum, ..limit });
    }
}
