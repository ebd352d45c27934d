//! Decides which GPU, if any, a device may use now.

use std::time::SystemTime;

use crate::base::error::{ErrorKind, Fault};
use crate::config::Config;
use crate::daemon::loops::claims::{self, GpuClaim};
use crate::daemon::state::pauses::Pauses;
use crate::host::gpus::{GpuInfo, Inventory, Selector};

/// Why a device has no GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Unplaced {
    pub(super) cause: Fault,
    /// When the pause ends, if the cause is a pause.
    pub(super) until: Option<SystemTime>,
}

impl From<Fault> for Unplaced {
    fn from(cause: Fault) -> Self {
        Self { cause, until: None }
    }
}

/// The GPU that `gpu.map` gives `device`, or else the `nearest`; failing that, the spare.
pub(super) fn place(
    config: &Config,
    device: &str,
    inventory: &Inventory,
    nearest: Option<usize>,
    (pauses, now): (&Pauses, SystemTime),
    claims: &[GpuClaim],
) -> Result<GpuInfo, Unplaced> {
    let refuse = |why: String| Unplaced::from(ErrorKind::Cuda.because(why));
    let named = |key: &str, selector: &Selector| {
        let gpu = inventory.gpus.iter().find(|gpu| selector.matches(gpu));
        gpu.ok_or_else(|| {
            refuse(format!("{key} names GPU {selector}, which is not there; `rdmapulse doctor` lists them"))
        })
    };
    let allowed = |gpu: &GpuInfo| match (
        pauses.of_gpu(gpu, now),
        inventory.objection(gpu).or_else(|| claims::objection(config, claims, gpu)),
    ) {
        _ if config.gpu.exclude.iter().any(|selector| selector.matches(gpu)) => {
            Err(refuse(format!("GPU {} is in gpu.exclude; set gpu.spare to post from another", gpu.index)))
        }
        (until @ Some(_), _) => Err(Unplaced { until, ..refuse(format!("GPU {} is paused", gpu.index)) }),
        (_, Some(objection)) => Err(refuse(objection.into())),
        _ => Ok(gpu.clone()),
    };
    // A mistyped exclusion must not stall the very GPU that it was meant to protect.
    let of_loops = config.loops.iter().filter_map(|it| Some(("the gpu of a loop", it.gpu.as_ref()?)));
    let protected = config.gpu.exclude.iter().map(|selector| ("gpu.exclude", selector)).chain(of_loops);
    for (key, selector) in protected.filter(|_| !inventory.gpus.is_empty()) {
        named(key, selector)?;
    }
    let own = match config.gpu.map.get(device) {
        Some(selector) => named("gpu.map", selector),
        None => {
            nearest.and_then(|index| inventory.gpus.get(index)).ok_or_else(|| refuse("the driver lists no GPU".into()))
        }
    };
    own.and_then(allowed).or_else(|unplaced| match &config.gpu.spare {
        Some(spare) => named("gpu.spare", spare).and_then(allowed).map_err(|spare| Unplaced {
            cause: ErrorKind::Cuda.because(format!("{}; and as for the spare, {}", unplaced.cause, spare.cause)),
            until: unplaced.until.or(spare.until),
        }),
        None => Err(unplaced),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::host::gpus::ComputeMode;

    /// For a device whose nearest GPU is 0, where GPU 2 is exclusive and GPU 3 is paused. Loops run on GPUs 4 to 6.
    /// The daemon reaches GPUs 5 and 6 through MPS, but only the loop on 5 is a client of the same server.
    fn placed(config: &str) -> Result<u32, (String, bool)> {
        let gpu = |index| {
            let mode = if index == 2 { ComputeMode::ExclusiveProcess } else { ComputeMode::Default };
            GpuInfo {
                index,
                uuid: format!("GPU-{index}"),
                compute_mode: Some(mode),
                mps: (index > 4).then_some([1, 1]),
                ..GpuInfo::default()
            }
        };
        let inventory = Inventory { gpus: (0..7).map(gpu).collect(), ..Inventory::default() };
        let (mut pauses, now) = (Pauses::default(), SystemTime::now());
        pauses.add(None, Some(vec!["GPU-3".into()]), now + Duration::from_secs(9));
        let claims = [(4, None), (5, Some([1, 1])), (6, Some([1, 2]))].map(|(index, mps)| GpuClaim {
            name: "mirror".into(),
            uuid: format!("GPU-{index}"),
            mps,
        });
        place(
            &toml::from_str(&format!("[gpu]\n{config}")).unwrap(),
            "mlx5_0",
            &inventory,
            Some(0),
            (&pauses, now),
            &claims,
        )
        .map(|gpu| gpu.index)
        .map_err(|unplaced| (unplaced.cause.message, unplaced.until.is_some()))
    }

    #[test]
    fn the_map_beats_the_nearest_and_the_spare_stands_in() {
        assert_eq!(placed("spare = 1"), Ok(0));
        assert_eq!(placed("map = { mlx5_0 = 1, mlx5_1 = 0 }"), Ok(1));
        assert_eq!(placed("exclude = [0]\nspare = 1"), Ok(1));
        assert_eq!(placed("map.mlx5_0 = 2\nspare = 1"), Ok(1));
    }

    #[test]
    fn a_loops_gpu_is_used_only_through_its_own_mps_server_or_when_asked() {
        assert_eq!(placed("map.mlx5_0 = 5"), Ok(5));
        assert_eq!(placed("map.mlx5_0 = 4\nspare = 1"), Ok(1));
        assert_eq!(placed("map.mlx5_0 = 4\nstall_loops = true"), Ok(4));
    }

    #[test]
    fn nothing_else_is_ever_borrowed() {
        for (config, expected, paused) in [
            ("exclude = [0]", "GPU 0 is in gpu.exclude", false),
            ("exclude = ['all']\nspare = 1", "GPU 1 is in gpu.exclude", false),
            ("exclude = [7]", "gpu.exclude names GPU 7", false),
            ("map.mlx5_0 = 2", "exclusive-process", false),
            ("map.mlx5_0 = 3", "GPU 3 is paused", true),
            ("map.mlx5_0 = 4", "GPU 4 runs the loop mirror", false),
            ("map.mlx5_0 = 6", "GPU 6 runs the loop mirror", false),
            ("[[loops]]\nname = 'radar'\ngpu = 0", "GPU 0 runs the loop radar", false),
            ("[[loops]]\nname = 'radar'\ngpu = 9", "the gpu of a loop names GPU 9", false),
            ("map.mlx5_0 = 9", "gpu.map names GPU 9", false),
        ] {
            let (message, is_pause) = placed(config).unwrap_err();
            assert!(message.contains(expected) && is_pause == paused, "{message}");
        }
    }
}
