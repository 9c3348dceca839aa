// The daemon's side of one capture: a tap on each thread, merged into pcapng blocks as the reader
// asks for them.
#pragma once

#include "emulator/capture/pcapng.hpp"
#include "emulator/capture/progress.hpp"
#include "emulator/capture/tap.hpp"
#include "emulator/daemon/daemon.hpp"

namespace uroce::emulator {

class Capture;
using Captures = std::set<Capture*>;  // Those that are under way.

class Capture final : public Session {
 public:
  static constexpr size_t most_per_user = 32;

  struct Options {
    CaptureFilter filter{};
    unsigned first_device = 0;  // The reader has described its interface.
    uint32_t snap_length = whole_frames;
    uint64_t count = UINT64_MAX;
  };

  // Calls `started` once every lcore has its tap.
  Capture(Daemon& daemon, Captures& captures, const Credentials& reader, const Options& options,
          Callback started);
  Capture(const Capture&) = delete;
  ~Capture() override;

  void on_request(Message request, Respond respond) override;
  // For a daemon whose lcores have stopped.
  void leave_last_frames();

 private:
  void remove_taps(Callback removed);
  const pcapng::Blocks& next_reply();
  uint32_t interface_of(unsigned device, pcapng::Blocks& out);
  Tap* oldest_until(Time horizon) const;

  Daemon& daemon_;
  Captures& captures_;
  const Credentials reader_;
  const uint32_t snap_length_;
  const uint64_t count_;
  std::vector<unsigned> interfaces_;  // The device of each.
  const Duration clock_offset_;       // From the steady clock to the time of day.
  // Shared with the lcores' tasks, which may outlast the reader. The last is the control thread's.
  const std::shared_ptr<std::deque<Tap>> taps_ = std::make_shared<std::deque<Tap>>();
  CaptureProgress progress_;
  pcapng::Blocks reply_;  // The latest.
  Fd last_frames_;
  bool stopped_ = false;
};

}  // namespace uroce::emulator
