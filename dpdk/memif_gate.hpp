// When a memif peer leaves, DPDK's interrupt thread unmaps the rings, whether or not an lcore is
// in the middle of a burst. A port's gate makes it wait.
#pragma once

#include <atomic>
#include <cstdint>

namespace uroce::dpdk {

// A memif port has one lcore.
class alignas(64) MemifGate {
 public:
  // Held by the lcore for one burst. While it is false, the port must be left alone.
  class Pass {
   public:
    explicit Pass(MemifGate& gate) : gate_(gate) {
      gate_.in_burst_.store(true, std::memory_order_relaxed);
      // The driver's look at whether it is connected is a plain load, which must not come first.
      std::atomic_thread_fence(std::memory_order_seq_cst);
    }
    Pass(const Pass&) = delete;
    ~Pass() { gate_.in_burst_.store(false, std::memory_order_release); }
    explicit operator bool() const { return !gate_.shut_.load(); }

   private:
    MemifGate& gate_;
  };

  explicit MemifGate(uint16_t port);
  MemifGate(const MemifGate&) = delete;
  ~MemifGate();

  uint16_t port() const { return port_; }
  void shut() {
    shut_.store(true);
    wait_for_burst();
  }
  void open() { shut_.store(false); }

  // The rings that a burst saw are still there for as long as this count stays the same.
  unsigned departures() const { return departures_.load(); }
  // The driver may be about to unmap the rings of some port whose link is down.
  static void on_departure();

 private:
  void wait_for_burst() const;

  const uint16_t port_;
  std::atomic<bool> in_burst_ = false;
  std::atomic<bool> shut_ = false;
  std::atomic<unsigned> departures_ = 0;
};

}  // namespace uroce::dpdk
