#include "devx_queues.h"

#include <infiniband/mlx5dv.h>
#include <string.h>

#include "completions.h"
#include "fabric.h"
#include "layout.h"
#include "objects.h"
#include "options.h"
#include "responder.h"
#include "wqe.h"

enum { RECORD_BYTES = 8, QUEUE_ALIGNMENT = 64, SMALLEST_CQE = 64, SMALLEST_RECEIVE = 16, ECN_BITS = 2 };

// Finds a part of a umem, which must allow `access`.
static bool in_umem(uint32_t context, uint32_t id, uint64_t offset, uint64_t length, uint32_t access,
                    struct location *found) {
  const struct object *umem = object_find(id, UMEM, context);
  if (!umem || offset > umem->region.length || length > umem->region.length - offset) return false;
  *found = offset_by(umem->region.start, offset);
  return (umem->region.access & access) == access &&
         found->address % (length == RECORD_BYTES ? RECORD_BYTES : QUEUE_ALIGNMENT) == 0;
}

const char *devx_create_cq(uint32_t context, const uint8_t *in, struct object **made) {
  const uint8_t *cqc = in + CQC_OFFSET;
  const uint32_t umem = get(in, IN_CQ_UMEM_ID), record_umem = get(cqc, CQC_DBR_UMEM_ID), uar = get(cqc, CQC_UAR_PAGE);
  struct cq cq = {
      .count = 1u << get(cqc, CQC_LOG_CQ_SIZE),
      .entry_size = SMALLEST_CQE << get(cqc, CQC_CQE_SZ),
      .collapsed = get(cqc, CQC_CC),
      .may_overrun = get(cqc, CQC_OI),
  };
  if (cq.entry_size > 2 * SMALLEST_CQE || get(cqc, CQC_CQE_COMP_EN)) return "its entries are of an unknown format";
  if (get(cqc, CQC_C_EQN) != EQ_NUMBER) return "c_eqn is no event queue";
  if (!object_find(uar, UAR, context)) return "uar_page is no UAR";
  if (!in_umem(context, umem, get(in, IN_CQ_UMEM_OFFSET), (uint64_t)cq.count * cq.entry_size, IBV_ACCESS_LOCAL_WRITE,
               &cq.entries)) {
    return "its entries are not aligned in a umem that can be written";
  }
  if (!in_umem(context, record_umem, get(cqc, CQC_DBR_ADDR), RECORD_BYTES, 0, &cq.record)) {
    return "its doorbell record is not aligned in a umem";
  }
  *made = object_create(CQ, context);
  (*made)->cq = cq;
  object_depends_on(*made, umem);
  object_depends_on(*made, record_umem);
  return NULL;
}

// The low bits of cs_req and cs_res are 0 for no scatter to the CQE, 1 for up to 32 bytes and 2 for up to 64.
static uint32_t scatter_bytes(uint64_t setting) { return (setting & 3) * scatter_limit(SMALLEST_CQE); }

const char *devx_create_qp(uint32_t context, const uint8_t *in, struct object **made) {
  const uint8_t *qpc = in + QPC_OFFSET;
  const uint32_t umem = get(in, IN_WQ_UMEM_ID), record_umem = get(qpc, QPC_DBR_UMEM_ID);
  const bool receives = get(qpc, QPC_RQ_TYPE) == RQ_TYPE_REGULAR;
  struct qp qp = {
      .devx = true,
      .user_index = get(qpc, QPC_USER_INDEX),
      .pd = get(qpc, QPC_PD),
      .uar = get(qpc, QPC_UAR_PAGE),
      .send_cq = get(qpc, QPC_CQN_SND),
      .receive_cq = get(qpc, receives ? QPC_CQN_RCV : QPC_CQN_SND),
      .send_blocks = 1u << get(qpc, QPC_LOG_SQ_SIZE),
      .result_scatter = scatter_bytes(get(qpc, QPC_CS_REQ)),
      .receive_count = receives ? 1u << get(qpc, QPC_LOG_RQ_SIZE) : 0,
      .receive_stride = SMALLEST_RECEIVE << get(qpc, QPC_LOG_RQ_STRIDE),
      .receive_scatter = scatter_bytes(get(qpc, QPC_CS_RES)),
  };
  const struct object *send_cq = object_find(qp.send_cq, CQ, context),
                      *receive_cq = object_find(qp.receive_cq, CQ, context);
  // The send queue follows the receive queue.
  const uint64_t receive_bytes = qp.receive_count * qp.receive_stride, send_bytes = qp.send_blocks * MLX5_SEND_WQE_BB;
  if (get(qpc, QPC_ST) != ST_RC || get(qpc, QPC_NO_SQ)) return "it is not an RC queue pair with a send queue";
  if (get(qpc, QPC_TS_FORMAT) == 0) return "ts_format is free-running, and this NIC's clock is real-time";
  if (!receives && get(qpc, QPC_RQ_TYPE) != RQ_TYPE_ZERO_SIZE) return "rq_type is neither regular nor zero-size";
  if (qp.receive_stride > LONGEST_WQE || receive_bytes % QUEUE_ALIGNMENT != 0)
    return "its receive queue has a bad size";
  if (!object_find(qp.pd, PD, context)) return "pd is no protection domain";
  if (!object_find(qp.uar, UAR, context)) return "uar_page is no UAR";
  if (!send_cq || !receive_cq) return "cqn_snd or cqn_rcv is no completion queue";
  if (qp.result_scatter > scatter_limit(send_cq->cq.entry_size) ||
      qp.receive_scatter > scatter_limit(receive_cq->cq.entry_size)) {
    return "cs_req or cs_res is more than a CQE holds";
  }
  if (!in_umem(context, umem, get(in, IN_WQ_UMEM_OFFSET), receive_bytes + send_bytes, 0, &qp.receive_queue)) {
    return "its queues are not aligned in a umem";
  }
  if (!in_umem(context, record_umem, get(qpc, QPC_DBR_ADDR), RECORD_BYTES, 0, &qp.record)) {
    return "its doorbell record is not aligned in a umem";
  }
  qp.send_queue = offset_by(qp.receive_queue, receive_bytes);
  *made = object_create(QP, context);
  (*made)->qp = qp;
  const uint32_t parents[MAX_PARENTS] = {qp.pd, qp.uar, qp.send_cq, qp.receive_cq, umem, record_umem};
  for (int i = 0; i < MAX_PARENTS; i++) object_depends_on(*made, parents[i]);
  return NULL;
}

// Sets those of the peer's rights that `mask` names.
static void set_access(struct qp *qp, const uint8_t *qpc, uint32_t mask) {
  const struct {
    uint32_t parameter, right;
    bool granted;
  } rights[] = {
      {OPT_PARAM_RRE, IBV_ACCESS_REMOTE_READ, get(qpc, QPC_RRE)},
      {OPT_PARAM_RWE, IBV_ACCESS_REMOTE_WRITE, get(qpc, QPC_RWE)},
      {OPT_PARAM_RAE, IBV_ACCESS_REMOTE_ATOMIC, get(qpc, QPC_RAE) && get(qpc, QPC_ATOMIC_MODE)},
  };
  for (size_t i = 0; i < sizeof rights / sizeof *rights; i++) {
    if (!(mask & rights[i].parameter)) continue;
    qp->access = rights[i].granted ? qp->access | rights[i].right : qp->access & ~rights[i].right;
  }
}

static const char *to_init(struct qp *qp, const uint8_t *qpc) {
  qp->counter_set = get(qpc, QPC_COUNTER_SET_ID);
  if (get(qpc + ADS_OFFSET, ADS_VHCA_PORT_NUM) != PORT_NUMBER) return "vhca_port_num is no port";
  if (get(qpc + ADS_OFFSET, ADS_PKEY_INDEX) != 0) return "pkey_index is not in the table";
  set_access(qp, qpc, UINT32_MAX);
  return NULL;
}

static const char *to_ready_to_receive(struct qp *qp, const uint8_t *qpc) {
  const uint8_t *ads = qpc + ADS_OFFSET;
  const uint32_t mtu = get(qpc, QPC_MTU);
  struct path path = {
      .remote_qpn = get(qpc, QPC_REMOTE_QPN),
      .mtu = 128u << mtu,
      .lid = get(ads, ADS_RLID),
      .service_level = get(ads, options.roce ? ADS_ETH_PRIO : ADS_SL),
      .global = options.roce || get(ads, ADS_GRH),
  };
  if (path.global) {
    path.flow_label = get(ads, ADS_FLOW_LABEL);
    path.traffic_class = get(ads, ADS_TCLASS);
    path.hop_limit = get(ads, ADS_HOP_LIMIT);
    path.gid_index = get(ads, ADS_SRC_ADDR_INDEX);
    memcpy(&path.gid, ads + ADS_RGID_OFFSET, sizeof path.gid);
    memcpy(&path.mac, ads + ADS_RMAC_OFFSET, sizeof path.mac);
  }
  if (!path.global && get(ads, ADS_TCLASS)) return "tclass is set, and there is no global header";
  if (options.refuse_devx_paths && (options.roce ? host_of(path.gid) : path.lid) != options.host)
    return "refuse_devx_paths is set";
  if (mtu < IBV_MTU_256 || mtu > IBV_MTU_4096) return "mtu is out of range";
  if (get(qpc, QPC_LOG_MSG_MAX) == 0 || get(qpc, QPC_LOG_MSG_MAX) > LOG_MAX_MESSAGE)
    return "log_msg_max is out of range";
  if (get(qpc, QPC_LOG_RRA_MAX) > LOG_MAX_READS) return "log_rra_max is out of range";
  if (path.gid_index >= gid_count(options.roce)) return "src_addr_index is not in the table";
  if (path.gid_index == ROCE_V2_GID_INDEX) {
    path.traffic_class = get(ads, ADS_DSCP) << ECN_BITS;
    path.udp_source_port = get(ads, ADS_UDP_SPORT);
    if (path.udp_source_port < LOWEST_UDP_SOURCE_PORT) return "udp_sport is out of range";
  }
  qp->path = path;
  qp->receive_psn = get(qpc, QPC_NEXT_RCV_PSN);
  return NULL;
}

static const char *to_ready_to_send(struct qp *qp, const uint8_t *qpc) {
  if (get(qpc, QPC_LOG_SRA_MAX) > LOG_MAX_READS) return "log_sra_max is out of range";
  qp->send_psn = get(qpc, QPC_NEXT_SEND_PSN);
  qp->path.ack_timeout = get(qpc + ADS_OFFSET, ADS_ACK_TIMEOUT);
  qp->path.retry_count = get(qpc, QPC_RETRY_COUNT);
  qp->path.rnr_retry = get(qpc, QPC_RNR_RETRY);
  fabric_report_path(qp);
  return NULL;
}

const char *devx_modify_qp(struct qp *qp, const uint8_t *in) {
  static const char *(*const STEPS[])(struct qp *, const uint8_t *) = {
      [IBV_QPS_RESET] = to_init, [IBV_QPS_INIT] = to_ready_to_receive, [IBV_QPS_RTR] = to_ready_to_send};
  const int opcode = get(in, IN_OPCODE);
  if (opcode == QP_2ERR) {
    responder_fail(qp);
    return NULL;
  }
  // The three opcodes are in the order of the states that they leave.
  if (qp->state != opcode - RST2INIT_QP) return "the queue pair is in another state";
  const char *refusal = STEPS[qp->state](qp, in + QPC_OFFSET);
  if (refusal) return refusal;
  set_access(qp, in + QPC_OFFSET, get(in, IN_OPT_PARAM_MASK));
  qp->state++;
  return NULL;
}
