//! Connects a verbs queue pair, and posts on it without allocating.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::Arc;

use super::context::Context;
use super::errors::Step;
use super::resources::Resources;
use super::sys;
use crate::fault::{ErrorKind, Result};
use crate::mlx5::Queues;
use crate::nic::port::{Path, Route};
use crate::nic::status::{Completion, Failure};
use crate::nic::{Access, Address, Keys, Memory, Payload, QueuePair, Write};

pub(super) struct VerbsQp {
    resources: Arc<Resources>,
    port: u8,
    psn: u32,
    post_send: sys::PostSend,
    poll_cq: sys::PollCq,
}

impl VerbsQp {
    pub(super) fn new(context: Arc<Context>, port: u8, inline: u32) -> Result<Self> {
        // SAFETY: the context is open, and its table of calls never changes.
        let calls = unsafe { (*context.raw).post_send.zip((*context.raw).poll_cq) };
        let (post_send, poll_cq) = calls
            .ok_or_else(|| ErrorKind::Device.because(format!("{} has no data path in user space", context.device)))?;
        let resources = Arc::new(Resources::new(context, inline)?);
        Ok(Self { resources, port, psn: fastrand::u32(..1 << 24), post_send, poll_cq })
    }

    fn modify(&self, mut attributes: sys::ibv_qp_attr, mask: c_int) -> Result<()> {
        let context = &self.resources.context;
        // SAFETY: the queue pair is live, and the attributes are plain data.
        match unsafe { (context.verbs.ibv_modify_qp)(self.resources.qp, &mut attributes, sys::IBV_QP_STATE | mask) } {
            0 => Ok(()),
            errno => Err(Step::Connect.failed_with(&context.device, errno)),
        }
    }
}

fn address_vector(port: u8, route: &Route, path: &Path) -> sys::ibv_ah_attr {
    let grh = route.gids.map(|(own, peer)| sys::ibv_global_route {
        dgid: peer.address.octets(),
        flow_label: path.flow_label,
        sgid_index: own.index,
        hop_limit: u8::MAX,
        traffic_class: path.traffic_class,
    });
    sys::ibv_ah_attr {
        is_global: grh.is_some().into(),
        grh: grh.unwrap_or_default(),
        dlid: route.peer_lid,
        sl: path.service_level,
        port_num: port,
        ..Default::default()
    }
}

impl QueuePair for VerbsQp {
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys> {
        self.resources.register(memory, access)
    }

    fn address(&self) -> Address {
        Address { qpn: self.resources.qpn(), psn: self.psn, emulated: None }
    }

    fn connect(&mut self, peer: &Address, route: &Route, path: &Path) -> Result<()> {
        let init = sys::ibv_qp_attr {
            qp_state: sys::IBV_QPS_INIT,
            pkey_index: route.pkey_index,
            port_num: self.port,
            qp_access_flags: sys::IBV_ACCESS_REMOTE_WRITE,
            ..Default::default()
        };
        self.modify(init, sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT | sys::IBV_QP_ACCESS_FLAGS)?;

        let ready_to_receive = sys::ibv_qp_attr {
            qp_state: sys::IBV_QPS_RTR,
            path_mtu: (route.mtu / 128).ilog2(),
            dest_qp_num: peer.qpn,
            rq_psn: peer.psn,
            max_dest_rd_atomic: 1,
            min_rnr_timer: 12,
            ah_attr: address_vector(self.port, route, path),
            ..Default::default()
        };
        let receiving = sys::IBV_QP_RQ_PSN | sys::IBV_QP_MAX_DEST_RD_ATOMIC | sys::IBV_QP_MIN_RNR_TIMER;
        self.modify(ready_to_receive, sys::IBV_QP_AV | sys::IBV_QP_PATH_MTU | sys::IBV_QP_DEST_QPN | receiving)?;

        let ready_to_send = sys::ibv_qp_attr {
            qp_state: sys::IBV_QPS_RTS,
            sq_psn: self.psn,
            timeout: path.ack_timeout,
            retry_cnt: path.retry_count,
            max_rd_atomic: 1,
            ..Default::default()
        };
        let retrying = sys::IBV_QP_TIMEOUT | sys::IBV_QP_RETRY_CNT | sys::IBV_QP_RNR_RETRY;
        self.modify(ready_to_send, sys::IBV_QP_SQ_PSN | sys::IBV_QP_MAX_QP_RD_ATOMIC | retrying)
    }

    #[inline]
    fn post(&mut self, write: &Write<'_>) -> Result<()> {
        let (mut piece, inline) = match write.payload {
            Payload::Inline(bytes) => (
                sys::ibv_sge { addr: bytes.as_ptr() as u64, length: bytes.len() as u32, lkey: 0 },
                sys::IBV_SEND_INLINE,
            ),
            Payload::Registered { iova, len, lkey } => (sys::ibv_sge { addr: iova, length: len, lkey }, 0),
        };
        let mut request = sys::ibv_send_wr {
            sg_list: (&raw mut piece) as usize,
            num_sge: 1,
            opcode: sys::IBV_WR_RDMA_WRITE,
            send_flags: sys::IBV_SEND_SIGNALED | inline,
            remote_addr: write.remote,
            rkey: write.rkey,
            ..Default::default()
        };
        let mut refused = std::ptr::null_mut();
        // SAFETY: inline bytes are copied before the call returns. Other payloads are
        // checked by the NIC against registrations that live as long as the queue pair.
        match unsafe { (self.post_send)(self.resources.qp, &mut request, &mut refused) } {
            0 => Ok(()),
            errno => Err(Step::Post.failed_with(&self.resources.context.device, errno)),
        }
    }

    #[inline]
    fn poll(&mut self) -> Option<Completion> {
        let mut completion = sys::ibv_wc::default();
        // SAFETY: the queue is live, and there is room for the one entry asked for.
        match (unsafe { (self.poll_cq)(self.resources.cq, 1, &mut completion) }, completion.status) {
            (0, _) => None,
            (1, 0) => Some(Ok(())),
            (1, status) => Some(Err(Failure::from_status(status, completion.vendor_err))),
            _ => Some(Err(ErrorKind::Other.into())),
        }
    }

    fn queues(&mut self) -> Result<Queues> {
        self.resources.mlx5_queues()
    }
}
