// What a capture's reader and the daemon exchange after the "capture" command. A request
// `command` asks for the frames so far, and a request `close` also stops the capture. The reply
// to each is a CaptureProgress, then whole pcapng blocks.
//
// A `command` that carries a memfd gets an empty reply. A daemon that stops waits for no reader:
// it leaves in that file its latest reply, which may not have arrived whole, and all that would
// have followed. Each has its length before it, in 64 bits.
#pragma once

#include <cstdint>

namespace uroce::emulator {

constexpr uint32_t whole_frames = 65535;  // As a snap length.

struct CaptureProgress {
  enum class State : uint64_t { caught_up, behind, finished };

  State state = State::caught_up;
  uint64_t captured = 0;
  uint64_t missed = 0;
};

}  // namespace uroce::emulator
