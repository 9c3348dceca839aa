#include "emulator/clients/client_memory.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <csignal>
#include <filesystem>

namespace uroce::emulator {
namespace {

// The kernel checked the opener's right to the memory. Other files in /proc go by the rights of
// whoever writes, which would be the daemon. The numbers in the path may be another pid
// namespace's.
bool is_memory_file(const Fd& file) {
  struct statfs system {};
  std::error_code ignored;
  const auto path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file.get()), ignored);
  return path.filename() == "mem" && path.parent_path().parent_path().filename() == "task" &&
         fstatfs(file.get(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// The kernel gives a file's owner by its number in the pid namespace of whoever asks.
pid_t thread_that_owns(const Fd& file, pid_t process) {
  f_owner_ex owner{};
  const bool found = fcntl(file.get(), F_GETOWN_EX, &owner) == 0 && owner.type == F_OWNER_TID &&
                     owner.pid != process && tgkill(process, owner.pid, 0) == 0;
  return found ? owner.pid : 0;
}

}  // namespace

std::unique_ptr<mr::ProcessMemory> memory_of(const Owner& owner, std::vector<Fd>& fds,
                                             mr::WordCopy word_copy) {
  Fd file = !fds.empty() && is_memory_file(fds[0]) ? std::move(fds[0]) : Fd();
  return std::make_unique<mr::ProcessMemory>(owner.process, std::move(file), word_copy);
}

bool reach(mr::ProcessMemory& memory, const Credentials& peer, const Fd& shared_file,
           const protocol::Probe& probe) {
  if (peer.uid == geteuid()) memory.reach_through(thread_that_owns(shared_file, peer.pid));
  protocol::Probe found{};
  const iovec here{&found, sizeof found};
  const iovec there{reinterpret_cast<void*>(probe.address), sizeof found};
  return memory.copy(mr::Direction::read, {&here, 1}, {&there, 1}) == sizeof found &&
         found.value == probe.value;
}

}  // namespace uroce::emulator
