// Each way in which registered pages can go, with their address then used again. A transfer may
// reach the old pages or fail. It must never touch the new ones.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <thread>

#include "tests/verbs/check/child.hpp"
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

constexpr size_t least_size = 64U << 10;
const size_t size = std::max(least_size, 2 * page);

// The transfers into one region, before and after its pages go.
class Trial {
 public:
  // With a `race`, the pages go in a stream of Writes, once that many have completed.
  explicit Trial(std::optional<uint64_t> race) : race_(race) {
    std::ranges::fill(source_.bytes, peers_byte);
  }

  // Registers the first whole pages from `memory` on, and returns them.
  uint8_t* registers(void* memory) {
    size_t room = size + page;
    auto* start = static_cast<uint8_t*>(std::align(page, size, memory, room));
    region_.emplace(device_.pd, Bytes(start, size));
    links_[0].run(aimed(request(IBV_WR_RDMA_WRITE, source_.whole()), *region_));
    for (uint64_t id = 0; race_ && id < stream; ++id)
      links_[0].send(aimed(request(IBV_WR_RDMA_WRITE, source_.whole(), id), *region_));
    for (uint64_t id = 0; id < race_.value_or(0); ++id)
      expect_completion(links_[0].sender.sends, id);
    return start;
  }

  // Other pages are now at that address. They may be `dirty`, if they are not fresh ones.
  void reused(bool dirty = false) {
    expect(dirty || std::ranges::count(region_->bytes, peers_byte) == 0,
           "a Write landed in the new pages");
    region_->clear();
    for (uint64_t id = race_.value_or(stream); id < stream; ++id)
      next_completion(links_[0].sender.sends);
    const Region& old = *region_;
    attempt(links_[1], aimed(request(IBV_WR_RDMA_WRITE, source_.whole()), old));
    attempt(links_[2], aimed(request(IBV_WR_RDMA_READ, old.whole()), source_));
    post_receive(links_[3].receiver.qp, old.whole());
    attempt(links_[3], request(IBV_WR_SEND, source_.whole()));
    const ibv_sge word = seen_.sge(0, 8);
    ibv_send_wr add = aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, word), old);
    add.wr.atomic.compare_add = 1;
    attempt(links_[4], add);
    old.expect_untouched();

    std::ranges::fill(seen_.bytes, 0);
    attempt(links_[5], aimed(request(IBV_WR_RDMA_READ, seen_.whole()), old));
    attempt(links_[6], aimed(request(IBV_WR_RDMA_WRITE, old.whole()), seen_));
    expect(std::ranges::count(seen_.bytes, guard_byte) == 0, "the new pages were read");

    const Region again(device_.pd, old.bytes);
    links_[7].run(aimed(request(IBV_WR_RDMA_WRITE, source_.whole()), again));
    again.expect_only(0, source_.bytes);
    region_.reset();
  }

 private:
  static constexpr uint8_t peers_byte = 0x5a;
  static constexpr uint64_t stream = 60;

  static void attempt(Link& link, const ibv_send_wr& wr) {
    link.send(wr);
    next_completion(link.sender.sends);
  }

  std::optional<uint64_t> race_;
  Device device_;
  Region source_{device_.pd, size};
  Region seen_{device_.pd, size};
  std::array<Link, 8> links_{Link(device_), Link(device_), Link(device_), Link(device_),
                             Link(device_), Link(device_), Link(device_), Link(device_)};
  std::optional<Region> region_;
};

bool maps_at(void* address, size_t length = size) {
  return mmap(address, length, read_write, map_private | MAP_FIXED_NOREPLACE, -1, 0) == address;
}

void map_again(void* address) { expect(maps_at(address), "the address cannot be used again"); }

// `replace` puts other pages in the place of those that it is given.
template <void (*Replace)(uint8_t*), Pages::Backing Backing = Pages::anonymous>
void in_a_mapping(Trial& trial) {
  const Pages pages(3 * size, Backing, Pages::apart);
  Replace(trial.registers(&pages.bytes[size]));
  trial.reused();
}

void by_munmap(uint8_t* at) {
  must(munmap(at, size), "munmap");
  map_again(at);
}

void by_syscall(uint8_t* at) {
  must(static_cast<int>(syscall(SYS_munmap, at, size)), "munmap");
  map_again(at);
}

void by_mmap(uint8_t* at) {
  expect(mmap(at, size, read_write, map_private | MAP_FIXED, -1, 0) == at, "mmap failed");
}

void by_growing(uint8_t* at) {
  void* moved = mremap(at, size, 2 * size, MREMAP_MAYMOVE);
  map_again(at);
  must(munmap(moved, 2 * size), "munmap");
}

void by_shrinking(uint8_t* at) {
  expect(mremap(at - size, 2 * size, size, 0) != MAP_FAILED, "mremap failed");
  map_again(at);
}

void by_moving_onto(uint8_t* at) {
  expect(mremap(at - size, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, at) == at, "mremap failed");
  map_again(at - size);
}

void by_dontneed(uint8_t* at) { must(madvise(at, size, MADV_DONTNEED), "madvise"); }
void by_remove(uint8_t* at) { must(madvise(at, size, MADV_REMOVE), "madvise"); }
void by_remapping(uint8_t* at) { must(remap_file_pages(at, size, 0, 0, 0), "remap_file_pages"); }

void* attach_a_segment(void* at, int flags) {
  const int segment = shmget(IPC_PRIVATE, size, 0600);
  void* start = shmat(segment, at, flags);
  must(shmctl(segment, IPC_RMID, nullptr), "making a segment");
  return start;
}

void by_shmat(uint8_t* at) { expect(attach_a_segment(at, SHM_REMAP) == at, "shmat failed"); }

void by_shmdt(Trial& trial) {
  uint8_t* at = trial.registers(attach_a_segment(nullptr, 0));
  must(madvise(at + page, page, MADV_DONTDUMP), "splitting the mapping");
  must(shmdt(at), "shmdt");
  map_again(at);
  trial.reused();
  munmap(at, size);
}

void by_sbrk(Trial& trial) {
  const auto bytes = static_cast<intptr_t>(size + page);
  // malloc() must not move the break meanwhile.
  void* volatile room = std::malloc(least_size);
  std::free(room);
  auto* start = static_cast<uint8_t*>(sbrk(bytes));
  trial.registers(start);
  expect(sbrk(-bytes) == start + bytes && sbrk(bytes) == start, "the break has moved");
  trial.reused();
}

// No allocator keeps a block of this size for later, not even in ASan's quarantine.
constexpr size_t huge = 300 << 20;
using Block = std::unique_ptr<uint8_t, decltype([](uint8_t* data) { std::free(data); })>;

Block allocate(size_t bytes) { return Block(static_cast<uint8_t*>(std::malloc(bytes))); }

// Some allocators unmap pages, and others discard them and keep the addresses.
void reuse_allocated(Trial& trial, uint8_t* at) {
  const bool is_unmapped = maps_at(at);
  trial.reused();
  if (is_unmapped) munmap(at, size);
}

void by_free(Trial& trial) {
  Block block = allocate(huge);
  uint8_t* at = trial.registers(block.get() + huge / 2);
  block.reset();
  reuse_allocated(trial, at);
}

template <size_t NewSize>
void by_realloc(Trial& trial) {
  Block block = allocate(huge);
  uint8_t* at = trial.registers(block.get() + huge / 2);
  block.reset(static_cast<uint8_t*>(std::realloc(block.release(), NewSize)));
  reuse_allocated(trial, at);
}

// glibc discards the stack, and gives it to the next thread.
void by_thread_exit(Trial& trial) {
  uint8_t* at = nullptr;
  const auto on_a_stack = [&](bool first) {
    std::string failure;
    std::thread([&] {
      auto* stack = static_cast<uint8_t*>(alloca(4 * size));
      try {
        if (first) at = trial.registers(stack);
        expect(stack <= at && at < stack + page, "the thread has another stack");
        if (!first) trial.reused();
      } catch (const std::exception& error) {
        failure = error.what();
      }
    }).join();
    expect(failure.empty(), failure.c_str());
  };
  on_a_stack(true);
  on_a_stack(false);
}

const size_t block_bytes = size + 2 * page - 8;  // With its header, whole pages.

// Blocks that fill the heap's holes, and then take it this much further.
std::vector<Block> heap_blocks(size_t more) {
  mallopt(M_TRIM_THRESHOLD, 128 << 10);
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(2 * block_bytes));
  std::vector<Block> blocks;
  blocks.reserve(4096);
  // The trial's own objects go here. Anywhere else they would keep the heap from shrinking.
  void* volatile room = std::malloc(page / 2);
  // So would a small remainder at a heap's end, which glibc caches. This leaves most of a page
  // there.
  blocks.push_back(allocate(2 * page - (reinterpret_cast<uintptr_t>(room) + page / 2) % page));
  const size_t before = mallinfo2().arena;
  while (mallinfo2().arena < before + more) blocks.push_back(allocate(block_bytes));
  std::free(room);
  return blocks;
}

// The registered block is the last, or the one so far before it.
template <size_t More, size_t Before = 0>
void by_a_shrinking_heap(Trial& trial) {
  std::vector<Block> blocks = heap_blocks(More);
  uint8_t* at = trial.registers(blocks[blocks.size() - 1 - Before / block_bytes].get());
  blocks.clear();
  if (maps_at(at)) return trial.reused();
  // A thread's heap keeps its addresses.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  constexpr size_t large = 30 << 20;
  do {
    expect(blocks.size() < 4, "the heap has moved");
    blocks.push_back(allocate(large));
  } while (at < blocks.back().get() || blocks.back().get() + large < at + size);
  trial.reused(true);
}

// It is in no race: a page that a Write faults in again at once shows no sign of having gone.
void by_malloc_trim(Trial& trial) {
  std::vector<Block> blocks = heap_blocks(1 << 20);
  Block& block = blocks[blocks.size() - 2];
  const uint8_t* before = block.get();
  trial.registers(block.get() + 64);
  block.reset();
  malloc_trim(0);
  block = allocate(block_bytes);
  expect(block.get() == before, "the block cannot be used again");
  trial.reused(true);
}

using Way = void (*)(Trial&);

void try_quietly(Way way) {
  Trial trial(std::nullopt);
  way(trial);
}

void try_in_races(Way way) {
  for (const uint64_t completed : {0, 1, 5, 20}) {
    Trial trial(completed);
    way(trial);
  }
}

// Each trial has a process of its own, whose heap it may arrange.
template <bool InAThread>
void try_with_glibc(Way way) {
  for (const auto race : {std::optional<uint64_t>(), {0}, {5}}) {
    Child([&] {
      Trial trial(race);
      if (!InAThread) return way(trial);
      std::thread([&] { way(trial); }).join();
    }).expect_success();
  }
}

}  // namespace

Cases release_cases() {
  const std::pair<std::string, Way> ways[] = {
      {"munmap", in_a_mapping<by_munmap>},
      {"munmap_shared", in_a_mapping<by_munmap, Pages::file>},
      {"syscall", in_a_mapping<by_syscall>},
      {"mmap", in_a_mapping<by_mmap>},
      {"mremap_grow", in_a_mapping<by_growing>},
      {"mremap_shrink", in_a_mapping<by_shrinking>},
      {"mremap_onto", in_a_mapping<by_moving_onto>},
      {"dontneed", in_a_mapping<by_dontneed>},
      {"remove", in_a_mapping<by_remove, Pages::file>},
      {"remap_file_pages", in_a_mapping<by_remapping, Pages::file>},
      {"shmat", in_a_mapping<by_shmat>},
      {"shmdt", by_shmdt},
      {"sbrk", by_sbrk},
      {"free", by_free},
      {"realloc_shrink", by_realloc<least_size>},
      {"realloc_grow", by_realloc<huge + huge / 2>},
      {"thread_exit", by_thread_exit},
  };
  Cases cases;
  for (const auto& [name, way] : ways) {
    cases.push_back({"release_" + name, [way = way] { try_quietly(way); }});
    cases.push_back({"race_" + name, [way = way] { try_in_races(way); }});
  }
  cases.push_back({"glibc_main_heap", [] { try_with_glibc<false>(by_a_shrinking_heap<2 << 20>); }});
  cases.push_back(
      {"glibc_thread_heap", [] { try_with_glibc<true>(by_a_shrinking_heap<2 << 20>); }});
  cases.push_back(
      {"glibc_later_heap", [] { try_with_glibc<true>(by_a_shrinking_heap<70 << 20>); }});
  cases.push_back({"glibc_earlier_heap",
                   [] { try_with_glibc<true>(by_a_shrinking_heap<70 << 20, 56 << 20>); }});
  cases.push_back({"glibc_malloc_trim", [] { try_quietly(by_malloc_trim); }});
  return cases;
}

}  // namespace check
