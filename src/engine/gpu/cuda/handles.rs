//! The handles of a CUDA context, which everything made in it holds on to, and the launch of a kernel.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cudarc::driver::CudaContext;
use cudarc::driver::result::{self, stream};
use cudarc::driver::sys::{self, CUresult};

use super::error::CudaResultExt;
use super::running_kernels::{KERNELS, LaunchPermit};
use crate::base::error::Result;
use crate::base::sync::lock;

/// A context failed, and none has been made since.
pub(super) static LAST_CONTEXT_BROKE: AtomicBool = AtomicBool::new(false);

/// What everything made in a context holds on to. Handles are kept as numbers.
pub(super) struct Handles {
    pub(super) cuda: Arc<CudaContext>,
    pub(super) module: usize,
    /// Streams that are free. Launches that overlap must not queue behind each other.
    pub(super) streams: Mutex<Vec<usize>>,
    /// No kernel ever runs on this one, so a copy waits for none.
    pub(super) copy_stream: usize,
    pub(super) orders_writes: bool,
    /// How many spans use each registered range of pages.
    pub(super) registered: Mutex<BTreeMap<(u64, usize), usize>>,
    pub(super) broken: AtomicBool,
}

impl Handles {
    /// Makes this the calling thread's current context.
    pub(super) fn bind(&self) -> Result<()> {
        self.cuda.bind_to_thread().or_cannot("use the CUDA context")
    }

    /// After a call has failed, marks the context as broken if the error is sticky.
    pub(super) fn check_health(&self) {
        // SAFETY: the default stream always exists.
        let status = self.bind().map(|()| unsafe { sys::cuStreamQuery(stream::null()) });
        self.broken.fetch_or(!matches!(status, Ok(CUresult::CUDA_SUCCESS | CUresult::CUDA_ERROR_NOT_READY)), Relaxed);
    }

    /// # Safety
    /// As for [`crate::engine::gpu::cuda::context::Context::run_kernel`], until the kernel is over.
    pub(super) unsafe fn launch(
        &self,
        name: &CStr,
        blocks: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<RunningKernel<'_>> {
        let _permit = KERNELS.permit()?;
        let launch = || {
            self.bind()?;
            let free = lock(&self.streams).pop().map(|stream| Ok(stream as sys::CUstream));
            let stream =
                free.unwrap_or_else(|| stream::create(stream::StreamKind::NonBlocking)).or_cannot("create a stream")?;
            let kernel = RunningKernel { context: self, stream, _permit };
            // SAFETY: the module is loaded and the stream is live; the rest is the caller's promise.
            unsafe {
                let function =
                    result::module::get_function(self.module as _, name.into()).or_cannot("find the kernel")?;
                result::launch_kernel(function, (blocks, 1, 1), (1, 1, 1), 0, stream, arguments)
                    .or_cannot("launch the kernel")?;
            }
            Ok(kernel)
        };
        launch().inspect_err(|_| self.broken.store(true, Relaxed))
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        LAST_CONTEXT_BROKE.fetch_or(self.broken.load(Relaxed), Relaxed);
        // A broken context refuses these, and frees everything as it is released.
        let _ = self.bind();
        // SAFETY: no running kernel is left, since each borrows the context.
        unsafe {
            for free in lock(&self.streams).drain(..).chain([self.copy_stream]) {
                let _ = stream::destroy(free as _);
            }
            let _ = result::module::unload(self.module as _);
        }
    }
}

/// A kernel that has been launched.
pub(super) struct RunningKernel<'a> {
    context: &'a Handles,
    stream: sys::CUstream,
    _permit: LaunchPermit<'static>,
}

impl RunningKernel<'_> {
    /// Whether the kernel has exited. An error has ended it too, and the context with it.
    pub(super) fn is_over(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        match unsafe { sys::cuStreamQuery(self.stream) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => {
                let result = status.result().or_cannot("run the kernel").map(|()| true);
                result.inspect_err(|_| self.context.broken.store(true, Relaxed))
            }
        }
    }

    /// Sleeps until it has exited. CUDA's own wait would spin.
    pub(super) fn wait(self) -> Result<()> {
        while !self.is_over()? {
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(())
    }
}

impl Drop for RunningKernel<'_> {
    fn drop(&mut self) {
        // SAFETY: the stream is live. Even a panic must not free a running kernel's memory.
        let _ = unsafe { stream::synchronize(self.stream) };
        lock(&self.context.streams).push(self.stream as usize);
    }
}
