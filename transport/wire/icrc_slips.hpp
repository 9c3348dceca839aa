// Names the sender's slip behind a wrong ICRC, where one reproduces the value exactly.
// A refusal's ICRCs are numbers as scapy and tshark show them: the first byte is the highest.
#pragma once

#include "common/bytes.hpp"
#include "common/refusal.hpp"

namespace uroce::wire {

constexpr uint32_t shown_icrc(uint32_t icrc) { return __builtin_bswap32(icrc); }

// `ip` runs from an IP header with no options to the ICRC's end, and has at least a BTH. The
// EtherType gives `is_ipv4`, as the version field may be what is damaged.
Objection check_icrc(Bytes ip, bool is_ipv4);

// For a frame that has some fault: is that an ICRC which its IP or UDP length leaves out? `held`
// runs from an IP header with no options to the frame's end. The refusal's `length` is the
// packet's, with the ICRC.
Objection check_lengths_count_icrc(Bytes held, bool is_ipv4);

// check_icrc() for a live port. A search takes a dozen passes over the packet, so searches are
// rationed. The slip that was last found is always tried, as a sender repeats its own.
class SlipFinder {
 public:
  // The ICRC must be wrong.
  Refusal name(Bytes ip, bool is_ipv4, Time now);
  // Takes one search from the ration, or returns false.
  bool take_search(Time now);

 private:
  std::optional<size_t> latest_;
  uint32_t searches_left_ = 0;
  Time next_ration_{};
};

}  // namespace uroce::wire
