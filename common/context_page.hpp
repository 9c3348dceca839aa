// What the shim and the daemon share for one verbs context. It starts the context's shared file,
// and the rings follow it. The client can write all of it, so the daemon trusts none of it.
#pragma once

#include <atomic>
#include <cstdint>

#include "common/errand_order.hpp"
#include "common/ids.hpp"
#include "common/limits.hpp"
#include "common/verbs.hpp"

namespace uroce {

struct RingPlace {
  uint64_t offset;
  uint64_t bytes;  // 0 if there is no such ring.
};

// With these the shim rings a doorbell without asking, and flushes the QP if the daemon dies.
struct QpSlot {
  std::atomic<QpState> state;
  Qpn qpn;
  uint32_t send_cq;
  uint32_t receive_cq;
  RingPlace send_ring;
  RingPlace receive_ring;
};

struct CqSlot {
  enum class Armed : uint32_t { no, solicited, any };

  std::atomic<Armed> armed;
  RingPlace ring;
};

// What arming a CQ that already holds entries does. By the spec it gives no event for them, so a
// program must poll once more before it sleeps. UCX does not, and would sleep for ever. In any
// other program that race should show, so `automatic` is `event` only where UCX's library is
// loaded.
enum class LateArming : uint32_t { automatic, event, none };

// The errands that the lcore has for the shim's threads. No more are out at once than it has slots.
struct ErrandBoard {
  std::atomic<uint32_t> bell;    // A futex. It changes after each post.
  std::atomic<uint32_t> posted;  // The next errand's number.
  ErrandOrder orders[limits::errands];
};

// Where the device has written in the program's memory, for Valgrind.
struct WriteLog {
  static constexpr uint32_t size = 1024;

  struct Entry {
    uint64_t address;
    uint64_t length;
  };

  std::atomic<uint32_t> is_wanted;
  std::atomic<uint32_t> has_overflowed;
  std::atomic<uint32_t> written;  // These two count entries.
  std::atomic<uint32_t> read;
  Entry entries[size];
};

struct ContextPage {
  static constexpr size_t words = limits::objects / 64;

  // Both sleeping and ringing go: set the flag, full fence, look at the other's flag.
  alignas(64) std::atomic<uint32_t> lcore_asleep;
  // A bit for each QP handle whose doorbell was rung, and a bit for each word that has any.
  alignas(64) std::atomic<uint64_t> rung_words[words / 64];
  std::atomic<uint64_t> rung[words];

  alignas(64) LateArming late_arming;  // The daemon sets it before it hands the page over.
  std::atomic<uint32_t> device_removed;

  alignas(64) ErrandBoard errands;
  alignas(64) WriteLog writes;

  alignas(64) QpSlot qps[limits::objects];
  CqSlot cqs[limits::objects];

  // Returns true if the lcore must also be woken.
  bool ring(uint32_t handle) {
    const uint32_t word = handle / 64;
    rung[word].fetch_or(uint64_t{1} << handle % 64);
    rung_words[word / 64].fetch_or(uint64_t{1} << word % 64);
    return lcore_asleep.load() != 0 && lcore_asleep.exchange(0) != 0;
  }
};

}  // namespace uroce
