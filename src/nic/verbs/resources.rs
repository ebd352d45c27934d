//! The verbs objects of one queue pair, created and destroyed in order.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

use super::context::Context;
use super::create;
use super::errors::Step;
use super::sys;
use crate::fault::{ErrorKind, Result, lock};
use crate::memory::Owner;
use crate::nic::{Access, Keys, Memory, Needs, QUEUE_DEPTH};

pub(super) struct Resources {
    pub(super) context: Arc<Context>,
    pub(super) pd: *mut c_void,
    pub(super) send_cq: *mut c_void,
    /// Null without receives.
    pub(super) receive_cq: *mut c_void,
    pub(super) qp: *mut sys::ibv_qp,
    /// What the peer may do, to the queue pair and to a landing buffer alike.
    pub(super) remote_access: c_int,
    registered: Mutex<Vec<(*mut sys::ibv_mr, Owner)>>,
}

// SAFETY: libibverbs lets any thread use its objects.
unsafe impl Send for Resources {}
// SAFETY: as above; it does its own locking.
unsafe impl Sync for Resources {}

impl Resources {
    pub(super) fn new(context: Arc<Context>, needs: &Needs) -> Result<Self> {
        let (verbs, raw) = (context.verbs, context.raw);
        let mut made = Self {
            context,
            pd: null_mut(),
            send_cq: null_mut(),
            receive_cq: null_mut(),
            qp: null_mut(),
            remote_access: remote_access(needs),
            registered: Mutex::default(),
        };
        // SAFETY: the context is open.
        made.pd = made.created(Step::Allocate, unsafe { (verbs.ibv_alloc_pd)(raw) })?;
        made.send_cq = made.create_cq(needs.depth())?;
        let receives = if needs.receives > 0 { needs.receives.max(QUEUE_DEPTH) } else { 0 };
        if receives > 0 {
            made.receive_cq = made.create_cq(receives)?;
        }
        made.qp = create::queue_pair(&made, needs, receives)?;
        Ok(made)
    }

    fn create_cq(&self, entries: u32) -> Result<*mut c_void> {
        let Context { verbs, raw, .. } = *self.context;
        // SAFETY: the context is open; no user data or channel is given.
        self.created(Step::Allocate, unsafe { (verbs.ibv_create_cq)(raw, entries as c_int, null_mut(), null_mut(), 0) })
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
            Access::Landing => sys::IBV_ACCESS_LOCAL_WRITE | self.remote_access,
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
}

/// No more than is needed. WRITE always is: it carries the signals between the two ends.
fn remote_access(needs: &Needs) -> c_int {
    let reads = if needs.reads { sys::IBV_ACCESS_REMOTE_READ } else { 0 };
    let atomics = if needs.atomics { sys::IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
    sys::IBV_ACCESS_REMOTE_WRITE | reads | atomics
}

/// Whether the NIC has let go of memory, by what `ibv_dereg_mr` returned. EIO says that the
/// device was disassociated, and Linux has then destroyed all of its objects itself.
fn is_released(status: c_int) -> bool {
    status == 0 || status == Errno::IO.raw_os_error()
}

impl Drop for Resources {
    fn drop(&mut self) {
        let verbs = self.context.verbs;
        // SAFETY: each object is live or null, nobody else holds it, and its users go first.
        unsafe {
            if !self.qp.is_null() {
                (verbs.ibv_destroy_qp)(self.qp);
            }
            for cq in [self.send_cq, self.receive_cq] {
                if !cq.is_null() {
                    (verbs.ibv_destroy_cq)(cq);
                }
            }
            for (mr, owner) in lock(&self.registered).drain(..) {
                if !is_released((verbs.ibv_dereg_mr)(mr)) {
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
    use crate::nic::Poster;

    #[test]
    fn the_peer_reads_and_adds_only_where_that_is_needed() {
        let access = |reads, atomics| remote_access(&Needs { reads, atomics, ..Needs::writes(Poster::Driver, 0) });
        assert_eq!(access(false, false), sys::IBV_ACCESS_REMOTE_WRITE);
        assert_eq!(access(true, false), sys::IBV_ACCESS_REMOTE_WRITE | sys::IBV_ACCESS_REMOTE_READ);
        assert_eq!(access(false, true), sys::IBV_ACCESS_REMOTE_WRITE | sys::IBV_ACCESS_REMOTE_ATOMIC);
    }

    #[test]
    fn a_device_that_is_gone_holds_no_memory() {
        assert!(is_released(0) && is_released(Errno::IO.raw_os_error()));
        assert!(!is_released(Errno::BUSY.raw_os_error()));
    }
}
