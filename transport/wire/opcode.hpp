// One table of what each BTH opcode means, and which headers follow it.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "common/verbs.hpp"

namespace uroce::wire {

enum class Operation : uint8_t {
  reserved,
  send,
  write,
  read,
  compare_swap,
  fetch_add,
  atomic_write,
  flush,
  read_response,
  acknowledge,
  atomic_acknowledge,
  congestion,
};

// An opcode is a service in its top three bits, plus one of these.
namespace op {
constexpr uint8_t send_first = 0x00;
constexpr uint8_t send_middle = 0x01;
constexpr uint8_t send_last = 0x02;
constexpr uint8_t send_last_immediate = 0x03;
constexpr uint8_t send_only = 0x04;
constexpr uint8_t send_only_immediate = 0x05;
constexpr uint8_t write_first = 0x06;
constexpr uint8_t write_middle = 0x07;
constexpr uint8_t write_last = 0x08;
constexpr uint8_t write_last_immediate = 0x09;
constexpr uint8_t write_only = 0x0a;
constexpr uint8_t write_only_immediate = 0x0b;
constexpr uint8_t read_request = 0x0c;
constexpr uint8_t read_first = 0x0d;
constexpr uint8_t read_middle = 0x0e;
constexpr uint8_t read_last = 0x0f;
constexpr uint8_t read_only = 0x10;
constexpr uint8_t acknowledge = 0x11;
constexpr uint8_t atomic_acknowledge = 0x12;
constexpr uint8_t compare_swap = 0x13;
constexpr uint8_t fetch_add = 0x14;
constexpr uint8_t send_last_invalidate = 0x16;
constexpr uint8_t send_only_invalidate = 0x17;
constexpr uint8_t flush = 0x1c;
constexpr uint8_t atomic_write = 0x1d;

constexpr uint8_t service_mask = 0xe0;
constexpr uint8_t rc = 0x00;
constexpr uint8_t uc = 0x20;
constexpr uint8_t ud = 0x60;
constexpr uint8_t xrc = 0xa0;
constexpr uint8_t cnp = 0x81;

constexpr uint8_t read_response(bool first, bool last) {
  if (first) return last ? read_only : read_first;
  return last ? read_last : read_middle;
}

constexpr uint8_t without_service(uint8_t opcode) { return opcode & ~service_mask; }

constexpr uint8_t service(QpType type) {
  return type == QpType::rc ? rc : type == QpType::uc ? uc : type == QpType::ud ? ud : xrc;
}
}  // namespace op

// The AETH's syndrome: a kind in bits 5 and 6, then a credit count, RNR timer or NAK code.
namespace syndrome {
constexpr uint8_t kind_mask = 0x60;
constexpr uint8_t value_mask = 0x1f;
constexpr uint8_t ack = 0x1f;  // With no credit count.
constexpr uint8_t rnr = 0x20;
constexpr uint8_t sequence_error = 0x60;
constexpr uint8_t invalid_request = 0x61;
constexpr uint8_t access_error = 0x62;
constexpr uint8_t operational_error = 0x63;
}  // namespace syndrome

// A packet's place in its message, and its extension headers in wire order.
namespace has {
constexpr uint16_t first = 1U << 0;
constexpr uint16_t last = 1U << 1;
constexpr uint16_t only = first | last;
constexpr uint16_t deth = 1U << 2;
constexpr uint16_t xrceth = 1U << 3;
constexpr uint16_t feth = 1U << 4;
constexpr uint16_t reth = 1U << 5;
constexpr uint16_t atomic_eth = 1U << 6;
constexpr uint16_t aeth = 1U << 7;
constexpr uint16_t atomic_ack_eth = 1U << 8;
constexpr uint16_t immediate = 1U << 9;
constexpr uint16_t ieth = 1U << 10;
// What follows from the opcode, in bits that are quick to test.
constexpr uint16_t acks = 1U << 11;     // Its service, RC or XRC, has them.
constexpr uint16_t answers = 1U << 12;  // It is a response.
}  // namespace has

constexpr size_t bth_bytes = 12;
constexpr size_t deth_bytes = 8;
constexpr size_t xrceth_bytes = 4;
constexpr size_t feth_bytes = 4;
constexpr size_t reth_bytes = 16;
constexpr size_t atomic_eth_bytes = 28;
constexpr size_t aeth_bytes = 4;
constexpr size_t atomic_ack_eth_bytes = 8;
constexpr size_t immediate_bytes = 4;

struct OpcodeInfo {
  const char* name = nullptr;  // Null for a reserved opcode.
  Operation operation = Operation::reserved;
  uint16_t traits = has::only;
  uint8_t header_bytes = bth_bytes;  // The BTH and its extension headers.

  constexpr bool carries(uint16_t trait) const { return (traits & trait) != 0; }
  constexpr bool is_first() const { return carries(has::first); }
  constexpr bool is_last() const { return carries(has::last); }
  constexpr bool is_response() const { return carries(has::answers); }
};

// Not inline: GCC cannot look into a table at link time if it keeps another object file's copy.
constexpr std::array<OpcodeInfo, 256> opcode_table = [] {
  using enum Operation;
  using namespace has;
  std::array<OpcodeInfo, 256> table{};
  const auto row = [&](uint8_t opcode, const char* name, Operation operation, uint16_t traits) {
    const auto size = [&](uint16_t trait, size_t bytes) { return traits & trait ? bytes : 0; };
    const size_t bytes =
        bth_bytes + size(deth, deth_bytes) + size(xrceth, xrceth_bytes) + size(feth, feth_bytes) +
        size(reth, reth_bytes) + size(atomic_eth, atomic_eth_bytes) + size(aeth, aeth_bytes) +
        size(atomic_ack_eth, atomic_ack_eth_bytes) + size(immediate | ieth, immediate_bytes);
    if (operation >= read_response && operation <= atomic_acknowledge) traits |= answers;
    table[opcode] = {name, operation, traits, static_cast<uint8_t>(bytes)};
  };
  row(op::send_first, "SEND_FIRST", send, first);
  row(op::send_middle, "SEND_MIDDLE", send, 0);
  row(op::send_last, "SEND_LAST", send, last);
  row(op::send_last_immediate, "SEND_LAST_IMM", send, last | immediate);
  row(op::send_only, "SEND_ONLY", send, only);
  row(op::send_only_immediate, "SEND_ONLY_IMM", send, only | immediate);
  row(op::write_first, "WRITE_FIRST", write, first | reth);
  row(op::write_middle, "WRITE_MIDDLE", write, 0);
  row(op::write_last, "WRITE_LAST", write, last);
  row(op::write_last_immediate, "WRITE_LAST_IMM", write, last | immediate);
  row(op::write_only, "WRITE_ONLY", write, only | reth);
  row(op::write_only_immediate, "WRITE_ONLY_IMM", write, only | reth | immediate);
  for (size_t i = 0; i <= op::write_only_immediate; ++i) table[op::uc + i] = table[i];
  row(op::read_request, "READ_REQUEST", read, only | reth);
  row(op::read_first, "READ_FIRST", read_response, first | aeth);
  row(op::read_middle, "READ_MIDDLE", read_response, 0);
  row(op::read_last, "READ_LAST", read_response, last | aeth);
  row(op::read_only, "READ_ONLY", read_response, only | aeth);
  row(op::acknowledge, "ACKNOWLEDGE", acknowledge, only | aeth);
  row(op::atomic_acknowledge, "ATOMIC_ACK", atomic_acknowledge, only | aeth | atomic_ack_eth);
  row(op::compare_swap, "COMPARE_SWAP", compare_swap, only | atomic_eth);
  row(op::fetch_add, "FETCH_ADD", fetch_add, only | atomic_eth);
  row(op::send_last_invalidate, "SEND_LAST_INV", send, last | ieth);
  row(op::send_only_invalidate, "SEND_ONLY_INV", send, only | ieth);
  row(op::flush, "FLUSH", flush, only | feth | reth);
  row(op::atomic_write, "ATOMIC_WRITE", atomic_write, only | reth);
  for (uint8_t i = 0; i <= op::atomic_write; ++i) {
    const OpcodeInfo& plain = table[i];
    if (plain.name == nullptr) continue;
    row(op::xrc | i, plain.name, plain.operation,
        plain.traits | (plain.is_response() ? 0 : xrceth));
  }
  row(op::ud | op::send_only, "SEND_ONLY", send, only | deth);
  row(op::ud | op::send_only_immediate, "SEND_ONLY_IMM", send, only | deth | immediate);
  row(op::cnp, "CNP", congestion, only);
  for (size_t i = 0; i < 32; ++i) {
    table[op::rc + i].traits |= acks;
    table[op::xrc + i].traits |= acks;
  }
  return table;
}();

constexpr const OpcodeInfo& info(uint8_t opcode) { return opcode_table[opcode]; }

// Such as FETCH_ADD, UC_WRITE_ONLY or "opcode 0x15".
std::string opcode_name(uint8_t opcode);

}  // namespace uroce::wire
