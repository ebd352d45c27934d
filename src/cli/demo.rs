//! `rdmapulse demo`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::demo_fleet;
use super::output::print;
use crate::base::address::parse_listen;
use crate::base::error::Invalid;
use crate::base::names::DeviceName;
use crate::base::units::parse_duration;
use crate::config::Rdma;
use crate::config::choice::Choice;
use crate::config::load::Source;
use crate::daemon::demo::example_loop;
use crate::daemon::demo::fleet_injection::FleetInjector;
use crate::daemon::demo::injection::{InjectedFault, Injector};
use crate::daemon::node::Node;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::port::snapshot::{PortSnapshot, Readiness};
use crate::daemon::process::signals::termination;
use crate::daemon::state::pauses::Pauses;
use crate::engine::kinds::Engine;
use crate::engine::port_engine::PortEngine;
use crate::engine::self_test::self_test;
use crate::export::http::server;
use crate::export::http::service::Service;
use crate::export::node_report;
use crate::measure::method::{Fabric, is_on_a_gpu};
use crate::rdma::emulated;
use crate::tools::doctor;
use crate::tools::fleet::client::Access;
use crate::tools::status::server::FleetPage;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Where to serve the status page and /metrics.
    #[arg(long, env = "RDMAPULSE_HTTP__LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9785", value_parser = parse_listen)]
    listen: SocketAddr,
    /// Stop after this long, such as 30s. Without it, stop at Ctrl-C.
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// auto, gpu, gpu-assisted, gpu-proxy or cpu. A named engine never falls back.
    #[arg(long, value_name = "E")]
    engine: Option<Choice<Engine>>,
    /// The port to use, such as mlx5_0:1 or emulated. Without it, the first that works.
    #[arg(long, value_name = "PORT")]
    device: Option<DeviceName>,
    /// Run this many nodes on the emulated NIC, and serve the fleet page.
    #[arg(long, value_name = "N", conflicts_with_all = ["device", "delay", "engine"])]
    #[arg(value_parser = clap::value_parser!(u8).range(3..=32))]
    nodes: Option<u8>,
    /// Add this much to every round trip, such as 30us. It implies the emulated NIC.
    #[arg(long, value_name = "D", value_parser = parse_duration, conflicts_with = "device")]
    delay: Option<Duration>,
    /// Give the emulated NIC a fault, and run the probes that show each kind. The status page can change it.
    #[arg(long, value_name = "FAULT", ignore_case = true, conflicts_with = "device")]
    inject: Option<InjectedFault>,
    /// When the fault begins. By then there is a baseline.
    #[arg(long, value_name = "D", default_value = "15s", value_parser = parse_duration, requires = "inject")]
    after: Duration,
    /// How long it lasts. Without it, to the end.
    #[arg(long = "for", value_name = "D", value_parser = parse_duration, requires = "inject")]
    length: Option<Duration>,
}

const ANY_RISE: &str = "100000000%";

/// The demo probes more often than the daemon, so that the 99th percentile and a verdict show within seconds.
/// Its objectives are wide, because the host may be busy with other work. Only misses can make it regress: times through
/// shared memory double whenever a thread moves to another core.
const DEFAULTS: [(&str, &str); 13] = [
    ("LOOPS__0", "{ name = 'demo', objective = 0.9, max_miss_run = 20 }"),
    ("PROBES__0__INTERVAL", "200ms"),
    ("PROBES__0__OBJECTIVE", "0.99"),
    ("BACKGROUND__OBJECTIVE", "0.99"),
    ("GPU__BUDGET", "2%"),
    ("RDMA__REFRESH", "1s"),
    ("BASELINE__LEARN", "10s"),
    ("BASELINE__WINDOW", "5s"),
    ("BASELINE__THRESHOLDS__MEDIAN", ANY_RISE),
    ("BASELINE__THRESHOLDS__P99", ANY_RISE),
    ("BASELINE__THRESHOLDS__JITTER", ANY_RISE),
    ("BASELINE__THRESHOLDS__MISS_RATE", "5%"),
    ("EMULATED__FIRMWARE", "emulated"),
];

/// Further defaults for `--inject`: the probes that show each kind of fault, and a wire delay. That gives a stalled atomic
/// something to wait for, and makes the times steady enough to be held to a baseline.
const INJECT_DEFAULTS: [(&str, &str); 10] = [
    ("BASELINE__THRESHOLDS__MEDIAN", "50%"),
    ("BASELINE__THRESHOLDS__P99", "300%"),
    ("BASELINE__THRESHOLDS__JITTER", "500%"),
    ("METRICS__WINDOW", "1m"),
    ("EMULATED__DELAY", "5us"),
    ("GPU__BUDGET", "5%"),
    ("PROBES__1", "{ name = 'write-pair', batch = 2, interval = '200ms', burst = 16, objective = 'none' }"),
    ("PROBES__2", "{ name = 'fetch-add', op = 'fetch-add', interval = '200ms', burst = 16, objective = 'none' }"),
    (
        "PROBES__3",
        "{ name = 'write-fetch-add', op = 'write-fetch-add', interval = '200ms', burst = 16, objective = 'none' }",
    ),
    (
        "PROBES__4",
        "{ name = 'write-64k', size = '64KiB', interval = '200ms', burst = 8, deadline = '500us', objective = 'none' }",
    ),
];

/// The demo must not change the daemon's stored state.
fn user_variables() -> Vec<(String, String)> {
    Source::new(None).environment.into_iter().filter(|(name, _)| !name.contains("STATE_DIR")).collect()
}

impl Options {
    /// A node's config: the demo's defaults, then the user's variables, then the flags.
    fn source(&self, node: &str, device: &str, peer: Option<SocketAddr>) -> Source {
        let set = |(key, value): (&str, String)| (format!("RDMAPULSE_{key}"), value);
        let defaults = DEFAULTS.into_iter().chain(INJECT_DEFAULTS.into_iter().filter(|_| self.inject.is_some()));
        let defaults = defaults.chain([("RDMA__DEVICES", device)]).map(|(key, value)| (key, value.into()));
        let mut flags = vec![("NODE", node.into()), ("CONTROL__LISTEN", "127.0.0.1:0".into())];
        flags.push(("PEERS__STATIC", peer.map(|peer| peer.to_string()).unwrap_or_default()));
        flags.extend((self.device.is_some() || self.needs_emulation()).then(|| ("RDMA__DEVICES", device.into())));
        flags.extend(
            self.engine.map(|Choice(engine)| ("GPU__ENGINE", engine.map_or("auto".into(), |it| it.to_string()))),
        );
        flags.extend(self.delay.map(|delay| ("EMULATED__DELAY", format!("{}ns", (delay / 2).as_nanos()))));
        let environment = defaults.map(set).chain(user_variables()).chain(flags.into_iter().map(set)).collect();
        Source { file: None, environment, ..Source::default() }
    }

    fn needs_emulation(&self) -> bool {
        self.delay.is_some() || self.inject.is_some()
    }

    /// Turns the fault on after `--after` and off after `--for`. It never returns.
    async fn inject_on_schedule(&self, inject: impl Fn(InjectedFault)) {
        if let Some(fault) = self.inject.filter(|&fault| fault != InjectedFault::None) {
            for (wait, fault) in [(self.after, fault), (self.length.unwrap_or(Duration::MAX), InjectedFault::None)] {
                sleep(wait).await;
                inject(fault);
            }
        }
        std::future::pending().await
    }

    /// The port to use, and why it is the emulated one if that was not asked for.
    fn choose_device(&self, hardware: &Hardware) -> (String, Option<String>) {
        match (&self.device, self.needs_emulation()) {
            (Some(DeviceName { device, port }), _) => return (format!("{device}:{}", port.unwrap_or(1)), None),
            (_, true) => return (emulated::DEVICE.into(), None),
            _ => {}
        }
        let mut why = "this host has no usable RDMA port".to_owned();
        for name in hardware.host.usable_ports() {
            let engine = PortEngine { nic: hardware.nic(&name, None), inline: 0, cpus: Vec::new(), kernel: None };
            match self_test(&engine, Rdma::default().path(0)) {
                Ok(_) => return (name.to_string(), None),
                Err(fault) => why = format!("{name} does not work: {fault}"),
            }
        }
        (emulated::DEVICE.into(), Some(why))
    }
}

/// Starts a node, and waits until its port is ready.
async fn start_node(source: Source, hardware: &Hardware) -> anyhow::Result<(Arc<Node>, PortSnapshot)> {
    let config = source.load()?;
    hardware.require(&config)?;
    let node = Node::start(source, config, hardware.clone(), Pauses::default()).await?;
    loop {
        match node.ports().into_iter().next() {
            Some(PortSnapshot { problem: Some(problem), .. }) => bail!(problem),
            Some(port) if port.state == Readiness::Ready => return Ok((node, port)),
            Some(_) => sleep(Duration::from_millis(10)).await,
            None => bail!(Invalid("rdma.devices names no port; unset RDMAPULSE_RDMA__DEVICES".into())),
        }
    }
}

fn introduction(port: &PortSnapshot, why_emulated: Option<String>, http: SocketAddr) -> String {
    let nic = match port.environment.as_ref().map(|environment| environment.fabric) {
        Some(Fabric::Emulated) => format!(
            "The NIC is EMULATED{}. These times are of shared memory, not of a network.",
            why_emulated.map_or(String::new(), |why| format!(", because {why}"))
        ),
        Some(Fabric::SoftRoce) => "The NIC is Soft-RoCE: real RDMA, in software. Hardware is far quicker.".into(),
        _ => "The NIC is real, and both nodes share it. No cable or switch is in these times.".into(),
    };
    let gpu = port.environment.as_ref().filter(|it| it.gpu.is_some() && is_on_a_gpu(&it.engine));
    let poster = if gpu.is_some() {
        "A CUDA kernel posts and times each ping."
    } else {
        "No GPU is in use: the CPU posts and times each ping."
    };
    format!(
        "demo-a pings demo-b, in one process.\n{nic}\n{poster}\nThe loop named demo is a CPU thread that stands in for a control loop.\n{}The status page is at http://{http}/, and the metrics at http://{http}/metrics. Times are round trips.\n\n",
        node_report::port(port)
    )
}

/// Redraws the table twice a second on a terminal, and otherwise prints it every ten seconds.
async fn keep_drawing(node: &Node, drawn_lines: &mut usize) -> std::io::Result<()> {
    loop {
        sleep(Duration::from_millis(if std::io::stdout().is_terminal() { 500 } else { 10_000 })).await;
        draw(node, drawn_lines)?;
    }
}

fn draw(node: &Node, drawn_lines: &mut usize) -> std::io::Result<()> {
    let table = node_report::pairs(&node.snapshot());
    if !std::io::stdout().is_terminal() {
        return print(table);
    }
    // Moves the cursor up over the last table, and turns wrapping off so that each line takes one row.
    let up = "\x1b[A".repeat(std::mem::replace(drawn_lines, table.lines().count()));
    print(format_args!("\r{up}\x1b[J\x1b[?7l{table}\x1b[?7h"))
}

async fn demo_of_a_fleet(options: &Options, count: u8) -> anyhow::Result<ExitCode> {
    if options.inject.is_some_and(|fault| !FleetInjector::offers(fault)) {
        bail!(Invalid("a fleet's probe cannot show that fault; leave --nodes out".into()));
    }
    let (listener, termination) = (server::bind(options.listen, "--listen").await?, termination()?);
    let (nodes, pages) = demo_fleet::start(count.into(), &user_variables()).await?;
    let injector = FleetInjector::new(&nodes);
    print(format_args!(
        "{count} nodes probe each other on two rails, in one process.\n\
         The NIC is EMULATED. These times are of shared memory, not of a network.\n\
         The fleet page is at http://{}/, with faults to inject. In a terminal, try:\n\n  rdmapulse status {}\n",
        listener.local_addr()?,
        pages.join(",")
    ))?;
    tokio::select! {
        () = termination => {}
        () = sleep(options.duration.unwrap_or(Duration::MAX)) => {}
        () = options.inject_on_schedule(|fault| injector.inject(fault)) => {}
        () = FleetPage::new(Access::local().fleet(&pages)?, Some(injector.clone())).serve(listener) => {}
    }
    futures_util::future::join_all(nodes.iter().map(|node| node.shut_down())).await;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn demo(options: Options) -> anyhow::Result<ExitCode> {
    if let Some(count) = options.nodes {
        return demo_of_a_fleet(&options, count).await;
    }
    let hardware = Hardware::live(&options.source("demo", emulated::DEVICE, None).load()?);
    let listener = server::bind(options.listen, "--listen").await?;
    let (device, why_emulated) = options.choose_device(&hardware);
    let (responder, _) = start_node(options.source("demo-b", &device, None), &hardware).await?;
    let (node, port) = start_node(options.source("demo-a", &device, Some(responder.address())), &hardware).await?;
    node.watch_loops([("demo".into(), example_loop::start()?)].into());
    print(introduction(&port, why_emulated, listener.local_addr()?))?;
    let injector = (port.name.device == emulated::DEVICE).then(|| Injector::new(&node));
    tokio::spawn(
        Service::new(node.clone(), injector.clone(), doctor::examine_node)?.serve(listener, CancellationToken::new()),
    );

    // Until here a signal ends the process at once, however long a driver takes to start.
    let termination = termination()?;
    let mut drawn_lines = 0;
    tokio::select! {
        () = termination => {}
        () = sleep(options.duration.unwrap_or(Duration::MAX)) => {}
        () = options.inject_on_schedule(|fault| injector.iter().for_each(|it| it.inject(&node, fault))) => {}
        shown = keep_drawing(&node, &mut drawn_lines) => shown?,
    }
    draw(&node, &mut drawn_lines)?;
    let failure =
        node.snapshot().pairs.into_iter().filter(|pair| pair.method.is_none()).find_map(|pair| pair.last_error);
    node.shut_down().await;
    responder.shut_down().await;
    failure.map_or(Ok(ExitCode::SUCCESS), |fault| Err(fault.into()))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        demo: Options,
    }

    #[test]
    fn a_slow_node_is_far_slower_than_its_baseline_and_well_within_its_deadline() {
        let demo = Flags::parse_from(["demo", "--inject", "slow-node"]).demo;
        let config = demo.source("a", emulated::DEVICE, None).load().unwrap();
        let usual = 2 * config.emulated.delay;
        let slow = 2 * InjectedFault::SlowNode.applied_to(config.emulated.clone()).delay;
        assert!(slow >= 2 * usual && slow <= config.probes[0].deadline * 2 / 3, "{usual:?} to {slow:?}");
    }
}
