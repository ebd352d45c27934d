//! Holds each command to what GPUNetIO's host code (commit 467c76a) hands to libmlx5 for the same
//! settings, when it is driven as NCCL drives it. The tables give every 32-bit word of its commands
//! that is not zero, by byte offset. Each setting has a value of its own, so that a field in the
//! wrong place shows.
//!
//! The words come from `doca_verbs_cq.cpp` (lines 86-111) and `doca_verbs_qp.cpp` (675-744, 771-795, 874-968 and
//! 996-1025) of GPUNetIO, with the settings of `gin_host_gdaki.cc` (419-446) of NCCL.

use super::*;
use crate::host::gid::Gid;
use crate::rdma::needs::Poster;

type CommandWords = [(usize, u32)];

const UAR: u32 = 0x0b_0b0b;
const POSTING_UMEM: u32 = 0xaa00_0001;

const PATH: Path = Path {
    service_level: 5,
    traffic_class: 106,
    flow_label: 0xa_bcde,
    pkey: None,
    ack_timeout: 17,
    retry_count: 3,
    mtu: None,
    out_of_order: false,
};

/// Compares a command with GPUNetIO's. Each of `differences` is deliberate, and replaces a word of GPUNetIO's.
#[track_caller]
fn assert_is(ours: &Command, gpunetio: &CommandWords, differences: &CommandWords) {
    for (at, word) in (0..).step_by(4).zip(ours.chunks(4)) {
        let wanted = differences.iter().chain(gpunetio).find(|row| row.0 == at).map_or(0, |row| row.1);
        let word = u32::from_be_bytes(word.try_into().unwrap());
        assert!(word == wanted, "the word at {at:#x} is {word:#010x}, and should be {wanted:#010x}");
    }
}

/// The changes of state of a queue pair that answers every operation, or else WRITEs alone.
fn changes(every_operation: bool, route: Route, path: Path, mac: Option<[u8; 6]>) -> [Command; 3] {
    changes_for([every_operation; 2], ChosenByLinux::default(), route, path, mac)
}

fn changes_for(
    [reads, atomics]: [bool; 2],
    chosen: ChosenByLinux,
    route: Route,
    path: Path,
    mac: Option<[u8; 6]>,
) -> [Command; 3] {
    let (out_of_order, max_dest_rd_atomic) = (path.out_of_order, if reads || atomics { 16 } else { 1 });
    let connection = Connection {
        qpn: 0x12_3456,
        local: LocalSettings { port: 2, psn: 0x01_0203, max_rd_atomic: 8, max_dest_rd_atomic },
        needs: &QueuePairNeeds { reads, atomics, out_of_order, ..QueuePairNeeds::writes(Poster::Kernel, 0) },
        peer: &Address { qpn: 0x65_4321, psn: 0x0a_0b0c, emulated: None },
        route: &route,
        path: &path,
        mac,
        chosen,
    };
    connection.commands()
}

fn gids(peer: &str, v2: bool) -> Option<(Gid, Gid)> {
    Some((Gid { index: 3, address: "::1".parse().unwrap(), v2 }, Gid { index: 8, address: peer.parse().unwrap(), v2 }))
}

const BY_LID: Route = Route { mtu: 2048, peer_lid: 0x4321, gids: None, pkey_index: 9 };

fn on_roce(v2: bool, path: Path) -> [Command; 3] {
    let route = Route { mtu: 2048, peer_lid: 0, gids: gids("::ffff:192.0.2.7", v2), pkey_index: 0 };
    changes(true, route, path, Some([0x02, 0x11, 0x22, 0x33, 0x44, 0x55]))
}

#[test]
fn a_completion_queue_is_created_as_gpunetio_creates_it() {
    let record = Record { umem: POSTING_UMEM, offset: 0x1140 };
    let gpunetio = [
        (0x00, 0x0400_0000), // opcode
        (0x10, 0x0202_0000), // dbr_umem_valid, oi
        (0x14, 0xaa00_0001), // dbr_umem_id
        (0x1c, 0x040b_0b0b), // log_cq_size, uar_page
        (0x24, 0x0000_00e1), // c_eqn
        (0x4c, 0x0000_1140), // dbr_addr
        (0x58, 0xaa00_0002), // cq_umem_id
        (0x5c, 0x8000_0000), // cq_umem_valid
    ];
    assert_is(&create_cq(&NewCq { entries: 16, umem: 0xaa00_0002, record, uar_page: UAR, eqn: 0xe1 }), &gpunetio, &[]);
}

#[test]
fn a_queue_pair_is_created_as_gpunetio_creates_it() {
    let create = |offset, receives| {
        let (umem, record) = (POSTING_UMEM, Record { umem: 0xaa00_0003, offset });
        create_qp(&NewQp { pdn: 0x0d_0d0d, uar_page: UAR, umem, record, sq_blocks: 64, send_cqn: 0xc0_c001, receives })
    };
    let in_both = [
        (0x000, 0x0500_0000), // opcode
        (0x01c, 0x000d_0d0d), // pd
        (0x024, 0x000b_0b0b), // uar_page
        (0x094, 0x00c0_c001), // cqn_snd
        (0x0e8, 0x1000_0000), // dbr_umem_valid
        (0x0fc, 0xaa00_0003), // dbr_umem_id
        (0x108, 0xaa00_0001), // wq_umem_id
        (0x10c, 0x8000_0000), // wq_umem_valid
    ];
    let without_receives = [
        (0x020, 0x0000_3000), // log_sq_size
        (0x0bc, 0x0000_1000), // dbr_addr
        (0x0c4, 0x0300_0000), // rq_type
    ];
    let with_receives = [
        (0x020, 0x0020_3000), // log_rq_size, log_sq_size
        (0x0b4, 0x00c0_c002), // cqn_rcv
        (0x0bc, 0x0000_1100), // dbr_addr
    ];
    // GPUNetIO leaves ts_format at 0.
    assert_is(&create(0x1000, None), &[&in_both[..], &without_receives].concat(), &[(0x020, 0x0000_3040)]);
    assert_is(
        &create(0x1100, Some((16, 0xc0_c002))),
        &[&in_both[..], &with_receives].concat(),
        &[(0x020, 0x0020_3040)],
    );
}

const TO_INIT: &CommandWords = &[
    (0x00, 0x0502_0000), // opcode
    (0x08, 0x0012_3456), // qpn
    (0x18, 0x0000_1800), // pm_state
    (0x54, 0x0002_0000), // vhca_port_num
];
const TO_READY_TO_RECEIVE: &CommandWords = &[
    (0x00, 0x0503_0000), // opcode
    (0x08, 0x0012_3456), // qpn
    (0x20, 0x9e00_0000), // mtu, log_msg_max
    (0x2c, 0x0065_4321), // remote_qpn
    (0xac, 0x0c0a_0b0c), // min_rnr_nak, next_rcv_psn
];
const TO_READY_TO_SEND: &CommandWords = &[
    (0x00, 0x0504_0000), // opcode
    (0x08, 0x0012_3456), // qpn
    (0x38, 0x8800_0000), // ack_timeout
    (0x88, 0x0063_c000), // log_sra_max, retry_count, rnr_retry
    (0x90, 0x0001_0203), // next_send_psn
];
/// log_rra_max, atomic_mode, rre, rwe and rae in each of the three changes.
const ANSWERS_ALL: [&CommandWords; 3] = [&[(0xa8, 0x0001_e000)], &[(0xa8, 0x0081_6000)], &[(0xa8, 0x0001_6000)]];
const ANSWERS_WRITES: &CommandWords = &[(0xa8, 0x0000_4000)];
const PARTITION: &CommandWords = &[(0x30, 0x0000_0009)];
const INFINIBAND: &CommandWords = &[
    (0x3c, 0x06a0_0000), // tclass
    (0x54, 0x0500_0000), // sl
];
/// GPUNetIO sets the traffic class with no global header to carry it. Linux and UCX do not.
const NO_CLASS: (usize, u32) = (0x3c, 0);
const LID: &CommandWords = &[(0x34, 0x0000_4321)];
const ROCE: &CommandWords = &[
    (0x38, 0x0003_00ff), // src_addr_index, hop_limit
    (0x48, 0x0000_ffff), // rgid_rip
    (0x4c, 0xc000_0207),
    (0x54, 0x0000_0211), // rmac
    (0x58, 0x2233_4455),
];

/// GPUNetIO has no flow label, and on RoCE it leaves out the traffic class, which RoCE v1 carries
/// nowhere else. Linux sets both wherever there is a global header.
const CLASS_AND_FLOW_LABEL: (usize, u32) = (0x3c, 0x06aa_bcde);
/// GPUNetIO ignores the service level on RoCE. Linux makes it the Ethernet priority.
const ETHERNET_PRIORITY: (usize, u32) = (0x54, 0x5000_0211);

#[test]
fn infiniband_is_connected_as_gpunetio_connects_it() {
    for (every_operation, answers) in [(true, ANSWERS_ALL), (false, [ANSWERS_WRITES; 3])] {
        let [init, receive, send] = changes(every_operation, BY_LID, PATH, None);
        assert_is(&init, &[TO_INIT, PARTITION, answers[0]].concat(), &[]);
        assert_is(&receive, &[TO_READY_TO_RECEIVE, PARTITION, INFINIBAND, LID, answers[1]].concat(), &[NO_CLASS]);
        assert_is(&send, &[TO_READY_TO_SEND, answers[2]].concat(), &[]);
    }
}

#[test]
fn reads_and_atomics_are_allowed_apart() {
    for (allowed, word) in [([true, false], 0x0000_c000), ([false, true], 0x0001_6000)] {
        let [init, ..] = changes_for(allowed, ChosenByLinux::default(), BY_LID, PATH, None);
        assert_is(&init, &[TO_INIT, PARTITION, &[(0xa8, word)]].concat(), &[]);
    }
}

/// GPUNetIO sets neither, so the port's counters miss its traffic.
#[test]
fn the_counter_set_and_the_port_of_a_bond_are_those_that_linux_chose() {
    let [init, ..] = changes_for([false; 2], ChosenByLinux { counter_set: 0x2a, bond_port: 2 }, BY_LID, PATH, None);
    let differences = [
        (0x18, 0x0200_1800), // lag_tx_port_affinity
        (0x24, 0x2a00_0000), // counter_set_id
    ];
    assert_is(&init, &[TO_INIT, PARTITION, ANSWERS_WRITES].concat(), &differences);
}

#[test]
fn a_global_header_on_infiniband_adds_the_flow_label() {
    let [_, receive, _] = changes(true, Route { gids: gids("fe80::2:c903:0:7", false), ..BY_LID }, PATH, None);
    let header = &[
        (0x34, 0x0080_4321), // grh, rlid
        (0x38, 0x0003_00ff), // src_addr_index, hop_limit
        (0x40, 0xfe80_0000), // rgid_rip
        (0x48, 0x0002_c903),
        (0x4c, 0x0000_0007),
    ];
    let gpunetio = [TO_READY_TO_RECEIVE, PARTITION, INFINIBAND, header, ANSWERS_ALL[1]].concat();
    assert_is(&receive, &gpunetio, &[CLASS_AND_FLOW_LABEL]);
}

#[test]
fn roce_is_connected_as_gpunetio_connects_it_with_the_path_settings_of_linux() {
    // dscp and udp_sport. GPUNetIO draws the port at random, and so takes another ECMP path each
    // time. Ours is what `ibv_flow_label_to_udp_sport` gives.
    let (theirs, ours) = ([(0x50, 0x001a_c000)], [(0x50, 0x001a_fcf4)]);
    for (v2, theirs, ours) in [(false, &[][..], &[][..]), (true, &theirs, &ours)] {
        let [init, receive, send] = on_roce(v2, PATH);
        assert_is(&init, &[TO_INIT, ANSWERS_ALL[0]].concat(), &[]);
        let differences = [&[CLASS_AND_FLOW_LABEL, ETHERNET_PRIORITY], ours].concat();
        assert_is(&receive, &[TO_READY_TO_RECEIVE, ROCE, theirs, ANSWERS_ALL[1]].concat(), &differences);
        assert_is(&send, &[TO_READY_TO_SEND, ANSWERS_ALL[2]].concat(), &[]);
    }
}

#[test]
fn without_a_flow_label_both_ends_derive_one_source_port_from_their_numbers() {
    let [_, receive, _] = on_roce(true, Path { flow_label: 0, ..PATH });
    assert_eq!(UDP_SPORT.of(&receive), 0xf787);
    assert_eq!(udp_source_port(0, [0x65_4321, 0x12_3456]), 0xf787);
}

/// GPUNetIO has no such setting. Linux sets these two bits for `MLX5DV_QP_CREATE_OOO_DP`.
#[test]
fn out_of_order_placement_is_forced_as_linux_forces_it() {
    let [_, receive, _] = changes(true, BY_LID, Path { out_of_order: true, ..PATH }, None);
    let differences = [
        NO_CLASS,
        (0x1c, 0x0100_0000), // dp_ordering_force
        (0xa8, 0x0081_6008), // dp_ordering_1
    ];
    assert_is(&receive, &[TO_READY_TO_RECEIVE, PARTITION, INFINIBAND, LID, ANSWERS_ALL[1]].concat(), &differences);
}
