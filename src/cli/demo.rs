//! `rdmapulse demo`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::time::sleep;

use super::print;
use crate::config::units::parse_duration;
use crate::config::{Choice, DeviceName, Invalid, Source, parse_listen};
use crate::engine::Engine;
use crate::engine::loopback::self_test;
use crate::engine::rig::Rig;
use crate::export::http::{self, Service};
use crate::export::table;
use crate::nic::emulated;
use crate::nic::port::Fabric;
use crate::node::Node;
use crate::node::hardware::Hardware;
use crate::node::pause::Pauses;
use crate::node::snapshot::{PortSnapshot, Readiness};

#[derive(clap::Args)]
pub(super) struct Options {
    /// Where to serve /metrics.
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
    /// Add this much to every round trip, such as 30us. It implies the emulated NIC.
    #[arg(long, value_name = "D", value_parser = parse_duration, conflicts_with = "device")]
    delay: Option<Duration>,
}

impl Options {
    /// A node's config: the demo's defaults, then the user's variables, then the flags.
    fn source(&self, node: &str, device: &str, peer: Option<SocketAddr>) -> Source {
        let set = |(key, value): (&str, String)| (format!("RDMAPULSE_{key}"), value);
        // Livelier than the daemon, so that the 99th percentile shows within seconds.
        let defaults =
            [("PROBES__0__INTERVAL", "200ms".into()), ("GPU__BUDGET", "2%".into()), ("RDMA__DEVICES", device.into())];
        let mut flags = vec![("NODE", node.into()), ("CONTROL__LISTEN", "127.0.0.1:0".into())];
        flags.push(("PEERS__STATIC", peer.map(|peer| peer.to_string()).unwrap_or_default()));
        flags.extend((self.device.is_some() || self.delay.is_some()).then(|| ("RDMA__DEVICES", device.into())));
        flags.extend(
            self.engine.map(|Choice(engine)| ("GPU__ENGINE", engine.map_or("auto".into(), |it| it.to_string()))),
        );
        flags.extend(self.delay.map(|delay| ("EMULATED__DELAY", format!("{}ns", (delay / 2).as_nanos()))));
        // The daemon's state is not the demo's to change.
        let user = Source::new(None).environment.into_iter().filter(|(name, _)| !name.contains("STATE_DIR"));
        let environment = defaults.into_iter().map(set).chain(user).chain(flags.into_iter().map(set)).collect();
        Source { file: None, environment }
    }

    /// The port to use, and why it is the emulated one if that was not asked for.
    fn choose_device(&self, hardware: &Hardware) -> (String, Option<String>) {
        match (&self.device, self.delay) {
            (Some(DeviceName { device, port }), _) => return (format!("{device}:{}", port.unwrap_or(1)), None),
            (_, Some(_)) => return (emulated::DEVICE.into(), None),
            _ => {}
        }
        let mut why = "this host has no usable RDMA port".to_owned();
        for name in hardware.host.usable_ports() {
            let rig = Rig { nic: hardware.nic(&name, None), inline: 0, cpus: Vec::new(), kernel: None };
            match self_test(&rig, crate::config::Rdma::default().path(0)) {
                Ok(_) => return (name.to_string(), None),
                Err(fault) => why = format!("{name} does not work: {fault}"),
            }
        }
        (emulated::DEVICE.into(), Some(why))
    }
}

async fn start(source: Source, hardware: &Hardware) -> anyhow::Result<(Arc<Node>, PortSnapshot)> {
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
    let gpu = port.environment.as_ref().filter(|it| it.gpu.is_some() && !it.engine.ends_with("cpu"));
    let poster = if gpu.is_some() {
        "A CUDA kernel posts and times each ping."
    } else {
        "No GPU is in use: the CPU posts and times each ping."
    };
    format!(
        "demo-a pings demo-b, in one process.\n{nic}\n{poster}\n{}Serving http://{http}/metrics. Times are round trips.\n\n",
        table::port(port)
    )
}

/// Redraws the table on a terminal, and elsewhere prints it now and then.
async fn show(node: &Node, drawn: &mut usize) -> std::io::Result<()> {
    loop {
        sleep(Duration::from_millis(if std::io::stdout().is_terminal() { 500 } else { 10_000 })).await;
        draw(node, drawn)?;
    }
}

fn draw(node: &Node, drawn: &mut usize) -> std::io::Result<()> {
    let table = table::pairs(&node.snapshot());
    if !std::io::stdout().is_terminal() {
        return print(table);
    }
    // Up over the last table, and with wrapping off, so that a line stays one line.
    let up = "\x1b[A".repeat(std::mem::replace(drawn, table.lines().count()));
    print(format_args!("\r{up}\x1b[J\x1b[?7l{table}\x1b[?7h"))
}

pub(super) async fn demo(options: Options) -> anyhow::Result<ExitCode> {
    let hardware = Hardware::live(&options.source("demo", emulated::DEVICE, None).load()?);
    let listener = http::bind(options.listen, "--listen").await?;
    let (device, why_emulated) = options.choose_device(&hardware);
    let (responder, _) = start(options.source("demo-b", &device, None), &hardware).await?;
    let (node, port) = start(options.source("demo-a", &device, Some(responder.address())), &hardware).await?;
    print(introduction(&port, why_emulated, listener.local_addr()?))?;
    tokio::spawn(Service { node: node.clone(), paused: Arc::default() }.serve(listener, std::future::pending()));

    // Until here a signal ends the process at once, however long a driver takes to start.
    let termination = super::termination()?;
    let mut drawn = 0;
    tokio::select! {
        () = termination => {}
        () = sleep(options.duration.unwrap_or(Duration::MAX)) => {}
        shown = show(&node, &mut drawn) => shown?,
    }
    draw(&node, &mut drawn)?;
    let failure =
        node.snapshot().pairs.into_iter().filter(|pair| pair.method.is_none()).find_map(|pair| pair.last_error);
    node.shut_down().await;
    responder.shut_down().await;
    failure.map_or(Ok(ExitCode::SUCCESS), |fault| Err(fault.into()))
}
