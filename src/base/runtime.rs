//! Tasks, blocking threads and TCP connections. They come from tokio, unless a test has put a simulation in its place.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::mpsc::{Receiver, RecvError, SyncSender, TryRecvError, TrySendError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::address::PeerAddress;
use super::sync::lock;

/// How long a thread waits for another job before it goes back to tokio. Every port starts a job each second.
const IDLE_TIME: Duration = Duration::from_millis(1200);

type Job = Box<dyn FnOnce() + Send>;

/// What carries a connection.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Accepted connections, each with its remote address.
pub type Incoming = BoxStream<'static, io::Result<(Box<dyn Stream>, SocketAddr)>>;

/// Either tokio or a test's simulation of it.
pub trait Runtime: Sync {
    fn spawn(&self, task: BoxFuture<'static, ()>) -> JoinHandle<()>;

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>);

    /// Lets other jobs run for a moment if they share this job's thread. Returns whether they share it.
    fn yield_to_other_jobs(&self) -> bool {
        false
    }

    /// Blocks a job until `file` can be read, for `timeout` at most. It may return early.
    fn wait_until_readable(&self, file: BorrowedFd, timeout: Duration);

    fn connect(&self, peer: PeerAddress) -> BoxFuture<'static, io::Result<Box<dyn Stream>>>;

    /// Opens a TCP port, and returns the address that was bound.
    fn listen(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<(SocketAddr, Incoming)>>;
}

struct Tokio;

fn with_nodelay(stream: TcpStream) -> Box<dyn Stream> {
    // It fails only on a connection that has ended, and the first read then says so.
    let _ = stream.set_nodelay(true);
    Box::new(stream)
}

impl Runtime for Tokio {
    fn spawn(&self, task: BoxFuture<'static, ()>) -> JoinHandle<()> {
        tokio::spawn(task)
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        run_on_latest_thread(job);
    }

    fn wait_until_readable(&self, file: BorrowedFd, timeout: Duration) {
        // Only a signal can make this fail, and that is an early return.
        let _ = poll(&mut [PollFd::new(&file, PollFlags::IN)], timeout.try_into().ok().as_ref());
    }

    fn connect(&self, PeerAddress { host, port }: PeerAddress) -> BoxFuture<'static, io::Result<Box<dyn Stream>>> {
        async move { TcpStream::connect((host, port)).await.map(with_nodelay) }.boxed()
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<(SocketAddr, Incoming)>> {
        let open = async move {
            let listener = TcpListener::bind(address).await?;
            let bound = listener.local_addr()?;
            let incoming = futures_util::stream::poll_fn(move |context| {
                listener.poll_accept(context).map_ok(|(stream, from)| (with_nodelay(stream), from)).map(Some)
            });
            Ok((bound, incoming.boxed()))
        };
        open.boxed()
    }
}

thread_local! {
    static CURRENT: Cell<&'static dyn Runtime> = const { Cell::new(&Tokio) };
}

/// The runtime of this thread.
pub fn current() -> &'static dyn Runtime {
    CURRENT.get()
}

/// Makes `runtime` the runtime of this thread.
pub fn enter(runtime: &'static dyn Runtime) {
    CURRENT.set(runtime);
}

/// Runs a task on the runtime of this thread.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    current().spawn(task.boxed())
}

/// Blocks a job until another job has sent it something, or has dropped the sender.
pub fn receive<T>(receiver: &Receiver<T>) -> Result<T, RecvError> {
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) if current().yield_to_other_jobs() => {}
            result => return result.or_else(|_| receiver.recv()),
        }
    }
}

thread_local! {
    /// The threads that wait for a job from this thread, with the most recently used last. Some may have stopped
    /// waiting.
    static IDLE_THREADS: Arc<Mutex<Vec<SyncSender<Job>>>> = Arc::default();
}

/// Gives the job to the thread that was last at work, so that the others fall idle and end. Tokio's own pool lets its
/// threads take turns, and a steady trickle of jobs then keeps all that the busiest moment ever needed.
fn run_on_latest_thread(mut job: Job) {
    let waiting = IDLE_THREADS.with(Arc::clone);
    while let Some(thread) = { lock(&waiting).pop() } {
        match thread.try_send(job) {
            Ok(()) => return,
            Err(TrySendError::Full(back) | TrySendError::Disconnected(back)) => job = back,
        }
    }
    tokio::task::spawn_blocking(move || {
        let next = || {
            // The channel has no capacity, so that no job is left in it when this thread stops waiting.
            let (sender, receiver) = sync_channel(0);
            lock(&waiting).push(sender);
            receiver.recv_timeout(IDLE_TIME).ok()
        };
        [job].into_iter().chain(std::iter::from_fn(next)).for_each(|job| job());
    });
}

/// Sends the idle threads back to tokio, whose shutdown would otherwise wait for them.
pub(crate) fn release_idle_threads() {
    IDLE_THREADS.with(|waiting| lock(waiting).clear());
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::sync::mpsc::channel;

    use super::*;

    #[tokio::test]
    async fn after_a_rush_a_trickle_of_jobs_keeps_few_threads_at_work() {
        const RUSH: usize = 16;
        let (together, (sender, threads)) = (Arc::new(Barrier::new(RUSH + 1)), channel());
        for together in [(); RUSH].map(|()| together.clone()) {
            run_on_latest_thread(Box::new(move || _ = together.wait()));
        }
        together.wait();
        let run_one = |_| {
            std::thread::sleep(Duration::from_millis(10));
            let sender = sender.clone();
            run_on_latest_thread(Box::new(move || sender.send(std::thread::current().id()).unwrap()));
            threads.recv().unwrap()
        };
        assert!((0..2 * RUSH).map(run_one).collect::<HashSet<_>>().len() < RUSH / 2);
        release_idle_threads();
    }
}
