// A run of mixed work requests, which both ends of a connection derive from one seed.
#pragma once

#include "tests/verbs/objects.hpp"

namespace check {

// Each step has a place of its own, at the same offset in both ends' memory. So nothing is ever
// overwritten, and a byte that lands wrongly is still there at the end.
struct Step {
  bool is_read() const { return opcode == IBV_WR_RDMA_READ; }
  bool is_atomic() const {
    return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
  }
  bool is_send() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
  bool has_immediate() const {
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  bool takes_receive() const { return is_send() || has_immediate(); }
  std::string name() const;

  uint32_t number = 0;
  ibv_wr_opcode opcode{};
  size_t offset = 0;
  size_t length = 0;
  // The same as `offset`, except for an atomic, and for a Read of what an earlier step has put.
  size_t remote_offset = 0;
  // The counter, around an atomic. No value comes twice, so an atomic that runs twice shows.
  uint64_t before = 0;
  uint64_t after = 0;
};

struct Mix {
  static constexpr size_t counter_offset = 0;

  Mix(uint32_t count, uint64_t seed);

  std::vector<Step> steps;
  // What each end's memory holds when all is done.
  std::vector<uint8_t> at_requester;
  std::vector<uint8_t> at_responder;
};

}  // namespace check
