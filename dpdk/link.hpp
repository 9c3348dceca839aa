// One end of a --link: two daemons of one user that meet in a folder named after the link. The
// first is memif's server. memif cannot wake a sleeping peer, so each end also has a bell.
#pragma once

#include <atomic>
#include <filesystem>

#include "common/address.hpp"
#include "common/fd.hpp"

namespace uroce::dpdk {

class Link {
 public:
  explicit Link(const std::string& name);
  Link(const Link&) = delete;
  ~Link();

  bool is_first() const { return end_ == 0; }
  std::string devargs() const;
  // Each end has its own, and keeps them when its daemon is replaced.
  Mac mac() const { return {{2, 0, 0, 0, 1, static_cast<uint8_t>(end_ + 1)}}; }
  Cidr default_address() const { return *Cidr::parse(is_first() ? "192.0.2.1" : "192.0.2.2"); }
  bool server_is_listening() const;

  // For the lcore.
  int bell_fd() const { return bells_[end_].get(); }
  void set_asleep(bool asleep);
  void ring_peer();

 private:
  Fd open_file(const std::string& name, int flags = O_CREAT) const;
  Fd try_lock(unsigned end) const;
  std::atomic_ref<uint8_t> asleep(unsigned end) const {
    return std::atomic_ref(flags_.data()[64 * end]);
  }

  std::filesystem::path folder_;
  unsigned end_ = 0;
  Fd lock_;
  std::array<Fd, 2> bells_;
  Mapping flags_;
  unsigned sleeps_ = 0;
};

}  // namespace uroce::dpdk
