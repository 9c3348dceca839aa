// What stands in for pinning. The shim knows which pages are registered, and before any of them go
// it tells the daemon, and waits until no lcore uses them.
#pragma once

#include "common/own_commands.hpp"
#include "verbs/shim/libc.hpp"
#include "verbs/shim/pins/span.hpp"

namespace uroce::shim {

struct File;
class PieceIndex;
using ReleasedBy = protocol::AlterPages::ReleasedBy;

// Holds the process's one lock on them, and keeps errno. An allocator may be the caller, so nothing
// may allocate meanwhile. In a signal handler that interrupted another or a verb, or after vfork(),
// it does nothing.
class Pins {
 public:
  // Whether any page is registered. It takes no lock.
  static bool exist() { return exist_.load(std::memory_order_relaxed); }
  // In a forked child, whose pages are its own.
  static void forget_all();

  Pins();
  Pins(const Pins&) = delete;
  ~Pins();

  // Makes sure that add() has memory, and that the hooks wait for this lock from now on.
  bool reserve();
  void add(File& file, uint32_t region, Span span);
  // Adds pages that have been brought in, unless they are known already.
  void add_on_demand(File& file, Span span);
  void remove(File& file, uint32_t region) { remove(file, region, region); }
  void remove(File& file) { remove(file, 0, UINT32_MAX); }

  bool touch(Span span) const;
  // Calls `visit` with each registered part of `span`. It must change nothing.
  void each_in(Span span, Callable<void(Span)> visit) const;

  // The pages are gone, or are sure to go.
  void drop(Span span, ReleasedBy call);
  // The pages are about to change in a way that pinned ones outlast, but not those on demand.
  void forget_on_demand(Span span);
  // The pages are about to lose their protection, which on a shared mapping stops even the daemon.
  // Maps them again elsewhere, as they are. The span is within one mapping.
  void alias(Span span);

 private:
  friend class Release;

  void remove(File& file, uint32_t first_region, uint32_t last_region);
  void revoke(Span span, ReleasedBy call, const void* release);
  void settle(Span span, const void* release, bool gone);

  static inline std::atomic<bool> exist_ = false;
  KeptErrno errno_;
  Engaged engaged_;
  bool locked_ = false;
  PieceIndex* index_ = nullptr;
};

// Spans a call that releases pages, but may fail. It holds no lock: other libraries hook these
// calls too, and take locks of their own there.
class Release {
 public:
  explicit Release(ReleasedBy call) : call_(call) {}
  Release(const Release&) = delete;
  ~Release() { settle(true); }

  void take(Span span);
  // The call failed, and the pages are still there.
  void undo() { settle(false); }

 private:
  void settle(bool gone);

  ReleasedBy call_;
  Span taken_{UINT64_MAX, 0};  // From the first page to the last.
};

}  // namespace uroce::shim
