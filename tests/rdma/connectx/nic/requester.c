#include "requester.h"

#include <infiniband/mlx5dv.h>
#include <string.h>

#include "clock.h"
#include "completions.h"
#include "fabric.h"
#include "memory.h"
#include "objects.h"
#include "options.h"
#include "payload.h"
#include "report.h"
#include "responder.h"

enum { ACK_TIMEOUT_UNIT_NS = 4096, RNR_WAIT_NS = 10000, RNR_RETRY_FOR_EVER = 7 };

// The message that is on its way.
static uint8_t message[LONGEST_MESSAGE];

void requester_read_record(struct qp *qp) {
  const uint16_t posted = memory_read_counter(offset_by(qp->record, MLX5_SND_DBR * sizeof(uint32_t)));
  if (posted == qp->posted) return;
  if (qp->state != IBV_QPS_RTS && qp->state != IBV_QPS_ERR) {
    report_violation("QP %#x got a request before it was ready to send", qpn_of(qp));
  } else if ((uint16_t)(posted - qp->executed) > qp->send_blocks) {
    report_violation("the doorbell record of QP %#x is %u while the NIC is at %u", qpn_of(qp), posted, qp->executed);
  } else {
    qp->posted = posted;
  }
}

static bool scatters_result(const struct qp *qp, const struct request *request) {
  return has_result(request) && request->signalled && request->local.length <= qp->result_scatter;
}

static void place_result(const struct qp *qp, const struct buffers *local, uint32_t length) {
  if (options.late_us > 0) {
    payload_scatter_late(local, message, length, qp->path.mtu, clock_now() + options.late_us * MICROSECOND);
  } else {
    payload_scatter(local, message, length, qp->path.mtu);
  }
}

// Sends the request once, and returns what came back.
static int attempt(const struct qp *qp, const struct request *request) {
  struct buffers local;
  if (request->opcode == MLX5_OPCODE_NOP) return ACKNOWLEDGED;
  if (request->local.length > LONGEST_MESSAGE) return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
  if (!payload_resolve(qp, &request->local, has_result(request) ? IBV_ACCESS_LOCAL_WRITE : 0, &local) ||
      (options.refuse_keys == REFUSE_LOCAL && local.count > 0)) {
    return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
  }
  if (local.count == 0) {
    memcpy(message, request->inline_data, request->local.length);
  } else if (!has_result(request) && !payload_gather(&local, message)) {
    return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
  }
  if (request->opcode == OPCODE_DUMP) return ACKNOWLEDGED;

  struct qp *peer = fabric_route(qp, request->local.length);
  if (!peer) return NO_ANSWER;
  const bool damaged = options.damage == DAMAGE_ALL || (options.damage == DAMAGE_GPU && local.gpu) ||
                       (options.damage == DAMAGE_DEVX && qp->devx);
  const int answer = responder_execute(peer, request, message, damaged);
  if (answer == ACKNOWLEDGED && has_result(request) && !scatters_result(qp, request)) {
    place_result(qp, &local, request->local.length);
  }
  return answer;
}

// Takes the request off the queue. `syndrome` is 0 if it succeeded.
static void finish(struct qp *qp, const struct request *request, uint8_t syndrome) {
  if (syndrome || request->signalled) {
    complete(qp->send_cq, qp,
             (struct completion){.opcode = syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ,
                                 .request_opcode = request->opcode,
                                 .syndrome = syndrome,
                                 .wqe_index = qp->executed,
                                 .length = request->local.length,
                                 .scattered = !syndrome && scatters_result(qp, request) ? message : NULL});
  }
  if (syndrome) responder_fail(qp);
  account.requests++;
  account.devx_requests += qp->devx;
  account.gpu_queue_requests += qp->send_queue.gpu;
  account.index_wraps += qp->executed + request->blocks > UINT16_MAX;
  qp->executed += request->blocks;
  qp->started = false;
}

// A request that got no answer fails when the last of its retries has timed out as well.
static void retry_later(struct qp *qp) {
  qp->retries++;
  qp->due = qp->path.ack_timeout ? clock_now() + ((uint64_t)ACK_TIMEOUT_UNIT_NS << qp->path.ack_timeout) : NEVER;
}

static void execute_head(struct qp *qp) {
  struct request request;
  const char *flaw = wqe_fetch_request(qp, &request);
  if (qp->state == IBV_QPS_ERR) {
    finish(qp, &request, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
  } else if (flaw) {
    report_violation("WQE %u of QP %#x is malformed: %s", qp->executed, qpn_of(qp), flaw);
    finish(qp, &request, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  } else if (qp->retries > qp->path.retry_count) {
    finish(qp, &request, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
  } else {
    const int answer = attempt(qp, &request);
    if (answer == NO_ANSWER) {
      retry_later(qp);
    } else if (answer != RECEIVER_NOT_READY) {
      finish(qp, &request, answer);
    } else if (qp->path.rnr_retry == RNR_RETRY_FOR_EVER) {
      qp->due = clock_now() + RNR_WAIT_NS;
    } else {
      finish(qp, &request, MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR);
    }
  }
}

static void start_head(struct qp *qp) {
  qp->requests_since_delay++;
  const bool delayed = options.delay_us > 0 && qp->requests_since_delay >= options.delay_every;
  if (delayed) qp->requests_since_delay = 0;
  account.delayed_requests += delayed;
  qp->started = true;
  qp->retries = 0;
  qp->due = delayed ? clock_now() + options.delay_us * MICROSECOND : 0;
}

uint64_t requester_run(struct qp *qp) {
  while (qp->executed != qp->posted) {
    if (!qp->started) start_head(qp);
    if (qp->state != IBV_QPS_ERR && qp->due > clock_now()) return qp->due;
    payload_land_late();
    execute_head(qp);
    if (qp->started) return qp->due;
  }
  return NEVER;
}
