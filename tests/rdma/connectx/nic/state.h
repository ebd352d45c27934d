// What the NICs of all processes share: one file in CONNECTX_DIR, which each of them maps.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "address.h"

enum { MAX_PROCESSES = 32, MAX_OBJECTS = 1 << 14, MAX_PARENTS = 6, LONGEST_COPY = 1 << 16 };

// A place in the memory of some process.
struct location {
  int process;
  bool gpu;
  uint64_t address;
};

// Registered memory: a memory region, or a DEVX umem.
struct region {
  struct location start;
  uint64_t iova, length;
  uint32_t access, key, pd;
};

struct cq {
  struct location entries, record;
  uint32_t count, entry_size;
  uint32_t produced, consumed;
  bool collapsed, may_overrun;
};

// Where a queue pair's packets go, and how they are marked.
struct path {
  uint32_t remote_qpn, mtu, flow_label;
  uint16_t lid, udp_source_port;
  uint8_t service_level, traffic_class, hop_limit, gid_index, ack_timeout, retry_count, rnr_retry;
  bool global;
  struct gid gid;
  struct mac mac;
};

struct qp {
  bool devx, signal_all;
  int state;  // an ibv_qp_state
  uint32_t access, user_index, counter_set;
  uint32_t pd, uar, send_cq, receive_cq;  // handles
  struct path path;
  uint32_t send_psn, receive_psn;
  struct location record;

  struct location send_queue;
  uint32_t send_blocks;
  uint16_t posted, executed;
  uint32_t result_scatter;  // A result of up to this many bytes goes into its CQE.

  struct location receive_queue;
  uint32_t receive_count, receive_stride;
  uint16_t offered, received;
  uint32_t receive_scatter;  // The same for a SEND that arrives.

  int requests_since_delay;

  // Of the request at the head of the send queue.
  bool started;
  uint64_t due;
  uint32_t retries;
};

enum kind { FREE, CONTEXT, PD, MR, UMEM, UAR, AH, CQ, QP };

// Its handle is its index in the table, where 0 stays unused.
struct object {
  enum kind kind;
  int process;
  uint32_t context;
  uint32_t parents[MAX_PARENTS], children;
  union {
    bool devx;  // of a context
    int page;   // of a UAR
    struct region region;
    struct cq cq;
    struct qp qp;
  };
};

enum copy_step { COPY_IDLE, COPY_ASKED, COPY_DONE, COPY_FAILED };

// A copy that only the owner of the memory can make.
struct copy_request {
  _Atomic enum copy_step step;
  bool write;
  struct location location;
  uint32_t length;
  uint8_t bytes[LONGEST_COPY];
};

struct process {
  pthread_mutex_t running;  // Its NIC thread holds this, so Linux marks it when the process ends in any way.
  pid_t pid;
  int host;
  struct copy_request copy;
};

struct state {
  bool ready;
  pthread_mutex_t lock;
  uint32_t objects_created;
  struct process processes[MAX_PROCESSES];
  struct object objects[MAX_OBJECTS];
};

extern struct state *state;

// This process's index in `state->processes`.
extern int this_process;

// Maps the state and enters this process, which counts as running for as long as the calling thread does.
void state_join(void);

bool process_is_running(int process);

// One lock covers all of the state. It is held for every command and every request.
void state_lock(void);
bool state_try_lock(void);
void state_unlock(void);

static inline struct location offset_by(struct location location, uint64_t bytes) {
  location.address += bytes;
  return location;
}
