#include "verbs/shim/own_descriptor.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <utility>

#include "verbs/shim/descriptor_table.hpp"
#include "verbs/shim/process.hpp"

namespace uroce::shim {
namespace {

constinit DescriptorTable<OwnDescriptor> owners;

// From the middle of what select() can take: a higher number would only make the table grow.
int copy_to_high_number(int fd) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t middle = std::clamp<rlim_t>(limit.rlim_cur, 6, 1024) / 2;
  const long copy = kernel(SYS_fcntl, fd, F_DUPFD_CLOEXEC, middle);
  return static_cast<int>(copy >= 0 ? copy : kernel(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 3));
}

}  // namespace

bool OwnDescriptor::adopt(int fd) {
  if (fd < 0) return false;
  const Locked locked(lock);
  if (const int copy = copy_to_high_number(fd); copy >= 0 || fd < 3)
    close_own(std::exchange(fd, copy));
  if (!owners.set(fd, this)) {
    close_own(fd);
    return false;
  }
  fd_ = fd;
  return true;
}

void OwnDescriptor::close() {
  const Locked locked(lock);
  close_inherited();
}

void OwnDescriptor::close_inherited() {
  const int fd = fd_.exchange(-1);
  owners.take(fd);
  close_own(fd);
}

bool OwnDescriptor::is_own(int fd) { return owners.get(fd) != nullptr && !is_borrowed(); }

bool OwnDescriptor::make_way(int fd) {
  if (!is_own(fd)) return true;
  const Locked locked(lock);
  OwnDescriptor* own = owners.get(fd);
  if (own == nullptr) return true;
  const int copy = copy_to_high_number(fd);
  if (!owners.set(copy, own)) {
    close_own(copy);
    return false;
  }
  own->fd_ = copy;
  while (own->users_ != 0) kernel(SYS_sched_yield);
  owners.take(fd);
  close_own(fd);
  return true;
}

int OwnDescriptor::close_others(unsigned first, unsigned last,
                                Callable<int(unsigned, unsigned)> close_range) {
  for (unsigned fd = first; fd <= last && fd < owners.end(); ++fd) {
    if (!is_own(static_cast<int>(fd))) continue;
    if (fd > first && close_range(first, fd - 1) != 0) return -1;
    if (fd == last) return 0;
    first = fd + 1;
  }
  return close_range(first, last);
}

}  // namespace uroce::shim
