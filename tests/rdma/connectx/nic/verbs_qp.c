#include "verbs_qp.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "completions.h"
#include "fabric.h"
#include "objects.h"
#include "options.h"
#include "report.h"
#include "responder.h"

enum { PSN_MASK = 0xffffff };

// What the InfiniBand specification requires of an RC queue pair on its way to each state.
static const uint32_t REQUIRED[] = {
    [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                    IBV_QP_MIN_RNR_TIMER,
    [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
};

int verbs_create_qp(uint32_t context, const struct ib_uverbs_ex_create_qp *asked,
                    const struct mlx5_ib_create_qp *queues, struct ib_uverbs_create_qp_resp *response) {
  const struct object *send_cq = object_find(asked->send_cq_handle, CQ, context);
  const struct object *receive_cq = object_find(asked->recv_cq_handle, CQ, context);
  if (asked->qp_type != IBV_QPT_RC) return EOPNOTSUPP;
  if (!send_cq || !receive_cq || !object_find(asked->pd_handle, PD, context)) return EINVAL;
  if (!object_find(queues->bfreg_index, UAR, context)) return EINVAL;

  // As in mlx5_ib, results go into CQEs only if every request has one, or if the program asks for it.
  const bool scatters = queues->flags & MLX5_QP_FLAG_SCATTER_CQE;
  const bool scatters_results = scatters && (asked->sq_sig_all || queues->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE);
  const struct location buffer = {.process = this_process, .address = queues->buf_addr};
  struct object *made = object_create(QP, context);
  made->qp = (struct qp){
      .signal_all = asked->sq_sig_all,
      .user_index = queues->uidx,
      .pd = asked->pd_handle,
      .uar = queues->bfreg_index,
      .send_cq = asked->send_cq_handle,
      .receive_cq = asked->recv_cq_handle,
      .record = {.process = this_process, .address = queues->db_addr},
      .send_queue = offset_by(buffer, (uint64_t)queues->rq_wqe_count << queues->rq_wqe_shift),
      .send_blocks = queues->sq_wqe_count,
      .result_scatter = scatters_results ? scatter_limit(send_cq->cq.entry_size) : 0,
      .receive_queue = buffer,
      .receive_count = queues->rq_wqe_count,
      .receive_stride = 1u << queues->rq_wqe_shift,
      .receive_scatter = scatters ? scatter_limit(receive_cq->cq.entry_size) : 0,
  };
  object_depends_on(made, asked->pd_handle);
  object_depends_on(made, asked->send_cq_handle);
  object_depends_on(made, asked->recv_cq_handle);
  *response = (struct ib_uverbs_create_qp_resp){
      .qp_handle = handle_of(made),
      .qpn = qpn_of(&made->qp),
      .max_send_wr = asked->max_send_wr,
      .max_recv_wr = asked->max_recv_wr,
      .max_send_sge = asked->max_send_sge,
      .max_recv_sge = asked->max_recv_sge,
      .max_inline_data = asked->max_inline_data,
  };
  return 0;
}

static bool set_path(struct path *path, const struct ib_uverbs_modify_qp *asked) {
  const struct ib_uverbs_qp_dest *dest = &asked->dest;
  if (asked->path_mtu < IBV_MTU_256 || asked->path_mtu > IBV_MTU_4096 || dest->port_num != PORT_NUMBER) return false;
  if (dest->is_global ? dest->sgid_index >= gid_count(options.roce) : options.roce) return false;
  *path = (struct path){
      .remote_qpn = asked->dest_qp_num,
      .mtu = 128u << asked->path_mtu,
      .lid = dest->dlid,
      .service_level = dest->sl,
      .global = dest->is_global,
  };
  if (!dest->is_global) return true;
  path->flow_label = dest->flow_label;
  path->traffic_class = options.roce && options.forced_class ? options.forced_class : dest->traffic_class;
  path->hop_limit = dest->hop_limit;
  path->gid_index = dest->sgid_index;
  memcpy(&path->gid, dest->dgid, sizeof path->gid);
  // Linux finds these two for a verbs queue pair.
  path->mac = mac_of(host_of(path->gid));
  if (path->gid_index == ROCE_V2_GID_INDEX) path->udp_source_port = ibv_flow_label_to_udp_sport(dest->flow_label);
  return true;
}

static bool advance(struct qp *qp, const struct ib_uverbs_modify_qp *asked) {
  const int next = asked->qp_state;
  if (next != qp->state + 1 || next > IBV_QPS_RTS || (asked->attr_mask & REQUIRED[next]) != REQUIRED[next])
    return false;
  if (asked->attr_mask & IBV_QP_ACCESS_FLAGS) qp->access = asked->qp_access_flags;
  if (next == IBV_QPS_INIT) return asked->port_num == PORT_NUMBER && asked->pkey_index == 0;
  if (next == IBV_QPS_RTR) {
    qp->receive_psn = asked->rq_psn & PSN_MASK;
    return set_path(&qp->path, asked);
  }
  qp->send_psn = asked->sq_psn & PSN_MASK;
  qp->path.ack_timeout = asked->timeout;
  qp->path.retry_count = asked->retry_cnt;
  qp->path.rnr_retry = asked->rnr_retry;
  qp->counter_set = options.host;  // Linux gives each port a set of its own.
  fabric_report_path(qp);
  return true;
}

int verbs_modify_qp(uint32_t context, const struct ib_uverbs_modify_qp *asked) {
  struct object *object = object_find(asked->qp_handle, QP, context);
  if (!object || !(asked->attr_mask & IBV_QP_STATE)) return EINVAL;
  struct qp *qp = &object->qp;
  if (asked->qp_state == IBV_QPS_ERR) {
    responder_fail(qp);
  } else if (advance(qp, asked)) {
    qp->state = asked->qp_state;
  } else {
    report_violation("QP %#x cannot go from state %d to %d with these attributes", qpn_of(qp), qp->state,
                     asked->qp_state);
    return EINVAL;
  }
  return 0;
}
