// The work and completion rings that rdma-core's rxe provider reads and writes.
// <rdma/rdma_user_rxe.h> has another layout when compiled as C++, so they are declared here.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "common/ids.hpp"
#include "common/verbs.hpp"

namespace uroce {

// The slots follow this header. Indexes are slot numbers, and one slot always stays empty.
struct RingHeader {
  uint32_t log2_slot_bytes;
  uint32_t index_mask;
  alignas(128) std::atomic<uint32_t> producer;
  alignas(128) std::atomic<uint32_t> consumer;
};
static_assert(sizeof(RingHeader) == 384);

struct Sge {
  uint64_t address;
  uint32_t length;
  Rkey lkey;
};

// In a slot, SGEs or inline bytes follow this.
struct WqeData {
  uint32_t length;
  uint32_t unused_a[2];
  uint32_t sge_count;
  uint32_t unused_b[2];
};

struct SendRequest {
  struct Rdma {
    uint64_t address;
    Rkey rkey;
  };
  struct Atomic {
    uint64_t address;
    uint64_t compare_add;
    uint64_t swap;
    Rkey rkey;
  };
  struct Flush {
    uint64_t address;
    uint32_t unused;  // The length is in WqeData.
    Rkey rkey;
    uint8_t placement;
    uint8_t selectivity;
  };
  struct Datagram {
    uint32_t qpn;
    uint32_t qkey;
    uint32_t unused;
    uint32_t address_handle;
  };
  struct Bind {
    uint64_t address;
    uint64_t length;
    Rkey region;
    Rkey window;
    Rkey new_key;
    Access access;
  };

  uint64_t wr_id;
  uint32_t unused;
  WrOpcode opcode;
  uint32_t flags;
  uint32_t immediate;  // Big-endian immediate data, or a key to invalidate in host order.
  union {
    Rdma rdma;
    Atomic atomic;
    Flush flush;
    Datagram datagram;
    Bind bind;
  };
};

struct SendWqe {
  SendRequest request;
  uint8_t unused[128];
  WqeData data;
};
static_assert(sizeof(SendWqe) == 208 && offsetof(SendWqe, data) == 184);

struct ReceiveWqe {
  uint64_t wr_id;
  uint64_t unused;
  WqeData data;
};
static_assert(sizeof(ReceiveWqe) == 40);

struct Completion {
  uint64_t wr_id = 0;
  WcStatus status = WcStatus::success;
  WcOpcode opcode = WcOpcode::send;
  uint32_t vendor_error = 0;
  uint32_t length = 0;
  uint32_t immediate = 0;  // As in SendRequest.
  Qpn qpn{};
  Qpn source_qpn{};
  uint32_t flags = 0;
  uint16_t pkey_index = 0;
  uint16_t source_lid = 0;
  uint8_t service_level = 0;
  uint8_t path_bits = 0;
  uint8_t port = 1;
  uint8_t unused = 0;
};
static_assert(sizeof(Completion) == 48);

// It follows the completion in its slot, in a CQ that asks for it. Both are in nanoseconds.
struct Timestamp {
  uint64_t monotonic = 0;
  uint64_t wall_clock = 0;
};

}  // namespace uroce
