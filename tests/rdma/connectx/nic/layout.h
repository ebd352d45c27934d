// The layout of the firmware's commands. Names and places are those of mlx5_ifc.h in rdma-core and Linux, and owe
// nothing to the code that is under test.
#pragma once

#include <stdint.h>

// A field's first bit, counted from the top of byte 0, and its width. Every field is big-endian.
struct field {
  unsigned at, bits;
};

#define FIELD(name, at, bits) __attribute__((unused)) static const struct field name = {at, bits}

static inline uint64_t get(const uint8_t *bytes, struct field field) {
  uint64_t value = 0;
  for (unsigned bit = field.at; bit < field.at + field.bits; bit++)
    value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
  return value;
}

// The field must be zero before.
static inline void set(uint8_t *bytes, struct field field, uint64_t value) {
  for (unsigned bit = field.at + field.bits; bit-- > field.at; value >>= 1)
    bytes[bit / 8] |= (value & 1) << (7 - bit % 8);
}

enum opcode {
  QUERY_HCA_CAP = 0x100,
  CREATE_CQ = 0x400,
  CREATE_QP = 0x500,
  RST2INIT_QP = 0x502,
  INIT2RTR_QP = 0x503,
  RTR2RTS_QP = 0x504,
  QP_2ERR = 0x507,
  QUERY_QP = 0x50b,
  QUERY_ROCE_ADDRESS = 0x760,
};

// Sizes and offsets in bytes.
enum {
  HEADER_BYTES = 0x10,
  QUEUE_COMMAND_BYTES = 0x110,  // of CREATE_CQ, CREATE_QP, a change of state, and the reply to QUERY_QP
  CAPABILITY_REPLY_BYTES = 0x1010,
  ROCE_ADDRESS_REPLY_BYTES = 0x30,
  CQC_OFFSET = 0x10,
  QPC_OFFSET = 0x18,
  ADS_OFFSET = 0x18,  // in the QPC
  ADS_RGID_OFFSET = 0x10,
  ADS_RMAC_OFFSET = 0x26,
  ROCE_ADDRESS_MAC_OFFSET = 0x12,
};

FIELD(IN_OPCODE, 0x0, 16);
FIELD(IN_CAPABILITY_TYPE, 0x30, 15);  // op_mod without its lowest bit
FIELD(IN_ROCE_ADDRESS_INDEX, 0x40, 16);
FIELD(IN_QPN, 0x48, 24);
FIELD(IN_OPT_PARAM_MASK, 0x80, 32);
FIELD(IN_CQ_UMEM_OFFSET, 0x280, 64);
FIELD(IN_CQ_UMEM_ID, 0x2c0, 32);
FIELD(IN_WQ_UMEM_OFFSET, 0x800, 64);
FIELD(IN_WQ_UMEM_ID, 0x840, 32);
FIELD(OUT_STATUS, 0x0, 8);
FIELD(OUT_NUMBER, 0x48, 24);  // cqn or qpn

enum { STATUS_BAD_OPCODE = 2, STATUS_BAD_PARAMETER = 3 };
enum { OPT_PARAM_RRE = 1 << 1, OPT_PARAM_RAE = 1 << 2, OPT_PARAM_RWE = 1 << 3 };

FIELD(CQC_CQE_SZ, 0x8, 3);
FIELD(CQC_CC, 0xb, 1);
FIELD(CQC_OI, 0xe, 1);
FIELD(CQC_CQE_COMP_EN, 0x11, 1);
FIELD(CQC_DBR_UMEM_ID, 0x20, 32);
FIELD(CQC_LOG_CQ_SIZE, 0x63, 5);
FIELD(CQC_UAR_PAGE, 0x68, 24);
FIELD(CQC_C_EQN, 0xb8, 8);
FIELD(CQC_DBR_ADDR, 0x1c0, 64);

FIELD(QPC_STATE, 0x0, 4);
FIELD(QPC_ST, 0x8, 8);
FIELD(QPC_PD, 0x28, 24);
FIELD(QPC_COUNTER_SET_ID, 0x60, 8);
FIELD(QPC_MTU, 0x40, 3);
FIELD(QPC_LOG_MSG_MAX, 0x43, 5);
FIELD(QPC_LOG_RQ_SIZE, 0x49, 4);
FIELD(QPC_LOG_RQ_STRIDE, 0x4d, 3);
FIELD(QPC_NO_SQ, 0x50, 1);
FIELD(QPC_LOG_SQ_SIZE, 0x51, 4);
FIELD(QPC_TS_FORMAT, 0x58, 2);
FIELD(QPC_UAR_PAGE, 0x68, 24);
FIELD(QPC_USER_INDEX, 0x88, 24);
FIELD(QPC_REMOTE_QPN, 0xa8, 24);
FIELD(QPC_LOG_SRA_MAX, 0x388, 3);
FIELD(QPC_RETRY_COUNT, 0x38d, 3);
FIELD(QPC_RNR_RETRY, 0x390, 3);
FIELD(QPC_NEXT_SEND_PSN, 0x3c8, 24);
FIELD(QPC_CQN_SND, 0x3e8, 24);
FIELD(QPC_LOG_RRA_MAX, 0x488, 3);
FIELD(QPC_ATOMIC_MODE, 0x48c, 4);
FIELD(QPC_RRE, 0x490, 1);
FIELD(QPC_RWE, 0x491, 1);
FIELD(QPC_RAE, 0x492, 1);
FIELD(QPC_NEXT_RCV_PSN, 0x4a8, 24);
FIELD(QPC_CQN_RCV, 0x4e8, 24);
FIELD(QPC_DBR_ADDR, 0x500, 64);
FIELD(QPC_RQ_TYPE, 0x565, 3);
FIELD(QPC_CS_REQ, 0x630, 8);
FIELD(QPC_CS_RES, 0x638, 8);
FIELD(QPC_DBR_UMEM_ID, 0x720, 32);

enum { ST_RC = 0, RQ_TYPE_REGULAR = 0, RQ_TYPE_ZERO_SIZE = 3 };

FIELD(ADS_PKEY_INDEX, 0x10, 16);
FIELD(ADS_GRH, 0x28, 1);
FIELD(ADS_RLID, 0x30, 16);
FIELD(ADS_ACK_TIMEOUT, 0x40, 5);
FIELD(ADS_SRC_ADDR_INDEX, 0x48, 8);
FIELD(ADS_HOP_LIMIT, 0x58, 8);
FIELD(ADS_TCLASS, 0x64, 8);
FIELD(ADS_FLOW_LABEL, 0x6c, 20);
FIELD(ADS_DSCP, 0x10a, 6);
FIELD(ADS_UDP_SPORT, 0x110, 16);
FIELD(ADS_ETH_PRIO, 0x121, 3);
FIELD(ADS_SL, 0x124, 4);
FIELD(ADS_VHCA_PORT_NUM, 0x128, 8);

enum { CAPABILITIES_GENERAL = 0, CAPABILITIES_ATOMIC = 3, CAPABILITIES_ROCE = 4 };

FIELD(CAP_LOG_MAX_QP_SZ, 0x88, 8);
FIELD(CAP_LOG_MAX_CQ_SZ, 0xc8, 8);
FIELD(CAP_LOG_MAX_RA_REQ_QP, 0x14a, 6);
FIELD(CAP_LOG_MAX_RA_RES_QP, 0x15a, 6);
FIELD(CAP_PORT_TYPE, 0x1b6, 2);
FIELD(CAP_NUM_PORTS, 0x1b8, 8);
FIELD(CAP_LOG_MAX_MSG, 0x1c3, 5);
FIELD(CAP_CQE_VERSION, 0x1fc, 4);
FIELD(CAP_ROCE, 0x21d, 1);
FIELD(CAP_ATOMIC, 0x21e, 1);
FIELD(CAP_RC, 0x23f, 1);
FIELD(CAP_BF, 0x260, 1);
FIELD(CAP_MAX_WQE_SZ_SQ, 0x290, 16);
FIELD(CAP_MAX_WQE_SZ_RQ, 0x2b0, 16);

FIELD(ATOMIC_CAP_REQ_8B_ENDIANNESS_MODE, 0x40, 2);
FIELD(ATOMIC_CAP_OPERATIONS, 0x90, 16);
FIELD(ATOMIC_CAP_SIZE_QP, 0xb0, 16);

FIELD(ROCE_CAP_SW_R_ROCE_SRC_UDP_PORT, 0x4, 1);
FIELD(ROCE_CAP_R_ROCE_MAX_SRC_UDP_PORT, 0xc0, 16);
FIELD(ROCE_CAP_R_ROCE_MIN_SRC_UDP_PORT, 0xd0, 16);

FIELD(ROCE_ADDRESS_VERSION, 0xd8, 8);

// The limits that the stand-in announces.
enum { LOG_MAX_QUEUE = 15, LOG_MAX_READS = 4, LOG_MAX_MESSAGE = 30, LOWEST_UDP_SOURCE_PORT = 0xc000, EQ_NUMBER = 7 };
