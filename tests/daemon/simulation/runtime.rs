//! Hosts on one thread. A task runs with its host's wall clock, and stops or freezes with it. A job that would
//! have a thread has a coroutine, which gives way whenever it sleeps or polls a NIC.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rdmapulse::base::address::PeerAddress;
use rdmapulse::base::runtime::{Incoming, Runtime, Stream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{clock, fabric, tcp};

/// One life of one host, from its boot until it is killed.
#[derive(Default)]
pub struct Host {
    pub number: usize,
    pub wall_error_ns: AtomicI64,
    /// In milliseconds of the simulation.
    pub frozen_until: AtomicU64,
    pub killed: CancellationToken,
}

thread_local! {
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
    static HOST: RefCell<Arc<Host>> = RefCell::default();
    /// The number of the job that is running, and the yielder that suspends it.
    static JOB: Cell<Option<(u64, *const Yielder<(), Duration>)>> = const { Cell::new(None) };
    static JOBS_STARTED: Cell<u64> = const { Cell::new(0) };
    static STACKS: RefCell<Vec<DefaultStack>> = RefCell::default();
    /// Each task and job holds a clone.
    static ALIVE: Arc<()> = Arc::default();
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

/// Runs `scenario` in a simulation of its own, on this thread.
pub fn run<T>(seed: u64, scenario: impl Future<Output = T>) -> T {
    static COUNT_PANICS: std::sync::Once = std::sync::Once::new();
    COUNT_PANICS.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            usual(panic);
        }));
    });
    fastrand::seed(seed);
    clock::set(Duration::ZERO);
    rdmapulse::base::runtime::enter(&Simulated);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build_local(Default::default())
        .unwrap();
    let result = runtime.block_on(async {
        START.set(Some(Instant::now()));
        as_host(Arc::default(), scenario).await
    });
    assert_eq!(PANICS.get(), 0, "a task or a job has panicked");
    result
}

/// Tasks and jobs that have not ended.
pub fn alive() -> usize {
    ALIVE.with(Arc::strong_count) - 1
}

pub fn host() -> Arc<Host> {
    HOST.with_borrow(Arc::clone)
}

pub fn job() -> u64 {
    JOB.get().unwrap().0
}

/// Sets the clocks, and lands what is due, before each step of `work`.
pub async fn as_host<T>(host: Arc<Host>, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        let step = std::future::poll_fn(|context| {
            let now = START.get().unwrap().elapsed();
            let frozen_for = Duration::from_millis(host.frozen_until.load(Relaxed)).saturating_sub(now);
            if !frozen_for.is_zero() {
                return std::task::Poll::Ready(Err(frozen_for));
            }
            clock::set(now);
            fabric::land_what_is_due();
            let outer = (HOST.replace(host.clone()), clock::WALL_ERROR_NS.replace(host.wall_error_ns.load(Relaxed)));
            let polled = work.as_mut().poll(context).map(Ok);
            HOST.set(outer.0);
            clock::WALL_ERROR_NS.set(outer.1);
            polled
        });
        match step.await {
            Ok(value) => return value,
            Err(frozen_for) => sleep(frozen_for).await,
        }
    }
}

/// Lets simulated time pass, from within a job.
pub fn block_for(length: Duration) {
    let job = JOB.take().expect("only a job may block");
    // SAFETY: the yielder lives as long as its coroutine, which is the one that is running.
    unsafe { &*job.1 }.suspend(length);
    JOB.set(Some(job));
}

struct Simulated;

impl Runtime for Simulated {
    fn spawn(&self, task: BoxFuture<'static, ()>) -> JoinHandle<()> {
        let (host, alive) = (host(), ALIVE.with(Arc::clone));
        tokio::spawn(async move {
            // A task must not run once more after the kill, or it could still say goodbye.
            tokio::select! {
                biased;
                () = host.killed.cancelled() => {}
                () = as_host(host.clone(), task) => {}
            }
            drop(alive);
        })
    }

    /// A killed host's jobs run to their ends, on a NIC that is dead.
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let (alive, number) = (ALIVE.with(Arc::clone), JOBS_STARTED.replace(JOBS_STARTED.get() + 1));
        let stack = STACKS.with_borrow_mut(Vec::pop).unwrap_or_else(|| DefaultStack::new(1 << 20).unwrap());
        let mut coroutine = Coroutine::with_stack(stack, move |yielder, ()| {
            JOB.set(Some((number, yielder)));
            job();
            JOB.set(None);
        });
        tokio::task::spawn_local(as_host(host(), async move {
            while let CoroutineResult::Yield(length) = coroutine.resume(()) {
                sleep(length).await;
            }
            STACKS.with_borrow_mut(|stacks| stacks.push(coroutine.into_stack()));
            drop(alive);
        }));
    }

    fn yield_to_other_jobs(&self) -> bool {
        block_for(Duration::from_millis(1));
        true
    }

    fn wait_until_readable(&self, file: BorrowedFd, timeout: Duration) {
        const STEP: Duration = Duration::from_millis(20);
        let mut left = timeout;
        while !left.is_zero() && rustix::io::ioctl_fionread(file) == Ok(0) {
            block_for(left.min(STEP));
            left = left.saturating_sub(STEP);
        }
    }

    fn connect(&self, peer: PeerAddress) -> BoxFuture<'static, io::Result<Box<dyn Stream>>> {
        tcp::connect(peer.port).boxed()
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<(SocketAddr, Incoming)>> {
        async move { Ok((address, tcp::listen(address))) }.boxed()
    }
}
