//! The firmware commands that make and connect a queue pair, as bytes.
//!
//! They are what NVIDIA's GPUNetIO sends. Where it has no such setting, they have what Linux's
//! `mlx5_ib` sends for a verbs queue pair, so that both kinds take the same path. Fields have the
//! names of `mlx5_ifc.h`.

#[cfg(test)]
mod tests;

use crate::rdma::needs::QueuePairNeeds;
use crate::rdma::nic::Address;
use crate::rdma::route::source_port_of;
use crate::rdma::route::{Path, Route};
use crate::rdma::verbs::connection::{HOP_LIMIT, LocalSettings, RNR_RETRIES, RNR_TIMER, mtu_code};
use crate::rdma::verbs::field::{Field, QPN, command};
use crate::rdma::verbs::firmware::{DP_ORDERING_1, DP_ORDERING_FORCE, qpc};

/// All of these commands have the same length, and so have their replies.
pub(super) type Command = [u8; 272];
pub(super) type Reply = [u8; 16];

pub(super) const STATUS: Field = Field(0, 8);
pub(super) const SYNDROME: Field = Field(0x20, 32);
/// The number of the object that was created.
pub(super) const NUMBER: Field = Field(0x48, 24);

/// A field of a completion queue's context.
const fn cqc(at: usize, width: usize) -> Field {
    Field(0x80 + at, width)
}

const CQ_DBR_UMEM_VALID: Field = cqc(0x6, 1);
const CQ_OI: Field = cqc(0xe, 1);
const CQ_DBR_UMEM_ID: Field = cqc(0x20, 32);
const LOG_CQ_SIZE: Field = cqc(0x63, 5);
const CQ_UAR_PAGE: Field = cqc(0x68, 24);
const C_EQN: Field = cqc(0xa0, 32);
const CQ_DBR_ADDR: Field = cqc(0x1c0, 64);
const CQ_UMEM_ID: Field = Field(0x2c0, 32);
const CQ_UMEM_VALID: Field = Field(0x2e0, 1);

const LAG_TX_PORT_AFFINITY: Field = qpc(0x4, 4);
const PM_STATE: Field = qpc(0x13, 2);
const PD: Field = qpc(0x28, 24);
const MTU: Field = qpc(0x40, 3);
const LOG_MSG_MAX: Field = qpc(0x43, 5);
const LOG_RQ_SIZE: Field = qpc(0x49, 4);
const LOG_SQ_SIZE: Field = qpc(0x51, 4);
const TS_FORMAT: Field = qpc(0x58, 2);
const COUNTER_SET_ID: Field = qpc(0x60, 8);
const UAR_PAGE: Field = qpc(0x68, 24);
const REMOTE_QPN: Field = qpc(0xa8, 24);
const LOG_SRA_MAX: Field = qpc(0x388, 3);
const RETRY_COUNT: Field = qpc(0x38d, 3);
const RNR_RETRY: Field = qpc(0x390, 3);
const NEXT_SEND_PSN: Field = qpc(0x3c8, 24);
const CQN_SND: Field = qpc(0x3e8, 24);
const LOG_RRA_MAX: Field = qpc(0x488, 3);
const ATOMIC_MODE: Field = qpc(0x48c, 4);
const RRE: Field = qpc(0x490, 1);
const RWE: Field = qpc(0x491, 1);
const RAE: Field = qpc(0x492, 1);
const MIN_RNR_NAK: Field = qpc(0x4a3, 5);
const NEXT_RCV_PSN: Field = qpc(0x4a8, 24);
const CQN_RCV: Field = qpc(0x4e8, 24);
const DBR_ADDR: Field = qpc(0x500, 64);
const RQ_TYPE: Field = qpc(0x565, 3);
const DBR_UMEM_VALID: Field = qpc(0x683, 1);
const DBR_UMEM_ID: Field = qpc(0x720, 32);
const WQ_UMEM_ID: Field = Field(0x840, 32);
const WQ_UMEM_VALID: Field = Field(0x860, 1);

/// A field of the primary address path.
const fn ads(at: usize, width: usize) -> Field {
    qpc(0xc0 + at, width)
}

const PKEY_INDEX: Field = ads(0x10, 16);
const GRH: Field = ads(0x28, 1);
const RLID: Field = ads(0x30, 16);
const ACK_TIMEOUT: Field = ads(0x40, 5);
const SRC_ADDR_INDEX: Field = ads(0x48, 8);
const HOP_LIMIT_FIELD: Field = ads(0x58, 8);
const TCLASS: Field = ads(0x64, 8);
const FLOW_LABEL: Field = ads(0x6c, 20);
const RGID_RIP: Field = ads(0x80, 128);
const DSCP: Field = ads(0x10a, 6);
const UDP_SPORT: Field = ads(0x110, 16);
const ETH_PRIO: Field = ads(0x121, 3);
const SL: Field = ads(0x124, 4);
const VHCA_PORT_NUM: Field = ads(0x128, 8);
const RMAC: Field = ads(0x130, 48);

const PM_STATE_MIGRATED: u32 = 3;
/// The NIC's own choice of timestamps, as UCX asks for. A NIC whose clock is real-time refuses the value 0.
const TS_FORMAT_DEFAULT: u32 = 1;
const RQ_TYPE_ZERO_SIZE: u32 = 3;
const ATOMIC_MODE_IB_SPEC: u32 = 1;
/// Messages of up to 1 GiB.
const LOG_MAX_MESSAGE_BYTES: u32 = 30;

/// A doorbell record, in memory that the firmware knows by number.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub(super) umem: u32,
    pub(super) offset: u32,
}

/// A completion queue whose ring starts its `umem`.
pub(super) struct NewCq {
    pub(super) entries: usize,
    pub(super) umem: u32,
    pub(super) record: Record,
    pub(super) uar_page: u32,
    /// The firmware wants an event queue even for a completion queue that is never armed.
    pub(super) eqn: u32,
}

/// `CREATE_CQ`, with entries of 64 bytes. The NIC does not check it for overrun, so its record need
/// not follow the completions that the CPU reaps.
pub(super) fn create_cq(cq: &NewCq) -> Command {
    let fields = [
        (CQ_OI, 1),
        (LOG_CQ_SIZE, cq.entries.ilog2()),
        (CQ_UAR_PAGE, cq.uar_page),
        (C_EQN, cq.eqn),
        (CQ_UMEM_VALID, 1),
        (CQ_UMEM_ID, cq.umem),
        (CQ_DBR_UMEM_VALID, 1),
        (CQ_DBR_UMEM_ID, cq.record.umem),
        (CQ_DBR_ADDR, cq.record.offset),
    ];
    command(0x400, &fields)
}

/// A queue pair whose `umem` starts with its receive queue, which its send queue follows.
pub(super) struct NewQp {
    pub(super) pdn: u32,
    pub(super) uar_page: u32,
    pub(super) umem: u32,
    pub(super) record: Record,
    pub(super) sq_blocks: usize,
    pub(super) send_cqn: u32,
    /// The entries of its receive queue, of 16 bytes each, and the number of their completion queue.
    pub(super) receives: Option<(usize, u32)>,
}

/// `CREATE_QP`, of type RC. No payload is ever scattered into a CQE.
pub(super) fn create_qp(qp: &NewQp) -> Command {
    let mut fields = vec![
        (PD, qp.pdn),
        (UAR_PAGE, qp.uar_page),
        (LOG_SQ_SIZE, qp.sq_blocks.ilog2()),
        (TS_FORMAT, TS_FORMAT_DEFAULT),
        (CQN_SND, qp.send_cqn),
        (WQ_UMEM_VALID, 1),
        (WQ_UMEM_ID, qp.umem),
        (DBR_UMEM_VALID, 1),
        (DBR_UMEM_ID, qp.record.umem),
        (DBR_ADDR, qp.record.offset),
    ];
    match qp.receives {
        Some((entries, cqn)) => fields.extend([(LOG_RQ_SIZE, entries.ilog2()), (CQN_RCV, cqn)]),
        None => fields.push((RQ_TYPE, RQ_TYPE_ZERO_SIZE)),
    }
    command(0x500, &fields)
}

/// What Linux sets for a verbs queue pair without being asked.
#[derive(Clone, Copy, Default)]
pub(super) struct ChosenByLinux {
    /// The port's `hw_counters` count only the queue pairs of this set.
    counter_set: u32,
    /// The member of a bond that sends, from 1. With 0 the NIC chooses.
    bond_port: u32,
}

impl ChosenByLinux {
    /// From the reply to `QUERY_QP` for a connected verbs queue pair.
    pub(super) fn of(reply: &[u8]) -> Self {
        Self { counter_set: COUNTER_SET_ID.of(reply), bond_port: LAG_TX_PORT_AFFINITY.of(reply) }
    }
}

/// All that goes into the three changes of state.
pub(super) struct Connection<'a> {
    pub(super) qpn: u32,
    pub(super) local: LocalSettings,
    pub(super) needs: &'a QueuePairNeeds,
    pub(super) peer: &'a Address,
    pub(super) route: &'a Route,
    pub(super) path: &'a Path,
    /// The next hop's MAC address on RoCE, and `None` on InfiniBand.
    pub(super) mac: Option<[u8; 6]>,
    pub(super) chosen: ChosenByLinux,
}

impl Connection<'_> {
    /// `RST2INIT_QP`, `INIT2RTR_QP` and `RTR2RTS_QP`.
    pub(super) fn commands(&self) -> [Command; 3] {
        [self.to_init(), self.to_ready_to_receive(), self.to_ready_to_send()]
    }

    fn change(&self, opcode: u16, fields: &[(Field, u32)]) -> Command {
        let atomic_mode = if self.needs.atomics { ATOMIC_MODE_IB_SPEC } else { 0 };
        let always = [(QPN, self.qpn), (RWE, 1), (RAE, self.needs.atomics.into()), (ATOMIC_MODE, atomic_mode)];
        command(opcode, &[&always, fields].concat())
    }

    fn to_init(&self) -> Command {
        let fields = [
            (PM_STATE, PM_STATE_MIGRATED),
            (VHCA_PORT_NUM, self.local.port.into()),
            (PKEY_INDEX, self.route.pkey_index.into()),
            (RRE, self.needs.reads.into()),
            (COUNTER_SET_ID, self.chosen.counter_set),
            (LAG_TX_PORT_AFFINITY, self.chosen.bond_port),
        ];
        self.change(0x502, &fields)
    }

    fn to_ready_to_receive(&self) -> Command {
        let fields = [
            (MTU, mtu_code(self.route.mtu)),
            (LOG_MSG_MAX, LOG_MAX_MESSAGE_BYTES),
            (REMOTE_QPN, self.peer.qpn),
            (NEXT_RCV_PSN, self.peer.psn),
            (MIN_RNR_NAK, RNR_TIMER.into()),
            (LOG_RRA_MAX, self.local.max_dest_rd_atomic.ilog2()),
            (PKEY_INDEX, self.route.pkey_index.into()),
            (DP_ORDERING_1, self.needs.out_of_order.into()),
            (DP_ORDERING_FORCE, self.needs.out_of_order.into()),
        ];
        let mut command = self.change(0x503, &fields);
        self.set_address(&mut command);
        command
    }

    fn set_address(&self, command: &mut Command) {
        let Self { route, path, .. } = *self;
        if let Some((own, peer)) = route.gids {
            TCLASS.set(command, path.traffic_class);
            SRC_ADDR_INDEX.set(command, own.index);
            RGID_RIP.set(command, peer.address.to_bits());
            HOP_LIMIT_FIELD.set(command, HOP_LIMIT);
            FLOW_LABEL.set(command, path.flow_label);
        }
        let Some(mac) = self.mac else {
            RLID.set(command, route.peer_lid);
            SL.set(command, path.service_level);
            return GRH.set(command, route.gids.is_some());
        };
        RMAC.set(command, mac.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)));
        ETH_PRIO.set(command, path.service_level);
        if route.gids.is_some_and(|(own, _)| own.v2) {
            DSCP.set(command, path.traffic_class >> 2);
            UDP_SPORT.set(command, udp_source_port(path.flow_label, [self.qpn, self.peer.qpn]));
        }
    }

    fn to_ready_to_send(&self) -> Command {
        let fields = [
            (NEXT_SEND_PSN, self.local.psn),
            (ACK_TIMEOUT, self.path.ack_timeout.into()),
            (RETRY_COUNT, self.path.retry_count.into()),
            (RNR_RETRY, RNR_RETRIES.into()),
            (LOG_SRA_MAX, self.local.max_rd_atomic.ilog2()),
        ];
        self.change(0x504, &fields)
    }
}

/// The port that Linux gives a RoCE v2 queue pair: the flow label, folded to 14 bits. In place
/// of a label of 0 it takes the product of the two queue pairs' numbers, folded to 20.
fn udp_source_port(flow_label: u32, qpns: [u32; 2]) -> u16 {
    let product = u64::from(qpns[0]) * u64::from(qpns[1]);
    let folded = product ^ product >> 20;
    let label = if flow_label == 0 { (folded ^ folded >> 40) as u32 & 0xf_ffff } else { flow_label };
    source_port_of(label)
}
