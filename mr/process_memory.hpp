// A client process's memory, reached without moving or pinning its pages.
#pragma once

#include <sys/types.h>

#include "common/fd.hpp"
#include "mr/memory.hpp"

namespace uroce::mr {

class ProcessMemory : public Memory {
 public:
  // How a lone word is copied. Which way is quicker depends on the kernel, by up to twice either
  // way, so the first such copy times both.
  enum class WordWay : uint8_t { undecided, call, file, file_for_reads };

  // Uses process_vm_readv and process_vm_writev on `pid`, and `mem`, the client's own
  // /proc/PID/mem, once those are denied. With a `pid` of 0 it uses `mem` alone.
  ProcessMemory(pid_t pid, Fd mem, WordWay word_way = WordWay::undecided)
      : pid_(pid), mem_(std::move(mem)), word_way_(word_way) {}

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  bool apply(uint64_t address, const AtomicOp& op, uint64_t& original) override;

 private:
  size_t copy_through_file(Direction direction, std::span<const iovec> buffers,
                           std::span<const iovec> ranges) const;
  WordWay quicker_way_to(const iovec& range) const;

  pid_t pid_;
  Fd mem_;
  WordWay word_way_;
};

}  // namespace uroce::mr
