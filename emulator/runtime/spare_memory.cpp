#include "emulator/runtime/spare_memory.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

namespace uroce::emulator::spare_memory {
namespace {

// Small enough to come from the heap, which is where an ended client's memory goes.
constexpr size_t piece_bytes = 120U << 10;

std::array<std::atomic<void*>, 64> pieces;
std::atomic<uint64_t> drawn = 0;

// `new` calls this on any thread, and then tries again.
void draw() {
  for (std::atomic<void*>& piece : pieces) {
    if (void* memory = piece.exchange(nullptr)) {
      std::free(memory);
      ++drawn;
      return;
    }
  }
  throw std::bad_alloc();
}

}  // namespace

bool refill() {
  std::set_new_handler(draw);
  for (std::atomic<void*>& piece : pieces) {
    if (piece != nullptr) continue;
    void* memory = std::malloc(piece_bytes);
    if (memory == nullptr) return false;
    piece = memory;
  }
  return true;
}

uint64_t draws() { return drawn; }

}  // namespace uroce::emulator::spare_memory
