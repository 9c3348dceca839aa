// A plain Ethernet switch between NICs of one process. It loses nothing: a frame for a port whose
// queue is full stays with its sender, and so do those behind it. Senders that wait for one port
// take turns. One thread uses it.
#pragma once

#include "common/address.hpp"
#include "common/limits.hpp"
#include "nic/frame_ring.hpp"
#include "nic/pool.hpp"
#include "nic/wire.hpp"

namespace uroce::nic {

class Switch {
 public:
  // Made anywhere, then attached. It lasts for as long as the switch is used.
  class Port final : public Wire {
   public:
    static constexpr size_t queue_frames = 256;

    Port(Switch& of, const Mac& mac) : switch_(of), mac_(mac) { line_.reserve(limits::devices); }

    bool has_frames() const { return !queue_.empty(); }
    size_t receive(std::span<Frame> frames) override;
    size_t transmit(std::span<const Frame> frames) override;
    void withdraw() override;
    bool is_internal() const override { return true; }

   private:
    bool forward(const Frame& frame);
    bool flood(const Frame& frame);
    bool may_send_to(Port& other);
    void wait_at(Port* other);

    Switch& switch_;
    const Mac mac_;
    FrameRing queue_{queue_frames};
    std::vector<const Port*> line_;  // The senders that wait for this port. The first is next.
    Port* waits_at_ = nullptr;
    Port* refused_by_ = nullptr;  // In this transmit().
    // A frame that could not yet be copied to every port, and how many have it.
    const void* flooding_ = nullptr;
    size_t flooded_ = 0;
  };

  explicit Switch(Pool& pool) : pool_(pool) { ports_.reserve(limits::devices); }

  void attach(Port& port) { ports_.push_back(&port); }

 private:
  Pool& pool_;
  std::vector<Port*> ports_;
};

}  // namespace uroce::nic
