//! The tenant: a second process that keeps the GPU full with kernels of about 0.5 ms.
#![allow(unsafe_code)]

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Context;
use cudarc::driver::{LaunchConfig, PushKernelArg};
use rdmapulse::engine::gpu::cuda::driver::Cuda;
use rdmapulse::engine::gpu::device::{Driver, Gpu};
use rdmapulse::rdma::memory::Span;

/// The argument that makes this program the tenant.
pub const ARGUMENT: &str = "be-the-tenant";
const MAX_KERNELS: usize = 1 << 22;

/// A kernel that does a fixed amount of arithmetic, and then writes the time.
const PTX: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry work(.param .u64 stamp) {
  .reg .pred %p; .reg .u32 %i, %x; .reg .u64 %at, %now;
  mov.u32 %x, %tid.x;
  mov.u32 %i, 200000;
again:
  mad.lo.u32 %x, %x, %x, %i;
  sub.u32 %i, %i, 1;
  setp.ne.u32 %p, %i, 0;
  @%p bra again;
  mov.u32 %i, %ctaid.x;
  setp.ne.u32 %p, %i, 0;
  setp.ne.and.u32 %p, %x, 12345, %p;
  @%p ret;
  ld.param.u64 %at, [stamp];
  mov.u64 %now, %globaltimer;
  st.volatile.global.u64 [%at], %now;
  ret;
}";

/// Works until stdin closes. For each line there, it prints the mean and the longest time
/// from one kernel to the next since the line before, in nanoseconds on the GPU's clock.
pub fn serve() -> anyhow::Result<()> {
    let context = Cuda::context(&Cuda::default().inventory()?.gpus[0])?;
    let stamps = Span::private(8 * MAX_KERNELS)?;
    let mapped = context.map(&stamps, false)?;
    let cuda = cudarc::driver::CudaContext::new(0)?;
    let (work, stream) = (cuda.load_module(PTX.into())?.load_function("work")?, cuda.default_stream());
    let multiprocessors =
        cuda.attribute(cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    let config = LaunchConfig { grid_dim: (multiprocessors as u32, 1, 1), block_dim: (128, 1, 1), shared_mem_bytes: 0 };
    let first = mapped.address;
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let launching = std::thread::spawn(move || {
        for stamp in (first..).step_by(8).take(MAX_KERNELS).take_while(|_| !IS_DONE.load(Acquire)) {
            // SAFETY: the kernel writes one word of `stamps`, which is mapped until the process ends.
            unsafe { stream.launch_builder(&work).arg(&stamp).launch(config) }.unwrap();
        }
        stream.synchronize()
    });

    let mut from = 0;
    for _ in std::io::stdin().lines() {
        let times = (from..MAX_KERNELS).map(|index| stamps.u64(8 * index).load(Acquire));
        let times: Vec<_> = times.take_while(|&time| time != 0).collect();
        let gaps: Vec<_> = times.windows(2).map(|two| two[1] - two[0]).collect();
        from += gaps.len();
        println!("{} {}", gaps.iter().sum::<u64>() as f64 / gaps.len() as f64, gaps.iter().max().unwrap_or(&0));
    }
    // An MPS client must not end while its kernels run.
    IS_DONE.store(true, Release);
    Ok(launching.join().expect("launching does not panic")?)
}

/// A handle on the tenant's process.
pub struct Tenant(Child, BufReader<ChildStdout>);

/// The gaps between the tenant's kernels during one period, in seconds.
pub struct Period {
    pub mean_gap: f64,
    pub longest_gap: f64,
}

impl Tenant {
    pub fn start() -> anyhow::Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .arg(ARGUMENT)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("no stdout")?);
        let mut tenant = Self(child, output);
        while tenant.period()?.mean_gap.is_nan() {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        Ok(tenant)
    }

    /// Returns the gaps since the last call.
    pub fn period(&mut self) -> anyhow::Result<Period> {
        writeln!(self.0.stdin.as_ref().context("no stdin")?)?;
        let mut line = String::new();
        self.1.read_line(&mut line)?;
        let (mean, longest) = line.trim().split_once(' ').context("the tenant has died")?;
        Ok(Period { mean_gap: mean.parse::<f64>()? / 1e9, longest_gap: longest.parse::<f64>()? / 1e9 })
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        let _ = self.0.wait();
    }
}
