//! `rdmapulse run`.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use signal_hook::consts::SIGHUP;
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::log_queue;
use super::mps;
use super::restart;
use super::signals::{catch, termination};
use crate::base::error::Invalid;
use crate::base::sync::lock;
use crate::config::Config;
use crate::config::load::Source;
use crate::daemon::hardware::Hardware;
use crate::daemon::node::Node;
use crate::daemon::pauses::Pauses;
use crate::daemon::secrets::Secrets;
use crate::engine::gpu::cuda::mps::membership;
use crate::engine::kinds::Engine;
use crate::export::http::server;
use crate::export::http::service::Service;
use crate::tools::doctor;

const HEALTH_INTERVAL: Duration = Duration::from_secs(10);
/// How long HTTP requests under way may take to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(300);

pub(super) async fn run(mut source: Source) -> anyhow::Result<ExitCode> {
    let (termination, mut hangup) = (termination()?, catch(&[SIGHUP])?);
    tokio::pin!(termination);
    source.warnings().iter().for_each(|warning| warn!("{warning}"));
    let config = load_with_state_dir(&mut source)?;
    mps::join_as_allowed(&config)?;
    log_queue::start()?;
    let (restart_state, inherited_listener) = restart::inherit();
    let pauses = restart_state.pauses.clone().map_or_else(|| Pauses::load(config.state_dir.as_deref()), Ok)?;
    let hardware = Hardware::live(&config);
    *lock(&hardware.gpus.barred) = restart_state.barred.clone();
    // The secrets are loaded here so that a bad key file is reported before a missing device.
    Secrets::load(&config)?;
    // A paused node may be in the middle of a driver upgrade, and a restarted one may have lost a GPU.
    if pauses.of_node(SystemTime::now()).is_none() && restart_state.pauses.is_none() {
        hardware.require(&config)?;
    }
    raise_limits();

    let listener = match inherited_listener {
        Some(listener) => TcpListener::from_std(listener)?,
        None => server::bind(config.http.listen, "http.listen").await?,
    };
    let socket = listener.as_fd().try_clone_to_owned()?;
    let mut health = tokio::time::interval_at(Instant::now() + restart_state.fault_backoff(), HEALTH_INTERVAL);
    let node = Node::start(source, config, hardware, pauses).await?;
    node.watch_loops(Default::default())?;
    info!(node = node.config().node, http = %listener.local_addr()?, control = %node.address(), "listening");
    let (service, stop) = (Service::new(node.clone(), None, doctor::examine_node)?, CancellationToken::new());
    let server = tokio::spawn(service.clone().serve(listener, stop.clone()));
    notify_systemd(&[NotifyState::Ready]);
    // The main loop feeds the watchdog, so that systemd restarts a daemon whose only runtime thread hangs.
    let mut watchdog = tokio::time::interval(
        sd_notify::watchdog_enabled().map_or(HEALTH_INTERVAL, |within| within / 4).max(Duration::from_millis(1)),
    );

    let driver = node.hardware().gpus.driver();
    let mut mps_quits = Box::pin(mps::told_to_quit(&node));
    let restart = loop {
        tokio::select! {
            () = &mut termination => break false,
            _ = hangup.next() => drop(tokio::spawn({
                let node = node.clone();
                async move {
                    let began = NotifyState::monotonic_usec_now().into_iter();
                    notify_systemd(&began.chain([NotifyState::Reloading]).collect::<Vec<_>>());
                    // A failure is logged, and shows in the metrics.
                    drop(node.reload().await);
                    notify_systemd(&[NotifyState::Ready]);
                }
            })),
            _ = watchdog.tick() => notify_systemd(&[NotifyState::Watchdog]),
            // libcuda keeps the driver in use until the process image ends, with or without a context.
            () = service.paused.notified() => if driver.holds_device_files() && can_restart(&node) { break true },
            () = &mut mps_quits => match can_restart(&node) {
                true => break true,
                false => mps_quits.set(mps::told_to_quit(&node)),
            },
            _ = health.tick() => if (driver.is_poisoned() || mps_has_changed(&node)) && can_restart(&node) { break true },
        }
    };
    info!("{}", if restart { "restarting in place, to let go of the NVIDIA driver" } else { "shutting down" });
    notify_systemd(&[if restart { NotifyState::Watchdog } else { NotifyState::Stopping }]);
    stop.cancel();
    drop(tokio::join!(node.shut_down(), tokio::time::timeout(SHUTDOWN_GRACE, server)));
    if restart {
        return Err(restart::in_place(&node, &restart_state, socket));
    }
    Ok(ExitCode::SUCCESS)
}

/// Does nothing unless systemd started this process.
fn notify_systemd(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        warn!("cannot notify systemd: {error}; check NotifyAccess and RestrictAddressFamilies in the unit");
    }
}

/// Whether the MPS control daemon has come or gone.
fn mps_has_changed(node: &Node) -> bool {
    let config = node.config();
    let is_relevant = config.gpu.engine.0 != Some(Engine::Cpu) && !node.is_paused()
        || node.hardware().gpus.driver().holds_device_files();
    let has_changed = is_relevant && membership().is_outdated(config.gpu.mps);
    if has_changed {
        info!("the MPS control daemon to use has changed");
    }
    has_changed
}

/// Whether the config still loads. A restart reads it again, and would exit on a bad one.
fn can_restart(node: &Node) -> bool {
    node.reread()
        .inspect_err(|why| warn!("cannot let go of the NVIDIA driver until the config is mended: {why}"))
        .is_ok()
}

/// Each path takes a socket and locked pages, and soft limits are often far below the hard ones.
fn raise_limits() {
    for resource in [Resource::Nofile, Resource::Memlock] {
        let limit = getrlimit(resource);
        // If the old limit proves too low, the error then says so.
        let _ = setrlimit(resource, Rlimit { current: limit.maximum, ..limit });
    }
}

/// Loads the config. One that names no `state_dir` gets the user's usual state folder, under the node's name.
fn load_with_state_dir(source: &mut Source) -> Result<Config, Invalid> {
    let mut config = source.load()?;
    if config.state_dir.is_some() {
        return Ok(config);
    }
    let xdg = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let home = xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let is_plain = |at, byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte) || byte == b'.' && at > 0;
    let spell = |(at, byte)| if is_plain(at, byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    let name: String = config.node.bytes().enumerate().map(spell).collect();
    // One that cannot be made shows as a failed write. One that cannot even be looked into would stop the daemon.
    let is_own = |directory: &PathBuf| directory.try_exists().is_ok();
    match home.map(|home| home.join("rdmapulse").join(name)).filter(is_own) {
        Some(directory) => source.default_state_dir = Some(directory),
        None => warn!("this user has no state folder, so a restart forgets baselines and pauses; set state_dir"),
    }
    // A config that came through a pipe cannot be read again.
    config.state_dir.clone_from(&source.default_state_dir);
    Ok(config)
}
