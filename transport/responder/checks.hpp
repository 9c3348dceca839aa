// The responder's checks that need only the request, the QP's attributes and the open message.
#pragma once

#include "common/limits.hpp"
#include "qp/attributes.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::transport {

// The Send or Write whose packets are arriving.
struct Message {
  wire::Operation operation = wire::Operation::reserved;  // Reserved between messages.
  uint32_t received = 0;
  uint64_t address = 0;  // These three are a Write's RETH.
  Rkey rkey{};
  uint32_t length = 0;

  bool is_open() const { return operation != wire::Operation::reserved; }
};

constexpr bool is_atomic(wire::Operation operation) {
  return operation >= wire::Operation::compare_swap && operation <= wire::Operation::atomic_write;
}

// Reads, atomics and Flushes get a response of their own, and count against max_dest_rd_atomic.
constexpr bool needs_response(wire::Operation operation) {
  return operation == wire::Operation::read || is_atomic(operation) ||
         operation == wire::Operation::flush;
}

// A Flush's rights are in its FETH.
constexpr auto rights_of_operations = [] {
  using enum wire::Operation;
  std::array<Access, static_cast<size_t>(congestion) + 1> table{};
  const auto of = [&](wire::Operation operation) -> Access& {
    return table[static_cast<size_t>(operation)];
  };
  of(write) = of(atomic_write) = rights::remote_write;
  of(read) = rights::remote_read;
  of(compare_swap) = of(fetch_add) = rights::remote_atomic;
  return table;
}();
constexpr Access right_for(wire::Operation operation) {
  return rights_of_operations[static_cast<size_t>(operation)];
}

inline Objection check_opcode_sequence(const wire::Packet& request, const Message& message) {
  const wire::OpcodeInfo& info = request.info();
  const auto refuse = [](const char* what) {
    return Refusal{.reason = Reason::opcode_sequence, .field = what};
  };
  if (info.operation == wire::Operation::reserved) {
    return Refusal{.reason = Reason::opcode_unsupported, .actual = request.opcode};
  }
  if (info.is_first()) {
    if (message.is_open()) return refuse("the previous message has had no LAST packet");
  } else if (!message.is_open()) {
    return refuse("no FIRST packet came before it");
  } else if (info.operation != message.operation) {
    return refuse("the message began as another operation");
  }
  return std::nullopt;
}

inline Objection check_qp_rights(Access needed, const qp::Attributes& attributes) {
  const Access lacking = needed & ~attributes.access;
  if (lacking == 0) return std::nullopt;
  return Refusal{.reason = Reason::qp_access_denied, .field = rights::name(lacking)};
}

inline Objection check_padding(const wire::Packet& request) {
  const size_t size = request.payload.size();
  if ((size + request.pad) % 4 == 0) return std::nullopt;
  return Refusal{.reason = Reason::padding_invalid,
                 .expected = -size & 3,
                 .actual = request.pad,
                 .detail = size};
}

inline Objection check_mtu(const wire::Packet& request, uint32_t mtu) {
  const size_t size = request.payload.size();
  const bool last = request.info().is_last();
  if (last ? size <= mtu : size == mtu) return std::nullopt;
  return Refusal{.reason = Reason::mtu_mismatch,
                 .expected = mtu,
                 .actual = size,
                 .detail = last ? std::bit_ceil(size) : size};
}

inline Objection check_length(const wire::Packet& request, const Message& message) {
  using enum wire::Operation;
  const wire::OpcodeInfo& info = request.info();
  const uint64_t size = request.payload.size();
  const uint64_t total = info.is_first() ? size : message.received + size;
  const auto mismatch = [](const char* what, uint64_t expected, uint64_t actual) {
    return Refusal{
        .reason = Reason::length_mismatch, .expected = expected, .actual = actual, .field = what};
  };
  // A Flush's range is no message.
  const bool states_length = (info.traits & (wire::has::reth | wire::has::feth)) == wire::has::reth;
  const uint64_t claimed = states_length ? request.length : total;
  if (claimed > limits::message_bytes) {
    return Refusal{
        .reason = Reason::message_too_long, .expected = limits::message_bytes, .actual = claimed};
  }
  if (info.operation == write) {
    const uint32_t length = info.is_first() ? request.length : message.length;
    if (info.is_last() && total != length) return mismatch("the RETH's DMA length", length, total);
    if (!info.is_last() && total >= length) {
      return mismatch("the RETH's DMA length for it and the packets still to come", length, total);
    }
  } else if (info.operation == send) {
    if (size == 0 && !info.is_first()) return mismatch("the least in a LAST packet", 1, 0);
  } else if (info.operation == atomic_write) {
    if (size != 8) return mismatch("the size of an Atomic Write", 8, size);
    if (request.length != 8) return mismatch("the RETH's DMA length", request.length, size);
  } else if (size != 0) {
    return mismatch(info.operation == flush ? "the payload of a Flush"
                                            : "the payload of a Read or atomic request",
                    0, size);
  }
  return std::nullopt;
}

inline Objection check_feth(wire::Feth feth) {
  const auto refuse = [](const char* what, uint32_t value) {
    return Refusal{.reason = Reason::flush_invalid, .actual = value, .field = what};
  };
  if (feth.placement == 0 || feth.placement > (wire::Feth::visibility | wire::Feth::persistence))
    return refuse("placement type", feth.placement);
  if (feth.selectivity > wire::Feth::whole_region)
    return refuse("selectivity level", feth.selectivity);
  return std::nullopt;
}

inline Objection check_alignment(const wire::Packet& request) {
  if (request.address % 8 == 0) return std::nullopt;
  return Refusal{.reason = Reason::atomic_misaligned,
                 .expected = request.address & ~uint64_t{7},
                 .actual = request.address};
}

}  // namespace uroce::transport
