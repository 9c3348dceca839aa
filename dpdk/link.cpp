#include "dpdk/link.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

namespace uroce::dpdk {

// The ends may be in two network namespaces, which share files but no abstract socket.
Link::Link(const std::string& name)
    : folder_("/dev/shm/uroce-link-" + std::to_string(geteuid()) + "-" + name) {
  const auto is_plain = [](uint8_t letter) {
    return std::isalnum(letter) != 0 || std::strchr("._-", letter) != nullptr;
  };
  if (name.size() > 60 || !std::ranges::all_of(name, is_plain)) {
    throw std::invalid_argument("a link's name is up to 60 letters, digits, '.', '_' and '-'");
  }
  struct stat status {};
  if ((mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder_.c_str(), &status) != 0) {
    throw_errno("cannot create " + folder_.string());
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    throw std::runtime_error(folder_.string() +
                             " is another user's; choose another name for the link");
  }
  lock_ = try_lock(0);
  if (!lock_) lock_ = try_lock(++end_);
  if (!lock_) throw std::runtime_error("the link \"" + name + "\" already has its two daemons");
  if (is_first()) std::filesystem::remove(folder_ / "socket");  // A killed server's.

  for (unsigned end = 0; end < bells_.size(); ++end) {
    const std::string bell = "bell" + std::to_string(end);
    mkfifo((folder_ / bell).c_str(), 0600);
    bells_[end] = open_file(bell, O_NONBLOCK);
  }
  constexpr size_t size = 4096;
  const Fd flags = open_file("asleep");
  // A store into a sparse file would raise SIGBUS if /dev/shm is full.
  if (const int error = posix_fallocate(flags.get(), 0, size)) {
    std::filesystem::remove_all(folder_);
    throw std::system_error(error, std::generic_category(), "cannot write in " + folder_.string());
  }
  flags_ = Mapping(size, flags.get());
}

Link::~Link() {
  std::error_code ignored;
  try {
    if (const Fd other = try_lock(1 - end_)) std::filesystem::remove_all(folder_, ignored);
  } catch (const std::system_error&) {
    // The folder has gone already.
  }
}

Fd Link::open_file(const std::string& name, int flags) const {
  Fd file(open((folder_ / name).c_str(), flags | O_RDWR | O_CLOEXEC, 0600));
  if (!file) throw_errno("cannot open " + (folder_ / name).string());
  return file;
}

Fd Link::try_lock(unsigned end) const {
  Fd file = open_file("end" + std::to_string(end));
  return flock(file.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(file) : Fd();
}

std::string Link::devargs() const {
  return std::string("net_memif0,socket-abstract=no,role=") + (is_first() ? "server" : "client") +
         ",socket=" + (folder_ / "socket").string() + ",mac=" + mac().text();
}

bool Link::server_is_listening() const { return access((folder_ / "socket").c_str(), F_OK) == 0; }

// Both ends exchange the flag. So either the peer sees it, or this end's next look at the ring sees
// what the peer sent.
void Link::set_asleep(bool sleeping) {
  asleep(end_).exchange(sleeping ? 1 : 0);
  // Each sleep draws at most one byte, and the bell must not fill up.
  if (sleeping || ++sleeps_ % 256 != 0) return;
  std::array<char, 1024> rung;
  while (read(bell_fd(), rung.data(), rung.size()) == std::ssize(rung)) {
  }
}

void Link::ring_peer() {
  const unsigned peer = 1 - end_;
  if (asleep(peer).exchange(0) == 0) return;
  [[maybe_unused]] const ssize_t unless_full = write(bells_[peer].get(), "", 1);
}

}  // namespace uroce::dpdk
