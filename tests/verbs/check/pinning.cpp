// Registered pages that stay usable, whatever happens around them.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "tests/verbs/check/child.hpp"
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

struct Mapped {
  explicit Mapped(Pages::Backing backing = Pages::anonymous)
      : pages(4 * page, backing, Pages::apart) {}

  // Writes there, and reads it back.
  void expect_reached(size_t offset, size_t length, uint32_t key = 0) {
    if (key == 0) key = region.mr->rkey;
    source.fill(++seed);
    seen.clear();
    link.run(aimed(request(IBV_WR_RDMA_WRITE, source.sge(0, length)), region.address(offset), key));
    link.run(aimed(request(IBV_WR_RDMA_READ, seen.sge(0, length)), region.address(offset), key));
    seen.expect_only(0, source.part(0, length));
  }
  void expect_landed(size_t offset, size_t length) const {
    expect_bytes(region.part(offset, length), source.part(0, length));
  }
  void expect_pinned(size_t offset = 0, size_t length = 4 * page) {
    expect_reached(offset, length);
    expect_landed(offset, length);
  }
  uint8_t* at(size_t offset) const { return pages.bytes.data() + offset; }

  Device device;
  Link link{device};
  Pages pages;
  Region region{device.pd, pages.bytes};
  Region source{device.pd, 4 * page};
  Region seen{device.pd, 4 * page};
  uint64_t seed = 0;
};

void the_rest_of_a_region_works() {
  Mapped mapped;
  const Mw window = make_window(mapped.device, IBV_MW_TYPE_1);
  bind_window(mapped.link.receiver, window, mapped.region, 0, 4 * page);
  expect(mmap(mapped.at(page), page, read_write, map_private | MAP_FIXED, -1, 0) != MAP_FAILED,
         "mmap failed");
  mapped.expect_pinned(0, page);
  mapped.expect_pinned(2 * page, 2 * page);
  mapped.expect_reached(2 * page, 8, window->rkey);

  // A receive need not have all its pages, only those that the message reaches.
  post_receive(mapped.link.receiver.qp, mapped.region.whole());
  mapped.link.run(request(IBV_WR_SEND, mapped.region.sge(2 * page, page)));
  expect_completion(mapped.link.receiver.receives);
  expect_bytes(mapped.region.part(0, page), mapped.region.part(2 * page, page));

  mapped.link.send(aimed(request(IBV_WR_RDMA_WRITE, mapped.source.whole()), mapped.region.address(),
                         window->rkey));
  next_completion(mapped.link.sender.sends);
  expect_eq(std::ranges::count(mapped.region.part(page, page), 0), page, "the new page's zeros");
}

void protection_does_not_matter(Pages::Backing backing) {
  for (const int protection : {PROT_READ, PROT_NONE}) {
    Mapped mapped(backing);
    for (const size_t length : {size_t{1}, size_t{8}, size_t{16}, 3 * page}) {
      for (const size_t offset : {page, page - 4}) {
        must(mprotect(mapped.at(page), 2 * page, protection), "mprotect");
        mapped.expect_reached(offset, length);
        must(mprotect(mapped.at(0), 4 * page, read_write), "mprotect");
        mapped.expect_landed(offset, length);
      }
    }
    mapped.region.set_word(page, 40);
    must(mprotect(mapped.at(0), 4 * page, protection), "mprotect");
    const ibv_sge word = mapped.seen.sge(0, 8);
    ibv_send_wr add = aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, word), mapped.region, page);
    add.wr.atomic.compare_add = 2;
    mapped.link.run(add);
    must(mprotect(mapped.at(0), 4 * page, read_write), "mprotect");
    expect_eq(mapped.region.word(page), 42, "the word");
  }
}

void a_call_that_fails_releases_nothing() {
  Mapped mapped;
  expect_errno(munmap(mapped.at(1), page), EINVAL, "munmap within a page");
  expect(mmap(mapped.at(0), page, read_write, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED,
         "mmap of no file succeeded");
  expect(mremap(mapped.at(0), page, size_t{1} << 60, MREMAP_MAYMOVE) == MAP_FAILED,
         "a vast mremap succeeded");
  must(static_cast<int>(syscall(SYS_mlock, mapped.at(0), page)),
       "mlock");  // Sanitizers skip mlock().
  expect_errno(madvise(mapped.at(0), page, MADV_DONTNEED), EINVAL, "discarding a locked page");
  mapped.expect_pinned();
}

void calls_that_keep_the_pages() {
  Mapped own;
  must(munmap(own.at(3 * page), page), "munmap");
  expect(mremap(own.at(0), 3 * page, 4 * page, MREMAP_MAYMOVE) == own.at(0), "the mapping moved");
  must(madvise(own.at(0), page, MADV_FREE), "MADV_FREE");
  own.expect_pinned(0, 3 * page);

  Mapped shared(Pages::file);
  must(madvise(shared.at(0), 4 * page, MADV_DONTNEED), "MADV_DONTNEED");
  shared.expect_pinned();
}

void a_child_releases_only_its_own() {
  Mapped mapped;
  Child([&] { must(munmap(mapped.at(0), 4 * page), "munmap"); }).expect_success();
  mapped.expect_pinned();
}

// A registration cache hears of no unmap here, and so goes on with the old key.
void a_block_in_the_heap_keeps_its_pages() {
  Mapped mapped;
  // A larger block would be a mapping of its own.
  const size_t size = std::min<size_t>(3 * page, 96U << 10);
  void* block = std::malloc(size);
  const std::unique_ptr<void, void (*)(void*)> neighbour(std::malloc(size), std::free);
  const Region cached(mapped.device.pd, Bytes(static_cast<uint8_t*>(block), size));
  std::free(block);
  const std::unique_ptr<void, void (*)(void*)> again(std::malloc(size), std::free);
  expect(again.get() == cached.bytes.data(), "the block cannot be used again");
  mapped.source.fill();
  mapped.link.run(aimed(request(IBV_WR_RDMA_WRITE, mapped.source.sge(0, size)), cached));
  cached.expect_only(0, mapped.source.part(0, size));
}

void a_closed_librarys_address_is_not_read() {
  Mapped mapped;
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  Dl_info found{};
  expect(library != nullptr && dladdr(dlsym(library, "ns_get16"), &found) != 0, "dlopen failed");
  const Mr header(ibv_reg_mr(mapped.device.pd, found.dli_fbase, page, int{IBV_ACCESS_REMOTE_READ}),
                  "ibv_reg_mr");
  must(dlclose(library), "dlclose");
  expect(
      mmap(header->addr, page, read_write, map_private | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED,
      "the address cannot be used again");
  mapped.link.send(aimed(request(IBV_WR_RDMA_READ, mapped.seen.sge(0, 4)),
                         reinterpret_cast<uintptr_t>(header->addr), header->rkey));
  next_completion(mapped.link.sender.sends);
  expect(mapped.seen.bytes[0] != 0, "the new page was read");
  munmap(header->addr, page);
}

// While pages are faulted in, a thread that maps memory waits, and a copy waits behind that thread.
void a_registration_holds_up_no_transfer() {
  constexpr size_t large = 256 << 20;
  Mapped mapped;
  const auto is_there = [](uint8_t* address) {
    unsigned char resident = 0;
    must(mincore(address, page, &resident), "mincore");
    return (resident & 1) != 0;
  };
  bool went_on = false;
  for (int attempt = 0; attempt < 10 && !went_on; ++attempt) {
    const Pages pages(large);
    std::atomic<ibv_mr*> region = nullptr;
    std::jthread registering(
        [&] { region = ibv_reg_mr(mapped.device.pd, pages.bytes.data(), large, all_access); });
    expect(wait_until([&] { return is_there(pages.bytes.data()); }), "no page came");
    Pages(page).bytes[0] = 1;
    mapped.expect_reached(0, 64);
    went_on = !is_there(&pages.bytes[large - page]);
    registering.join();
    Mr(region, "ibv_reg_mr").reset();
  }
  expect(went_on, "each time, the transfer waited for the whole registration");
}

}  // namespace

Cases pinning_cases() {
  return {
      {"pinned_rest", the_rest_of_a_region_works},
      {"pinned_protected", [] { protection_does_not_matter(Pages::anonymous); }},
      {"pinned_protected_shared", [] { protection_does_not_matter(Pages::file); }},
      {"pinned_failed_calls", a_call_that_fails_releases_nothing},
      {"pinned_harmless_calls", calls_that_keep_the_pages},
      {"pinned_forked", a_child_releases_only_its_own},
      {"glibc_cached_block", a_block_in_the_heap_keeps_its_pages},
      {"release_dlclose", a_closed_librarys_address_is_not_read, "the guest has no such library"},
      {"limits_large_registration", a_registration_holds_up_no_transfer,
       "the kernel holds its lock while it pins, but no transfer of rxe's needs that lock"},
  };
}

}  // namespace check
