//! Sets up an end for `bench` and `ordering`: a client that dials, or the server.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::IpAddr;
use std::process::ExitCode;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::bench_flags::EndOptions;
use super::logging;
use crate::base::address::PeerAddress;
use crate::base::error::Invalid;
use crate::base::names::DeviceName;
use crate::config::Config;
use crate::daemon::control::key::Keyring;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::process::signals::{termination, termination_or_hangup};
use crate::export::node_report;
use crate::measure::verdict::Verdict;
use crate::tools::bench::client::{Client, ClientSetup};
use crate::tools::bench::server;

/// The bar is drawn on stderr, and only if that is a terminal.
pub(super) fn progress_bar(pings: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:28} {wide_bar} {human_pos}/{human_len}, {eta} left");
    ProgressBar::new(pings).with_style(style.expect("a valid template")).with_finish(ProgressFinish::AndClear)
}

/// The exit status of a run. Why it broke off, if it did, goes to stderr as well as into its report.
pub(super) fn exit_after_run(verdict: Verdict, error: Option<&str>) -> ExitCode {
    if let Some(error) = error {
        logging::fatal(&error);
    }
    verdict.exit_status().into()
}

fn is_loopback(server: &PeerAddress) -> bool {
    server.host == "localhost" || server.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl EndOptions {
    /// Finds the ports that the flags select, and writes them and their GPU into `config`.
    fn select_hardware(&self, config: &mut Config) -> anyhow::Result<Hardware> {
        let hardware = Hardware::live(config);
        let mut ports = hardware.ports(&config.rdma, &BTreeSet::new());
        ports.retain(|name| self.ib_port.is_none_or(|port| port == name.port));
        if ports.is_empty() {
            bail!(
                "this host has no usable RDMA port; `rdmapulse doctor` says why. To try without one, pass -d emulated"
            );
        }
        config.gpu.map.extend(ports.iter().filter_map(|name| Some((name.device.clone(), self.gpu()?))));
        config.rdma.devices =
            ports.into_iter().map(|name| DeviceName { device: name.device, port: Some(name.port) }).collect();
        config.check().map_err(Invalid)?;
        hardware.require(config)?;
        Ok(hardware)
    }

    /// Connects to `server`. From here on, a signal ends the run and not the process.
    pub(super) async fn dial(&self, mut config: Config, server: PeerAddress) -> anyhow::Result<Client> {
        if config.control.key_file.is_none() && !self.no_key && !is_loopback(&server) {
            bail!(Invalid(format!(
                "{server} is not on loopback, so both ends need --key-file (see `rdmapulse keygen`), or --no-key"
            )));
        }
        let key = Keyring::load(config.control.key_file.as_deref())?;
        let hardware = self.select_hardware(&mut config)?;
        let (termination, stop) = (termination_or_hangup()?, CancellationToken::new());
        let guard = stop.clone().drop_guard();
        tokio::spawn(async move {
            termination.await;
            drop(guard);
        });
        Ok(Client::connect(ClientSetup { config, hardware, server, key, stop }).await?)
    }

    /// Runs the server until its client has left, or with `--keep` until a signal.
    pub(super) async fn serve(&self, mut config: Config) -> anyhow::Result<ExitCode> {
        let termination = termination()?;
        let hardware = self.select_hardware(&mut config)?;
        let hint = match (&config.control.key_file, self.no_key) {
            (Some(_), _) => "",
            (None, true) => " There is no key: anyone who reaches this port can use it.",
            (None, false) => " For a client on another host, pass --key-file or --no-key.",
        };
        config.control.listen = Some(self.listen_address(&config));
        let node = server::start(config, hardware).await?;
        let ports: String = node.ports().iter().map(node_report::port).collect();
        // With stderr closed there is nobody to tell.
        let _ = writeln!(std::io::stderr(), "{ports}Waiting for a client on {}.{hint}", node.address());
        tokio::select! {
            () = termination => {}
            () = node.peers_gone(), if !self.keep => {}
        }
        node.shut_down().await;
        Ok(ExitCode::SUCCESS)
    }
}
