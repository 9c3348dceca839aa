// A frame as the file has it, and the packet that is left when its links and tunnels are off.
#pragma once

#include <stdexcept>
#include <string>

#include "common/address.hpp"

namespace uroce::explain {

using Nanoseconds = int64_t;

inline uint64_t hash_of(Bytes bytes) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

// The capture goes past one of the limits that the manual states.
struct LimitReached : std::runtime_error {
  using runtime_error::runtime_error;
};

// The numbers of tcpdump.org's list.
enum class LinkType : uint16_t {
  null = 0,
  ethernet = 1,
  raw_ip = 101,
  loop = 108,
  cooked = 113,
  erf = 197,
  ipv4 = 228,
  ipv6 = 229,
  infiniband = 247,
  cooked2 = 276,
  none = 0xffff,  // What Wireshark counts as a frame, although it is none.
};

struct CapturedFrame {
  uint64_t number = 0;   // From 1, as Wireshark counts.
  Nanoseconds time = 0;  // Since the first frame.
  LinkType link = LinkType::ethernet;
  uint32_t interface = 0;
  Bytes bytes{};
  size_t missing = 0;  // Bytes that the snap length cut off.
};

// Where a packet is in the file.
struct FrameNumber {
  uint64_t frame = 0;
  uint32_t segment = 0;  // From 1, in a frame that holds several packets.

  auto operator<=>(const FrameNumber&) const = default;  // NOLINT(modernize-use-nullptr)
  // Such as "7", or "7.3" for the third packet of frame 7.
  std::string text() const {
    return std::to_string(frame) + (segment == 0 ? "" : "." + std::to_string(segment));
  }
};

// EtherTypes, and below 0x600 what has none.
namespace content {
constexpr uint16_t unknown = 0;
constexpr uint16_t cut_short = 1;  // It ends within a link's or a tunnel's header.
constexpr uint16_t infiniband = 2;
constexpr uint16_t ethernet = 0x6558;
constexpr uint16_t mac_control = 0x8808;
}  // namespace content

struct Record {
  FrameNumber number{};
  Nanoseconds time = 0;
  uint16_t ether_type = content::unknown;
  Bytes bytes{};  // What follows the innermost link header and its VLAN tags.
  size_t missing = 0;
  bool was_cut_by_switch = false;
  Mac sender{};
  uint32_t network = 0;  // The VNI. Networks may use the same addresses.
  uint64_t place = 0;    // A hash of where it was seen: its interface, links and tunnels.
  LinkType link = LinkType::ethernet;
};

// A packet's headers as they were on the wire, for the page, which knows each one's fields by its
// name. They lie in one string, as every frame has them and few are shown.
class Headers {
 public:
  void clear() { packed_.clear(); }
  // Keeps at most 255 bytes.
  void add(const char* name, Bytes bytes) {
    bytes = bytes.first(std::min<size_t>(bytes.size(), UINT8_MAX));
    if (bytes.empty()) return;
    packed_.append(reinterpret_cast<const char*>(&name), sizeof name);
    packed_.push_back(static_cast<char>(bytes.size()));
    packed_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  template <class Visit>
  void for_each(Visit visit) const {
    Bytes rest(reinterpret_cast<const uint8_t*>(packed_.data()), packed_.size());
    while (!rest.empty()) {
      const Bytes bytes = rest.subspan(sizeof(char*) + 1, rest[sizeof(char*)]);
      visit(load<const char*>(rest.data()), bytes);
      rest = rest.subspan(sizeof(char*) + 1 + bytes.size());
    }
  }

 private:
  std::string packed_;
};

}  // namespace uroce::explain
