#include "mr/process_memory.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "common/ids.hpp"
#include "mr/word_claim.hpp"

namespace uroce::mr {
namespace {

// The file is written with the kernel's memcpy. Unless the CPU has fast short `rep movsb`, that may
// store a word twice, and a program that clears a flag in between would see it set again.
bool file_stores_once() {
#ifdef __x86_64__
  constexpr unsigned fast_short_rep_movsb = 1U << 4;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & fast_short_rep_movsb) != 0;
#else
  return false;
#endif
}

}  // namespace

size_t ProcessMemory::copy(Direction direction, std::span<const iovec> buffers,
                           std::span<const iovec> ranges) {
  if (thread_ != 0 && buffers.size() == 1 && buffers[0].iov_len <= sizeof(uint64_t)) {
    if (word_way_ == WordWay::undecided) word_way_ = quicker_way_to(ranges[0]);
    const size_t length = buffers[0].iov_len;
    const bool by_file = word_way_ == WordWay::file ||
                         (word_way_ == WordWay::file_for_reads && direction == Direction::read);
    if (by_file && copy_through_file(direction, buffers, ranges) == length) return length;
  }
  size_t done = 0;
  if (thread_ != 0) {
    const auto call = direction == Direction::read ? process_vm_readv : process_vm_writev;
    const ssize_t result =
        call(thread_, buffers.data(), buffers.size(), ranges.data(), ranges.size(), 0);
    // Denied, or gone: the number may come to name another thread.
    if (result < 0 && errno != EFAULT && errno != ENOMEM) thread_ = 0;
    done = result < 0 ? 0 : static_cast<size_t>(result);
    size_t wanted = 0;
    for (const iovec& range : ranges) wanted += range.iov_len;
    if (done == wanted) return done;
  }
  // The call stops at a page's protection. The file passes it, as a NIC does.
  return copy_through_file(direction, buffers, ranges, done);
}

// The first `skip` bytes count as copied.
size_t ProcessMemory::copy_through_file(Direction direction, std::span<const iovec> buffers,
                                        std::span<const iovec> ranges, size_t skip) const {
  return for_each_piece(buffers, ranges, [&](uint8_t* buffer, uint64_t address, size_t length) {
    const size_t skipped = std::min(skip, length);
    skip -= skipped;
    if (skipped == length) return length;
    const auto offset = static_cast<off_t>(address + skipped);
    const ssize_t done = direction == Direction::read
                             ? pread(mem_.get(), buffer + skipped, length - skipped, offset)
                             : pwrite(mem_.get(), buffer + skipped, length - skipped, offset);
    return skipped + (done < 0 ? 0 : static_cast<size_t>(done));
  });
}

// Reads a byte of `range` by each way, and takes the best of several tries, as one may be
// interrupted. Both ways give the same result.
[[gnu::cold]] ProcessMemory::WordWay ProcessMemory::quicker_way_to(const iovec& range) const {
  uint8_t byte = 0;
  const iovec here{&byte, 1};
  const iovec there{range.iov_base, 1};
  Duration by_call = Duration::max();
  Duration by_file = Duration::max();
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Time start = Time::clock::now();
    if (process_vm_readv(thread_, &here, 1, &there, 1, 0) != 1) return WordWay::call;
    const Time middle = Time::clock::now();
    if (copy_through_file(Direction::read, {&here, 1}, {&there, 1}) != 1) return WordWay::call;
    by_file = std::min(by_file, Time::clock::now() - middle);
    by_call = std::min(by_call, middle - start);
  }
  if (by_file >= by_call * 9 / 10) return WordWay::call;
  return file_stores_once() ? WordWay::file : WordWay::file_for_reads;
}

bool ProcessMemory::apply(uint64_t address, const AtomicOp& op, uint64_t& original) {
  const WordClaim claim({process_, address, has_shared_words_});
  uint64_t word = 0;
  const iovec buffer{&word, sizeof word};
  const iovec range{reinterpret_cast<void*>(address), sizeof word};
  if (copy(Direction::read, {&buffer, 1}, {&range, 1}) != sizeof word) return false;
  original = word;
  word = op.result(original);
  return word == original || copy(Direction::write, {&buffer, 1}, {&range, 1}) == sizeof word;
}

}  // namespace uroce::mr
