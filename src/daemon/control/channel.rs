//! An authenticated, encrypted stream of messages. A message that fills a frame continues in the next frame.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;

use super::handshake::{self, Proven, Reason, Refusal};
use super::key::{Key, Keyring};
use super::message::Message;
use crate::base::address::PeerAddress;
use crate::base::error::{ErrorKind, Fault, Result, lack_of_descriptors};
use crate::base::runtime::{self, Stream};

const TAG_BYTES: usize = 16;
const FULL_FRAME: usize = u16::MAX as usize - TAG_BYTES;
/// This is several times the size of the report of the longest burst.
const MAX_MESSAGE_BYTES: usize = 512 << 10;
/// How long a healthy peer may take over a step that needs no device.
pub const PEER_TIMEOUT: Duration = Duration::from_secs(3);

/// A connection to a peer that has a key.
pub struct Channel {
    link: Proven,
    /// The part of the next message that has arrived so far.
    partial: Vec<u8>,
}

fn connection_failed(why: impl std::fmt::Display) -> Fault {
    ErrorKind::Control.because(format!("the control connection failed: {why}"))
}

async fn connect(peer @ PeerAddress { host, port }: &PeerAddress) -> Result<Box<dyn Stream>> {
    let connected = timeout(PEER_TIMEOUT, runtime::current().connect(peer.clone())).await;
    connected.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
        if let Some(why) = lack_of_descriptors(&error) {
            return ErrorKind::Device.because(why);
        }
        ErrorKind::Connect.because(format!(
            "cannot reach {host} on port {port}: {error}; check that rdmapulse runs there, and its control.listen"
        ))
    })
}

impl Channel {
    /// Connects to `peer` with the first key, and tries the second if the peer lacks the first.
    pub async fn dial(peer: &PeerAddress, Keyring(first, second): Keyring) -> Result<Self> {
        match (Self::open(connect(peer).await?, first).await, second) {
            (Err(Refusal { reason: Reason::Key, .. }), Some(second)) => Self::open(connect(peer).await?, second).await,
            (result, _) => result,
        }
        .map_err(|refusal| refusal.fault)
    }

    /// Proves `key` to whoever is at the other end of `stream`.
    async fn open(stream: Box<dyn Stream>, key: Key) -> std::result::Result<Self, Refusal> {
        Self::from_handshake(handshake::initiate(stream, key)).await
    }

    /// Answers a connection.
    pub async fn accept(stream: Box<dyn Stream>, keys: Keyring) -> std::result::Result<Self, Refusal> {
        Self::from_handshake(handshake::respond(stream, keys)).await
    }

    async fn from_handshake(
        handshake: impl Future<Output = std::result::Result<Proven, Refusal>>,
    ) -> std::result::Result<Self, Refusal> {
        let silent = |_| {
            Reason::Silent.because(format!("it connected but did not answer in {PEER_TIMEOUT:?}; it may be stopped"))
        };
        Ok(Self { link: timeout(PEER_TIMEOUT, handshake).await.map_err(silent)??, partial: Vec::new() })
    }

    /// Whether the key that it was opened with is one of `keys`.
    pub fn uses_key_in(&self, keys: Keyring) -> bool {
        keys.keys().any(|key| key == self.link.key)
    }

    pub async fn send(&mut self, message: &Message) -> Result<()> {
        let plain = serde_json::to_vec(message).map_err(connection_failed)?;
        for start in (0..=plain.len()).step_by(FULL_FRAME) {
            let part = &plain[start..plain.len().min(start + FULL_FRAME)];
            let mut frame = vec![0; part.len() + TAG_BYTES];
            self.link.noise.write_message(part, &mut frame).map_err(connection_failed)?;
            let sent = timeout(PEER_TIMEOUT, self.link.frames.send(&frame[..])).await;
            sent.map_err(|_| connection_failed("the peer does not read"))?.map_err(connection_failed)?;
        }
        Ok(())
    }

    async fn read_message_bytes(&mut self) -> Result<Vec<u8>> {
        loop {
            let next = self.link.frames.next().await;
            let frame = next.ok_or_else(|| connection_failed("the peer closed it"))?.map_err(connection_failed)?;
            let mut plain = vec![0; frame.len()];
            let len = self.link.noise.read_message(&frame, &mut plain).map_err(connection_failed)?;
            self.partial.extend(&plain[..len]);
            match len {
                _ if self.partial.len() > MAX_MESSAGE_BYTES => {
                    return Err(connection_failed("the peer sent a message of over 512 KiB"));
                }
                FULL_FRAME => {}
                _ => return Ok(std::mem::take(&mut self.partial)),
            }
        }
    }

    /// The next message, if it comes `within` that time. Dropping the future loses nothing.
    pub async fn receive(&mut self, within: Duration) -> Result<Message> {
        let silent =
            |_| connection_failed(format!("the peer said nothing for {within:.0?}; it may be stopped or cut off"));
        let plain = timeout(within, self.read_message_bytes()).await.map_err(silent)??;
        // The parser's own message would quote values, which may be keys to memory.
        serde_json::from_slice(&plain).map_err(|_| {
            ErrorKind::Handshake.because("the peer sent a message that this release does not know; upgrade this node")
        })
    }
}

/// The fault for a message that the protocol does not allow at this point.
pub fn unexpected(message: &Message) -> Fault {
    connection_failed(format!("the peer sent {} out of turn", <&str>::from(message)))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;
    use crate::measure::ping::trace::Report;

    async fn listener() -> (TcpListener, PeerAddress) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().into();
        (listener, address)
    }

    /// The dialler's channel, and the answerer's if it let one in.
    async fn meet(ours: Keyring, theirs: Keyring) -> (Result<Channel>, Option<Channel>) {
        let (listener, address) = listener().await;
        let answer = async {
            for _ in ours.keys() {
                match Channel::accept(Box::new(listener.accept().await.unwrap().0), theirs).await {
                    Ok(channel) => return Some(channel),
                    Err(refusal) => assert_eq!(refusal.reason, Reason::Key),
                }
            }
            None
        };
        tokio::join!(Channel::dial(&address, ours), answer)
    }

    #[tokio::test]
    async fn messages_of_any_length_pass_and_never_in_the_clear() {
        let (ours, theirs) = meet(Keyring::NONE, Keyring::NONE).await;
        let (mut ours, mut theirs) = (ours.unwrap(), theirs.unwrap());
        let bare =
            serde_json::to_vec(&Message::Report(Report { turnarounds: vec![1], ..Report::default() })).unwrap().len();
        for len in [bare, FULL_FRAME - 1, FULL_FRAME, FULL_FRAME + 1, 3 * FULL_FRAME, 9 * FULL_FRAME] {
            let mut report = Report { turnarounds: vec![1; 1 + (len - bare) / 2], ..Report::default() };
            report.turnarounds[0] += 9 * ((len - bare) % 2) as u32;
            let message = Message::Report(report.clone());
            let (_, received) = tokio::join!(ours.send(&message), theirs.receive(PEER_TIMEOUT));
            match received {
                Ok(received) => {
                    assert!(len <= MAX_MESSAGE_BYTES && matches!(received, Message::Report(it) if it == report))
                }
                Err(fault) => assert!(len > MAX_MESSAGE_BYTES && fault.message.contains("512 KiB"), "{fault}"),
            }
        }
        theirs
            .send(&Message::Booked {
                wall_ns: 7,
                declined: None,
                news: None,
                hops: None,
                conditions: None,
                loopback: None,
            })
            .await
            .unwrap();
        assert!(!String::from_utf8_lossy(&ours.link.frames.next().await.unwrap().unwrap()).contains("wall_ns"));
    }

    #[tokio::test]
    async fn two_ends_meet_if_they_have_any_key_in_common() {
        let [old, new, other] = [(); 3].map(|()| Key::generate().unwrap());
        let both = Keyring(new, Some(old));
        for one in [Keyring(old, None), Keyring(new, None), Keyring(other, Some(old))] {
            assert!(meet(both, one).await.0.is_ok() && meet(one, both).await.0.is_ok());
        }
        assert!(!meet(both, Keyring(old, None)).await.0.unwrap().uses_key_in(Keyring(new, None)));
        for (ours, theirs) in [(both, Keyring(other, None)), (Keyring::NONE, both), (both, Keyring::NONE)] {
            let (Err(fault), None) = meet(ours, theirs).await else { panic!("they met") };
            assert!(fault.kind == ErrorKind::Handshake && fault.message.contains("key_file"), "{fault}");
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
            let fault = tokio::join!(Channel::dial(&address, Keyring::NONE), answer).0.err().unwrap();
            assert!(fault.message.contains(expected), "{fault}");
        }
    }
}
