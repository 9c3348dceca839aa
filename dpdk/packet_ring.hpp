// Sends and receives through the rings of the af_packet driver's socket, in place of the driver.
// The driver counts a frame as sent once it is in the ring, leaves there what the kernel had no
// room for, and waits in poll() when the ring is full. It reads a received frame with no barrier
// after its status, so on arm64 it may copy what the slot held before.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "common/fd.hpp"
#include "dpdk/pool.hpp"
#include "transport/wire/long_datagram.hpp"

namespace uroce::dpdk {

class PacketRing {
 public:
  // The socket has an RX ring and then a TX ring, each of `slots` times limits::frame_bytes.
  PacketRing(int socket, size_t slots, Pool& pool);

  // Copies frames into buffers of the pool, and returns how many. Without buffers they wait.
  // A long datagram gives a frame for each of its segments.
  size_t receive(std::span<nic::Frame> frames);
  // Part of a datagram waits, of which the socket will not tell again.
  bool has_leftovers() const { return opened_.has_value(); }
  // Segments that the socket's buffer had no room for, since the last call. For any thread.
  uint64_t take_lost() { return lost_.exchange(0, std::memory_order_relaxed); }

  // Frees the frames that the kernel took, and returns how many. It never waits, and leaves no
  // frame in the ring that the kernel did not take.
  size_t send(std::span<const nic::Frame> frames);
  // The last send() moved nothing, and not for want of room: the interface drops its first frame.
  bool was_refused() const { return refused_; }

 private:
  // The frame in the next RX slot, which is kept until all of it has been given out.
  struct Opened {
    std::optional<wire::LongDatagram> datagram;  // Or else it goes on as the slot has it.
    size_t count = 1;
    size_t given = 0;
  };

  size_t receive_plain(std::span<nic::Frame> frames);
  bool open_next();
  Bytes read_whole(Bytes start, size_t length);
  size_t receive_opened(std::span<nic::Frame> frames);
  size_t take_buffers(std::span<uint8_t*> data);
  void release_rx_slot();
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
  std::optional<Opened> opened_;
  std::vector<uint8_t> whole_;  // For a frame that is longer than a slot.
  size_t latest_segment_bytes_ = 0;
  std::atomic<uint64_t> lost_ = 0;
};

}  // namespace uroce::dpdk
