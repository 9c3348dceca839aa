// A QP's context: what its requester and responder share.
#pragma once

#include <unordered_map>

#include "qp/queue_pair.hpp"
#include "transport/congestion/throttle.hpp"
#include "transport/wire/route.hpp"

namespace uroce::transport {

// A message of no bytes still takes one packet.
inline uint32_t packets_for(uint64_t bytes, uint32_t mtu) {
  return bytes <= mtu ? 1 : static_cast<uint32_t>((bytes - 1) / mtu + 1);
}

struct Counters {
  uint64_t rx_packets = 0;
  uint64_t rx_bytes = 0;  // Payload only, like tx_bytes.
  uint64_t tx_packets = 0;
  uint64_t tx_bytes = 0;
  uint64_t sends = 0;  // These five count messages that the responder executed.
  uint64_t writes = 0;
  uint64_t reads = 0;
  uint64_t atomics = 0;
  uint64_t flushes = 0;
  uint64_t naks_sent = 0;
  uint64_t naks_received = 0;
  uint64_t retransmitted = 0;  // Packets.
  uint64_t cnps = 0;           // Received.
  uint64_t refusals = 0;
  uint64_t cnps_sent = 0;
  uint64_t ecn_marked = 0;
  uint64_t rnr_naks_received = 0;
  uint64_t sequence_naks_received = 0;
  uint64_t sends_completed = 0;  // By the requester, with success.
  uint64_t early_requests = 0;   // Those that came to an RC QP after a gap.
  uint64_t lost_packets = 0;     // Gaps in the PSNs that came on UC, or with resync.

  // Calls `visit(name, member)` for each counter.
  template <class Visit>
  static void each(Visit visit) {
    visit("rx_packets", &Counters::rx_packets);
    visit("rx_bytes", &Counters::rx_bytes);
    visit("tx_packets", &Counters::tx_packets);
    visit("tx_bytes", &Counters::tx_bytes);
    visit("sends", &Counters::sends);
    visit("writes", &Counters::writes);
    visit("reads", &Counters::reads);
    visit("atomics", &Counters::atomics);
    visit("flushes", &Counters::flushes);
    visit("naks_sent", &Counters::naks_sent);
    visit("naks_received", &Counters::naks_received);
    visit("retransmitted", &Counters::retransmitted);
    visit("cnps", &Counters::cnps);
    visit("refusals", &Counters::refusals);
    visit("cnps_sent", &Counters::cnps_sent);
    visit("ecn_marked", &Counters::ecn_marked);
    visit("rnr_naks_received", &Counters::rnr_naks_received);
    visit("sequence_naks_received", &Counters::sequence_naks_received);
    visit("sends_completed", &Counters::sends_completed);
    visit("lost_packets", &Counters::lost_packets);
    visit("early_requests", &Counters::early_requests);
  }

  Counters& operator+=(const Counters& other) {
    each([&](const char*, auto member) { this->*member += other.*member; });
    return *this;
  }
};

struct AddressHandle {
  Pd pd{};
  wire::Route route;
};

// One client's address handles, by the number that its UD work requests give.
using AddressBook = std::unordered_map<uint32_t, AddressHandle>;

struct QpContext {
  explicit QpContext(const qp::Setup& setup, const AddressBook* book)
      : qp(setup), addresses(book) {}

  // An incident of this QP, for the caller to complete and report.
  [[gnu::cold, gnu::noinline]] Incident incident(const Refusal& refusal,
                                                 std::optional<PacketId> packet = {}) {
    if (describe(refusal.reason).volume != Volume::counted) ++counters.refusals;
    return {.refusal = refusal,
            .owner = qp.owner,
            .qpn = qp.qpn,
            .packet = packet,
            .peer = route.path().destination};
  }
  Incident incident(const Refusal& refusal, const wire::Packet& packet) {
    Incident result = incident(refusal, packet.id());
    result.peer = packet.source;
    return result;
  }

  qp::QueuePair qp;
  wire::Route route;
  const AddressBook* addresses;
  Counters counters;
  Throttle throttle;
};

}  // namespace uroce::transport
