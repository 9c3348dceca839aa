// The part of /sys and /dev by which libibverbs and middleware find the device, as plain files.
#pragma once

#include <filesystem>

#include "verbs/port_info.hpp"

namespace uroce::verbs {

class SysfsTree {
 public:
  // `identity` is the same for each daemon that takes this one's place, so that they reuse one
  // folder, and a killed daemon leaves nothing that piles up. `interface` may be empty.
  // The tree goes in the first of /dev/shm, $TMPDIR, /tmp and /var/tmp that has room for it.
  SysfsTree(const std::string& identity, const std::string& device, const std::string& interface,
            const PortInfo& port);
  SysfsTree(const SysfsTree&) = delete;
  ~SysfsTree() { remove(); }

  const std::filesystem::path& root() const { return root_; }
  void update(const PortInfo& port) const;
  // `path` starts in the port's folder.
  void set_counter(const std::string& path, uint64_t value) const;

 private:
  void fill(const std::string& device, const std::string& interface, const PortInfo& port);
  void remove();
  void add_verbs_devices(const std::string& device) const;

  std::filesystem::path root_;
  std::filesystem::path port_folder_;
};

}  // namespace uroce::verbs
