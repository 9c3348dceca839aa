#include "mr/local_memory.hpp"

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstring>

namespace uroce::mr {
namespace {

void copy_piece(Direction direction, uint8_t* buffer, uint64_t address, size_t length) {
  auto* there = reinterpret_cast<uint8_t*>(address);
  if (direction == Direction::read) {
    std::memcpy(buffer, there, length);
  } else {
    std::atomic_thread_fence(std::memory_order_release);
    std::memcpy(there, buffer, length);
  }
}

uint64_t apply_here(uint64_t address, const AtomicOp& op) {
  std::atomic_ref<uint64_t> word(*reinterpret_cast<uint64_t*>(address));
  if (op.kind == AtomicOp::Kind::fetch_add) return word.fetch_add(op.operand);
  if (op.kind == AtomicOp::Kind::store) return word.exchange(op.operand);
  uint64_t original = op.compare;
  word.compare_exchange_strong(original, op.operand);
  return original;
}

thread_local sigjmp_buf* volatile recovery = nullptr;

void on_bus_error(int signal) {
  if (recovery != nullptr) siglongjmp(*recovery, 1);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// Runs `access`, which owns nothing, and says whether it finished without a SIGBUS.
template <class Access>
bool survives(Access access) {
  sigjmp_buf here;
  if (sigsetjmp(here, 0) != 0) {
    recovery = nullptr;
    return false;
  }
  recovery = &here;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  access();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  recovery = nullptr;
  return true;
}

}  // namespace

size_t PlainMemory::copy(Direction direction, std::span<const iovec> buffers,
                         std::span<const iovec> ranges) {
  return for_each_piece(buffers, ranges, [&](uint8_t* buffer, uint64_t address, size_t length) {
    copy_piece(direction, buffer, address, length);
    return length;
  });
}

bool PlainMemory::apply(uint64_t address, const AtomicOp& op, uint64_t& original) {
  original = apply_here(address, op);
  return true;
}

FileMemory::FileMemory() {
  struct sigaction action {};
  action.sa_handler = on_bus_error;
  action.sa_flags = SA_NODEFER;  // The jump restores no signal mask.
  sigaction(SIGBUS, &action, nullptr);
}

size_t FileMemory::copy(Direction direction, std::span<const iovec> buffers,
                        std::span<const iovec> ranges) {
  return for_each_piece(buffers, ranges, [&](uint8_t* buffer, uint64_t address, size_t length) {
    return survives([&] { copy_piece(direction, buffer, address, length); }) ? length : 0;
  });
}

bool FileMemory::apply(uint64_t address, const AtomicOp& op, uint64_t& original) {
  return survives([&] { original = apply_here(address, op); });
}

}  // namespace uroce::mr
