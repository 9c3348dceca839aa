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

constexpr Access right_for(wire::Operation operation) {
  using enum wire::Operation;
  if (operation == write || operation == atomic_write) return rights::remote_write;
  if (operation == read) return rights::remote_read;
  return operation == send ? 0 : rights::remote_atomic;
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

inline Objection check_qp_rights(const wire::Packet& request, const qp::Attributes& attributes) {
  const wire::Operation operation = request.info().operation;
  const Access needed = operation == wire::Operation::flush
                            ? wire::Feth::of(request.immediate).rights()
                            : right_for(operation);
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
  const uint64_t claimed = info.carries(wire::has::reth) ? request.length : total;
  if (claimed > limits::message_bytes && info.operation != flush) {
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
