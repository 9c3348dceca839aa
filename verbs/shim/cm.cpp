// A write() to /dev/infiniband/rdma_cm.
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>

#include "verbs/shim/address_hooks.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"

namespace uroce::shim {
namespace {

constexpr size_t largest_option = 1024;

struct BindCommand {
  rdma_ucm_cmd_hdr header;
  rdma_ucm_bind_ip body;
};

int forward(File& file, const rdma_ucm_cmd_hdr& header, Bytes command) {
  const Bytes body = command.subspan(sizeof header);
  Bytes extra;
  uint64_t old_channel = 0;
  BindCommand bind{};
  if (header.cmd == RDMA_USER_CM_CMD_BIND_IP && command.size() == sizeof bind) {
    bind = load<BindCommand>(command.data());
    if (binds_to_whole_host(bind.body.addr)) {
      bind.body.addr = {.sin6_family = bind.body.addr.sin6_family};  // The wildcard.
      command = bytes_of(bind);
    }
  } else if (header.cmd == RDMA_USER_CM_CMD_SET_OPTION &&
             body.size() >= sizeof(rdma_ucm_set_option)) {
    const auto option = load<rdma_ucm_set_option>(body.data());
    if (option.optlen > largest_option) return EINVAL;
    extra = {reinterpret_cast<const uint8_t*>(option.optval), option.optlen};
  } else if (header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID &&
             body.size() >= sizeof(rdma_ucm_migrate_id)) {
    const File* old = peek(static_cast<int>(load<rdma_ucm_migrate_id>(body.data()).fd));
    if (old == nullptr || old->node.kind != Kind::cm) return EINVAL;
    old_channel = old->channel_number;
    extra = bytes_of(old_channel);
  }
  Answer answer;
  if (const int error = file.exchange(protocol::Request::command, command, extra, answer)) {
    return error == EIO ? ENODEV : error;
  }
  if (answer.size == 0) return 0;
  const size_t pointer_at =
      header.cmd == RDMA_USER_CM_CMD_CREATE_ID ? offsetof(rdma_ucm_create_id, response) : 0;
  std::copy_n(answer.bytes, std::min<size_t>(answer.size, header.out),
              load<uint8_t*>(&body[pointer_at]));
  return 0;
}

// The descriptor is a socket that holds a byte while there are events. Peeking at it waits as the
// kernel's write() would: it honours O_NONBLOCK and SA_RESTART, and it can be cancelled.
int forward_and_wait(File& file, int fd, const rdma_ucm_cmd_hdr& header, Bytes command) {
  while (true) {
    char byte = 0;
    if (header.cmd == RDMA_USER_CM_CMD_GET_EVENT && !file.inherited &&
        recv(fd, &byte, 1, MSG_PEEK) < 0)
      return errno;
    const int error = forward(file, header, command);
    if (error != EAGAIN || header.cmd != RDMA_USER_CM_CMD_GET_EVENT) return error;
  }
}

}  // namespace

int write_cm(int fd, Bytes command) {
  if (command.size() < sizeof(rdma_ucm_cmd_hdr) || command.size() > largest_command) return EINVAL;
  File* const file = acquire(fd);
  if (file == nullptr) return EBADF;
  volatile int error = 0;
  pthread_cleanup_push([](void* held) { release(static_cast<File*>(held)); }, file);
  error = forward_and_wait(*file, fd, load<rdma_ucm_cmd_hdr>(command.data()), command);
  pthread_cleanup_pop(1);
  return error;
}

}  // namespace uroce::shim
