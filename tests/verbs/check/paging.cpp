// On-demand paging: regions that follow the program's mappings, and take no page before its time.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

constexpr int paged_access = all_access | IBV_ACCESS_ON_DEMAND;

// Pages that nothing has touched, in an on-demand region of their own or an implicit one.
struct Paged {
  Paged(const Device& device, size_t size, bool is_implicit = false)
      : pages(size, Pages::anonymous, Pages::apart),
        mr(ibv_reg_mr(device.pd, is_implicit ? nullptr : pages.bytes.data(),
                      is_implicit ? SIZE_MAX : size, paged_access),
           "ibv_reg_mr") {
    madvise(pages.bytes.data(), size, MADV_NOHUGEPAGE);
  }

  uint64_t address(size_t offset = 0) const {
    return reinterpret_cast<uint64_t>(&pages.bytes[offset]);
  }
  ibv_sge sge(size_t offset, size_t length) const {
    return {address(offset), static_cast<uint32_t>(length), mr->lkey};
  }
  ibv_send_wr aim(const ibv_send_wr& wr, size_t offset = 0) const {
    return aimed(wr, address(offset), mr->rkey);
  }
  Bytes part(size_t offset, size_t length) const { return pages.bytes.subspan(offset, length); }
  size_t resident_pages() const {
    std::vector<unsigned char> flags(pages.bytes.size() / page);
    must(mincore(pages.bytes.data(), pages.bytes.size(), flags.data()), "mincore");
    return static_cast<size_t>(
        std::ranges::count_if(flags, [](int flag) { return (flag & 1) != 0; }));
  }
  int advise(ibv_advise_mr_advice advice, uint32_t flags, size_t offset, size_t length) const {
    ibv_sge range = sge(offset, length);
    return ibv_advise_mr(mr->pd, advice, flags, &range, 1);
  }

  Pages pages;
  Mr mr;
};

void expect_zeros(Bytes bytes) {
  expect(std::ranges::count(bytes, 0) == std::ssize(bytes), "fresh pages do not read as zeros");
}

// Each operation meets pages of its own, at both ends.
void every_operation_faults(bool is_implicit) {
  constexpr size_t length = 300'001, step = 4 << 20;
  const Device device;
  const Paged paged(device, 8 * step, is_implicit);
  Region plain(device.pd, length);
  plain.fill();
  Link link(device);
  expect_eq(paged.resident_pages(), 0, "the pages that registering took");

  link.run(paged.aim(request(IBV_WR_RDMA_WRITE, plain.whole()), 7));
  expect_bytes(paged.part(7, length), plain.bytes);
  expect_eq(paged.resident_pages(), (7 + length + page - 1) / page, "the pages that a Write took");

  post_receive(link.receiver.qp, paged.sge(step + 1, length), 1);
  link.run(request(IBV_WR_SEND, paged.sge(7, length)));
  expect_completion(link.receiver.receives, 1);
  expect_bytes(paged.part(step + 1, length), plain.bytes);

  link.run(aimed(request(IBV_WR_RDMA_READ, paged.sge(2 * step, length)), plain));
  expect_bytes(paged.part(2 * step, length), plain.bytes);

  link.run(paged.aim(request(IBV_WR_RDMA_READ, plain.whole()), 3 * step));
  expect_zeros(plain.bytes);
  plain.fill();
  link.run(aimed(request(IBV_WR_RDMA_WRITE, paged.sge(4 * step, length)), plain));
  expect_zeros(plain.bytes);

  const ibv_sge result = paged.sge(5 * step, 8);
  ibv_send_wr add = paged.aim(request(IBV_WR_ATOMIC_FETCH_AND_ADD, result), 6 * step);
  add.wr.atomic.compare_add = 21;
  link.run(add);
  link.run(add);
  expect_eq(paged.pages.bytes[5 * step], 21, "what the second add fetched");
  expect_eq(paged.pages.bytes[6 * step], 42, "the sum");
}

// They are posted at once, so most come while their QP waits for a page.
void unreliable_receives_lose_nothing(ibv_qp_type type) {
  constexpr size_t count = 32, length = 200;
  const size_t header = type == IBV_QPT_UD ? grh_size : 0;
  const Device device;
  const Paged paged(device, count * page);
  Region source(device.pd, count * length);
  source.fill();
  Link link(device, {.type = type});
  for (size_t i = 0; i < count; ++i) post_receive(link.receiver.qp, paged.sge(i * page, page), i);
  for (size_t i = 0; i < count; ++i)
    link.send(request(IBV_WR_SEND, source.sge(i * length, length)));
  for (size_t i = 0; i < count; ++i) {
    expect_completion(link.receiver.receives, i);
    expect_bytes(paged.part(i * page + header, length), source.part(i * length, length));
  }
}

// The Read is under way for as long as its peer is not ready.
void protection_stops_a_late_response() {
  const Device device;
  const Paged paged(device, page);
  Region source(device.pd, page);
  source.fill();
  End asking(device, {.timeout = 16}), answering(device, {});
  asking.connect(answering.qp->qp_num);
  post(asking.qp, aimed(request(IBV_WR_RDMA_READ, paged.sge(0, page)), source));
  expect(wait_until([&] { return paged.resident_pages() == 1; }), "the page was not brought in");
  must(mprotect(paged.pages.bytes.data(), page, PROT_READ), "mprotect");
  answering.connect(asking.qp->qp_num);
  expect_completion(asking.sends, 0, IBV_WC_LOC_PROT_ERR);
  expect_zeros(paged.pages.bytes);
}

void region_follows_the_mappings() {
  const Device device;
  const Paged paged(device, 4 * page);
  Region source(device.pd, 2 * page);
  const auto write = [&](ibv_wc_status status) {
    source.fill(source.word(0));
    Link(device).run(paged.aim(request(IBV_WR_RDMA_WRITE, source.whole()), page), status);
    if (status == IBV_WC_SUCCESS) expect_bytes(paged.part(page, 2 * page), source.bytes);
  };
  uint8_t* const second = &paged.pages.bytes[page];
  const auto map_anew = [&] {
    expect(mmap(second, page, read_write, map_private | MAP_FIXED, -1, 0) == second, "cannot map");
  };
  write(IBV_WC_SUCCESS);
  must(madvise(second, page, MADV_DONTNEED), "madvise");
  write(IBV_WC_SUCCESS);
  map_anew();
  write(IBV_WC_SUCCESS);

  const std::vector<uint8_t> before(second, second + page);
  must(mprotect(second, page, PROT_READ), "mprotect");
  write(IBV_WC_REM_ACCESS_ERR);
  expect(std::equal(before.begin(), before.end(), second), "a read-only page was written");
  must(mprotect(second, page, read_write), "mprotect");
  write(IBV_WC_SUCCESS);

  Link writing(device), sending(device), receiving(device);
  must(munmap(second, page), "munmap");
  writing.run(paged.aim(request(IBV_WR_RDMA_WRITE, source.whole()), page), IBV_WC_REM_ACCESS_ERR);
  sending.run(aimed(request(IBV_WR_RDMA_WRITE, paged.sge(page, 8)), source), IBV_WC_LOC_PROT_ERR);
  post_receive(receiving.receiver.qp, paged.sge(page, 8));
  receiving.run(request(IBV_WR_SEND, source.sge(0, 8)), IBV_WC_REM_OP_ERR);
  expect_completion(receiving.receiver.receives, 0, IBV_WC_LOC_PROT_ERR);
  map_anew();
  write(IBV_WC_SUCCESS);
}

void prefetch_takes_the_pages() {
  constexpr uint32_t wait = IBV_ADVISE_MR_FLAG_FLUSH;
  const Device device;
  const Paged paged(device, 64 * page);
  must(paged.advise(IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, wait, 0, 64 * page), "ibv_advise_mr");
  expect_eq(paged.resident_pages(), 0, "the pages that NO_FAULT took");
  must(paged.advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, wait, page, 8 * page), "ibv_advise_mr");
  expect_eq(paged.resident_pages(), 8, "the pages after a prefetch that waits");
  must(paged.advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, 32 * page, 4 * page), "ibv_advise_mr");
  expect(wait_until([&] { return paged.resident_pages() == 12; }),
         "the later prefetch took no pages");

  expect_errno(paged.advise(IBV_ADVISE_MR_ADVICE_PREFETCH, wait, page, 64 * page), EFAULT,
               "advice past the region's end");
  expect_errno(paged.advise(IBV_ADVISE_MR_ADVICE_PREFETCH, 2, 0, page), EINVAL, "an unknown flag");
  must(mprotect(paged.pages.bytes.data(), page, PROT_READ), "mprotect");
  expect_errno(paged.advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, wait, 0, page), EFAULT,
               "advice to write a read-only page");
  const Region plain(device.pd, page);
  ibv_sge sge = plain.whole();
  expect_errno(ibv_advise_mr(device.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, wait, &sge, 1), EINVAL,
               "advice for a region that is not on demand");
}

// A fault on these pages lasts until release().
class SlowPages {
 public:
  explicit SlowPages(Bytes bytes)
      : range_{reinterpret_cast<uint64_t>(bytes.data()), bytes.size()},
        fd_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK))) {
    if (fd_ < 0) throw Skip("this user may not handle the kernel's faults with userfaultfd");
    uffdio_api api{.api = UFFD_API};
    must(ioctl(fd_, UFFDIO_API, &api), "UFFDIO_API");
    uffdio_register registration{range_, UFFDIO_REGISTER_MODE_MISSING};
    must(ioctl(fd_, UFFDIO_REGISTER, &registration), "UFFDIO_REGISTER");
  }
  SlowPages(const SlowPages&) = delete;
  ~SlowPages() { release(); }

  void expect_fault() const {
    uffd_msg message{};
    expect(readable(fd_, patience) && read(fd_, &message, sizeof message) > 0,
           "no page was touched");
  }
  void release() {
    if (fd_ >= 0) close(std::exchange(fd_, -1));
  }

 private:
  uffdio_range range_;
  int fd_;
};

// The wait outlasts all of a QP's retries. One QP waits at each end.
void slow_page_holds_up_only_its_qp() {
  const Device device;
  const Paged paged(device, 4 * page);
  Region plain(device.pd, page);
  plain.fill();
  const Region copy(device.pd, page);
  const Setup hasty{.timeout = 14};
  Link writing(device, hasty), sending(device, hasty), other(device);
  SlowPages slow(paged.part(0, 2 * page));
  writing.send(paged.aim(request(IBV_WR_RDMA_WRITE, plain.whole())));
  slow.expect_fault();
  sending.send(aimed(request(IBV_WR_RDMA_WRITE, paged.sge(page, page)), copy));
  slow.expect_fault();

  other.run(paged.aim(request(IBV_WR_RDMA_WRITE, plain.whole()), 3 * page));
  expect_bytes(paged.part(3 * page, page), plain.bytes);
  for (const double end = now() + 0.8; now() < end;) {
    other.expect_working();
    expect_no_completion(writing.sender.sends);
    expect_no_completion(sending.sender.sends);
  }
  slow.release();
  expect_completion(writing.sender.sends);
  expect_completion(sending.sender.sends);
  expect_bytes(paged.part(0, page), plain.bytes);
  expect_zeros(copy.bytes);
}

}  // namespace

Cases paging_cases() {
  return beyond_rxe({{"paged_bytes_explicit", [] { every_operation_faults(false); }},
                     {"paged_bytes_implicit", [] { every_operation_faults(true); }},
                     {"paged_uc", [] { unreliable_receives_lose_nothing(IBV_QPT_UC); }},
                     {"paged_ud", [] { unreliable_receives_lose_nothing(IBV_QPT_UD); }},
                     {"paged_follows_mappings", region_follows_the_mappings},
                     {"paged_protected_late", protection_stops_a_late_response},
                     {"paged_prefetch", prefetch_takes_the_pages}});
}

Cases slow_page_cases() { return {{"slow_page", slow_page_holds_up_only_its_qp}}; }

}  // namespace check
