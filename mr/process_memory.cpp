#include "mr/process_memory.hpp"

#include "mr/word_claim.hpp"

namespace uroce::mr {

size_t ProcessMemory::copy(Direction direction, std::span<const iovec> buffers,
                           std::span<const iovec> ranges) {
  if (thread_ != 0 && buffers.size() == 1 && buffers[0].iov_len <= sizeof(uint64_t)) {
    const size_t length = buffers[0].iov_len;
    const bool by_file =
        direction == Direction::read ? reads_words_by_file_ : writes_words_by_file_;
    if (by_file && copy_through_file(direction, buffers, ranges) == length) return length;
  }
  size_t done = 0;
  if (thread_ != 0) {
    done = copy_by_call(direction, buffers, ranges);
    size_t wanted = 0;
    for (const iovec& range : ranges) wanted += range.iov_len;
    if (done == wanted) return done;
  }
  // The call stops at a page's protection. The file passes it, as a NIC does.
  return copy_through_file(direction, buffers, ranges, done);
}

size_t ProcessMemory::copy_within_protection(Direction direction, std::span<const iovec> buffers,
                                             std::span<const iovec> ranges) {
  const size_t done = thread_ != 0 ? copy_by_call(direction, buffers, ranges) : 0;
  return thread_ != 0 ? done : copy_through_file(direction, buffers, ranges);
}

size_t ProcessMemory::copy_by_call(Direction direction, std::span<const iovec> buffers,
                                   std::span<const iovec> ranges) {
  const auto call = direction == Direction::read ? process_vm_readv : process_vm_writev;
  const ssize_t result =
      call(thread_, buffers.data(), buffers.size(), ranges.data(), ranges.size(), 0);
  // Denied, or gone: the number may come to name another thread.
  if (result < 0 && errno != EFAULT && errno != ENOMEM) thread_ = 0;
  return result < 0 ? 0 : static_cast<size_t>(result);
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
