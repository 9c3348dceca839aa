#include "verbs/shim/pins/registration.hpp"

#include <utility>

#include "common/verbs.hpp"
#include "verbs/shim/pins/heap.hpp"
#include "verbs/shim/pins/layout.hpp"
#include "verbs/shim/pins/paging.hpp"
#include "verbs/shim/pins/pins.hpp"

namespace uroce::shim {
namespace {

bool is_private(Span span) {
  bool any_shared = false;
  return PageMap().each_page(span, [&](uint64_t, uint64_t bits) {
    any_shared |= (bits & (PageMap::file_or_shared | PageMap::present)) != PageMap::present;
  }) && !any_shared;
}

[[gnu::tls_model("initial-exec")]] thread_local Span own_stack;
[[gnu::tls_model("initial-exec")]] thread_local bool knows_own_stack = false;

// As a thread ends, glibc discards its stack but for what is near the top. Its frame is a little
// above this one.
void drop_own_stack(void*) {
  // It is PTHREAD_STACK_MIN as glibc was built with it. Programs get a figure that may be larger.
#ifdef __aarch64__
  constexpr uint64_t kept_by_glibc = 128U << 10;
#else
  constexpr uint64_t kept_by_glibc = 16U << 10;
#endif
  const auto here = reinterpret_cast<uint64_t>(__builtin_frame_address(0));
  Pins().drop({own_stack.start, page_down(here + 256) - kept_by_glibc}, ReleasedBy::thread_exit);
}

// A stack with no guard is one that the program supplied, and glibc leaves that alone.
Span stack_that_glibc_made() {
  pthread_attr_t attributes;
  if (gettid() == getpid() || pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* start = nullptr;
  size_t bytes = 0;
  size_t guard = 0;
  pthread_attr_getstack(&attributes, &start, &bytes);
  pthread_attr_getguardsize(&attributes, &guard);
  pthread_attr_destroy(&attributes);
  return guard == 0 ? Span{} : Span::around(reinterpret_cast<uint64_t>(start), bytes);
}

void watch_stack(Span span) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static pthread_key_t key;
  static bool has_key = false;
  if (!std::exchange(knows_own_stack, true)) own_stack = stack_that_glibc_made();
  if ((span & own_stack).empty()) return;
  pthread_once(&once, [] { has_key = pthread_key_create(&key, drop_own_stack) == 0; });
  if (has_key) pthread_setspecific(key, &key);
}

}  // namespace

protocol::Note prepare_pages(const ib_uverbs_reg_mr& request) {
  if ((request.access_flags & rights::on_demand) != 0) return {};
  const Span span = Span::around(request.start, std::max<uint64_t>(request.length, 1));
  if (span.empty() || !populate(span, (request.access_flags & rights::local_write) != 0))
    return {protocol::Note::unusable};
  watch_heap(span);
  watch_stack(span);
  const bool takes_atomics = (request.access_flags & (rights::remote_atomic | rights::bind)) != 0;
  return {takes_atomics && is_private(span) ? protocol::Note::all_private : 0};
}

}  // namespace uroce::shim
