// One device's files, laid out as Linux lays out a PCI function under /sys/devices.
#pragma once

#include "verbs/port_info.hpp"
#include "verbs/sysfs/files.hpp"

namespace uroce::verbs {

struct DeviceInfo {
  unsigned number = 0;
  std::string name;
  std::string interface;    // Empty if the kernel has none behind it.
  std::string pci_address;  // Such as 00ee:01:00.0.
  int numa_node = -1;
};

namespace sysfs {

class DeviceFolder {
 public:
  // The device is /dev/infiniband/uverbs<node>. `host` is the machine's own /sys.
  DeviceFolder(Files& files, const std::filesystem::path& host, const DeviceInfo& info,
               unsigned node, const PortInfo& port);
  DeviceFolder(const DeviceFolder&) = delete;
  ~DeviceFolder() { files_.erase(top_); }

  void update(const PortInfo& port);
  void set_counter(const std::string& path, uint64_t value);

  const DeviceInfo& info() const { return info_; }
  const std::vector<PortInfo::Gid>& gids() const { return gids_; }
  std::string node_name() const { return "uverbs" + std::to_string(node_); }
  // What /sys/bus/pci/devices, /sys/class/infiniband and /sys/class/infiniband_verbs link to.
  const std::string& pci_folder() const { return pci_; }
  std::string class_folder() const { return pci_ + "/infiniband/" + info_.name; }
  std::string verbs_folder() const { return pci_ + "/infiniband_verbs/" + node_name(); }

 private:
  void describe_function(const std::filesystem::path& host);
  void describe_device(const PortInfo& port);
  void describe_port();

  Files& files_;
  DeviceInfo info_;
  unsigned node_;
  std::string top_;
  std::string pci_;
  std::string port_;
  std::vector<PortInfo::Gid> gids_;
};

}  // namespace sysfs
}  // namespace uroce::verbs
