// One thread's part of a capture: it copies the frames that pass a filter into a ring, which the
// control thread empties. A frame that finds the ring full is counted, and the thread goes on.
#pragma once

#include <boost/lockfree/spsc_queue.hpp>

#include "nic/observer.hpp"

namespace uroce::emulator {

// A frame must pass every part that is set.
struct CaptureFilter {
  struct Qp {
    Qpn qpn;
    std::optional<unsigned> device{};
  };

  std::optional<unsigned> device{};
  std::optional<uint32_t> uid{};
  uint32_t run = 0;
  std::vector<Qp> qps{};
  std::vector<Ip> peers{};

  bool passes(const nic::FrameEvent& event) const;
};

class Tap final : public nic::FrameObserver {
 public:
  struct Frame {
    Time time;
    uint64_t missed_before;
    uint32_t length;
    uint32_t kept;
    uint32_t device;
    nic::Direction direction;
    bool has_notes;
  };
  struct Notes {
    std::optional<Refusal> fault;
    std::optional<Incident> verdict;
  };

  Tap(CaptureFilter filter, uint32_t snap_length, size_t ring_bytes);

  void on_frame(const nic::FrameEvent& event) override;

  // The rest is for the control thread.
  // Of the oldest frame, or `never`.
  Time next_time() const { return frames_.read_available() != 0 ? frames_.front().time : never; }
  Frame take(std::vector<uint8_t>& data, Notes& notes);
  // Since the latest frame that found room. Ask only once the thread has let go of the tap.
  uint64_t missed_at_end() const { return missed_; }

 private:
  const CaptureFilter filter_;
  const uint32_t snap_length_;
  // A frame's bytes and notes go in first, so they are there when its entry is seen.
  boost::lockfree::spsc_queue<Frame> frames_;
  boost::lockfree::spsc_queue<uint8_t> bytes_;
  uint64_t missed_ = 0;
};

}  // namespace uroce::emulator
