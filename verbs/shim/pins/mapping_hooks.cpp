// The libc calls that unmap, replace, discard or protect pages.
#include <sys/shm.h>

#include <cstdarg>

#include "verbs/shim/pins/heap.hpp"
#include "verbs/shim/pins/layout.hpp"
#include "verbs/shim/pins/sweep.hpp"
#include "verbs/shim/system_calls.hpp"

using namespace uroce;
using namespace uroce::shim;

namespace {

using Make = Callable<long()>;

// The kernel refuses an address within a page.
Span pages_at(uint64_t address, uint64_t length) {
  return address == page_down(address) ? Span::around(address, length) : Span{};
}

// A call that replaces pages may unmap them, and then fail.
long releasing(Span span, ReleasedBy call, Make make) {
  Release release(call);
  release.take(span);
  const long result = make();
  if (result != -1) return result;
  release.undo();
  drop_unmapped(span, call);
  return result;
}

// If new pages come where some are registered, the old ones went unseen.
long mapping(uint64_t length, Make make) {
  const long result = make();
  if (result != -1) Pins().drop(pages_at(result, length), ReleasedBy::unseen_call);
  return result;
}

long remapping(Span old, uint64_t length, uint64_t flags, uint64_t target, Make make) {
  const bool may_move = flags == MREMAP_MAYMOVE && length > old.bytes();
  // If there is room where the pages are, they stay, and no transfer must fail meanwhile.
  if (may_move && Pins().touch(old)) {
    const KeptErrno kept;
    const long result = kernel(SYS_mremap, old.start, old.bytes(), length, 0);
    if (result != -1) return result;
  }
  const bool moves = may_move || (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
  Release release(ReleasedBy::mremap);
  release.take({moves ? old.start : old.start + page_up(length), old.end});
  if ((flags & MREMAP_FIXED) != 0) release.take(pages_at(target, length));
  const long result = make();
  if (result == -1 || (moves && static_cast<uint64_t>(result) == old.start)) release.undo();
  return result;
}

// MADV_FREE leaves a pinned page where it is. Unless they are removed, so do the others with a page
// that belongs to a file or is shared.
long advising(Span span, long advice, Make make) {
  constexpr long dont_need_locked = 24;
  constexpr long install_guard = 102;
  const bool discards =
      advice == MADV_DONTNEED || advice == dont_need_locked || advice == install_guard;
  if (discards || advice == MADV_FREE || advice == MADV_PAGEOUT) Pins().forget_on_demand(span);
  if ((!discards && advice != MADV_REMOVE) || !Pins().touch(span)) return make();
  Release release(ReleasedBy::madvise);
  const auto take_own_pages = [&](const Area& area) {
    if (!area.shared && (area.inode == 0 || area.writable)) release.take(area.span & span);
  };
  if (!discards || !each_area(span, take_own_pages)) release.take(span);
  const long result = make();
  if (result == -1 && errno != ENOMEM) release.undo();  // With ENOMEM it only skipped the holes.
  return result;
}

// The call has no length. A segment may be in several mappings, as after an mprotect().
long detaching(uint64_t address, Make make) {
  Release release(ReleasedBy::shmdt);
  uint64_t segment = UINT64_MAX;
  each_area({address, UINT64_MAX}, [&](const Area& area) {
    if (!area.shared || area.span.start - area.offset != address) return;
    if (segment == UINT64_MAX) segment = area.inode;
    if (area.inode == segment) release.take(area.span);
  });
  const long result = make();
  if (result == -1) release.undo();
  return result;
}

long attaching(uint64_t segment, uint64_t address, uint64_t flags, Make make) {
  shmid_ds status{};
  if ((flags & SHM_REMAP) == 0 || shmctl(static_cast<int>(segment), IPC_STAT, &status) != 0)
    return make();
  const uint64_t start = (flags & SHM_RND) != 0 ? page_down(address) : address;
  return releasing(pages_at(start, status.shm_segsz), ReleasedBy::shmat, make);
}

long breaking(uint64_t end, Make make) {
  const auto now = static_cast<uint64_t>(kernel(SYS_brk, 0));
  if (end == 0 || end >= now) return make();
  Release release(ReleasedBy::brk);
  release.take({page_up(end), page_up(now)});
  const long result = make();
  if (static_cast<uint64_t>(kernel(SYS_brk, 0)) == now) release.undo();
  return result;
}

long protecting(Span span, uint64_t protection, Make make) {
  if ((protection & PROT_WRITE) != 0 && (protection & PROT_READ) != 0) return make();
  if (Pins pins; pins.touch(span)) {
    pins.forget_on_demand(span);
    each_area(span, [&](const Area& area) {
      if (area.shared) pins.alias(area.span & span);
    });
  }
  const long result = make();
  Pins().forget_on_demand(span);  // A transfer may have brought some in again meanwhile.
  return result;
}

// Makes a libc function's call as the system call `number` with those arguments.
template <class Result, class Call, class... Arguments>
Result as(long number, Call call, Arguments... arguments) {
  return Result(around_mapping_call({number, {long(arguments)...}}, [&] { return long(call()); }));
}

}  // namespace

long uroce::shim::around_mapping_call(const SystemCall& call, Make make) {
  if (!Pins::exist()) return make();
  const auto [address, length, third, fourth, fifth, sixth] = call.arguments;
  const Span span = pages_at(address, length);
  switch (call.number) {
    case SYS_munmap: return releasing(span, ReleasedBy::munmap, make);
    case SYS_mmap:
      return (fourth & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED
                 ? releasing(span, ReleasedBy::mmap, make)
                 : mapping(length, make);
    case SYS_mremap: return remapping(span, third, static_cast<uint32_t>(fourth), fifth, make);
    case SYS_madvise: return advising(span, static_cast<int>(third), make);
    case SYS_remap_file_pages:
      return releasing(pages_at(page_down(address), page_down(length)),
                       ReleasedBy::remap_file_pages, make);
    case SYS_shmdt: return detaching(address, make);
    case SYS_shmat: return attaching(address, length, third, make);
    case SYS_brk: return breaking(address, make);
    default: return protecting(span, third, make);
  }
}

#define UROCE_MMAP_HOOK(name)                                                                    \
  UROCE_QUIET_HOOK(void*, name,                                                                  \
                   (void* at, size_t length, int protection, int flags, int fd, off_t offset)) { \
    const auto call = [&] { return next_##name()(at, length, protection, flags, fd, offset); };  \
    return as<void*>(SYS_mmap, call, at, length, protection, flags);                             \
  }
UROCE_MMAP_HOOK(mmap)
UROCE_MMAP_HOOK(mmap64)

UROCE_QUIET_HOOK(int, munmap, (void* at, size_t length)) {
  const auto call = [&] { return next_munmap()(at, length); };
  return as<int>(SYS_munmap, call, at, length);
}

UROCE_QUIET_HOOK(void*, mremap, (void* at, size_t length, size_t new_length, int flags, ...)) {
  va_list arguments;
  va_start(arguments, flags);
  void* to = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(arguments, void*) : nullptr;
  va_end(arguments);
  const auto call = [&] { return next_mremap()(at, length, new_length, flags, to); };
  return as<void*>(SYS_mremap, call, at, length, new_length, flags, to);
}

UROCE_QUIET_HOOK(int, madvise, (void* at, size_t length, int advice)) {
  const auto call = [&] { return next_madvise()(at, length, advice); };
  return as<int>(SYS_madvise, call, at, length, advice);
}

UROCE_QUIET_HOOK(int, mprotect, (void* at, size_t length, int protection)) {
  const auto call = [&] { return next_mprotect()(at, length, protection); };
  return as<int>(SYS_mprotect, call, at, length, protection);
}

UROCE_HOOK(int, pkey_mprotect, (void* at, size_t length, int protection, int key)) {
  const auto call = [&] { return next_pkey_mprotect()(at, length, protection, key); };
  return as<int>(SYS_mprotect, call, at, length, protection);
}

UROCE_HOOK(int, remap_file_pages,
           (void* at, size_t length, int protection, size_t page, int flags)) {
  const auto call = [&] { return next_remap_file_pages()(at, length, protection, page, flags); };
  return as<int>(SYS_remap_file_pages, call, at, length);
}

UROCE_QUIET_HOOK(int, shmdt, (const void* at)) {
  const auto call = [&] { return next_shmdt()(at); };
  return as<int>(SYS_shmdt, call, at);
}

UROCE_QUIET_HOOK(void*, shmat, (int segment, const void* at, int flags)) {
  const auto call = [&] { return next_shmat()(segment, at, flags); };
  return as<void*>(SYS_shmat, call, segment, at, flags);
}

UROCE_QUIET_HOOK(int, brk, (void* end)) {
  const auto call = [&] { return next_brk()(end); };
  return as<int>(SYS_brk, call, end);
}

UROCE_QUIET_HOOK(void*, sbrk, (intptr_t more)) {
  const auto call = [&] { return next_sbrk()(more); };
  return more >= 0 ? call() : as<void*>(SYS_brk, call, program_break() + more);
}

UROCE_HOOK(int, dlclose, (void* library)) {
  const int result = next_dlclose()(library);
  drop_unmapped(Span::everything(), ReleasedBy::dlclose);
  return result;
}
