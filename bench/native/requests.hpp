// One QP's requests, built once. Only the PSN changes from frame to frame, and as a CRC is linear
// the ICRC follows it with three look-ups.
#pragma once

#include <vector>

#include "transport/wire/route.hpp"

namespace uroce::bench {

// The opcode for "write", "read" or "fetch-add".
uint8_t opcode_named(const std::string& name);

struct Work {
  uint8_t opcode = wire::op::write_only;
  uint32_t size = 8;
  Qpn qpn{};
  Rkey rkey{};
  uint64_t address = 0;
  uint64_t seed = 0;    // Of a Write's payload.
  bool singly = false;  // Neighbours differ in their UDP source port, and so form no train.
};

// Writes and Reads go round `slots` places from the address on; Fetch&Adds add 1 to the word there.
// A Write's payload starts with its PSN, so memory shows which Write came last.
class Requests {
 public:
  static constexpr uint32_t slots = 16;
  static size_t slot_of(Psn psn) { return psn.value() % slots; }

  Requests(wire::Path path, const Work& work);

  // Returns the frame's length.
  uint32_t write(uint8_t* buffer, Psn psn) const {
    std::memcpy(buffer, &frames_[slot_of(psn) * length_], length_);
    stamp(buffer, psn);
    const uint32_t bits = psn.value();
    uint8_t* icrc = buffer + length_ - wire::icrc_bytes;
    store(icrc, icrcs_[slot_of(psn)] ^ icrc_change_[0][bits & 0xff] ^
                    icrc_change_[1][(bits >> 8) & 0xff] ^ icrc_change_[2][bits >> 16]);
    return length_;
  }

  // What the Write with this PSN carries.
  std::vector<uint8_t> payload(Psn psn) const;

 private:
  void stamp(uint8_t* frame, Psn psn) const {
    constexpr uint32_t ack_request = 1U << 31;
    store_be32(frame + draft_.bth_offset + 8, ack_request | psn.value());
    if (is_write_) store(frame + draft_.payload_offset, psn.value());
  }

  bool is_write_;
  uint32_t size_;
  wire::Draft draft_;  // For its offsets.
  uint32_t length_ = 0;
  std::vector<uint8_t> frames_;
  std::array<uint32_t, slots> icrcs_{};                     // With PSN 0.
  std::array<std::array<uint32_t, 256>, 3> icrc_change_{};  // By each byte of the PSN.
};

}  // namespace uroce::bench
