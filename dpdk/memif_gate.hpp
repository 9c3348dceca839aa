// When a memif peer leaves, DPDK's interrupt thread unmaps the rings, whether or not an lcore is
// in the middle of a burst. This gate makes it wait.
#pragma once

#include <atomic>

namespace uroce::dpdk {

// A daemon has one port, and a memif port has one lcore.
class MemifGate {
 public:
  // Held by the lcore for one burst. While it is false, the port must be left alone.
  class Pass {
   public:
    explicit Pass(bool is_memif) : needed_(is_memif) {
      if (!needed_) return;
      in_burst_.store(true, std::memory_order_relaxed);
      // The driver's look at whether it is connected is a plain load, which must not come first.
      std::atomic_thread_fence(std::memory_order_seq_cst);
    }
    Pass(const Pass&) = delete;
    ~Pass() {
      if (needed_) in_burst_.store(false, std::memory_order_release);
    }
    explicit operator bool() const { return !needed_ || !shut_.load(); }

   private:
    bool needed_;
  };

  static void wait_for_burst();
  static void shut() {
    shut_.store(true);
    wait_for_burst();
  }
  static void open() { shut_.store(false); }

  // The rings that a burst saw are still there for as long as this count stays the same.
  static unsigned departures() { return departures_.load(); }
  static void on_departure() {
    ++departures_;
    wait_for_burst();
  }

 private:
  static inline std::atomic<bool> in_burst_ = false;
  static inline std::atomic<bool> shut_ = false;
  static inline std::atomic<unsigned> departures_ = 0;
};

}  // namespace uroce::dpdk
