// Keeps a window of requests in flight on each QP, and checks the answers. It never retransmits:
// a lost frame fails the run.
#pragma once

#include "bench/native/requests.hpp"
#include "bench/native/station.hpp"

namespace uroce::bench {

enum class Peer {
  responder,
  echo,  // Its answers get the same checks, and the verdicts are ignored.
  none,  // Nothing answers, so a request is done once it is sent.
};

struct Plan {
  Peer peer = Peer::responder;
  wire::Path path;
  Work work;  // Each QP gets its own number, seed and slots; Fetch&Adds all share one word.
  std::vector<Qpn> qpns;
  Psn psn;
  uint32_t window = 0;
  uint64_t count = 0;  // For each QP.
  double seconds = 0;
};

struct Outcome {
  uint64_t requests = 0;
  uint64_t answers = 0;  // Fewer, if the responder coalesces ACKs.
  double seconds = 0;
};

class Generator {
 public:
  Generator(Station& station, Plan plan);

  // Throws on a NAK, a wrong byte or silence.
  Outcome run();
  Psn next_psn() const { return flows_.front().next; }

 private:
  struct Flow {
    Work work;
    Psn next;
    Psn oldest;  // Unanswered.
    std::optional<Requests> requests;
    uint64_t unsent = 0;
    std::array<uint64_t, Requests::slots> digests{};  // Of what each slot holds.
    uint64_t least_original = 0;
  };

  Outcome exchange(uint8_t opcode, uint64_t count, double seconds);
  size_t send(Flow& flow);
  size_t receive();
  void take_answer(Bytes frame);
  void check(bool holds, const Flow& flow, Psn psn, const char* fault) const {
    if (!holds && plan_.peer == Peer::responder) [[unlikely]]
      fail(flow, psn, fault);
  }
  [[noreturn]] static void fail(const Flow& flow, Psn psn, const std::string& fault);

  void note_written();
  uint64_t add_once();
  Outcome run_fetch_adds();

  Station& station_;
  Plan plan_;
  std::vector<Flow> flows_;
  std::array<nic::Frame, nic::max_burst> frames_;
  uint8_t opcode_ = 0;  // Of the exchange under way, as are the following.
  Outcome outcome_;
  uint64_t sum_ = 0;  // Of the originals, and of their squares.
  uint64_t squares_ = 0;
};

}  // namespace uroce::bench
