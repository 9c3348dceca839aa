// Frame buffers from the heap. It can run short, and throws std::logic_error when a buffer comes
// back twice.
#pragma once

#include <memory>
#include <unordered_map>

#include "nic/pool.hpp"

namespace uroce::rig {

class HeapPool final : public nic::Pool {
 public:
  static constexpr size_t unlimited = ~size_t{0};

  HeapPool() : Pool(0) {}

  bool take(std::span<uint8_t*> data) override;
  using Pool::free;
  void free(std::span<const nic::Frame> frames) override;

  // As a port's RX ring has buffers of its own, this works while the pool is short. The buffer has
  // the frame's exact size, so that ASan sees an overrun.
  nic::Frame received(Bytes bytes);
  size_t lent() const { return lent_.size(); }

  size_t room = unlimited;  // How many more take() gives.

 private:
  uint8_t* lend(size_t bytes);

  std::unordered_map<const void*, std::unique_ptr<uint8_t[]>> lent_;
};

}  // namespace uroce::rig
