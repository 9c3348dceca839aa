#include "verbs/shim/file.hpp"

#include <fcntl.h>

#include <array>
#include <cstdlib>
#include <new>

#include "verbs/shim/descriptor_table.hpp"
#include "verbs/shim/memcheck.hpp"
#include "verbs/shim/pins/pins.hpp"
#include "verbs/shim/process.hpp"

namespace uroce::shim {
namespace {

using protocol::Header;
using protocol::Request;

// These change under the lock.
pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
constinit DescriptorTable<File> by_descriptor;
File* all_files = nullptr;

std::array<OwnDescriptor*, 4> descriptors_of(File& file) {
  return {&file.socket, &file.arena, &file.wake, &file.async_writer};
}

void before_fork() {
  pthread_mutex_lock(&table_lock);
  pthread_mutex_lock(&OwnDescriptor::lock);
}

void after_fork() {
  pthread_mutex_unlock(&OwnDescriptor::lock);
  pthread_mutex_unlock(&table_lock);
}

// A child may open devices of its own, but its parent's are of no use to it.
void disown_after_fork() {
  renew_process();
  Pins::forget_all();
  for (File* file = all_files; file != nullptr; file = file->next) {
    file->inherited = true;
    for (OwnDescriptor* descriptor : descriptors_of(*file)) descriptor->close_inherited();
  }
  after_fork();
}

// Another thread of the parent may have held a lock.
void disown_after_unseen_fork() {
  table_lock = OwnDescriptor::lock = PTHREAD_MUTEX_INITIALIZER;
  before_fork();
  disown_after_fork();
}

// It is listed from the start, so that a child which is forked meanwhile closes its descriptors.
File* new_file(const Node& node) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    claim_process(disown_after_unseen_fork);
    pthread_atfork(before_fork, after_fork, disown_after_fork);
  });
  if (is_borrowed()) {
    errno = EACCES;
    return nullptr;
  }
  void* memory = std::malloc(sizeof(File));
  if (memory == nullptr) return nullptr;
  const Locked lock(table_lock);
  return all_files = new (memory) File{.node = node, .references = 1, .next = all_files};
}

void destroy(File* file) {
  if (!file->inherited) {
    file->runners.stop();
    Answer answer;
    file->exchange(Request::close, {}, {}, answer);
    Pins().remove(*file);
    file->watcher.stop();
  }
  for (OwnDescriptor* descriptor : descriptors_of(*file)) descriptor->close();
  if (file->page != nullptr) kernel(SYS_munmap, file->page, sizeof(ContextPage));
  {
    const Locked lock(table_lock);
    File** link = &all_files;
    while (*link != file) link = &(*link)->next;
    *link = file->next;
  }
  std::free(file);
}

// Under the lock.
bool enter(File* file, int fd) {
  if (!by_descriptor.set(fd, file)) return false;
  ++file->references;
  return true;
}

bool receive_all(const OwnDescriptor& socket, void* into, size_t size, Answer& answer) {
  for (iovec rest{into, size}; rest.iov_len != 0;) {
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    protocol::FdSpace space;
    space.expect(message);
    const long count = socket.call(SYS_recvmsg, &message, MSG_CMSG_CLOEXEC);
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
  const Engaged engaged;
  const Locked lock(exchanging);
  Memcheck::define(body);
  Header header{static_cast<uint32_t>(request), static_cast<uint32_t>(body.size() + extra.size())};
  iovec parts[] = {{&header, sizeof header},
                   {const_cast<uint8_t*>(body.data()), body.size()},
                   {const_cast<uint8_t*>(extra.data()), extra.size()}};
  msghdr message{.msg_iov = parts, .msg_iovlen = 3};
  protocol::FdSpace space;
  space.attach(message, &fd, fd >= 0 ? 1 : 0);
  // A daemon that does not admit us has said so and closed, so even EPIPE leaves an answer.
  long sent = 0;
  while ((sent = socket.call(SYS_sendmsg, &message, MSG_NOSIGNAL)) < 0 && errno == EINTR) {
  }
  if (sent < 0 && errno != EPIPE) return errno == EFAULT ? EFAULT : EIO;
  if (!receive_all(socket, &header, sizeof header, answer) || header.length > sizeof answer.bytes ||
      !receive_all(socket, answer.bytes, header.length, answer)) {
    return EIO;
  }
  answer.size = header.length;
  return static_cast<int>(header.code);
}

void File::complain(protocol::Complaint complaint) {
  Answer answer;
  exchange(Request::complain, bytes_of(complaint), {}, answer);
}

int open_device(const Node& node, int flags) {
  File* file = new_file(node);
  if (file == nullptr) return -1;
  int fd = -1;
  int error = shake_hands(*file, fd);
  if (error == 0) {
    if ((flags & O_NONBLOCK) != 0) kernel(SYS_fcntl, fd, F_SETFL, O_NONBLOCK);
    forget(static_cast<unsigned>(fd), static_cast<unsigned>(fd));  // If it was closed unseen.
    const Locked lock(table_lock);
    if (!enter(file, fd)) error = EMFILE;
  }
  // What listens there may be no daemon, and never answer a goodbye.
  if (error != 0 && file->page == nullptr) file->socket.close();
  release(file);
  if (error == 0) return fd;
  close_own(fd);
  return fail(error == EIO ? ENODEV : error);
}

File* peek(int fd) { return by_descriptor.get(fd); }

File* acquire(int fd) {
  const Locked lock(table_lock);
  File* file = peek(fd);
  if (file != nullptr) ++file->references;
  return file;
}

void release(File* file) {
  if (file == nullptr) return;
  if (const Locked lock(table_lock); --file->references != 0) return;
  const KeptErrno kept;
  destroy(file);
}

void complain(int fd, protocol::Complaint complaint) {
  File* file = acquire(fd);
  if (file != nullptr) file->complain(complaint);
  release(file);
}

void forget(unsigned first, unsigned last) {
  for (unsigned fd = first; fd <= last && fd < by_descriptor.end(); ++fd) {
    if (peek(static_cast<int>(fd)) != nullptr && !is_borrowed())
      release(by_descriptor.take(static_cast<int>(fd)));
  }
}

void duplicate(int original, int copy) {
  if (copy < 0 || copy == original) return;
  forget(static_cast<unsigned>(copy), static_cast<unsigned>(copy));
  if (peek(original) == nullptr || is_borrowed()) return;
  const Locked lock(table_lock);
  if (File* file = peek(original)) enter(file, copy);
}

}  // namespace uroce::shim
