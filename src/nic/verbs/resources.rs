//! The verbs objects of one queue pair, created and destroyed in order.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use super::context::Context;
use super::errors::Step;
use super::sys;
use crate::fault::{ErrorKind, Result, lock};
use crate::memory::{Owner, Span};
use crate::mlx5::{BLOCK_BYTES, Queues};
use crate::nic::{Access, Keys, Memory, QUEUE_DEPTH};

pub(super) struct Resources {
    pub(super) context: Arc<Context>,
    pd: *mut c_void,
    pub(super) cq: *mut c_void,
    pub(super) qp: *mut sys::ibv_qp,
    registered: Mutex<Vec<(*mut sys::ibv_mr, Owner)>>,
}

// SAFETY: libibverbs lets any thread use its objects.
unsafe impl Send for Resources {}
// SAFETY: as above; it does its own locking.
unsafe impl Sync for Resources {}

impl Resources {
    pub(super) fn new(context: Arc<Context>, inline: u32) -> Result<Self> {
        let (verbs, raw) = (context.verbs, context.raw);
        let mut made = Self { context, pd: null_mut(), cq: null_mut(), qp: null_mut(), registered: Mutex::default() };
        // SAFETY: the context is open.
        made.pd = made.created(Step::Allocate, unsafe { (verbs.ibv_alloc_pd)(raw) })?;
        // SAFETY: the context is open; no user data or channel is given.
        let cq = unsafe { (verbs.ibv_create_cq)(raw, QUEUE_DEPTH as c_int, null_mut(), null_mut(), 0) };
        made.cq = made.created(Step::Allocate, cq)?;
        let mut attributes = sys::ibv_qp_init_attr {
            send_cq: made.cq as usize,
            recv_cq: made.cq as usize,
            cap: sys::ibv_qp_cap {
                max_send_wr: QUEUE_DEPTH,
                max_recv_wr: 1,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: inline,
            },
            qp_type: sys::IBV_QPT_RC,
            ..Default::default()
        };
        // SAFETY: the domain and the completion queue are live.
        made.qp = made.created(Step::CreateQp, unsafe { (verbs.ibv_create_qp)(made.pd, &mut attributes) })?;
        Ok(made)
    }

    fn created<T>(&self, step: Step, object: *mut T) -> Result<*mut T> {
        if object.is_null() { Err(step.failed(&self.context.device)) } else { Ok(object) }
    }

    pub(super) fn qpn(&self) -> u32 {
        // SAFETY: the queue pair is live, and its number never changes.
        unsafe { (*self.qp).qp_num }
    }

    /// Relaxed ordering stays off, so that a piece's tag is the last of it to land.
    pub(super) fn register(&self, memory: Memory, access: Access) -> Result<Keys> {
        let flags = match access {
            Access::Source => 0,
            Access::Landing => sys::IBV_ACCESS_LOCAL_WRITE | sys::IBV_ACCESS_REMOTE_WRITE,
        };
        let (iova, len, dma_buf, owner, step): (_, _, _, Owner, _) = match memory {
            Memory::Host(span) => (span.address(), span.size(), None, Arc::new(span), Step::RegisterHost),
            Memory::Gpu { address, len, dma_buf: None, owner } => (address, len, None, owner, Step::RegisterPeer),
            Memory::Gpu { address, len, dma_buf, owner } => (address, len, dma_buf, owner, Step::RegisterDmaBuf),
        };
        let verbs = self.context.verbs;
        let mr = match (&dma_buf, verbs.ibv_reg_dmabuf_mr) {
            // SAFETY: `owner` keeps the range allocated until it is deregistered.
            (None, _) => unsafe { (verbs.ibv_reg_mr)(self.pd, iova as *mut _, len, flags) },
            // SAFETY: as above. The file covers exactly the range, and the driver takes its own reference.
            (Some(file), Some(register)) => unsafe { register(self.pd, 0, len, iova, file.as_raw_fd(), flags) },
            (Some(_), None) => return Err(ErrorKind::Device.because("dma-buf needs rdma-core 34 or later")),
        };
        let mr = self.created(step, mr)?;
        lock(&self.registered).push((mr, owner));
        // SAFETY: just created.
        Ok(unsafe { Keys { iova, lkey: (*mr).lkey, rkey: (*mr).rkey } })
    }

    /// The NIC's own queues. Each span keeps these resources alive.
    pub(super) fn mlx5_queues(self: &Arc<Self>) -> Result<Queues> {
        self.context.require_mlx5()?;
        let (mut qp, mut cq) = (sys::mlx5dv_qp::default(), sys::mlx5dv_cq::default());
        let mut objects = sys::mlx5dv_obj {
            qp_in: self.qp as usize,
            qp_out: (&raw mut qp) as usize,
            cq_in: self.cq as usize,
            cq_out: (&raw mut cq) as usize,
            ..Default::default()
        };
        // SAFETY: both objects are live and belong to mlx5, and both outputs are zeroed.
        match unsafe { (sys::Mlx5::get()?.mlx5dv_init_obj)(&mut objects, sys::MLX5DV_OBJ_QP | sys::MLX5DV_OBJ_CQ) } {
            // SAFETY: libmlx5 keeps these ranges mapped until the objects are destroyed.
            0 => unsafe { queues_of(self.qpn(), &qp, &cq, self.clone()) },
            errno => Err(Step::Attach.failed_with(&self.context.device, errno)),
        }
    }
}

/// # Safety
/// The ranges that `qp` and `cq` describe must stay mapped for as long as `owner` lives.
unsafe fn queues_of(qpn: u32, qp: &sys::mlx5dv_qp, cq: &sys::mlx5dv_cq, owner: Owner) -> Result<Queues> {
    if qp.sq.stride as usize != BLOCK_BYTES || qp.bf_reg == 0 {
        return Err(ErrorKind::Device.because("libmlx5 gave no doorbell, or send queue blocks that are not 64 bytes"));
    }
    // SAFETY: the caller's promise.
    let span = |address, len| unsafe { Span::foreign(address, len, owner.clone()) };
    Ok(Queues {
        qpn,
        sq: span(qp.sq.buf, qp.sq.wqe_cnt as usize * BLOCK_BYTES),
        sq_record: span(qp.dbrec, 8),
        // Eight bytes whatever bf_size says: that is 0 for a register without BlueFlame.
        doorbell: span(qp.bf_reg, 8),
        doorbell_is_io: true,
        cq: span(cq.buf, cq.cqe_cnt as usize * cq.cqe_size as usize),
        cq_record: span(cq.dbrec, 8),
        cqe_size: cq.cqe_size as usize,
    })
}

impl Drop for Resources {
    fn drop(&mut self) {
        let verbs = self.context.verbs;
        // SAFETY: each object is live or null, nobody else holds it, and its users go first.
        unsafe {
            if !self.qp.is_null() {
                (verbs.ibv_destroy_qp)(self.qp);
            }
            if !self.cq.is_null() {
                (verbs.ibv_destroy_cq)(self.cq);
            }
            for (mr, owner) in lock(&self.registered).drain(..) {
                if (verbs.ibv_dereg_mr)(mr) != 0 {
                    // The NIC may still write there, so the memory must never be reused.
                    std::mem::forget(owner);
                }
            }
            if !self.pd.is_null() {
                (verbs.ibv_dealloc_pd)(self.pd);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_without_blueflame_is_still_a_doorbell() {
        let memory = Span::private(16384).unwrap();
        let base = memory.address() as usize;
        let (mut qp, mut cq) = (sys::mlx5dv_qp::default(), sys::mlx5dv_cq::default());
        qp.sq = sys::mlx5dv_ring { buf: base + 64, wqe_cnt: 32, stride: 64 };
        (qp.dbrec, qp.bf_reg, qp.bf_size) = (base + 8192, base + 0x3800, 0);
        (cq.buf, cq.dbrec, cq.cqe_cnt, cq.cqe_size) = (base + 4096, base + 8256, 32, 128);
        // SAFETY: every range is inside `memory`.
        let attach = |qp: &_| unsafe { queues_of(7, qp, &cq, Arc::new(memory.clone())) };

        let queues = attach(&qp).unwrap();
        queues.check().unwrap();
        assert_eq!((queues.sq_blocks(), queues.cq_entries(), queues.doorbell.size()), (32, 32, 8));
        qp.sq.wqe_cnt = 24;
        assert!(attach(&qp).unwrap().check().is_err());
        qp.sq.stride = 128;
        assert!(attach(&qp).is_err());
    }
}
