//! How a node gets tasks, threads and TCP connections. A test can put a simulated world in the real one's place.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, RecvError, TryRecvError};

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::config::PeerAddress;

/// What carries a connection.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Connections as they come, each with where it is from.
pub type Incoming = BoxStream<'static, io::Result<(Box<dyn Stream>, SocketAddr)>>;

/// One or the other.
pub trait World: Sync {
    /// Runs a task.
    fn spawn(&self, task: BoxFuture<'static, ()>) -> JoinHandle<()>;

    /// Runs a job that may block.
    fn work(&self, job: Box<dyn FnOnce() + Send>);

    /// Lets other jobs run for a moment if they share this one's thread, and returns whether they do.
    fn give_way(&self) -> bool {
        false
    }

    /// Dials a peer.
    fn connect(&self, peer: PeerAddress) -> BoxFuture<'static, io::Result<Box<dyn Stream>>>;

    /// Opens a port, and says which it got.
    fn listen(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<(SocketAddr, Incoming)>>;
}

struct Real;

fn prompt(stream: TcpStream) -> Box<dyn Stream> {
    // It fails only on a connection that has ended, and the first read then says so.
    let _ = stream.set_nodelay(true);
    Box::new(stream)
}

impl World for Real {
    fn spawn(&self, task: BoxFuture<'static, ()>) -> JoinHandle<()> {
        tokio::spawn(task)
    }

    fn work(&self, job: Box<dyn FnOnce() + Send>) {
        crate::crew::work(job);
    }

    fn connect(&self, PeerAddress { host, port }: PeerAddress) -> BoxFuture<'static, io::Result<Box<dyn Stream>>> {
        async move { TcpStream::connect((host, port)).await.map(prompt) }.boxed()
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<(SocketAddr, Incoming)>> {
        let open = async move {
            let listener = TcpListener::bind(address).await?;
            let bound = listener.local_addr()?;
            let incoming = futures_util::stream::poll_fn(move |context| {
                listener.poll_accept(context).map_ok(|(stream, from)| (prompt(stream), from)).map(Some)
            });
            Ok((bound, incoming.boxed()))
        };
        open.boxed()
    }
}

thread_local! {
    static CURRENT: Cell<&'static dyn World> = const { Cell::new(&Real) };
}

/// The world of this thread.
pub fn current() -> &'static dyn World {
    CURRENT.get()
}

/// Puts this thread in another.
pub fn enter(world: &'static dyn World) {
    CURRENT.set(world);
}

/// Runs a task in the world of this thread.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    current().spawn(task.boxed())
}

/// Blocks a job until another has sent it something, or has gone.
pub fn receive<T>(receiver: &Receiver<T>) -> Result<T, RecvError> {
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) if current().give_way() => {}
            result => return result.or_else(|_| receiver.recv()),
        }
    }
}
