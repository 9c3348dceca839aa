// An Ethernet switch between the NICs of one process. One thread uses it.
//
// It has two sets of links, whose frames never meet: the common ones, and those of the runs that
// ask for their own. Links with a rate or a delay are TimedLinks. Those with neither pass frames
// on at once, and lose none: a frame for a port whose queue is full stays with its sender, and so
// do those behind it. Senders that wait for one port take turns.
#pragma once

#include "common/address.hpp"
#include "common/limits.hpp"
#include "nic/frame_ring.hpp"
#include "nic/pool.hpp"
#include "nic/timed_links.hpp"
#include "nic/wire.hpp"

namespace uroce::nic {

class Switch {
 public:
  // Made anywhere, then attached. It lasts for as long as the switch is used.
  class Port final : public Wire {
   public:
    static constexpr size_t queue_frames = 256;

    Port(Switch& of, const Mac& mac);

    // Of the output toward it, on the timed links of both sets.
    QueueCounters counters() const { return counters_; }
    size_t receive(std::span<Frame> frames) override;
    size_t transmit(std::span<const Frame> frames) override;
    void withdraw() override;
    Uplinks* uplinks() override { return &uplinks_; }

   private:
    friend Switch;

    size_t receive_timed(std::span<Frame> frames);
    bool forward(const Frame& frame);
    bool forward_timed(const Frame& frame, Port* to);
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
    Uplinks uplinks_;
    QueueCounters counters_;
    TimedLinks::Link common_link_{uplinks_.common, report, counters_};
    TimedLinks::Link run_link_{uplinks_.of_runs, report, counters_};
  };

  // `seed` decides which frames are marked.
  explicit Switch(Pool& pool, const SwitchSettings& settings = {}, uint64_t seed = 0);

  // Any thread may read them.
  const SwitchSettings& settings() const { return settings_; }
  void attach(Port& port);
  // For the frames that are `on_run_link`. What an earlier setting still holds arrives at once.
  void set_run_link(const LinkSettings& link) { run_links_.set_link(link, now_); }

  // Call it before each pass of the ports' pipelines, whose frames then leave at this time.
  void advance(Time now) {
    now_ = now;
    common_links_.advance(now);
    run_links_.advance(now);
  }
  // When the next pass is due, if nothing more is sent.
  Time deadline() const {
    return std::min(common_links_.deadline(now_), run_links_.deadline(now_));
  }
  bool has_timed_frames() const { return !common_links_.empty() || !run_links_.empty(); }

 private:
  Pool& pool_;
  const SwitchSettings settings_;
  TimedLinks common_links_;
  TimedLinks run_links_;
  Time now_{};
  std::vector<Port*> ports_;
};

}  // namespace uroce::nic
