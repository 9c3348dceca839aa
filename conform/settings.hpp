// What a conformance run must know: the two ends, the region, and what the responder can do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/address.hpp"
#include "common/ids.hpp"

namespace uroce::conform {

constexpr unsigned most_receives = 65536;

// A set of these says what a responder supports, or what a case needs.
namespace can {
constexpr unsigned write = 1U << 0;
constexpr unsigned read = 1U << 1;
constexpr unsigned send = 1U << 2;
constexpr unsigned fetch_add = 1U << 3;
constexpr unsigned compare_swap = 1U << 4;
constexpr unsigned immediate = 1U << 5;  // On whichever of Write and Send it supports.
constexpr unsigned all = (1U << 6) - 1;
}  // namespace can

// From such as "write,read,atomic". Throws std::invalid_argument, naming the word at fault.
unsigned parse_operations(std::string_view list);
// Such as "write,fetch-add".
std::string operations_text(unsigned operations);

// What the caller can do to a QP with fixed numbers. The CM needs none of it.
enum class Reset : uint8_t {
  none,       // The cases that end a QP are skipped.
  first_psn,  // It puts the QP back as new, expecting Settings::psn.
  any_psn,    // The same, expecting whichever PSN the tester asks for.
};

struct Settings {
  Mac mac{};  // The tester's own.
  Ip ip{};
  bool host_has_ip = false;  // Then the host answers ARP and ND for it, and the tester does not.
  Ip peer{};
  std::optional<Mac> peer_mac{};  // Without it, ARP or ND asks.
  std::optional<Ip> gateway{};    // Who is asked for, in place of the peer.
  std::optional<uint16_t> vlan{};
  uint16_t pkey = 0xffff;  // A full member's.

  std::optional<uint16_t> cm_port{};  // Without it, the next four say how the QP is reached.
  Qpn qpn{};                          // The tester's own.
  Qpn peer_qpn{};
  Psn psn{};  // The first that the responder expects.
  Reset reset = Reset::none;

  // The whole of a region, which the run overwrites. Cases that need more room are skipped.
  uint64_t address = 0;
  Rkey rkey{};
  uint64_t length = 0;

  unsigned supports = can::all;
  uint32_t mtu = 1024;
  // Reads and atomics that the responder takes at once. Without it: 1, or what its REP says.
  std::optional<unsigned> depth{};
  // The size of each receive. Without it they are taken to hold three MTUs.
  std::optional<uint32_t> receive_bytes{};
  // It has at most this many receives and posts no more, so one Send more must get an RNR NAK.
  // Without it, the RNR cases are skipped if 256 Sends draw none.
  std::optional<unsigned> receives{};
  uint32_t wrap_reach = 4096;  // The most requests that are spent on reaching the PSN's wrap.

  // Names of cases or of groups, such as "malformed". With none in `only`, all cases run.
  std::vector<std::string> only{};
  std::vector<std::string> skip{};

  // Both run from when the caller took the last request, or from the last answer.
  Duration timeout = std::chrono::seconds(1);      // For an answer that is due.
  Duration quiet = std::chrono::milliseconds(10);  // At least, for one that must not come.
  uint64_t seed = 1;                               // Of payloads and operands.
};

// Throws std::invalid_argument, with a sentence that names the setting at fault.
void check(const Settings& settings);

}  // namespace uroce::conform
