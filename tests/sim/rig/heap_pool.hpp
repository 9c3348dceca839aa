// Frame buffers from the heap. It can run short, and throws std::logic_error when a buffer comes
// back twice.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "nic/pool.hpp"

namespace uroce::rig {

class HeapPool final : public nic::Pool {
 public:
  static constexpr size_t unlimited = ~size_t{0};

  HeapPool() : Pool(offsetof(Slot, data)) {}

  bool take(std::span<uint8_t*> data) override;
  using Pool::free;
  void free(std::span<const nic::Frame> frames) override;

  // As a port's RX ring has buffers of its own, this works while the pool is short. ASan sees
  // any access beyond the frame.
  nic::Frame received(Bytes bytes);
  size_t lent() const { return slots_.size() - free_.size(); }

  size_t room = unlimited;  // How many more take() gives.

 private:
  struct Slot {
    bool is_lent;
    alignas(16) std::array<uint8_t, 5120> data;  // A received frame may be too long for the NIC.
  };

  uint8_t* lend(size_t bytes);

  std::vector<std::unique_ptr<Slot>> slots_;
  std::vector<Slot*> free_;
};

}  // namespace uroce::rig
