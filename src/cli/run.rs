//! `rdmapulse run`.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use rustix::process::Resource;
use sd_notify::NotifyState;
use signal_hook::consts::SIGHUP;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::logging;
use crate::base::error::Invalid;
use crate::base::resource_limit;
use crate::base::sync::lock;
use crate::config::Config;
use crate::config::load::Source;
use crate::daemon::control::secrets::Secrets;
use crate::daemon::node::Node;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::process::heap;
use crate::daemon::process::mps;
use crate::daemon::process::restart;
use crate::daemon::process::restart_policy::restart_is_due;
use crate::daemon::process::signals::{StopRequest, catch, termination};
use crate::daemon::state::pauses::Pauses;
use crate::engine::gpu::cuda::power::leave_idle_gpus_idle;
use crate::export::http::server;
use crate::export::http::service::Service;
use crate::tools::doctor;

const WATCHDOG_INTERVAL: Duration = Duration::from_secs(10);
/// How long HTTP requests under way may take to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(300);

#[allow(unsafe_code)]
pub(super) async fn run(mut source: Source) -> anyhow::Result<ExitCode> {
    let (termination, mut hangup) = (termination()?, catch(&[SIGHUP])?);
    tokio::pin!(termination);
    let stop_request = StopRequest::watch()?;
    source.warnings().iter().for_each(|warning| warn!("{warning}"));
    let config = load_with_state_dir(&mut source)?;
    config.warnings().iter().for_each(|warning| warn!("{warning}"));
    // SAFETY: the runtime has started no thread so far, and that of the log starts below.
    unsafe {
        heap::limit_arenas();
        leave_idle_gpus_idle();
        mps::join_as_allowed(&config)?;
    }
    logging::write_in_background();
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
    let node = Node::start(source, config, hardware, pauses).await?;
    node.watch_loops(Default::default());
    info!(node = node.config().node, http = %listener.local_addr()?, control = %node.address(), "listening");
    let (service, stop) = (Service::new(node.clone(), None, doctor::examine_node)?, CancellationToken::new());
    let server = tokio::spawn(service.clone().serve(listener, stop.clone()));
    notify_systemd(&[NotifyState::Ready]);
    // The main loop feeds the watchdog, so that systemd restarts a daemon whose only runtime thread hangs.
    let mut watchdog = tokio::time::interval(
        sd_notify::watchdog_enabled().map_or(WATCHDOG_INTERVAL, |within| within / 4).max(Duration::from_millis(1)),
    );

    let mut restart_is_due = Box::pin(restart_is_due(&node, &service.paused, restart_state.fault_backoff()));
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
            _ = watchdog.tick() => {
                notify_systemd(&[NotifyState::Watchdog]);
                logging::report_lost_lines();
            }
            () = &mut restart_is_due => break true,
        }
    };
    info!("{}", if restart { "restarting in place, to let go of the NVIDIA driver" } else { "shutting down" });
    notify_systemd(&[if restart { NotifyState::Watchdog } else { NotifyState::Stopping }]);
    stop.cancel();
    drop(tokio::join!(node.shut_down(), tokio::time::timeout(SHUTDOWN_GRACE, server)));
    if restart {
        logging::flush();
        restart::in_place(&node, &restart_state, socket, stop_request)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Does nothing unless systemd started this process.
fn notify_systemd(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        warn!("cannot notify systemd: {error}; check NotifyAccess and RestrictAddressFamilies in the unit");
    }
}

/// Each path takes a socket and locked pages, and soft limits are often far below the hard ones.
fn raise_limits() {
    resource_limit::raise(Resource::Nofile);
    resource_limit::raise(Resource::Memlock);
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
