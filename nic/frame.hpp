// A frame in its buffer, and the plain data that travels beside it.
#pragma once

#include "common/bytes.hpp"
#include "common/ids.hpp"
#include "common/refusal.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::nic {

// The most frames that move at once.
constexpr size_t max_burst = 64;

enum class Direction : uint8_t { tx, rx };
enum class FaultAction : uint8_t;
const char* name(FaultAction action);

// The end of a frame that is in a device.
struct Party {
  Owner owner{};
  Qpn qpn{};
  uint32_t device = 0;
};

// What became of a frame so far. It crosses the switch with the frame, but no other wire.
struct Label {
  // What a scripted fault has decided, for the receive path to carry out.
  enum class Order : uint8_t {
    none,
    lose,       // It was lost on its way in,
    stay_lost,  // or on its way out, and travels only to be captured in its turn.
    refuse,     // The responder answers with the fault's NAK.
    fail_qp,
  };

  bool has_order() const { return order != Order::none; }
  bool overflowed() const { return reason == Reason::switch_buffer_full; }
  Refusal fault() const { return {.reason = reason, .actual = fault_id, .field = name(action)}; }

  Party sender{};
  // Of the latest fault that it met, or 0. With Reason::switch_buffer_full, that buffer's depth.
  uint32_t fault_id = 0;
  FaultAction action{};
  Reason reason{};
  Order order = Order::none;
  bool has_sender = false;  // It is set only for faults, observers and timed links.
};

using wire::Icrc;

// Frames move between wires, threads and queues in bursts, so this is a plain handle, and whoever
// holds it last gives its buffer back to the pool.
struct Frame {
  void* buffer = nullptr;  // The pool's name for it. Null if there was none to be had.
  uint8_t* data = nullptr;
  uint32_t length = 0;
  bool looped = false;       // It came from the device that receives it.
  bool steered = false;      // It has reached the thread that it is for.
  bool on_run_link = false;  // It crosses the switch on the links that runs have asked for.
  Icrc icrc = Icrc::unchecked;
  Label label{};

  Bytes bytes() const { return {data, length}; }
  // `part` lies within the frame.
  MutableBytes writable(Bytes part) const { return {data + (part.data() - data), part.size()}; }
  bool is_trusted() const { return icrc != Icrc::unchecked; }
  // Writes the ICRC, if it is missing.
  void seal();
};

}  // namespace uroce::nic
