//! Decodes a WQE as strictly as a ConnectX might.

use super::BLOCK_BYTES;
use crate::nic::{MAX_INLINE, Payload, Write};

/// The opcode of an RDMA WRITE.
pub const OP_WRITE: u8 = 0x08;
const ASK_FOR_CQE: u32 = 0x08;
const INLINE_FLAG: u32 = 1 << 31;
const UNIT_BYTES: usize = 16;
const INLINE_START: usize = 36;
/// Bytes in the longest WQE.
pub const MAX_BYTES: usize = (INLINE_START + MAX_INLINE as usize).next_multiple_of(BLOCK_BYTES);

/// Blocks in the WQE that starts with `first_block`.
pub fn blocks(first_block: &[u8]) -> usize {
    (usize::from(first_block[7]) * UNIT_BYTES).div_ceil(BLOCK_BYTES)
}

/// The request in `wqe`, if that is a signalled WRITE of queue pair `qpn` at `index`.
pub fn decode(wqe: &[u8], index: u16, qpn: u32) -> Option<Write<'_>> {
    let word = |at: usize| Some(u32::from_be_bytes(*wqe.get(at..)?.first_chunk()?));
    let long = |at: usize| Some(u64::from_be_bytes(*wqe.get(at..)?.first_chunk()?));

    let length = word(32)?;
    let (payload, end) = if length & INLINE_FLAG != 0 {
        let end = INLINE_START + (length & !INLINE_FLAG) as usize;
        (Payload::Inline(wqe.get(INLINE_START..end)?), end)
    } else {
        (Payload::Registered { len: length, lkey: word(36)?, iova: long(40)? }, 48)
    };
    let control =
        [u32::from(index) << 8 | u32::from(OP_WRITE), qpn << 8 | end.div_ceil(UNIT_BYTES) as u32, ASK_FOR_CQE, 0];
    let sound = [word(0)?, word(4)?, word(8)?, word(12)?] == control && word(28)? == 0 && length & !INLINE_FLAG != 0;
    sound.then_some(Write { remote: long(16)?, rkey: word(24)?, payload })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// As libmlx5 writes it.
    fn golden(rest: &str) -> Vec<u8> {
        let text = format!("00000108 12345603 00000008 00000000 11223344 55667788 a1a2a3a4 00000000 {rest}");
        hex::decode(text.replace(' ', "")).unwrap()
    }

    #[test]
    fn reads_what_libmlx5_writes() {
        let write = |payload| Some(Write { remote: 0x1122_3344_5566_7788, rkey: 0xa1a2_a3a4, payload });
        assert_eq!(
            decode(&golden("00000008 0a0b0c0d 00007f00 00001000"), 1, 0x12_3456),
            write(Payload::Registered { iova: 0x7f00_0000_1000, len: 8, lkey: 0x0a0b_0c0d })
        );
        assert_eq!(
            decode(&golden("80000008 01020304 05060708 00000000"), 1, 0x12_3456),
            write(Payload::Inline(&[1, 2, 3, 4, 5, 6, 7, 8]))
        );
    }

    #[test]
    fn any_wrong_control_byte_is_refused() {
        for byte in (0..16).chain(28..32) {
            let mut wqe = golden("00000008 0a0b0c0d 00007f00 00001000");
            wqe[byte] ^= 1;
            assert_eq!(decode(&wqe, 1, 0x12_3456), None, "byte {byte}");
        }
        assert_eq!(decode(&golden("00000000 0a0b0c0d 00007f00 00001000"), 1, 0x12_3456), None, "read as 2 GiB");
    }

    proptest! {
        #[test]
        fn noise_is_refused(noise in prop::collection::vec(any::<u8>(), 0..300)) {
            prop_assert_eq!(decode(&noise, 1, 1), None);
        }
    }
}
