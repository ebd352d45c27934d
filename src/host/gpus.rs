//! The GPUs of a host, as they can be known without a context on any of them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::base::error::Problem;

/// The oldest CUDA driver that loads the kernels, as `cuDriverGetVersion` numbers it.
pub const MIN_CUDA: u32 = 12_020;
/// The oldest compute capability that runs the kernels.
pub const MIN_CAPABILITY: (u32, u32) = (8, 0);

/// A CUDA version as people write it: 12020 is `12.2`.
pub fn cuda_release(version: u32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

/// A GPU's UUID as `nvidia-smi` writes it.
pub fn uuid_text(bytes: [u8; 16]) -> String {
    let text = hex::encode(bytes);
    format!("GPU-{}-{}-{}-{}-{}", &text[..8], &text[8..12], &text[12..16], &text[16..20], &text[20..])
}

/// The driver and its GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Inventory {
    /// The driver's version, such as `580.65.06`.
    pub driver: Option<String>,
    /// The newest CUDA that it runs, such as 12020.
    pub cuda: Option<u32>,
    /// In PCI order.
    pub gpus: Vec<GpuInfo>,
}

/// Who may hold a context on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ComputeMode {
    /// Any number of processes.
    Default,
    /// One process.
    ExclusiveProcess,
    /// No process.
    Prohibited,
}

/// One GPU. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct GpuInfo {
    /// As `nvidia-smi` numbers it.
    pub index: u32,
    /// Such as `GPU-8f6c…`.
    pub uuid: String,
    /// In sysfs spelling.
    pub pci: String,
    /// The name of the model.
    pub name: String,
    pub compute_mode: Option<ComputeMode>,
    /// Whether it is split by MIG.
    pub mig: Option<bool>,
    /// Its compute capability, as major and minor version.
    pub capability: Option<(u32, u32)>,
    /// The id of the MPS control socket through which this process reaches it, if it does.
    #[serde(skip)]
    pub mps: Option<[u64; 2]>,
}

impl Inventory {
    /// Why the probe must stay off `gpu`, with the fix, if it must.
    pub fn objection(&self, gpu: &GpuInfo) -> Option<Problem> {
        let no_context = |mode| format!("is in {mode} mode, where rdmapulse takes no context");
        let (why, fix) = match (gpu.compute_mode, self.cuda) {
            // An MPS server is the one process that exclusive mode allows, and its clients share its context.
            (Some(mode @ ComputeMode::ExclusiveProcess), _) if gpu.mps.is_none() => {
                (no_context(mode), "join its MPS server, set gpu.spare, or use the default mode")
            }
            (Some(mode @ ComputeMode::Prohibited), _) => (no_context(mode), "set gpu.spare, or use the default mode"),
            (None, _) => (
                "does not tell its compute mode, so a context might lock its tenant out".into(),
                "check that nvidia-smi works here",
            ),
            _ if gpu.mig == Some(true) => ("is split by MIG, and rdmapulse takes no slice".into(), "set gpu.spare"),
            _ if gpu.capability.is_some_and(|capability| capability < MIN_CAPABILITY) => {
                ("is older than compute capability 8.0, which the kernels need".into(), "use the cpu engine")
            }
            (_, Some(cuda)) if cuda < MIN_CUDA => {
                (format!("has a driver for CUDA {}", cuda_release(cuda)), "install driver 535 or later")
            }
            _ => return None,
        };
        Some(Problem::new(format!("GPU {} {why}", gpu.index), fix))
    }
}

/// Names GPUs by index, PCI address or UUID, or as `all`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Selector(String);

impl Selector {
    pub fn matches(&self, gpu: &GpuInfo) -> bool {
        ["all", &gpu.index.to_string(), &gpu.pci, &gpu.uuid].iter().any(|name| name.eq_ignore_ascii_case(&self.0))
    }
}

/// Converts a PCI address to sysfs spelling, from that of sysfs, NVML or `lspci`.
pub fn sysfs_pci(text: &str) -> Option<String> {
    let (rest, function) = text.split_once('.')?;
    let number = |text: &str| u32::from_str_radix(text, 16).ok();
    let (domain, bus, slot) = match rest.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
        [bus, slot] => (0, bus, slot),
        [domain, bus, slot] => (domain, bus, slot),
        _ => return None,
    };
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{:x}", number(function)?))
}

impl std::str::FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        let index = name.parse::<u32>().ok().map(|index| index.to_string());
        let word = (name == "all" || name.starts_with("gpu-")).then(|| name.clone());
        index.or(word).or_else(|| sysfs_pci(&name)).map(Self).ok_or_else(|| {
            format!("{text:?} does not name a GPU; give its index in nvidia-smi, its PCI address, its UUID or \"all\"")
        })
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(from)?;
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu() -> GpuInfo {
        let (uuid, pci) = ("GPU-8f6c".into(), "0000:0a:00.0".into());
        GpuInfo { index: 3, uuid, pci, compute_mode: Some(ComputeMode::Default), ..GpuInfo::default() }
    }

    #[test]
    fn a_gpu_is_named_in_any_tools_spelling() {
        for name in ["3", "03", "all", "gpu-8F6C", "0a:00.0", "00000000:0A:00.0"] {
            assert!(name.parse::<Selector>().unwrap().matches(&gpu()), "{name}");
        }
        assert!(!"0".parse::<Selector>().unwrap().matches(&gpu()));
        assert!("first".parse::<Selector>().is_err());
    }

    #[test]
    fn only_a_gpu_known_to_be_shared_and_new_enough_may_be_used() {
        let objection = |gpu| Inventory::default().objection(&gpu).map(String::from).unwrap_or_default();
        assert_eq!(objection(gpu()), "");
        assert!(objection(GpuInfo { compute_mode: Some(ComputeMode::Prohibited), ..gpu() }).contains("prohibited"));
        let exclusive = GpuInfo { compute_mode: Some(ComputeMode::ExclusiveProcess), ..gpu() };
        assert!(objection(exclusive.clone()).contains("MPS"));
        assert_eq!(objection(GpuInfo { mps: Some([1, 2]), ..exclusive }), "");
        assert!(objection(GpuInfo { compute_mode: None, ..gpu() }).contains("compute mode"));
        assert!(objection(GpuInfo { mig: Some(true), ..gpu() }).contains("MIG"));
        assert!(objection(GpuInfo { capability: Some((7, 5)), ..gpu() }).contains("8.0"));
        let old = Inventory { cuda: Some(12_000), ..Inventory::default() };
        assert!(old.objection(&gpu()).unwrap().cause.contains("CUDA 12.0"));
    }
}
