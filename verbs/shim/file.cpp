#include "verbs/shim/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "verbs/shim/libc.hpp"

namespace uroce::shim {
namespace {

using protocol::Header;
using protocol::Request;

constexpr unsigned max_descriptors = 1U << 20;

std::atomic<File*> by_descriptor[max_descriptors];
std::atomic<unsigned> descriptors_end = 0;
std::atomic<uint64_t> channels_opened = 0;
std::atomic<uint64_t> process_number = 0;

// These three change under the lock.
pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
File* all_files = nullptr;
pid_t table_owner = 0;

struct Locked {
  explicit Locked(pthread_mutex_t& to_lock) : mutex(to_lock) { pthread_mutex_lock(&mutex); }
  ~Locked() { pthread_mutex_unlock(&mutex); }
  pthread_mutex_t& mutex;
};

void close_own_descriptors(File& file) {
  for (int* fd : {&file.socket, &file.arena, &file.wake, &file.async_writer}) {
    close_own(*fd);
    *fd = -1;
  }
}

// A child may open devices of its own, but its parent's are of no use to it.
void disown_after_fork() {
  table_owner = getpid();
  process_number = 0;
  for (File* file = all_files; file != nullptr; file = file->next) {
    file->inherited = true;
    close_own_descriptors(*file);
  }
  pthread_mutex_unlock(&table_lock);
}

// A child of vfork() shares this memory with its parent, and must change nothing in it.
bool is_borrowed() { return getpid() != table_owner; }

void destroy(File* file) {
  if (!file->inherited) {
    file->closing = true;
    Answer answer;
    file->exchange(Request::close, {}, {}, answer);
    shutdown(file->socket, SHUT_RDWR);
    join_watcher(*file);
  }
  close_own_descriptors(*file);
  if (file->page != nullptr) munmap(file->page, sizeof(ContextPage));
  std::free(file);
}

// A verbs program gives its daemon its memory, so the daemon must be the user's own, or root's.
int connect_to_daemon(File& file) {
  const char* name = std::getenv(protocol::socket_variable);
  sockaddr_un address;
  const socklen_t length = name != nullptr ? protocol::make_address(name, address) : 0;
  file.socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (file.socket < 0) return errno;
  if (length == 0 || syscall(SYS_connect, file.socket, &address, length) != 0) return ENODEV;
  ucred daemon{};
  socklen_t size = sizeof daemon;
  if (getsockopt(file.socket, SOL_SOCKET, SO_PEERCRED, &daemon, &size) != 0) return errno;
  if (daemon.uid != 0 && daemon.uid != geteuid()) return EACCES;
  // For Yama. Only the user's own daemon goes by pid. Behind systemd's socket the pid is 1, and
  // naming that would open the program to every process of its user.
  if (file.kind == Kind::uverbs && daemon.pid != 0 && daemon.uid == geteuid())
    prctl(PR_SET_PTRACER, daemon.pid);
  return 0;
}

// Sets `visible` to the descriptor that the program gets.
int introduce(File& file, int& visible) {
  const char* run = std::getenv(protocol::run_variable);
  uint64_t none = 0;
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) return errno;
  process_number.compare_exchange_strong(none, random);
  file.channel_number = ++channels_opened;
  const protocol::Open hello{.run = run != nullptr ? static_cast<uint32_t>(std::atol(run)) : 0,
                             .process = process_number,
                             .channel = file.channel_number};
  Answer answer;
  if (file.kind == Kind::cm) {
    const int error = file.exchange(Request::open_channel, bytes_of(hello), {}, answer);
    visible = answer.fds[0];
    return error != 0 || visible >= 0 ? error : EMFILE;
  }
  const auto memory =
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC));
  const int error = file.exchange(Request::open_context, bytes_of(hello), {}, answer, memory);
  close_own(memory);
  file.arena = answer.fds[0];
  file.wake = answer.fds[1];
  if (error != 0 || file.wake < 0) return error != 0 ? error : EMFILE;
  void* page =
      mmap(nullptr, sizeof(ContextPage), PROT_READ | PROT_WRITE, MAP_SHARED, file.arena, 0);
  if (page == MAP_FAILED) return errno;
  file.page = static_cast<ContextPage*>(page);
  visible = static_cast<int>(syscall(SYS_fcntl, file.arena, F_DUPFD_CLOEXEC, 0));
  return visible < 0 ? errno : 0;
}

// Under the lock.
void enter(File* file, int fd) {
  ++file->references;
  by_descriptor[fd].store(file, std::memory_order_release);
  descriptors_end = std::max(descriptors_end.load(), static_cast<unsigned>(fd) + 1);
}

bool receive_all(int socket, void* into, size_t size, Answer& answer) {
  for (iovec rest{into, size}; rest.iov_len != 0;) {
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    protocol::FdSpace space;
    space.expect(message);
    const long count = syscall(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    protocol::FdSpace::received(message, answer.fds);
    rest = {static_cast<char*>(rest.iov_base) + count, rest.iov_len - static_cast<size_t>(count)};
  }
  return true;
}

}  // namespace

// Raw system calls, because a thread that was cancelled halfway would leave the stream broken.
int File::exchange(Request request, Bytes body, Bytes extra, Answer& answer, int fd) {
  if (inherited) return EACCES;
  const Locked lock(exchanging);
  Header header{static_cast<uint32_t>(request), static_cast<uint32_t>(body.size() + extra.size())};
  iovec parts[] = {{&header, sizeof header},
                   {const_cast<uint8_t*>(body.data()), body.size()},
                   {const_cast<uint8_t*>(extra.data()), extra.size()}};
  msghdr message{.msg_iov = parts, .msg_iovlen = 3};
  protocol::FdSpace space;
  space.attach(message, &fd, fd >= 0 ? 1 : 0);
  // A daemon that does not admit us has said so and closed, so even EPIPE leaves an answer.
  long sent = 0;
  while ((sent = syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL)) < 0 && errno == EINTR) {
  }
  if (sent < 0 && errno != EPIPE) return errno == EFAULT ? EFAULT : EIO;
  if (!receive_all(socket, &header, sizeof header, answer) || header.length > sizeof answer.bytes ||
      !receive_all(socket, answer.bytes, header.length, answer)) {
    return EIO;
  }
  answer.size = header.length;
  return static_cast<int>(header.code);
}

int open_device(Kind kind, int flags) {
  void* memory = std::malloc(sizeof(File));
  if (memory == nullptr) return -1;
  File* file = new (memory) File{.kind = kind};
  int fd = -1;
  int error = connect_to_daemon(*file);
  if (error == 0) error = introduce(*file, fd);
  if (error == 0 && static_cast<unsigned>(fd) >= max_descriptors) error = EMFILE;
  if (error != 0) {
    close_own(fd);
    file->inherited = true;  // There is nothing to say goodbye to.
    destroy(file);
    return fail(error == EIO ? ENODEV : error);
  }
  if ((flags & O_NONBLOCK) != 0) syscall(SYS_fcntl, fd, F_SETFL, O_NONBLOCK);

  forget(static_cast<unsigned>(fd), static_cast<unsigned>(fd));  // If it was closed unseen.
  const Locked lock(table_lock);
  if (table_owner == 0) {
    table_owner = getpid();
    pthread_atfork([] { pthread_mutex_lock(&table_lock); },
                   [] { pthread_mutex_unlock(&table_lock); }, disown_after_fork);
  }
  file->next = all_files;
  all_files = file;
  enter(file, fd);
  return fd;
}

File* peek(int fd) {
  const bool in_range = static_cast<unsigned>(fd) < descriptors_end.load(std::memory_order_relaxed);
  return in_range ? by_descriptor[fd].load(std::memory_order_acquire) : nullptr;
}

File* acquire(int fd) {
  const Locked lock(table_lock);
  File* file = peek(fd);
  if (file != nullptr) ++file->references;
  return file;
}

void release(File* file) {
  if (file == nullptr) return;
  {
    const Locked lock(table_lock);
    if (--file->references != 0) return;
    File** link = &all_files;
    while (*link != file) link = &(*link)->next;
    *link = file->next;
  }
  const int saved = errno;
  destroy(file);
  errno = saved;
}

void forget(unsigned first, unsigned last) {
  for (unsigned fd = first; fd <= last && fd < descriptors_end; ++fd) {
    if (peek(static_cast<int>(fd)) != nullptr && !is_borrowed())
      release(by_descriptor[fd].exchange(nullptr));
  }
}

void duplicate(int original, int copy) {
  if (copy < 0 || copy == original || static_cast<unsigned>(copy) >= max_descriptors) return;
  forget(static_cast<unsigned>(copy), static_cast<unsigned>(copy));
  if (peek(original) == nullptr || is_borrowed()) return;
  const Locked lock(table_lock);
  if (File* file = peek(original)) enter(file, copy);
}

}  // namespace uroce::shim
