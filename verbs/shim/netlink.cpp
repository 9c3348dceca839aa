// NETLINK_RDMA. Where it works, libibverbs asks the kernel for its devices and never reads the
// tree. So it is refused, but to iproute2's `rdma`, which has no other way: the daemon answers
// that.
#include <fcntl.h>
#include <linux/netlink.h>

#include <algorithm>

#include "verbs/shim/environment.hpp"
#include "verbs/shim/file.hpp"

using namespace uroce::shim;

namespace {

bool is_netlink(int fd) {
  const File* file = peek(fd);
  return file != nullptr && file->node.kind == Kind::netlink;
}

// With no `request`, it gets the next message of the last one's answer.
int ask(int fd, uroce::Bytes request, Answer& answer) {
  File* file = acquire(fd);
  const int error = file != nullptr
                        ? file->exchange(uroce::protocol::Request::command, request, {}, answer)
                        : EBADF;
  release(file);
  return error;
}

[[gnu::noinline]] ssize_t send_request(int fd, const void* data, size_t size) {
  Answer answer;
  const int error = ask(fd, {static_cast<const uint8_t*>(data), size}, answer);
  return error == 0 ? static_cast<ssize_t>(size) : fail(error);
}

[[gnu::noinline]] ssize_t receive_message(int fd, msghdr& message) {
  Answer answer;
  if (const int error = ask(fd, {}, answer)) return fail(error);
  const size_t size = std::min(answer.size, message.msg_iovlen != 0 ? message.msg_iov->iov_len : 0);
  if (size != 0) std::memcpy(message.msg_iov->iov_base, answer.bytes, size);
  const sockaddr_nl the_kernel{.nl_family = AF_NETLINK};
  if (message.msg_name != nullptr)
    std::memcpy(message.msg_name, &the_kernel,
                std::min<size_t>(message.msg_namelen, sizeof the_kernel));
  message.msg_namelen = sizeof the_kernel;
  message.msg_controllen = 0;
  message.msg_flags = size < answer.size ? MSG_TRUNC : 0;
  return static_cast<ssize_t>(size);
}

}  // namespace

UROCE_HOOK(int, socket, (int domain, int type, int protocol)) {
  if (domain != AF_NETLINK || protocol != NETLINK_RDMA || sysfs_root() == nullptr)
    return next_socket()(domain, type, protocol);
  return std::strcmp(program_invocation_short_name, "rdma") == 0 ? open_device({Kind::netlink}, 0)
                                                                 : fail(EPROTONOSUPPORT);
}

UROCE_HOOK(ssize_t, sendto,
           (int fd, const void* data, size_t size, int flags, const sockaddr* to,
            socklen_t length)) {
  return is_netlink(fd) ? send_request(fd, data, size)
                        : next_sendto()(fd, data, size, flags, to, length);
}

UROCE_HOOK(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  return is_netlink(fd) ? receive_message(fd, *message) : next_recvmsg()(fd, message, flags);
}
