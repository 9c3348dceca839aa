// A block that is a mapping of its own is known to go, so the daemon hears first. Whether a heap
// shrinks shows only afterwards. Its other blocks keep their pages, and registration caches rely on
// that.
#include "verbs/shim/pins/heap.hpp"

#include <sys/uio.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "verbs/shim/pins/glibc_block.hpp"
#include "verbs/shim/pins/sweep.hpp"
#include "verbs/shim/process.hpp"

extern "C" {
[[gnu::weak, gnu::visibility("default")]] int __sanitizer_install_malloc_and_free_hooks(
    void (*)(const void*, size_t), void (*)(const void*));
[[gnu::weak, gnu::visibility("default")]] int __sanitizer_get_ownership(const void*);
[[gnu::weak, gnu::visibility("default")]] size_t __sanitizer_get_allocated_size(const void*);
[[gnu::weak, gnu::visibility("default")]] void __asan_init();
}

namespace uroce::shim {
namespace {

using Free = void(void*);
using Realloc = void*(void*, size_t);

void first_free(void* data);

std::atomic<Free*> allocators_free = first_free;
std::atomic<Realloc*> allocators_realloc = nullptr;
std::atomic<bool> watches_glibc = false;
std::atomic<bool> is_glibcs = false;
bool knows_thread_heaps = false;
// The start of the highest page below the break that may be registered.
std::atomic<uint64_t> highest_page = 0;

template <class Function>
bool is_in_libc(Function* function) {
  Dl_info own{};
  Dl_info libc{};
  return dladdr(reinterpret_cast<void*>(function), &own) != 0 &&
         dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc) != 0 &&
         own.dli_fbase == libc.dli_fbase;
}

// glibc's debugging allocator hides from dlsym() as the shim does.
template <class Function>
Function* allocators(const char* name) {
  void* found = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<Function*>(is_in_libc(found) ? dlvsym(RTLD_NEXT, name, UROCE_LIBC_VERSION)
                                                       : found);
}

// dlsym() frees its last error message, even while that is being freed. That one is left.
void first_free(void* data) {
  [[gnu::tls_model("initial-exec")]] static thread_local bool searching = false;
  if (searching) return;
  searching = true;
  const KeptErrno kept;
  Free* const found = allocators<Free>("free");
  is_glibcs = is_in_libc(found);
  allocators_free = found;
  searching = false;
  allocators_free.load()(data);
}

Realloc* find_realloc() {
  if (allocators_realloc.load(std::memory_order_relaxed) == nullptr) [[unlikely]]
    allocators_realloc = allocators<Realloc>("realloc");
  return allocators_realloc.load(std::memory_order_relaxed);
}

[[gnu::constructor]] void find_allocator() {
  first_free(nullptr);
  find_realloc();
}

// Valgrind leaves libc's functions where they are, and runs its own in their place.
bool is_under_valgrind() { return has_library("/vgpreload_"); }

// A sanitizer gives a block above 128 KiB a mapping of its own. ASan counts its red zone in.
void before_sanitizer_frees(const void* data) {
  const size_t largest_in_heap = (128U << 10) - (__asan_init != nullptr ? 2048 : 0);
  if (!Pins::exist() || __sanitizer_get_ownership(data) == 0) return;
  const size_t size = __sanitizer_get_allocated_size(data);
  if (size > largest_in_heap)
    Pins().drop(Span::around(reinterpret_cast<uint64_t>(data), size), ReleasedBy::free);
}

void choose_watch() {
  if (__sanitizer_install_malloc_and_free_hooks != nullptr &&
      __sanitizer_get_ownership != nullptr) {
    __sanitizer_install_malloc_and_free_hooks([](const void*, size_t) {}, before_sanitizer_frees);
  }
  const char* tunables = std::getenv("GLIBC_TUNABLES");  // One changes the size of those heaps.
  knows_thread_heaps = tunables == nullptr || std::strstr(tunables, "hugetlb=") == nullptr;
  if (allocators_free == first_free) first_free(nullptr);
  watches_glibc = is_glibcs && !is_under_valgrind();
}

// The end is read again under the lock: what is registered by then lies below it.
[[gnu::cold, gnu::noinline]] void drop_above_break(ReleasedBy call) {
  Pins pins;
  const uint64_t end = page_up(program_break());
  if (end > highest_page) return;
  pins.drop({end, highest_page + page_bytes()}, call);
  highest_page = end - page_bytes();
}

[[gnu::cold, gnu::noinline]] void drop_above(const GlibcHeap& heap, ReleasedBy call) {
  if (!Pins::exist()) return;
  Pins pins;
  pins.drop({heap.start() + heap.size(), heap.start() + GlibcHeap::most_bytes}, call);
}

// The heap may be gone, so the kernel reads its size. Returns true if it is.
bool drop_above_later(Pins& pins, Span heap, ReleasedBy call) {
  GlibcHeap now{};
  const iovec here{&now, sizeof now};
  const iovec there{reinterpret_cast<void*>(heap.start), sizeof now};
  if (kernel(SYS_process_vm_readv, gettid(), &here, 1, &there, 1, 0) < 0) {
    const bool is_gone = kernel(SYS_msync, heap.start, 1, MS_ASYNC) != 0;
    if (is_gone) pins.drop(heap, call);
    return is_gone;
  }
  // The address may have gone to something that is no heap.
  if (now.bytes != 0 && now.bytes == page_down(now.bytes))
    pins.drop({heap.start + std::min(now.bytes, heap.bytes()), heap.end}, call);
  return false;
}

// Once glibc has unmapped an arena's last heap, it goes on to trim the one before.
[[gnu::noinline]] void within_later_heap(const GlibcHeap* heap, ReleasedBy call,
                                         Callable<void()> give_back) {
  std::array<Span, 64> chain;
  size_t count = 0;
  for (; heap != nullptr && count < chain.size(); heap = heap->earlier)
    chain[count++] = Span::around(heap->start(), GlibcHeap::most_bytes);
  give_back();
  if (!Pins::exist()) return;
  Pins pins;
  while (count != 0 && !pins.touch(chain[count - 1])) --count;
  for (size_t i = 0; i < count && drop_above_later(pins, chain[i], call);) ++i;
}

// Runs `give_back`, which frees or resizes a block in a heap.
template <class GiveBack>
void within_heap(GlibcBlock block, ReleasedBy call, GiveBack give_back) {
  if (!block.is_in_thread_heap() || !knows_thread_heaps) {
    give_back();
    if (program_break() <= highest_page.load(std::memory_order_relaxed)) drop_above_break(call);
  } else if (const GlibcHeap& heap = GlibcHeap::of(block); heap.earlier == nullptr) {
    const uint64_t before = heap.size();
    give_back();
    if (heap.size() < before) drop_above(heap, call);
  } else if (constexpr uint64_t worth_a_look = 64U << 10; block.bytes() >= worth_a_look) {
    within_later_heap(&heap, call, give_back);
  } else {
    give_back();
  }
}

[[gnu::noinline]] void free_mapping(void* data, ReleasedBy call) {
  if (Pins::exist()) Pins().drop(GlibcBlock(data).mapping(), call);
  allocators_free.load(std::memory_order_relaxed)(data);
}

// glibc would grow it with mremap(), which may or may not move it. A copy always does.
void* resize_mapping(void* data, size_t size) {
  const GlibcBlock block(data);
  const Span mapping = block.mapping();
  if (!Pins::exist() || size > PTRDIFF_MAX || !Pins().touch(mapping))
    return find_realloc()(data, size);
  if (const uint64_t end = block.mapping_end_for(size); end <= mapping.end) {
    Pins().drop({size == 0 ? mapping.start : end, mapping.end}, ReleasedBy::realloc);
    return find_realloc()(data, size);
  }
  void* larger = std::malloc(size);
  if (larger == nullptr) return nullptr;
  std::memcpy(larger, data, mapping.end - reinterpret_cast<uint64_t>(data));
  free_mapping(data, ReleasedBy::realloc);
  return larger;
}

}  // namespace

void watch_heap(Span span) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, choose_watch);
  const Pins locked;
  if (span.end <= page_up(program_break()))
    highest_page = std::max(highest_page.load(), span.end - page_bytes());
}

}  // namespace uroce::shim

using namespace uroce::shim;

UROCE_QUIET_HOOK(void, free, (void* data)) {
  Free* const give_back = allocators_free.load(std::memory_order_relaxed);
  if (!watches_glibc.load(std::memory_order_acquire) || data == nullptr) return give_back(data);
  const GlibcBlock block(data);
  if (block.is_own_mapping()) return free_mapping(data, ReleasedBy::free);
  within_heap(block, ReleasedBy::free, [&] { give_back(data); });
}

UROCE_QUIET_HOOK(void*, realloc, (void* data, size_t size)) {
  if (!watches_glibc.load(std::memory_order_acquire) || data == nullptr)
    return find_realloc()(data, size);
  const GlibcBlock block(data);
  if (block.is_own_mapping()) return resize_mapping(data, size);
  within_heap(block, ReleasedBy::realloc, [&] { data = find_realloc()(data, size); });
  return data;
}

UROCE_QUIET_HOOK(int, malloc_trim, (size_t kept)) {
  const int result = next_malloc_trim()(kept);
  if (result == 0) return 0;
  if (watches_glibc) drop_above_break(ReleasedBy::malloc_trim);
  drop_discarded(ReleasedBy::malloc_trim);
  return result;
}
