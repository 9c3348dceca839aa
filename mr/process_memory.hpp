// A client process's memory, reached without moving or pinning its pages.
#pragma once

#include <sys/types.h>

#include "common/fd.hpp"
#include "mr/memory.hpp"
#include "mr/word_copy.hpp"

namespace uroce::mr {

class ProcessMemory : public Memory {
 public:
  // `mem` is the client's own /proc/PID/mem. `process` is the same for all that share the space.
  ProcessMemory(uint64_t process, Fd mem, WordCopy word_copy = default_word_copy)
      : process_(process),
        mem_(std::move(mem)),
        reads_words_by_file_(word_copy == WordCopy::file),
        writes_words_by_file_(reads_words_by_file_ && file_stores_once()) {}

  // From now on it prefers process_vm_readv and process_vm_writev on this thread, until they are
  // denied. The thread must end when the space does: a process's id outlasts an exec, but that of a
  // thread which did not call it does not.
  void reach_through(pid_t thread) { thread_ = thread; }

  size_t copy(Direction direction, std::span<const iovec> buffers,
              std::span<const iovec> ranges) override;
  size_t copy_within_protection(Direction direction, std::span<const iovec> buffers,
                                std::span<const iovec> ranges) override;
  bool apply(uint64_t address, const AtomicOp& op, uint64_t& original) override;
  void expect_shared_words() override { has_shared_words_ = true; }

 private:
  size_t copy_by_call(Direction direction, std::span<const iovec> buffers,
                      std::span<const iovec> ranges);
  size_t copy_through_file(Direction direction, std::span<const iovec> buffers,
                           std::span<const iovec> ranges, size_t skip = 0) const;

  uint64_t process_;
  pid_t thread_ = 0;
  bool has_shared_words_ = false;
  Fd mem_;
  bool reads_words_by_file_;
  bool writes_words_by_file_;
};

}  // namespace uroce::mr
