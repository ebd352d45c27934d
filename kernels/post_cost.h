// Measures what a post costs, with no NIC: block 1 watches the doorbell word in GPU
// memory and answers at once. Used by benches/post_cost.rs.
#pragma once

#include "requests.h"

enum Post : u32 {
  BARE_STORE,
  STAGED_FIRST_DOORBELL,
  BUILT_FIRST_DOORBELL,
  STAGED_SECOND_DOORBELL,
  BUILT_SECOND_DOORBELL,
};

constexpr u64 ECHO_OFFSET = 256;
constexpr u32 MAX_POLLS = 1 << 22;

RP_INLINE void echo(u64 doorbell, u32 rounds) {
  u64 seen = 0;
  for (u32 polls = 0; rounds != 0 && polls < MAX_POLLS; ++polls) {
    const u64 word = load64(doorbell);
    if (word == seen) continue;
    store64(doorbell + ECHO_OFFSET, seen = word);
    polls = 0;
    --rounds;
  }
}

template <Post POST>
RP_INLINE void time_posts(Job& job) {
  const Plan plan = job.plan;
  const Buffers buffers = job.buffers;
  const Queue queue = job.queue;
  Queue unwatched = queue;
  unwatched.doorbell = queue.sq_record + 64;
  const bool staged = POST == STAGED_FIRST_DOORBELL || POST == STAGED_SECOND_DOORBELL;
  const bool built = POST == BUILT_FIRST_DOORBELL || POST == BUILT_SECOND_DOORBELL;
  const bool second = POST == STAGED_SECOND_DOORBELL || POST == BUILT_SECOND_DOORBELL;

  Summary summary{};
  u64 seen = 0, random = plan.first_seq, timed = 0;
  u32 produced = 0;
  const u64 started = now_ns(), started_cycles = now_cycles();
  for (; summary.pings < plan.count; ++summary.pings) {
    u32 blocks = staged ? stage_ping(queue, produced, plan, buffers, summary.pings) : 1;
    // A random pause, so that neither poll loop falls into step with the other.
    random = random * 6364136223846793005 + 1442695040888963407;
    for (const u64 until = now_cycles() + 2000 + (random >> 52); now_cycles() < until;) {
    }

    const u64 posted = now_cycles();
    if (built) blocks = stage_ping(queue, produced, plan, buffers, summary.pings);
    produced += blocks;
    strike(second ? unwatched : queue, produced);
    if (second) record_then_strike(queue, produced);
    u64 word;
    u32 polls = 0;
    while ((word = load64(queue.doorbell + ECHO_OFFSET)) == seen && ++polls < MAX_POLLS) {
    }
    if (word == seen) break;
    timed += now_cycles() - posted;
    seen = word;
    if (!second) record_then_strike(unwatched, produced);
  }
  summary.cycles = now_cycles() - started_cycles;
  summary.elapsed_ns = now_ns() - started;
  job.summary = summary;
  ((Record*)job.records)->cycles = timed;
}

RP_INLINE void time_posts(Job& job, Post post) {
  switch (post) {
    case BARE_STORE: return time_posts<BARE_STORE>(job);
    case STAGED_FIRST_DOORBELL: return time_posts<STAGED_FIRST_DOORBELL>(job);
    case BUILT_FIRST_DOORBELL: return time_posts<BUILT_FIRST_DOORBELL>(job);
    case STAGED_SECOND_DOORBELL: return time_posts<STAGED_SECOND_DOORBELL>(job);
    case BUILT_SECOND_DOORBELL: return time_posts<BUILT_SECOND_DOORBELL>(job);
  }
}
