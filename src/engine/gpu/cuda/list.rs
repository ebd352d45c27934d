//! Lists GPUs without taking a context on any.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::result::{self, device};
use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute as Attribute};
use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::ComputeMode as NvmlMode;
use nvml_wrapper::error::NvmlError;

use super::error::CudaResultExt;
use crate::base::error::{ErrorKind, Result};
use crate::host::gpus::{ComputeMode, GpuInfo, Inventory, sysfs_pci, uuid_text};

/// libcuda has opened the driver's files, and has no call that closes them.
pub(super) static INITIALISED: AtomicBool = AtomicBool::new(false);

static WAITS_FOR_FABRIC_MANAGER: AtomicBool = AtomicBool::new(false);

/// Whether CUDA last failed to start because the fabric manager was not ready. It may keep that answer for good.
pub fn waits_for_fabric_manager() -> bool {
    WAITS_FOR_FABRIC_MANAGER.load(Relaxed)
}

/// NVML sees a change of compute mode or MIG at once. A GPU that does not answer is left out, and one that is
/// `known` is not asked again.
pub(super) fn by_nvml(nvml: &Nvml, known: &[GpuInfo]) -> std::result::Result<Inventory, NvmlError> {
    let describe = |index| {
        let gpu = nvml.device_by_index(index).ok()?;
        Some(GpuInfo {
            index,
            uuid: gpu.uuid().ok()?,
            pci: gpu.pci_info().ok().and_then(|pci| sysfs_pci(&pci.bus_id)).unwrap_or_default(),
            name: gpu.name().unwrap_or_default(),
            compute_mode: gpu.compute_mode().ok().map(|mode| match mode {
                NvmlMode::Default => ComputeMode::Default,
                NvmlMode::Prohibited => ComputeMode::Prohibited,
                NvmlMode::ExclusiveThread | NvmlMode::ExclusiveProcess => ComputeMode::ExclusiveProcess,
            }),
            mig: match gpu.mig_mode() {
                Err(NvmlError::NotSupported) => Some(false),
                mode => mode.ok().map(|mode| mode.current != 0),
            },
            capability: gpu.cuda_compute_capability().ok().map(|it| (it.major as u32, it.minor as u32)),
            mps: None,
        })
    };
    Ok(Inventory {
        driver: nvml.sys_driver_version().ok(),
        cuda: nvml.sys_cuda_driver_version().ok().map(|version| version as u32),
        gpus: (0..nvml.device_count()?)
            .filter_map(|index| known.iter().find(|gpu| gpu.index == index).cloned().or_else(|| describe(index)))
            .collect(),
    })
}

/// The GPUs that CUDA shows this process, by ordinal.
fn devices() -> Result<Vec<CUdevice>> {
    // SAFETY: it only tries to load libcuda, whose initialisers are sound.
    if !unsafe { sys::is_culib_present() } {
        return Err(ErrorKind::Cuda.because("there is no NVIDIA driver (libcuda.so.1); install one to post from a GPU"));
    }
    let started = result::init();
    let is_too_early = started.is_err_and(|error| error.0 == sys::CUresult::CUDA_ERROR_SYSTEM_NOT_READY);
    WAITS_FOR_FABRIC_MANAGER.store(is_too_early, Relaxed);
    started.or_cannot("start CUDA")?;
    INITIALISED.store(true, Relaxed);
    (0..device::get_count().or_cannot("count the GPUs")?)
        .map(|ordinal| device::get(ordinal).or_cannot("find a GPU"))
        .collect()
}

fn attribute(gpu: CUdevice, attribute: Attribute) -> Option<u32> {
    // SAFETY: the device came from the driver.
    unsafe { device::get_attribute(gpu, attribute) }.ok().map(|value| value as u32)
}

fn uuid(gpu: CUdevice) -> Option<String> {
    Some(uuid_text(device::get_uuid(gpu).ok()?.bytes.map(|byte| byte as u8)))
}

/// For a container that was given CUDA but not NVML.
pub(super) fn by_cuda() -> Result<Inventory> {
    let describe = |gpu: CUdevice| {
        let get = |name| attribute(gpu, name);
        let (domain, bus) =
            (get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?, get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?);
        let name = device::get_name(gpu).unwrap_or_default();
        Some(GpuInfo {
            index: 0,
            uuid: uuid(gpu)?,
            pci: format!("{domain:04x}:{bus:02x}:{:02x}.0", get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?),
            compute_mode: get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE).map(|mode| match mode {
                0 => ComputeMode::Default,
                2 => ComputeMode::Prohibited,
                _ => ComputeMode::ExclusiveProcess,
            }),
            mig: name.contains(" MIG ").then_some(true),
            capability: get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
                .zip(get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
            name,
            mps: None,
        })
    };
    let mut gpus: Vec<_> = devices()?.into_iter().filter_map(describe).collect();
    gpus.sort_by(|a, b| a.pci.cmp(&b.pci));
    (0..).zip(&mut gpus).for_each(|(index, gpu)| gpu.index = index);
    let mut version = 0;
    // SAFETY: libcuda is loaded, and writes one integer.
    let known = unsafe { sys::cuDriverGetVersion(&mut version) }.result().is_ok();
    Ok(Inventory { driver: None, cuda: known.then_some(version as u32), gpus })
}

/// Starts CUDA, and returns its status.
pub fn start_cuda() -> sys::CUresult {
    // SAFETY: it only tries to load libcuda, whose initialisers are sound.
    if !unsafe { sys::is_culib_present() } {
        return sys::CUresult::CUDA_ERROR_NO_DEVICE;
    }
    result::init().map_or_else(|error| error.0, |()| sys::CUresult::CUDA_SUCCESS)
}

/// The UUIDs of the GPUs that this process reaches through an MPS server. Drivers before 545 do not tell.
pub(super) fn served_by_mps() -> Result<Vec<String>> {
    let is_served = |gpu: &CUdevice| attribute(*gpu, Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED) == Some(1);
    Ok(devices()?.into_iter().filter(is_served).filter_map(uuid).collect())
}

/// CUDA's ordinal and handle for `gpu`.
pub(super) fn find(gpu: &GpuInfo) -> Result<(usize, CUdevice)> {
    devices()?.into_iter().enumerate().find(|&(_, device)| uuid(device).as_ref() == Some(&gpu.uuid)).ok_or_else(|| {
        ErrorKind::Cuda.because(format!(
            "CUDA does not show GPU {}; check CUDA_VISIBLE_DEVICES, also that of an MPS control daemon, or restart rdmapulse if the GPU is new",
            gpu.index
        ))
    })
}

/// Whether a kernel on `gpu` sees a NIC's writes in order, without a flush. GPUNetIO goes by the first attribute,
/// which is 100 from Hopper on. NCCL flushes on Grace as well, where writes to host memory and to the GPU take
/// different links. A link to the CPU with native atomics is such a coherent one.
pub(super) fn orders_writes(gpu: CUdevice) -> bool {
    let to_owner = sys::CUGPUDirectRDMAWritesOrdering::CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER as u32;
    attribute(gpu, Attribute::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING).is_some_and(|it| it >= to_owner)
        && attribute(gpu, Attribute::CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) == Some(0)
}

/// Whether CUDA says that `gpu` can export its memory as a dma-buf.
pub fn supports_dma_buf(gpu: &GpuInfo) -> Option<bool> {
    attribute(find(gpu).ok()?.1, Attribute::CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED).map(|value| value != 0)
}
