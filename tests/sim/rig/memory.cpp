#include "tests/sim/rig/memory.hpp"

#include <stdexcept>

namespace uroce::rig {
namespace {

constexpr size_t period = 65521;  // A prime, so no MTU or power of two lines up with it.

}  // namespace

size_t FakeMemory::reachable(uint64_t address, size_t length) const {
  if (address >= bytes.size()) return 0;
  const auto hole = holes_.lower_bound(address / page);
  const uint64_t end = hole == holes_.end() ? bytes.size() : std::max(address, *hole * page);
  return std::min<uint64_t>(length, end - address);
}

size_t FakeMemory::copy(mr::Direction direction, std::span<const iovec> buffers,
                        std::span<const iovec> ranges) {
  if (calls != nullptr) {
    Call& call = calls->emplace_back();
    for (const iovec& buffer : buffers) call.buffers.push_back(buffer.iov_len);
    for (const iovec& range : ranges) call.ranges.push_back(range.iov_len);
  }
  return mr::for_each_piece(buffers, ranges, [&](uint8_t* buffer, uint64_t address, size_t length) {
    const size_t done = reachable(address, length);
    if (done == 0) return done;
    if (direction == mr::Direction::read) {
      std::memcpy(buffer, &bytes[address], done);
    } else {
      std::memcpy(&bytes[address], buffer, done);
    }
    return done;
  });
}

bool FakeMemory::apply(uint64_t address, const mr::AtomicOp& op, uint64_t& original) {
  if (reachable(address, 8) != 8) return false;
  original = word(address);
  store(&bytes[address], op.result(original));
  return true;
}

std::optional<uint64_t> held_before(mr::Memory& memory, uint64_t address, const mr::AtomicOp& op) {
  uint64_t original = 0;
  if (!memory.apply(address, op, original)) return std::nullopt;
  return original;
}

Buffer FakeMemory::get(uint64_t address, size_t length) const {
  if (address + length > bytes.size()) throw std::out_of_range("FakeMemory::get");
  return {bytes.data() + address, bytes.data() + address + length};
}

void FakeMemory::put(uint64_t address, Bytes data) {
  if (address + data.size() > bytes.size()) throw std::out_of_range("FakeMemory::put");
  std::ranges::copy(data, bytes.data() + address);
}

EndlessMemory::EndlessMemory() : cycle_(pattern(period)) {}

size_t EndlessMemory::copy(mr::Direction direction, std::span<const iovec> buffers,
                           std::span<const iovec> ranges) {
  return mr::for_each_piece(buffers, ranges, [&](uint8_t* buffer, uint64_t address, size_t length) {
    for (size_t done = 0, piece = 0; done < length; done += piece) {
      const size_t at = (address + done) % period;
      piece = std::min(length - done, period - at);
      if (direction == mr::Direction::read) {
        std::memcpy(buffer + done, &cycle_[at], piece);
      } else {
        const bool right = std::memcmp(buffer + done, &cycle_[at], piece) == 0;
        (right ? written_right : written_wrong) += piece;
      }
    }
    return length;
  });
}

Buffer pattern(size_t length, uint64_t seed) {
  Buffer result(length + 8);
  for (size_t at = 0; at < length; at += 8) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    store(&result[at], seed ^ (seed >> 32));
  }
  result.resize(length);
  return result;
}

}  // namespace uroce::rig
