//! Checks of the GPUs and their driver. None can fail, since the `cpu` engine needs no GPU.

use super::finding::{Finding, group};
use crate::base::error::Problem;
use crate::engine::gpu::cuda::power::FIRST_DRIVER_WITHOUT_BOOST;
use crate::host::gpus::{ComputeMode, GpuInfo, Inventory};
use crate::tools::doctor::facts::Facts;
use crate::tools::doctor::report::Status;

/// The first driver for CUDA 12.2.
const MIN_DRIVER: u32 = 535;
const MIN_DMA_BUF_KERNEL: [u32; 2] = [5, 12];
const MIN_DMA_BUF_RDMA_CORE: [u32; 2] = [34, 0];

const INSTALL_DRIVER: &str = "install NVIDIA driver 535 or later, and in a container pass the GPUs in";

pub(super) fn presence(facts: &Facts) -> Finding {
    let gpus = &facts.report.gpus;
    let models = group(gpus.iter().map(|gpu| (gpu.name.as_deref().unwrap_or("model unknown"), gpu.index)));
    let found = Finding::merge(models.iter().map(|(model, indices)| Finding::pass(format!("GPU {indices}: {model}"))));
    let only_cpu = |why: &str| Finding::warn(format!("only the cpu engine can run: {why}"), INSTALL_DRIVER);
    match facts.live.map(|live| &live.inventory) {
        Some(Err(why)) => only_cpu(why),
        _ => found.unwrap_or_else(|| only_cpu("no NVIDIA GPU was found")),
    }
}

pub(super) fn driver_fit(facts: &Facts) -> Finding {
    let versions = &facts.report.versions;
    let driver = versions.driver.as_deref().unwrap_or("of unknown version");
    // Each GPU is judged as if it were in the default compute mode, so that only objections to its age remain.
    let shared = |gpu: &GpuInfo| GpuInfo { compute_mode: Some(ComputeMode::Default), mig: None, ..gpu.clone() };
    let objections = facts
        .inventory()
        .and_then(|inventory| warn_of(inventory.gpus.iter().filter_map(|gpu| inventory.objection(&shared(gpu)))));
    match (objections, &versions.cuda) {
        (Some(objections), _) => objections,
        (None, Some(cuda)) if facts.report.gpus.iter().all(|gpu| gpu.capability.is_some()) => {
            Finding::pass(format!("driver {driver} runs CUDA {cuda}, and the kernels fit every GPU"))
        }
        (None, None) if is_older(versions.driver.as_deref(), [MIN_DRIVER, 0]) => {
            Finding::warn(format!("driver {driver} is too old for the kernels, which need CUDA 12.2"), INSTALL_DRIVER)
        }
        _ => Finding::unknown(format!("driver {driver} has not told whether the kernels fit the GPUs")),
    }
}

pub(super) fn mode(facts: &Facts) -> Finding {
    let Some(inventory) = facts.inventory() else {
        return Finding::unknown("only the driver tells compute modes and MIG");
    };
    let without_capability = |gpu: &GpuInfo| GpuInfo { capability: None, ..gpu.clone() };
    let objections = inventory.gpus.iter().filter_map(|gpu| Inventory::default().objection(&without_capability(gpu)));
    warn_of(objections).unwrap_or_else(|| {
        Finding::pass("every GPU is in the default compute mode or is reached through MPS, and none reports MIG")
    })
}

pub(super) fn idle_power(facts: &Facts) -> Finding {
    let Some(driver) = facts.report.versions.driver.as_deref() else {
        return Finding::unknown("the driver has not told its version");
    };
    if is_older(Some(driver), FIRST_DRIVER_WITHOUT_BOOST) {
        Finding::warn(
            format!(
                "with driver {driver}, the daemon's context keeps an idle GPU at its full clock, which costs about 50 W on an H100 or an H200"
            ),
            "install driver 580.105.08 or later, or keep off GPUs that are often idle with gpu.exclude",
        )
    } else {
        Finding::pass(format!("driver {driver} lets an idle GPU keep its idle clock beside the daemon's context"))
    }
}

fn warn_of(objections: impl Iterator<Item = Problem>) -> Option<Finding> {
    Finding::merge(objections.map(|objection| Finding::of_problem(Status::Warn, &objection)))
}

pub(super) fn memory(facts: &Facts) -> Finding {
    const FIX: &str = "use NVIDIA's open kernel modules with Linux 5.12 and rdma-core 34 or later, \
                       or run modprobe nvidia_peermem";
    let (dma_buf, dma_buf_state) = dma_buf(facts);
    let peermem_state = match facts.driver.peermem {
        Some(true) => "is loaded",
        Some(false) => "is not loaded",
        None => "may not be loaded",
    };
    let detail = format!("dma-buf {dma_buf_state}, and nvidia_peermem {peermem_state}");
    match (dma_buf, facts.driver.peermem) {
        (Some(true), _) | (_, Some(true)) => Finding::pass(detail),
        (Some(false), Some(false)) => Finding::warn(format!("{detail}, so buffers fall back to host memory"), FIX),
        _ => Finding::unknown(detail).with_fix(&format!("if doctor --selftest falls back to host memory, {FIX}")),
    }
}

/// Whether GPU memory can reach a NIC as a dma-buf, and why.
fn dma_buf(facts: &Facts) -> (Option<bool>, &'static str) {
    let versions = &facts.report.versions;
    match facts.live.and_then(|live| live.dma_buf) {
        Some(false) => (Some(false), "is not offered by CUDA"),
        None if facts.driver.open == Some(false) => (Some(false), "needs the open kernel modules"),
        _ if is_older(versions.rdma_core.as_deref(), MIN_DMA_BUF_RDMA_CORE) => (Some(false), "needs rdma-core 34"),
        _ if is_older(versions.kernel.as_deref(), MIN_DMA_BUF_KERNEL) => (None, "needs Linux 5.12 or a backport"),
        Some(true) => (Some(true), "is offered by CUDA"),
        None => (None, "support is unknown"),
    }
}

pub(super) fn peer_mapping(facts: &Facts) -> Finding {
    match (facts.driver.peer_mapping_override, facts.sys_admin) {
        (Some(true), _) => Finding::pass("PeerMappingOverride is on, so a GPU may map a NIC's doorbell"),
        (_, Some(true)) => Finding::pass(
            "this process has CAP_SYS_ADMIN, so a GPU may map a NIC's doorbell; \
             a daemon without it needs PeerMappingOverride",
        ),
        (Some(false), _) => Finding::warn(
            "PeerMappingOverride is off, so a GPU cannot ring a NIC's doorbell and the engine is gpu-assisted at best",
            "put options nvidia NVreg_RegistryDwords=\"PeerMappingOverride=1;\" in /etc/modprobe.d and reload \
             the driver, or grant CAP_SYS_ADMIN; under the GPU Operator, use driver.kernelModuleConfig",
        ),
        (None, _) => Finding::unknown("the driver's parameters cannot be read, so PeerMappingOverride may be off"),
    }
}

/// Whether `version` is known to come before `minimum`, by its first two numbers.
fn is_older(version: Option<&str>, minimum: [u32; 2]) -> bool {
    let numbers = |version: &str| {
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
        Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
    };
    version.and_then(numbers).is_some_and(|version| version < minimum)
}
