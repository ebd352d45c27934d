//! The flags that `bench` and `ordering` share, and the config that they stand for.

mod perftest;

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use perftest::{ONLY_RC, OTHER_FIGURES, OUTPUT_VALUES, PerftestFlags};

use super::report_flags::ReportFlags;
use crate::base::address::PeerAddress;
use crate::base::error::Invalid;
use crate::base::names::DeviceName;
use crate::base::units::{parse_bytes, parse_duration};
use crate::config::Config;
use crate::config::choice::Choice;
use crate::config::load::Source;
use crate::daemon::pair::load;
use crate::engine::kinds::Engine;
use crate::host::gpus::Selector;
use crate::rdma::route::Path;

/// A benchmark has the GPU to itself, so a launch may be longer than in the daemon.
const LAUNCH_LIMIT: Duration = Duration::from_millis(200);
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);
const MTUS: [&str; 5] = ["256", "512", "1024", "2048", "4096"];
const BOTH: &str = "Both ends, set by the client";

#[derive(clap::Args)]
#[command(next_help_heading = "This end")]
pub(super) struct EndOptions {
    /// A server or a running daemon, as HOST or HOST:PORT. Without it, wait as the server.
    #[arg(help_heading = None)]
    server: Option<PeerAddress>,
    /// The same as SERVER, as NVIDIA's tool spells it.
    #[arg(short = 'c', long, value_name = "SERVER", value_parser = parse_connect)]
    connect: Option<Connect>,
    /// The TCP port to dial or to listen on. [default: 18585]
    #[arg(short = 'p', long)]
    port: Option<u16>,
    /// The key of both ends, from `rdmapulse keygen`. Without one, both stay on loopback.
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Leave loopback without a key. Anyone who reaches the server can then use its NIC and GPU.
    #[arg(long, conflicts_with = "key_file")]
    pub(super) no_key: bool,
    /// As the server, stay for further clients.
    #[arg(long)]
    pub(super) keep: bool,
    /// The NIC, such as mlx5_0, mlx5_0:1 or emulated. [default: a client's first usable one; all of a server's]
    #[arg(short = 'd', long, alias = "ib-dev")]
    device: Option<DeviceName>,
    /// The port of the NIC.
    #[arg(short = 'i', long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub(super) ib_port: Option<u8>,
    /// The GID index. [default: the best that both ends have]
    #[arg(short = 'x', long, value_name = "N")]
    gid_index: Option<u8>,
    /// The GPU, by PCI address, index or UUID. [default: the nearest to the NIC]
    #[arg(short = 'g', long, value_parser = parse_gpu, num_args = 0..=1, default_missing_value = "")]
    gpu: Option<Selector>,
    #[arg(long = "use_cuda", alias = "use_cuda_bus_id", hide = true, conflicts_with = "gpu")]
    use_cuda: Option<Selector>,
    /// auto, gpu, gpu-assisted, gpu-proxy or cpu. A named engine never falls back.
    #[arg(long, value_name = "E")]
    pub(super) engine: Option<Choice<Engine>>,
    /// Ignored, for the sake of perftest's scripts.
    #[arg(short = 'F', long = "CPU-freq")]
    _cpu_freq: bool,

    /// The server's engine. [default: the client's if that is named, else the server's best]
    #[arg(long, value_name = "E", help_heading = BOTH)]
    pub(super) server_engine: Option<Choice<Engine>>,
    /// The path MTU. [default: the lesser of the two ports']
    #[arg(short = 'm', long, help_heading = BOTH)]
    #[arg(value_parser = PossibleValuesParser::new(MTUS).try_map(|mtu| mtu.parse::<u32>()))]
    mtu: Option<u32>,
    /// Messages up to this size travel inside their request. [default: 28]
    #[arg(short = 'I', long = "inline_size", alias = "inline-size", value_name = "BYTES", help_heading = BOTH)]
    inline: Option<u32>,
    /// The service level; for `ordering`, a list. [default: 0]
    #[arg(short = 'S', long, value_name = "N", value_delimiter = ',', help_heading = BOTH)]
    sl: Vec<u8>,
    /// The traffic class; for `ordering`, a list. [default: 0]
    #[arg(long, alias = "tos", short_alias = 'T', value_name = "N", value_delimiter = ',', help_heading = BOTH)]
    tclass: Vec<u8>,
    /// The flow label, which on RoCE picks the ECMP path. [default: 1]
    #[arg(long = "flow_label", alias = "flow-label", value_name = "N", help_heading = BOTH)]
    flow_label: Option<u32>,
    /// Ask both NICs for out-of-order placement (MLX5DV_QP_CREATE_OOO_DP).
    #[arg(long, alias = "use_ooo", help_heading = BOTH)]
    out_of_order: bool,
    /// How long to wait for a reply. [default: 500ms]
    #[arg(long, value_name = "D", value_parser = parse_duration, help_heading = BOTH)]
    pub(super) timeout: Option<Duration>,
    /// Keep this many Gb/s of large WRITEs going each way between the two ends.
    #[arg(long, value_name = "GBPS", value_parser = parse_load, help_heading = BOTH)]
    pub(super) load: Option<f64>,

    #[command(flatten)]
    perftest: PerftestFlags,
}

/// The value of `-c`: a server for NVIDIA's tool, and the type of connection for perftest.
#[derive(Clone)]
enum Connect {
    Server(PeerAddress),
    Rc,
}

fn parse_connect(text: &str) -> Result<Connect, String> {
    match &*text.to_ascii_uppercase() {
        "RC" => Ok(Connect::Rc),
        "UC" | "UD" | "XRC" | "DC" | "SRD" | "RAWETH" => Err(ONLY_RC.into()),
        _ => text.parse().map(Connect::Server),
    }
}

fn parse_gpu(text: &str) -> Result<Selector, String> {
    text.parse().map_err(|why| format!("{why}. In perftest -g is multicast, but {ONLY_RC}"))
}

pub(super) fn parse_load(text: &str) -> Result<f64, String> {
    let rate = text.trim().parse().ok().filter(|rate| load::RATES.contains(rate));
    rate.ok_or_else(|| format!("give a number of Gb/s from {} to {}", load::RATES.start(), load::RATES.end()))
}

pub(super) fn parse_size(text: &str) -> Result<u32, String> {
    let bytes = parse_bytes(text).and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| "give a size from 1 B to 1 MiB, like 8 or 4KiB".into())
}

/// `--output` has no short form here, since `-o` is one of perftest's flags.
pub(super) fn without_short_form(output: clap::Arg) -> clap::Arg {
    output.short(None)
}

/// Checks the files of a report, and refuses perftest's own use of `--output`.
pub(super) fn check_report_flags(flags: &ReportFlags, config: &Config) -> Result<(), Invalid> {
    if flags.output.as_ref().is_some_and(|path| OUTPUT_VALUES.iter().any(|value| path.as_os_str() == *value)) {
        return Err(Invalid(format!("perftest's --output cannot be used: {OTHER_FIGURES}")));
    }
    flags.check(&[("--key-file", config.control.key_file.as_deref())])
}

impl EndOptions {
    fn connected_server(&self) -> Option<&PeerAddress> {
        if let Some(Connect::Server(server)) = &self.connect { Some(server) } else { None }
    }

    /// The GPU that the user has named.
    pub(super) fn gpu(&self) -> Option<Selector> {
        self.gpu.clone().or(self.use_cuda.clone())
    }

    /// The server to dial, or `None` if this end is the server.
    pub(super) fn server(&self) -> Option<PeerAddress> {
        let PeerAddress { host, port } = self.server.as_ref().or(self.connected_server())?.clone();
        Some(PeerAddress { host, port: self.port.unwrap_or(port) })
    }

    /// This end's config: a benchmark's defaults, then the user's variables, then the flags.
    pub(super) fn config(&self) -> Result<Config, Invalid> {
        if let Some((one, other)) = self.server.as_ref().zip(self.connected_server()) {
            return Err(Invalid(format!("both {one} and -c {other} name the server; give one")));
        }
        self.perftest.print_notes();
        if self.use_cuda.is_some() {
            perftest::note(
                "perftest's --use_cuda is read as --gpu, so that GPU holds the buffers and also posts the pings",
            );
        }
        let mut source = Source::new(None);
        let defaults = [("GPU__BUDGET", "1".into()), ("GPU__LAUNCH_LIMIT", format!("{LAUNCH_LIMIT:?}"))];
        source.environment.splice(..0, defaults.map(|(key, value)| (format!("RDMAPULSE_{key}"), value)));
        let translated = self.perftest.variables.iter();
        source.environment.extend(translated.map(|(key, value)| (format!("RDMAPULSE_{key}"), value.clone())));
        let key_file = self.key_file.iter().map(|path| path.to_string_lossy().into());
        source.environment.extend(key_file.map(|path| ("RDMAPULSE_CONTROL__KEY_FILE".into(), path)));
        let mut config = source.load()?;
        // A benchmark must not change the daemon's stored state.
        config.state_dir = None;
        config.gpu.engine = self.engine.unwrap_or(config.gpu.engine);
        let rdma = &mut config.rdma;
        rdma.devices = self.device.clone().map_or(rdma.devices.clone(), |device| vec![device]);
        rdma.devices.iter_mut().for_each(|name| name.port = self.ib_port.or(name.port));
        rdma.gid_index = self.gid_index.or(rdma.gid_index);
        rdma.inline = self.inline.unwrap_or(rdma.inline);
        rdma.flow_label = self.flow_label.or(rdma.flow_label);
        config.check().map_err(Invalid)?;
        if self.no_key {
            config.control.key_file = None;
        }
        Ok(config)
    }

    /// One path for each combination of service level and traffic class.
    pub(super) fn paths(&self, config: &Config) -> Vec<Path> {
        let base = config.rdma.path(0);
        let base = Path { mtu: self.mtu.or(base.mtu), out_of_order: self.out_of_order || base.out_of_order, ..base };
        let listed_or = |listed: &[u8], default| {
            let (mut values, mut seen) =
                (if listed.is_empty() { vec![default] } else { listed.to_vec() }, BTreeSet::new());
            values.retain(|&value| seen.insert(value));
            values
        };
        let classes = listed_or(&self.tclass, base.traffic_class);
        let with_each_class =
            |service_level| classes.iter().map(move |&traffic_class| Path { service_level, traffic_class, ..base });
        listed_or(&self.sl, base.service_level).into_iter().flat_map(with_each_class).collect()
    }

    pub(super) fn listen_address(&self, config: &Config) -> SocketAddr {
        let configured = config.control.address();
        let everywhere = self.no_key && config.control.listen.is_none();
        SocketAddr::new(
            if everywhere { Ipv4Addr::UNSPECIFIED.into() } else { configured.ip() },
            self.port.unwrap_or(configured.port()),
        )
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        end: EndOptions,
    }

    #[test]
    fn a_server_leaves_loopback_only_with_a_key_or_when_told_to() {
        let cases = [("", "127.0.0.1:18585"), ("--no-key -p 7", "0.0.0.0:7"), ("--key-file key", "0.0.0.0:18585")];
        for (flags, expected) in cases {
            let end = Flags::parse_from(["bench"].into_iter().chain(flags.split_whitespace())).end;
            assert_eq!(end.listen_address(&end.config().unwrap()).to_string(), expected);
        }
    }

    fn parse(flags: &str) -> Result<EndOptions, String> {
        let flags = Flags::try_parse_from(["bench"].into_iter().chain(flags.split_whitespace()));
        flags.map(|flags| flags.end).map_err(|error| error.to_string())
    }

    #[test]
    fn perftests_flags_are_honoured_where_they_have_a_meaning() {
        let end =
            parse("-c RC -R -q 1 --report_gbit -T 96 -u 18 --retry_count=3 --use_cuda=1 --use_ooo node02").unwrap();
        let path = end.paths(&end.config().unwrap())[0];
        assert_eq!((path.traffic_class, path.ack_timeout, path.retry_count, path.out_of_order), (96, 18, 3, true));
        assert_eq!((end.server().unwrap().host, end.gpu()), ("node02".into(), "1".parse().ok()));
        assert!(parse("-c RC").unwrap().server().is_none());
    }

    #[test]
    fn the_others_are_refused_with_what_to_use_instead() {
        for (flags, advice) in [
            ("-c UD", "RC queue pairs only"),
            ("--connection=dc", "RC queue pairs only"),
            ("-g", "multicast"),
            ("-g node02", "multicast"),
            ("-l 8", "--batch"),
            ("--latency_gap=100", "--pace"),
            ("--pkey_index=1 -U", "RDMAPULSE_RDMA__PKEY"),
            ("--pkey_index=1 -U", "--csv"),
            ("--out_json", "--json"),
            ("--use_rocm=0", "--engine cpu"),
        ] {
            assert!(parse(flags).err().unwrap().contains(advice), "{flags}");
        }
    }

    #[test]
    fn sizes_are_read_as_perftest_reads_them() {
        assert_eq!(["8", "4K", " 4KiB", "1M"].map(|text| parse_size(text).unwrap()), [8, 4096, 4096, 1 << 20]);
        assert!(parse_size("many").is_err() && parse_size("8GiB").is_err());
    }
}
