//! `rdmapulse pause` and `rdmapulse resume`.

use std::process::ExitCode;
use std::time::Duration;

use super::fleet_flags::{FleetOptions, Hosts};
use super::fleet_results::report;
use crate::daemon::state::pauses::parse_length;
use crate::host::gpus::Selector;
use crate::tools::fleet::client::Answer;

#[derive(clap::Args)]
pub(super) struct Scope {
    #[command(flatten)]
    hosts: Hosts,
    /// Only these GPUs, by index, UUID or PCI address. [default: the whole node]
    #[arg(long, value_name = "GPU", value_delimiter = ',')]
    gpu: Vec<Selector>,
    /// Whose pause this is, such as a job's. A GPU is left alone while any owner's pause holds. A `resume` that names
    /// no owner ends the pauses of all.
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    owner: Option<String>,
    #[command(flatten)]
    access: FleetOptions,
}

#[derive(clap::Args)]
pub(super) struct Options {
    /// How long, up to 7 days. The pause then ends by itself.
    #[arg(long = "for", value_name = "D", default_value = "1h", value_parser = parse_length)]
    length: Duration,
    #[command(flatten)]
    scope: Scope,
}

impl Scope {
    /// Posts to `path` of every host, once for each GPU. A refused request does not stop the others.
    fn post_to_all(&self, path: &str, length: Option<String>) -> anyhow::Result<ExitCode> {
        let fleet = self.access.fleet(&self.hosts.lists)?;
        let post = |host: &str, gpu: Option<String>| {
            fleet.post(host, path, &[("for", length.clone()), ("gpu", gpu), ("owner", self.owner.clone())])
        };
        let each_gpu = |host: &str| -> Answer<String> {
            // All are asked at once, so that a caller who cannot wait for the answers has still paused every GPU.
            let answers: Vec<_> = std::thread::scope(|scope| {
                let asked: Vec<_> =
                    self.gpu.iter().map(|gpu| scope.spawn(|| post(host, Some(gpu.to_string())))).collect();
                self.gpu.iter().zip(asked.into_iter().map(|it| it.join().expect("a request does not panic"))).collect()
            });
            let describe = |(gpu, Ok(text) | Err(text)): &(_, Answer<String>)| format!("GPU {gpu}: {}", text.trim());
            let text = answers.iter().map(describe).collect::<Vec<_>>().join("; ");
            if answers.iter().all(|(_, answer)| answer.is_ok()) { Ok(text) } else { Err(text) }
        };
        report(&fleet.each(|host| if self.gpu.is_empty() { post(host, None) } else { each_gpu(host) }))
    }
}

pub(super) fn pause(Options { length, scope }: Options) -> anyhow::Result<ExitCode> {
    scope.post_to_all("/-/pause", Some(humantime::format_duration(length).to_string()))
}

pub(super) fn resume(scope: Scope) -> anyhow::Result<ExitCode> {
    scope.post_to_all("/-/resume", None)
}
