// An open device: a verbs context, an rdma_cm event channel or a NETLINK_RDMA socket, with its
// connection to the daemon.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <rdma/ib_user_verbs.h>

#include "common/bytes.hpp"
#include "common/context_page.hpp"
#include "common/protocol.hpp"
#include "verbs/shim/errand_runners.hpp"
#include "verbs/shim/own_descriptor.hpp"
#include "verbs/shim/watcher.hpp"

namespace uroce::shim {

enum class Kind { none, uverbs, cm, netlink };

// What a program opens.
struct Node {
  Kind kind = Kind::none;
  unsigned index = 0;   // The N of /dev/infiniband/uverbsN.
  unsigned device = 0;  // The daemon's number for that device.
};

constexpr size_t largest_command = 4096;  // That a program may write to a device.

struct Answer {
  uint8_t bytes[1024];
  size_t size = 0;
  int fds[protocol::max_fds] = {-1, -1, -1, -1};
};

// A uverbs command as libibverbs would write it. The daemon needs none of the header's lengths.
template <class Body>
class Command {
 public:
  Command(uint32_t code, const Body& body) {
    store(bytes_, ib_uverbs_cmd_hdr{code, 0, 0});
    std::memcpy(bytes_ + sizeof(ib_uverbs_cmd_hdr), &body, sizeof body);
  }
  Bytes bytes() const { return bytes_; }

 private:
  uint8_t bytes_[sizeof(ib_uverbs_cmd_hdr) + sizeof(Body)];
};

struct File {
  // Sends a request in two parts, and waits for its answer. Returns 0 or an errno, which is EIO
  // if the daemon has gone.
  int exchange(protocol::Request request, Bytes body, Bytes extra, Answer& answer, int fd = -1);
  // The same for one of the shim's own uverbs commands.
  template <class Own>
  int ask(const Own& body, Answer& answer) {
    return exchange(protocol::Request::command, Command(Own::command, body).bytes(),
                    bytes_of(protocol::Note{}), answer);
  }
  void complain(protocol::Complaint complaint);

  Node node{};
  OwnDescriptor socket{};
  pthread_mutex_t exchanging = PTHREAD_MUTEX_INITIALIZER;
  unsigned references = 0;  // Descriptors, and calls in progress.
  bool inherited = false;   // Its parent's, in a forked child.
  File* next = nullptr;

  uint64_t channel_number = 0;

  ContextPage* page = nullptr;
  OwnDescriptor arena{};
  OwnDescriptor wake{};
  OwnDescriptor async_writer{};
  bool has_late_arming_events = false;
  Watcher watcher{};
  ErrandRunners runners{};
  std::atomic<uint64_t> device_memory_bytes = 0;
};

// Returns the program's descriptor for a new file, or -1 with errno set.
int open_device(const Node& node, int flags);

// The device behind a descriptor, or null. It takes no lock, so any descriptor may be asked about
// at any time; the result lasts only while the program keeps that descriptor open.
File* peek(int fd);
// The same, but the file lasts until release().
File* acquire(int fd);
void release(File* file);

// Tells the daemon behind a descriptor, if there is one.
void complain(int fd, protocol::Complaint complaint);

// The program has closed these descriptors, or is about to.
void forget(unsigned first, unsigned last);
// The program has made `copy` a duplicate of `original`.
void duplicate(int original, int copy);

// handshake.cpp: connects a new file, and sets `visible` to the descriptor that the program gets.
// Returns 0 or an errno.
int shake_hands(File& file, int& visible);

// uverbs.cpp and cm.cpp: each does a write() to the device, and returns 0 or an errno.
int write_uverbs(int fd, Bytes command);
int write_cm(int fd, Bytes command);
// For a uverbs command that the shim has made, and whose answer it takes itself.
int run_uverbs(int fd, Bytes command, Answer& answer);

}  // namespace uroce::shim
