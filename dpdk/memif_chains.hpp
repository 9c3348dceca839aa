// Makes DPDK's memif driver safe with buffers smaller than a frame, which then takes a chain of
// them. The client chooses their size. As it sends, the driver at either end leaves a buffer's
// "chained" flag set from the ring's last lap, and starts a chain that it has no room to finish.
// So the descriptors are put right before each burst.
#pragma once

#include <optional>
#include <span>

#include "nic/frame.hpp"

namespace uroce::dpdk {

// For the lcore, while it holds a MemifGate::Pass.
class MemifChains {
 public:
  // `own_buffer_bytes` is set if this end is the client.
  explicit MemifChains(std::optional<uint32_t> own_buffer_bytes)
      : own_buffer_bytes_(own_buffer_bytes) {}

  // Call it when a peer has connected. Returns true if its buffers are not the size of ours.
  bool attach(uint16_t port);

  // Each returns how many frames the driver may move now.
  size_t prepare_to_receive(size_t most);
  size_t prepare_to_send(std::span<const nic::Frame> frames);

 private:
  struct Descriptor;
  struct Ring;

  bool is_client() const { return own_buffer_bytes_.has_value(); }
  Descriptor& descriptor(Ring* ring, uint16_t position) const;
  bool holds_whole_frame(const Descriptor& first);

  std::optional<uint32_t> own_buffer_bytes_;
  MutableBytes region_;
  Ring* incoming_ = nullptr;
  Ring* outgoing_ = nullptr;
  uint16_t slots_ = 0;
  uint32_t fullest_ = 0;  // The most bytes that came in a buffer with the flag.
  bool offered_buffers_ = false;
};

}  // namespace uroce::dpdk
