//! What DEVX makes: a doorbell page, memory that the firmware knows, and objects. Each is freed as it is dropped.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use super::commands::{Command, NUMBER, Reply, STATUS, SYNDROME};
use crate::base::error::{Fault, Result};
use crate::rdma::memory::Owner;
use crate::rdma::nic::Memory;
use crate::rdma::verbs::context::Context;
use crate::rdma::verbs::domain::is_released;
use crate::rdma::verbs::errors::{Step, last_errno};
use crate::rdma::verbs::sys::{self, Devx};

/// A context that is libmlx5's, with that library's DEVX calls.
#[derive(Clone)]
pub(super) struct Device {
    pub(super) context: Arc<Context>,
    calls: &'static Devx,
}

impl Device {
    pub(super) fn new(context: Arc<Context>) -> Result<Self> {
        context.require_mlx5()?;
        Ok(Self { context, calls: Devx::get()? })
    }

    /// The number of its first event queue.
    pub(super) fn event_queue(&self) -> Result<u32> {
        let mut eqn = 0;
        // SAFETY: the context is open, and the call writes one integer.
        match unsafe { (self.calls.mlx5dv_devx_query_eqn)(self.context.raw, 0, &mut eqn) } {
            0 => Ok(eqn),
            errno => Err(Step::UseDevx.failed_with(&self.context.device, errno)),
        }
    }

    /// Adds the firmware's status and syndrome to the error, if it gave any. The vendor's support asks for them.
    fn refused(&self, step: Step, errno: i32, reply: &Reply) -> Fault {
        let fault = step.failed_with(&self.context.device, errno);
        match (STATUS.of(reply), SYNDROME.of(reply)) {
            (0, _) => fault,
            (status, syndrome) => {
                fault.kind.because(format!("{fault} (firmware status {status:#x}, syndrome {syndrome:#x})"))
            }
        }
    }
}

/// A doorbell register in a page that is mapped non-cached. Queue pairs can share it with no lock, since each doorbell
/// is a single store.
pub(super) struct Uar {
    device: Device,
    raw: *mut sys::mlx5dv_devx_uar,
    pub(super) page: u32,
    pub(super) register: usize,
}

// SAFETY: libmlx5 lets any thread use and free it.
unsafe impl Send for Uar {}
// SAFETY: its fields never change.
unsafe impl Sync for Uar {}

impl Uar {
    /// An older libmlx5 has only one such register for each context, and gives that.
    pub(super) fn new(device: &Device) -> Result<Self> {
        let allocate = |kind| {
            // SAFETY: the context is open.
            let raw = unsafe { (device.calls.mlx5dv_devx_alloc_uar)(device.context.raw, kind) };
            device.context.created(Step::AllocateUar, raw)
        };
        let raw =
            allocate(sys::MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED).or_else(|_| allocate(sys::MLX5DV_UAR_ALLOC_TYPE_NC))?;
        // SAFETY: just created.
        let (page, register) = unsafe { ((*raw).page_id, (*raw).reg_addr) };
        Ok(Self { device: device.clone(), raw, page, register })
    }
}

impl Drop for Uar {
    fn drop(&mut self) {
        // SAFETY: it is live, and nobody else holds it.
        unsafe { (self.device.calls.mlx5dv_devx_free_uar)(self.raw) }
    }
}

/// Memory that the firmware knows by number.
pub(super) struct Umem {
    device: Device,
    raw: *mut sys::mlx5dv_devx_umem,
    pub(super) id: u32,
    owner: Owner,
}

impl Umem {
    /// Registers whole pages of `memory`: by its dma-buf if it has one and that works, and else by pointer.
    pub(super) fn new(device: &Device, memory: &Memory, pages: Range<usize>) -> Result<Self> {
        assert!(pages.end <= memory.size(), "outside the memory");
        let register = |step, mut request: sys::mlx5dv_devx_umem_in| {
            // SAFETY: the context is open, and the memory is held until it is deregistered.
            let raw = unsafe { (device.calls.mlx5dv_devx_umem_reg_ex)(device.context.raw, &mut request) };
            device.context.created(step, raw)
        };
        let by_pointer = sys::mlx5dv_devx_umem_in {
            addr: memory.address() as usize + pages.start,
            size: pages.len(),
            access: sys::IBV_ACCESS_LOCAL_WRITE as u32,
            pgsz_bitmap: rustix::param::page_size() as u64,
            ..Default::default()
        };
        let raw = match memory {
            Memory::Host(_) => register(Step::RegisterHost, by_pointer),
            Memory::Gpu { dma_buf: None, .. } => register(Step::RegisterPeer, by_pointer),
            Memory::Gpu { dma_buf: Some(dma_buf), .. } => {
                // With a dma-buf, the address is an offset into it.
                let (comp_mask, dmabuf_fd) = (sys::MLX5DV_UMEM_MASK_DMABUF, dma_buf.file.as_raw_fd());
                let by_dma_buf = sys::mlx5dv_devx_umem_in { addr: pages.start, comp_mask, dmabuf_fd, ..by_pointer };
                register(Step::RegisterQueuesByDmaBuf, by_dma_buf).or_else(|first| {
                    register(Step::RegisterPeer, by_pointer)
                        .map_err(|second| second.kind.because(format!("{first}. {second}")))
                })
            }
        }?;
        // SAFETY: just created.
        Ok(Self { device: device.clone(), raw, id: unsafe { (*raw).umem_id }, owner: memory.owner() })
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: it is live, and nobody else holds it.
        if !is_released(unsafe { (self.device.calls.mlx5dv_devx_umem_dereg)(self.raw) }) {
            // The NIC may still write there, so the memory must never be reused.
            std::mem::forget(self.owner.clone());
        }
    }
}

/// A completion queue or a queue pair.
pub(super) struct Object {
    device: Device,
    pub(super) raw: *mut c_void,
    pub(super) number: u32,
}

impl Object {
    pub(super) fn create(device: &Device, step: Step, command: &Command) -> Result<Self> {
        let (create, mut reply) = (device.calls.mlx5dv_devx_obj_create, Reply::default());
        // SAFETY: the context is open, and each buffer is as long as is said.
        let raw =
            unsafe { create(device.context.raw, command.as_ptr(), command.len(), reply.as_mut_ptr(), reply.len()) };
        if raw.is_null() {
            return Err(device.refused(step, last_errno(), &reply));
        }
        Ok(Self { device: device.clone(), raw, number: NUMBER.of(&reply) })
    }

    pub(super) fn modify(&self, command: &Command) -> Result<()> {
        let (modify, mut reply) = (self.device.calls.mlx5dv_devx_obj_modify, Reply::default());
        // SAFETY: the object is live, and each buffer is as long as is said.
        match unsafe { modify(self.raw, command.as_ptr(), command.len(), reply.as_mut_ptr(), reply.len()) } {
            0 => Ok(()),
            errno => Err(self.device.refused(Step::Connect, errno, &reply)),
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: it is live, and nobody else holds it.
        unsafe { (self.device.calls.mlx5dv_devx_obj_destroy)(self.raw) };
    }
}
