// Entry points to the parts of the kernel that kernels/host.cpp does not export, and
// CQEs as rdma-core's header lays them out. harness.rs builds and loads this.
#include <infiniband/mlx5dv.h>
#include <string.h>

#include "shim.h"

// Notes the kernel's record stores, fences and strikes, one letter each, while `steps` is set.
static thread_local char* steps;
static thread_local char* steps_end;

static void note(char step) {
  if (steps != steps_end) *steps++ = step;
}

#define store32(at, value) (note('R'), store32(at, value))
#define fence() (note('F'), fence())
#define store_doorbell(at, value) (note('D'), store_doorbell(at, value))

#include "message.h"

struct Cqe {
  u32 opcode;
  u32 owner;
  u32 counter;
  u32 syndrome;
  u32 vendor;
  u32 qpn;
};

extern "C" {

void note_steps(char* into, u32 room) {
  steps = into;
  steps_end = into + room;
}

// The request that libmlx5 was given for the golden vectors. Inline bytes count up from 1.
u32 write_golden(const Queue* queue, u32 index, u32 opcode, u32 inline_bytes) {
  Request request{};
  request.opcode = Opcode(opcode);
  request.inlined = inline_bytes != 0;
  request.length = request.inlined ? inline_bytes : 8;
  request.lkey = 0x0a0b0c0d;
  request.rkey = 0xa1a2a3a4;
  request.immediate = opcode == MLX5_OPCODE_RDMA_WRITE_IMM ? 0xcafef00d : 0;
  request.local = 0x7f0000001000;
  request.remote = 0x1122334455667788;
  request.addend = 1;
  return write_wqe(*queue, index, request, [=](u32 word) {
    u32 value = 0;
    for (u32 at = 4 * word; at < 4 * word + 4 && at < inline_bytes; ++at) value |= (at + 1) << at % 4 * 8;
    return value;
  });
}

u32 stage(const Queue* queue, u32 index, const Plan* plan, const Buffers* buffers, u64 seq) {
  return stage_message(*queue, index, *plan, *buffers, seq);
}

void hand_over(const Queue* queue, Progress* progress, u32 blocks) { ring(*queue, *progress, blocks); }

void encode_cqe(const Cqe* cqe, u8* into) {
  mlx5_err_cqe raw;
  // Whatever the kernel has no business reading is noise.
  memset(&raw, 0xa5, sizeof raw);
  raw.vendor_err_synd = cqe->vendor;
  raw.syndrome = cqe->syndrome;
  raw.s_wqe_opcode_qpn = htobe32(MLX5_OPCODE_RDMA_WRITE << 24 | cqe->qpn);
  raw.wqe_counter = htobe16(cqe->counter);
  raw.op_own = cqe->opcode << 4 | cqe->owner;
  memcpy(into, &raw, sizeof raw);
}

void decode_cqe(const u8* from, Cqe* cqe) {
  mlx5_cqe64 plain;
  mlx5_err_cqe error;
  memcpy(&plain, from, sizeof plain);
  memcpy(&error, from, sizeof error);
  *cqe = Cqe{mlx5dv_get_cqe_opcode(&plain), mlx5dv_get_cqe_owner(&plain), be16toh(plain.wqe_counter),
             error.syndrome,                error.vendor_err_synd,        be32toh(plain.sop_drop_qpn) & 0xffffff};
}
}
