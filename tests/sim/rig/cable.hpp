// A wire whose other end a test holds, or one that leads to a port of the switch. Either way it
// keeps a copy of what is sent, and can be slow.
#pragma once

#include <deque>

#include "nic/wire.hpp"
#include "tests/sim/rig/heap_pool.hpp"
#include "tests/sim/rig/memory.hpp"

namespace uroce::rig {

class Cable final : public nic::Wire {
 public:
  explicit Cable(HeapPool& pool, nic::Wire* switch_port = nullptr)
      : pool_(pool), switch_port_(switch_port) {
    if (switch_port != nullptr)
      switch_port->report = [this](const Incident& drop) { report(drop); };
  }
  Cable(const Cable&) = delete;

  size_t receive(std::span<nic::Frame> frames) override {
    frames = frames.first(std::min(frames.size(), burst));
    if (is_internal()) return switch_port_->receive(frames);
    size_t count = 0;
    for (; count < frames.size() && !arriving.empty(); arriving.pop_front())
      frames[count++] = pool_.received(arriving.front());
    return count;
  }

  size_t transmit(std::span<const nic::Frame> frames) override {
    size_t count = 0;
    for (; count < frames.size() && room != 0; ++count, --room) {
      const nic::Frame& frame = frames[count];
      Buffer copy(frame.data, frame.data + frame.length);
      // Only the copy is sealed, so that the frame goes on as it would with nobody looking.
      if (is_internal())
        nic::Frame{.data = copy.data(), .length = frame.length, .icrc = frame.icrc}.seal();
      if (!is_internal()) {
        pool_.free(frame);
      } else if (switch_port_->transmit({&frame, 1}) == 0) {
        break;
      }
      if (frame.label.order != nic::Label::Order::stay_lost) sent.push_back(std::move(copy));
    }
    return count;
  }

  void withdraw() override {
    if (is_internal()) switch_port_->withdraw();
  }
  nic::Uplinks* uplinks() override {
    return switch_port_ != nullptr ? switch_port_->uplinks() : nullptr;
  }

  std::deque<Buffer> arriving;
  std::vector<Buffer> sent;
  size_t burst = nic::max_burst;      // The most frames that one pass receives.
  size_t room = HeapPool::unlimited;  // How many more it takes.

 private:
  HeapPool& pool_;
  nic::Wire* const switch_port_;
};

}  // namespace uroce::rig
