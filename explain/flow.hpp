// A flow is the frames from one host to one QP. Two flows that answer each other are a connection.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "explain/seen_psns.hpp"
#include "explain/stream.hpp"

namespace uroce::explain {

struct Flow;

struct Hosts {
  static Hosts of(const Frame& frame) { return {frame.source, frame.destination, frame.network}; }

  Hosts reversed() const { return {destination, source, network}; }
  bool operator<(const Hosts& other) const { return std::memcmp(this, &other, sizeof other) < 0; }

  Ip source{};
  Ip destination{};
  uint32_t network = 0;
};

// What one host sends to another.
struct Direction {
  bool is_seen_back() const { return back != nullptr && back->flows != 0; }
  uint64_t troubles_both_ways() const { return troubles + (back != nullptr ? back->troubles : 0); }

  Hosts hosts{};
  Direction* back = nullptr;
  uint64_t flows = 0;             // With a frame in the capture.
  uint64_t troubles = 0;          // Signs of a frame that was lost, late or repeated.
  FrameNumber latest_stray{};     // The last frame with a response that fits no single flow.
  uint64_t latest_miss = 0;       // The last frame that shows the capture to have missed a request.
  Flow* latest_asker = nullptr;   // It sent the latest request.
  std::vector<Flow*> nameless{};  // Connected by the CM, but the message with their QPN is missing.
  // RC flows with requests and no peer, by their lowest PSN and their index.
  std::set<std::pair<uint32_t, uint32_t>> unpaired{};
  uint32_t newest_unpaired = 0;  // The index of a flow that no CM message named.
  uint32_t widest = 0;           // The most PSNs that one of those has.
  bool hides_packets = false;    // Either way. From then on, the capture proves none to be missing.
};

struct Totals {
  uint64_t frames = 0;
  uint64_t sends = 0;  // Messages, each counted once however often it was sent.
  uint64_t writes = 0;
  uint64_t reads = 0;
  uint64_t atomics = 0;
  uint64_t flushes = 0;
  uint64_t bytes = 0;  // Of payload, Read responses included.
  uint64_t retransmitted = 0;
  uint64_t acks = 0;
  uint64_t naks = 0;
  uint64_t rnr_naks = 0;
  uint64_t cnps = 0;
  uint64_t ecn_marked = 0;
};

// What a flow's responses have shown.
struct Responses {
  std::optional<Psn> next{};  // What follows the latest Read response.
  bool is_in_read = false;
  uint16_t source_port = 0;
  SeenPsns seen{};
  uint64_t unpaired = 0;  // Those that came before it had a peer.
  uint32_t rnr_run = 0;
  Nanoseconds rnr_run_start = 0;
  Nanoseconds latest_rnr = 0;
};

// A capture may have very many, so what only some need is apart from it.
struct Flow {
  const Ip& source() const { return direction->hosts.source; }
  const Ip& destination() const { return direction->hosts.destination; }
  void set_mtu(uint32_t bytes) {
    mtu = bytes;
    if (peer != nullptr) peer->mtu = bytes;
  }

  Direction* direction = nullptr;
  uint32_t index = 0;
  uint32_t mtu = 0;
  std::optional<Qpn> qpn{};  // At the destination.
  Flow* peer = nullptr;
  const char* type = "unknown";
  Totals totals{};
  FrameNumber first_frame{};
  Nanoseconds first_time = 0;
  Nanoseconds last_time = 0;
  std::map<Reason, uint64_t> findings{};
  std::unique_ptr<Timeline> timeline{};

  // From the CM.
  bool by_cm = false;
  std::optional<uint16_t> port{};
  std::optional<Psn> first_psn{};
  const char* state = "";
  std::optional<Nanoseconds> closed{};

  std::unique_ptr<Stream> stream{};
  // The one before it, until the responder is seen to follow: it may not have started again.
  std::unique_ptr<Stream> former{};
  std::optional<uint32_t> listed_psn{};  // Under which it is among its direction's unpaired.
  Nanoseconds slowest_answer = 0;
  std::unique_ptr<Responses> responses{};
};

}  // namespace uroce::explain
