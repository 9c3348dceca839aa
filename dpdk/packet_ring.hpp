// Sends and receives through the rings of the af_packet driver's socket, in place of the driver.
// The driver counts a frame as sent once it is in the ring, leaves there what the kernel had no
// room for, and waits in poll() when the ring is full. It reads a received frame with no barrier
// after its status, so on arm64 it may copy what the slot held before.
#pragma once

#include "common/fd.hpp"
#include "dpdk/pool.hpp"

namespace uroce::dpdk {

class PacketRing {
 public:
  // The socket has an RX ring and then a TX ring, each of `slots` times limits::frame_bytes.
  PacketRing(int socket, size_t slots, Pool& pool);

  // Copies frames into buffers of the pool, and returns how many. Without buffers they wait.
  size_t receive(std::span<nic::Frame> frames);

  // Frees the frames that the kernel took, and returns how many. It never waits, and leaves no
  // frame in the ring that the kernel did not take.
  size_t send(std::span<const nic::Frame> frames);
  // The last send() moved nothing, and not for want of room: the interface drops its first frame.
  bool was_refused() const { return refused_; }

 private:
  uint8_t* rx_slot(size_t ahead) const;
  uint8_t* tx_slot(size_t ahead) const;

  int socket_;
  size_t slots_;
  Pool& pool_;
  Mapping rings_;
  size_t next_rx_ = 0;
  size_t next_tx_ = 0;             // The slot at which the kernel looks next.
  size_t offer_ = nic::max_burst;  // A frame that is not taken was copied in vain.
  bool refused_ = false;
};

}  // namespace uroce::dpdk
