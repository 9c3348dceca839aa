// A client process's memory, reached without moving or pinning its pages.
#pragma once

#include <sys/types.h>

#include "common/fd.hpp"
#include "mr/memory.hpp"

namespace uroce::mr {

class ProcessMemory : public Memory {
 public:
  // Uses process_vm_readv and process_vm_writev on `pid`, and `mem`, the client's own
  // /proc/PID/mem, once those are denied. With a `pid` of 0 it uses `mem` alone.
  ProcessMemory(pid_t pid, Fd mem) : pid_(pid), mem_(std::move(mem)) {}

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  std::optional<uint64_t> apply(uint64_t address, const AtomicOp& op) override;

 private:
  size_t copy_through_file(Direction direction, std::span<const iovec> buffers,
                           std::span<const iovec> ranges) const;

  pid_t pid_;
  Fd mem_;
};

}  // namespace uroce::mr
