//! An authenticated, encrypted, versioned stream of messages.
//!
//! Each end sends a preamble: the magic, then the oldest and newest version that it speaks.
//! A Noise `NNpsk0` handshake follows, bound to both preambles. Every frame after the
//! preambles has a 16-bit length, which also bounds what a stranger can make us buffer.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use snow::TransportState;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::key::Key;
use super::message::Message;
use crate::config::PeerAddress;
use crate::fault::{ErrorKind, Fault, Result};

const PREAMBLE: [u8; 11] = *b"rdmapulse\x01\x01";
const MAGIC_BYTES: usize = 9;
const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
const TAG_BYTES: usize = 16;
/// How long a healthy peer may take over a step that needs no device.
pub const PATIENCE: Duration = Duration::from_secs(3);

type Frames = Framed<TcpStream, LengthDelimitedCodec>;

/// A connection to a peer that has the key.
pub struct Channel {
    frames: Frames,
    noise: TransportState,
}

fn refused(why: impl std::fmt::Display) -> Fault {
    ErrorKind::Handshake.because(why.to_string())
}

fn broken(why: impl std::fmt::Display) -> Fault {
    ErrorKind::Control.because(format!("the control connection failed: {why}"))
}

async fn exchange_preambles(stream: &mut TcpStream, dialled: bool) -> Result<Vec<u8>> {
    let closed = |error| broken(format!("no rdmapulse greeting came ({error}); check that this is its control port"));
    let mut theirs = [0; PREAMBLE.len()];
    if dialled {
        stream.write_all(&PREAMBLE).await.map_err(closed)?;
    }
    stream.read_exact(&mut theirs).await.map_err(closed)?;
    if theirs[..MAGIC_BYTES] != PREAMBLE[..MAGIC_BYTES] {
        return Err(refused("it does not speak rdmapulse; check that this is its control port, not its HTTP port"));
    }
    if !dialled {
        stream.write_all(&PREAMBLE).await.map_err(closed)?;
    }
    let ([.., oldest, newest], [.., our_oldest, our_newest]) = (theirs, PREAMBLE);
    if oldest > our_newest || newest < our_oldest {
        return Err(refused(format!(
            "it speaks protocol {oldest} to {newest}, and this node {our_oldest} to {our_newest}; upgrade the older"
        )));
    }
    Ok(if dialled { [PREAMBLE, theirs] } else { [theirs, PREAMBLE] }.concat())
}

impl Channel {
    /// Connects to `peer`.
    pub async fn dial(peer: &PeerAddress, key: Key) -> Result<Self> {
        let connected = timeout(PATIENCE, TcpStream::connect((peer.host.as_str(), peer.port))).await;
        let stream = connected.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
            let PeerAddress { host, port } = peer;
            ErrorKind::Connect.because(format!(
                "cannot reach {host} on port {port}: {error}; check that rdmapulse runs there, and its control.listen"
            ))
        })?;
        Self::secure(stream, key, true).await
    }

    /// Answers a connection.
    pub async fn accept(stream: TcpStream, key: Key) -> Result<Self> {
        Self::secure(stream, key, false).await
    }

    async fn secure(stream: TcpStream, key: Key, dialled: bool) -> Result<Self> {
        let secured = timeout(PATIENCE, Self::handshake(stream, key, dialled)).await;
        secured.map_err(|_| refused(format!("it connected but did not answer in {PATIENCE:?}; it may be stopped")))?
    }

    async fn handshake(mut stream: TcpStream, key: Key, dialled: bool) -> Result<Self> {
        stream.set_nodelay(true).map_err(broken)?;
        let prologue = exchange_preambles(&mut stream, dialled).await?;
        let builder =
            PATTERN.parse().and_then(|pattern| snow::Builder::new(pattern).psk(0, &key.0)?.prologue(&prologue));
        let built =
            builder.and_then(|builder| if dialled { builder.build_initiator() } else { builder.build_responder() });
        let mut noise = built.map_err(refused)?;
        let mut frames = LengthDelimitedCodec::builder().length_field_type::<u16>().new_framed(stream);
        let mut buffer = [0; 128];
        while !noise.is_handshake_finished() {
            if noise.is_my_turn() {
                let len = noise.write_message(&[], &mut buffer).map_err(refused)?;
                frames.send(&buffer[..len]).await.map_err(broken)?;
            } else {
                let frame = frames.next().await.and_then(|frame| frame.ok());
                frame
                    .and_then(|frame| noise.read_message(&frame, &mut buffer).ok())
                    .ok_or_else(|| refused("the keys differ; give every node the same control.key_file"))?;
            }
        }
        Ok(Self { frames, noise: noise.into_transport_mode().map_err(refused)? })
    }

    /// Sends one message.
    pub async fn send(&mut self, message: &Message) -> Result<()> {
        let plain = serde_json::to_vec(message).map_err(broken)?;
        let mut frame = vec![0; plain.len() + TAG_BYTES];
        self.noise.write_message(&plain, &mut frame).map_err(broken)?;
        timeout(PATIENCE, self.frames.send(&frame[..]))
            .await
            .map_err(|_| broken("the peer does not read"))?
            .map_err(broken)
    }

    /// The next message, if it comes `within` that time. Dropping the future loses nothing.
    pub async fn receive(&mut self, within: Duration) -> Result<Message> {
        let silent = |_| broken(format!("the peer said nothing for {within:.0?}; it may be stopped or cut off"));
        let frame = timeout(within, self.frames.next()).await.map_err(silent)?;
        let frame = frame.ok_or_else(|| broken("the peer closed it"))?.map_err(broken)?;
        let mut plain = vec![0; frame.len()];
        let len = self.noise.read_message(&frame, &mut plain).map_err(broken)?;
        // The parser's own message would quote values, which may be keys to memory.
        serde_json::from_slice(&plain[..len])
            .map_err(|_| refused("the peer sent a message that this release does not know; upgrade this node"))
    }
}

/// For a message that came out of turn.
pub fn unexpected(message: &Message) -> Fault {
    broken(format!("the peer sent {} out of turn", <&str>::from(message)))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    async fn listener() -> (TcpListener, PeerAddress) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().into();
        (listener, address)
    }

    async fn meet(keys: [Key; 2]) -> (Result<Channel>, Result<Channel>) {
        let (listener, address) = listener().await;
        let answer = async { Channel::accept(listener.accept().await.unwrap().0, keys[1]).await };
        tokio::join!(Channel::dial(&address, keys[0]), answer)
    }

    #[tokio::test]
    async fn messages_pass_under_one_key_and_never_in_the_clear() {
        let (ours, theirs) = meet([Key::generate().unwrap(); 2]).await;
        let (mut ours, mut theirs) = (ours.unwrap(), theirs.unwrap());
        ours.send(&Message::Booked { wall_ns: 7, declined: None }).await.unwrap();
        assert!(matches!(theirs.receive(PATIENCE).await, Ok(Message::Booked { wall_ns: 7, declined: None })));
        ours.send(&Message::Booked { wall_ns: 7, declined: None }).await.unwrap();
        let frame = theirs.frames.next().await.unwrap().unwrap();
        assert!(!String::from_utf8_lossy(&frame).contains("wall_ns"));
    }

    #[tokio::test]
    async fn another_key_or_none_is_refused_at_both_ends() {
        for other in [Key::generate().unwrap(), Key::NONE] {
            let (ours, theirs) = meet([other, Key::generate().unwrap()]).await;
            for fault in [ours.err().unwrap(), theirs.err().unwrap()] {
                assert!(fault.kind == ErrorKind::Handshake && fault.message.contains("key_file"), "{fault}");
            }
        }
    }

    #[tokio::test]
    async fn another_version_or_protocol_is_named() {
        for (reply, expected) in [(&b"rdmapulse\x07\x09"[..], "protocol 7 to 9"), (b"HTTP/1.1 400 Bad", "HTTP port")] {
            let (listener, address) = listener().await;
            let answer = async {
                let mut stream = listener.accept().await.unwrap().0;
                stream.write_all(reply).await.unwrap();
                stream
            };
            let fault = tokio::join!(Channel::dial(&address, Key::NONE), answer).0.err().unwrap();
            assert!(fault.message.contains(expected), "{fault}");
        }
    }
}
