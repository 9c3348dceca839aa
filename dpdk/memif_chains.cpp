#include "dpdk/memif_chains.hpp"

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_memory.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <fstream>
#include <string>
#include <utility>

#include "common/limits.hpp"

// DPDK exports this for its drivers, but does not install the header.
extern "C" struct rte_eth_dev* rte_eth_dev_allocated(const char* name);

namespace uroce::dpdk {

// These two are the memif protocol's. A ring's descriptors follow it.
struct MemifChains::Descriptor {
  static constexpr uint16_t chained = 1;

  uint16_t flags;
  uint16_t region;
  uint32_t length;
  uint32_t offset;
  uint32_t metadata;
};

struct MemifChains::Ring {
  static constexpr uint32_t magic = 0x3e31f20;

  uint32_t cookie;
  uint16_t flags;
  std::atomic<uint16_t> head;                               // The client moves it,
  alignas(RTE_CACHE_LINE_SIZE) std::atomic<uint16_t> tail;  // and the server this.
};

namespace {

constexpr size_t most_slots = 1U << 14;

// The word at `address` if that is in DPDK's heap, and else null.
void* heap_word(void* address) {
  const bool is_word = reinterpret_cast<uintptr_t>(address) % sizeof(void*) == 0;
  return is_word && rte_mem_virt2memseg_list(address) != nullptr ? load<void*>(address) : nullptr;
}

// The driver does not tell where it has mapped a port's rings. Early in DPDK's private record of
// the port is a pointer to the driver's table of regions, whose first entry starts with that
// address. Its place differs between versions, so each word is tried, and the one counts that
// leads to the start of a memif mapping.
MutableBytes first_region_of(uint16_t port) {
  std::array<char, RTE_ETH_NAME_MAX_LEN> name{};
  if (rte_eth_dev_get_name_by_port(port, name.data()) != 0) return {};
  auto candidates = load<std::array<void*, 16>>(rte_eth_dev_allocated(name.data()));
  for (void*& word : candidates) word = heap_word(heap_word(word));

  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") == std::string::npos || line.find("/memfd:") == std::string::npos ||
        line.find("memif") == std::string::npos)
      continue;
    char* dash = nullptr;
    const uintptr_t start = std::strtoumax(line.c_str(), &dash, 16);
    const MutableBytes mapping(reinterpret_cast<uint8_t*>(start),
                               std::strtoumax(dash + 1, nullptr, 16) - start);
    if (std::ranges::count(candidates, mapping.data()) != 0) return mapping;
  }
  return {};
}

// The frame's length by its IP header, if it has one.
std::optional<size_t> stated_length(Bytes start) {
  constexpr size_t enough = RTE_ETHER_HDR_LEN + sizeof(rte_vlan_hdr) + 6;
  if (start.size() < enough) return std::nullopt;
  size_t ip = RTE_ETHER_HDR_LEN;
  if (load_be16(&start[ip - 2]) == RTE_ETHER_TYPE_VLAN) ip += sizeof(rte_vlan_hdr);
  switch (load_be16(&start[ip - 2])) {
    case RTE_ETHER_TYPE_IPV4: return ip + load_be16(&start[ip + 2]);
    case RTE_ETHER_TYPE_IPV6: return ip + sizeof(rte_ipv6_hdr) + load_be16(&start[ip + 4]);
    default: return std::nullopt;
  }
}

}  // namespace

// With one queue, the first region starts with the client's ring, and the server's follows.
bool MemifChains::attach(uint16_t port) {
  *this = MemifChains(own_buffer_bytes_);
  region_ = first_region_of(port);
  if (region_.empty() || load<uint32_t>(region_.data()) != Ring::magic) return false;
  for (size_t slots = 1; slots <= most_slots; slots *= 2) {
    const size_t ring_bytes = sizeof(Ring) + slots * sizeof(Descriptor);
    if (2 * ring_bytes > region_.size()) break;
    if (ring_bytes % alignof(Ring) != 0 || load<uint32_t>(&region_[ring_bytes]) != Ring::magic)
      continue;
    slots_ = static_cast<uint16_t>(slots);
    incoming_ = reinterpret_cast<Ring*>(region_.data());
    outgoing_ = reinterpret_cast<Ring*>(&region_[ring_bytes]);
    if (is_client()) std::swap(incoming_, outgoing_);
    return own_buffer_bytes_.value_or(descriptor(outgoing_, 0).length) != limits::frame_bytes;
  }
  return false;
}

MemifChains::Descriptor& MemifChains::descriptor(Ring* ring, uint16_t position) const {
  return reinterpret_cast<Descriptor*>(ring + 1)[position & (slots_ - 1)];
}

// The driver fills a buffer before it chains another. Buffers in other regions are those of a
// zero-copy peer, whose flags are right.
bool MemifChains::holds_whole_frame(const Descriptor& first) {
  if (first.region != 0 || size_t{first.offset} + first.length > region_.size()) return false;
  fullest_ = std::max(fullest_, first.length);
  const auto stated = stated_length(region_.subspan(first.offset, first.length));
  return first.length < fullest_ || (stated && *stated <= first.length);
}

size_t MemifChains::prepare_to_receive(size_t most) {
  // A client's first burst only offers its buffers. From then on it keeps all of them on offer.
  if (is_client() && !std::exchange(offered_buffers_, true)) return 0;
  const uint16_t head = incoming_->head.load(std::memory_order_acquire);
  const uint16_t tail = incoming_->tail.load(std::memory_order_acquire);
  auto next = static_cast<uint16_t>(is_client() ? head - slots_ : tail);
  const uint16_t end = is_client() ? tail : head;
  size_t frames = 0;
  for (bool is_first = true; next != end && frames < most;) {
    Descriptor& buffer = descriptor(incoming_, next++);
    if ((buffer.flags & Descriptor::chained) != 0 &&
        (next == end || (is_first && holds_whole_frame(Descriptor(buffer)))))
      buffer.flags = 0;
    // DPDK 24.11 copies a buffer into one mbuf, however long it is.
    buffer.length = std::min(buffer.length, limits::frame_bytes);
    is_first = (buffer.flags & Descriptor::chained) == 0;
    if (is_first) ++frames;
  }
  return frames;
}

size_t MemifChains::prepare_to_send(std::span<const nic::Frame> frames) {
  const uint16_t head = outgoing_->head.load(std::memory_order_acquire);
  const uint16_t tail = outgoing_->tail.load(std::memory_order_acquire);
  uint16_t next = is_client() ? head : tail;
  const auto end = static_cast<uint16_t>(is_client() ? tail + slots_ : head);
  for (size_t count = 0; count < frames.size(); ++count) {
    for (size_t room = 0; room < frames[count].length;) {
      if (next == end) return count;
      Descriptor& buffer = descriptor(outgoing_, next++);
      buffer.flags = 0;
      room += own_buffer_bytes_.value_or(buffer.length);
    }
  }
  return frames.size();
}

}  // namespace uroce::dpdk
