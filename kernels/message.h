// What goes on the wire: messages whose every MTU-sized piece ends in the sequence
// number, and one-word signals. src/ping/message.rs is the cpu engine's counterpart.
#pragma once

#include "mlx5.h"

struct Tag {
  u32 offset;
  u32 width;
};

RP_INLINE u32 piece_count(const Plan& plan) { return (plan.size + plan.mtu - 1) / plan.mtu; }

RP_INLINE Tag tag_of(const Plan& plan, u32 piece) {
  const u32 start = piece * plan.mtu;
  const u32 length = u32(smaller(plan.mtu, plan.size - start));
  const u32 width = u32(smaller(8, length));
  return Tag{start + length - width, width};
}

RP_INLINE bool is_word(Tag tag) { return tag.width == 8 && tag.offset % 8 == 0; }

RP_INLINE u64 low_bytes(u64 value, u32 width) { return value & ~u64(0) >> (64 - 8 * width); }

RP_INLINE void write_tag(u64 message, Tag tag, u64 seq) {
  if (is_word(tag)) return store64(message + tag.offset, seq);
  for (u32 i = 0; i < tag.width; ++i) store8(message + tag.offset + i, u32(seq >> 8 * i) & 0xff);
}

RP_INLINE u64 read_tag(u64 message, Tag tag) {
  if (is_word(tag)) return load64(message + tag.offset);
  u64 value = 0;
  for (u32 i = 0; i < 8; ++i) {
    if (i < tag.width) value |= u64(load8(message + tag.offset + i)) << 8 * i;
  }
  return value;
}

// How many pieces of message `seq` have arrived in a row, from `piece` on. Loads that are
// in flight together take the time of one.
RP_INLINE u32 arrived(const Plan& plan, u64 message, u32 piece, u32 pieces, u64 seq) {
  constexpr u32 AT_ONCE = 32;
  const u32 words = pieces - (plan.size % 8 != 0);
  if (piece + 1 >= words) {
    const Tag tag = tag_of(plan, piece);
    return read_tag(message, tag) == low_bytes(seq, tag.width);
  }
  u64 tags[AT_ONCE];
  RP_UNROLL for (u32 i = 0; i < AT_ONCE; ++i) {
    tags[i] = piece + i < words ? load64(message + smaller(u64(piece + i + 1) * plan.mtu, plan.size) - 8) : ~seq;
  }
  u32 count = 0;
  RP_UNROLL for (u32 i = 0; i < AT_ONCE; ++i) count += count == i && tags[i] == seq;
  return count;
}

// The words of a one-piece message: zeroes, then the tag.
struct TaggedWords {
  u64 tag;
  u32 offset;

  RP_METHOD u32 operator()(u32 word) const {
    const int shift = int(4 * word) - int(offset);
    if (shift <= -4 || shift >= 8) return 0;
    return shift >= 0 ? u32(tag >> 8 * shift) : u32(tag << 8 * -shift);
  }
};

// An inline WRITE of one word to the peer's landing buffer. Returns its blocks.
RP_INLINE u32 write_word(const Queue& queue, u32 index, const Buffers& buffers, u64 offset, u64 word) {
  const Request request{OP_WRITE, true, 8, 0, buffers.rkey, 0, 0, buffers.remote + offset, 0};
  return write_wqe(queue, index, request, TaggedWords{word, 0});
}

// Writes message `seq` and its WQE, and fences them. Returns the WQE's blocks.
// Payloads alternate between two slots, so one may be written while the other is in flight.
RP_INLINE u32 stage_message(const Queue& queue, u32 index, const Plan& plan, const Buffers& buffers, u64 seq) {
  u32 blocks;
  if (__builtin_expect(plan.inlined && plan.size == 8, 1)) {
    // The default probe, with its shape known to the compiler.
    blocks = write_word(queue, index, buffers, MESSAGE_OFFSET, seq);
  } else {
    const u64 slot = (seq & 1) * buffers.slot_stride;
    for (u32 piece = 0; !plan.inlined && piece * plan.mtu < plan.size; ++piece) {
      write_tag(buffers.source + slot, tag_of(plan, piece), seq);
    }
    const Request request{OP_WRITE, plan.inlined != 0, plan.size, buffers.lkey, buffers.rkey, 0,
                          buffers.source_iova + slot, buffers.remote + MESSAGE_OFFSET, 0};
    const Tag tag = tag_of(plan, 0);
    blocks = write_wqe(queue, index, request, TaggedWords{low_bytes(seq, tag.width), tag.offset});
  }
  fence();
  return blocks;
}

RP_INLINE u64 signal_word(const Plan& plan, Signal signal) { return plan.first_seq << 2 | signal; }

RP_INLINE void post_word(const Queue& queue, Progress& progress, const Buffers& buffers, u64 word) {
  const u32 blocks = write_word(queue, progress.produced, buffers, 0, word);
  fence();
  ring(queue, progress, blocks);
}
