// The messages on the daemon's Unix socket. A client sends one request, then waits for its reply.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace uroce::protocol {

// The variables that `uroce run` sets for the shim.
constexpr const char* socket_variable = "UROCE_SOCKET";
constexpr const char* sysfs_variable = "UROCE_SYSFS";
constexpr const char* run_variable = "UROCE_RUN";

// A connection's first request decides what it is for.
enum class Request : uint32_t {
  json = 1,      // A command of the CLI.
  open_context,  // /dev/infiniband/uverbsN was opened.
  open_channel,  // /dev/infiniband/rdma_cm was opened.
  command,       // Bytes that were written to either.
  close,         // Answered once the device no longer touches the client's memory.
  reach,         // Follows open_context: a Probe.
  complain,      // On a context: a Complaint, for `uroce why`.
};

// `length` bytes follow. Descriptors travel with the header.
struct Header {
  uint32_t code;  // A Request, or in a reply 0 or an errno.
  uint32_t length;
};

// The body of open_context, which also carries the client's `mem` file, and of open_channel.
// The reply to open_context carries the shared file and the lcore's eventfd. That to open_channel
// carries a socket that is readable while there are events.
struct Open {
  static constexpr uint32_t current_version = 4;

  uint32_t version = current_version;
  uint32_t run = 0;
  uint64_t process = 0;  // Random, and the same for all that one process opens.
  uint64_t channel = 0;  // Unique within the process.
  uint64_t view = 0;     // The DeviceSet that the process sees, or 0 for the standing set.
  uint32_t device = 0;   // The number of a context's device.
  uint32_t unused = 0;
};

// The daemon shows that it can reach the client's memory, by finding this at `address`. The owner
// of the shared file (F_SETOWN_EX) is by now a thread that will not outlast that memory.
struct Probe {
  uint64_t address;
  uint64_t value;
};

enum class Complaint : uint32_t { no_descriptor, no_address_space, unknown_provider };

// The shim ends each uverbs command with what only it can know.
struct Note {
  static constexpr uint64_t unusable = 1;     // (RE)REG_MR: some pages are not there.
  static constexpr uint64_t all_private = 2;  // (RE)REG_MR: no other address leads to the pages.
  static constexpr uint64_t net_raw = 1;      // MODIFY_QP: the thread has CAP_NET_RAW.

  uint64_t value = 0;  // Those bits. CREATE_CQ: the channel's inode.
};

constexpr uint32_t max_request_bytes = 1U << 20;
constexpr size_t max_fds = 4;

// A name that starts with '@' is abstract: it belongs to the network namespace, and leaves no
// file behind. Returns the address's length, or 0 if the name is too long.
inline socklen_t make_address(const char* name, sockaddr_un& address) {
  const size_t length = std::strlen(name);
  if (length == 0 || length >= sizeof address.sun_path) return 0;
  address = {};
  address.sun_family = AF_UNIX;
  std::memcpy(address.sun_path, name, length);
  if (name[0] == '@') address.sun_path[0] = '\0';
  return static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length);
}

// Room for the descriptors of one message.
struct FdSpace {
  alignas(cmsghdr) char bytes[CMSG_SPACE(max_fds * sizeof(int))];

  void attach(msghdr& message, const int* fds, size_t count) {
    if (count == 0) return;
    std::memset(bytes, 0, sizeof bytes);
    message.msg_control = bytes;
    message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(count * sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), fds, count * sizeof(int));
  }

  void expect(msghdr& message) {
    message.msg_control = bytes;
    message.msg_controllen = sizeof bytes;
  }

  // Copies out what arrived, and returns how many.
  static size_t received(msghdr& message, int (&fds)[max_fds]) {
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return 0;
    const size_t size = header->cmsg_len - CMSG_LEN(0);
    std::memcpy(fds, CMSG_DATA(header), size);
    return size / sizeof(int);
  }
};

}  // namespace uroce::protocol
