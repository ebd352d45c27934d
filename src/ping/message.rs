//! The layout of messages and signals. `kernels/message.h` is the kernel's counterpart.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::plan::Plan;
use crate::memory::Span;

/// A landing buffer holds the peer's signal word, and from here on its message.
pub const MESSAGE_OFFSET: usize = 64;

/// What one end tells the other outside the pings.
#[derive(Clone, Copy)]
pub enum Signal {
    /// The responder is polling.
    Armed = 1,
    /// This end has left the burst early.
    Left = 2,
}

impl Signal {
    /// The word that says so for this burst alone.
    pub fn word(self, plan: &Plan) -> u64 {
        plan.first_seq << 2 | self as u64
    }
}

/// The last eight bytes or fewer of one MTU-sized piece, which carry the sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    offset: usize,
    width: usize,
}

impl Tag {
    /// The tags of a message, in order.
    #[inline]
    pub fn all(plan: &Plan) -> impl DoubleEndedIterator<Item = Tag> + use<> {
        let (size, mtu) = (plan.size as usize, plan.mtu as usize);
        (0..size.div_ceil(mtu)).map(move |piece| {
            let end = size.min((piece + 1) * mtu);
            let width = (end - piece * mtu).min(8);
            Tag { offset: end - width, width }
        })
    }

    /// Whether it carries only the low bytes of the number.
    pub fn is_short(self) -> bool {
        self.width < 8
    }

    fn is_word(self) -> bool {
        self.width == 8 && self.offset.is_multiple_of(8)
    }

    /// Tags the message that starts at `base`.
    #[inline]
    pub fn write(self, span: &Span, base: usize, seq: u64) {
        let at = base + self.offset;
        if self.is_word() {
            return span.u64(at).store(seq, Release);
        }
        (at..at + self.width).zip(seq.to_le_bytes()).for_each(|(at, byte)| span.u8(at).store(byte, Release));
    }

    /// Whether this piece of message `seq` has arrived at `base`.
    #[inline]
    pub fn holds(self, span: &Span, base: usize, seq: u64) -> bool {
        let at = base + self.offset;
        if self.is_word() {
            return span.u64(at).load(Acquire) == seq;
        }
        (at..at + self.width).zip(seq.to_le_bytes()).all(|(at, byte)| span.u8(at).load(Acquire) == byte)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(size: u32) -> Vec<(usize, usize)> {
        Tag::all(&Plan { size, mtu: 1024, ..Plan::default() }).map(|tag| (tag.offset, tag.width)).collect()
    }

    #[test]
    fn every_piece_ends_in_a_tag() {
        assert_eq!(tags(1), [(0, 1)]);
        assert_eq!(tags(13), [(5, 8)]);
        assert_eq!(tags(1024), [(1016, 8)]);
        assert_eq!(tags(2051), [(1016, 8), (2040, 8), (2048, 3)]);
    }

    #[test]
    fn a_stale_reply_does_not_answer_a_later_ping() {
        let span = Span::private(64).unwrap();
        let tag = Tag { offset: 5, width: 8 };
        tag.write(&span, 0, 7);
        assert!(tag.holds(&span, 0, 7));
        for bits in [0, 8, 16, 24, 32, 63] {
            assert!(!tag.holds(&span, 0, 7 + (1 << bits)));
        }
    }
}
