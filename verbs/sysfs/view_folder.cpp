#include "verbs/sysfs/view_folder.hpp"

#include <net/if.h>

#include "common/tree_layout.hpp"

namespace uroce::verbs::sysfs {
namespace {

namespace fs = std::filesystem;

std::string top_of(const View& view) {
  if (view == View{}) return "";
  return "/views/" + std::to_string(view.devices) + (view.hides_host ? "-only" : "");
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

// libfabric passes over an interface that is named `lo`, so there a device has an alias.
std::string label_of(const DeviceInfo& device, const PortInfo::Gid& gid) {
  if (gid.interface == "lo") return "lo:" + std::to_string(device.number);
  return gid.interface.empty() ? device.name.substr(0, IFNAMSIZ - 1) : gid.interface;
}

// A lone device does not repeat 127.0.0.1, so that its programs see just what the kernel lists.
// Among several, or as a node, it may have no other address by which to be found.
std::string addresses_of(const std::vector<const DeviceFolder*>& devices, bool is_node) {
  const Ip localhost = *Ip::parse("127.0.0.1");
  std::string text;
  for (const DeviceFolder* device : devices) {
    for (const PortInfo::Gid& gid : device->gids()) {
      if (gid.ip == Ip{} || gid.ip.is_link_local()) continue;
      if (gid.ip.is_loopback() && !gid.ip.is_v4()) continue;
      if (gid.ip == localhost && devices.size() == 1 && !is_node) continue;
      text += (text.empty() ? "" : "\n") + label_of(device->info(), gid) + " " + gid.ip.text();
    }
  }
  return text;
}

}  // namespace

ViewFolder::ViewFolder(Files& files, const fs::path& host, const View& view)
    : files_(files), host_(host), view_(view), top_(top_of(view)) {
  files_.put(at(tree_layout::view_file), std::to_string(view.devices));
  if (view.hides_host) files_.put(at(tree_layout::hides_host_file), "");
  files_.make_folder(at("/class/infiniband"));
  files_.put(at("/class/infiniband_verbs/abi_version"), "6");
  files_.put(at("/class/misc/rdma_cm/abi_version"), "4");
  files_.put(at(tree_layout::nodes_folder) + "/rdma_cm", "");
}

ViewFolder::~ViewFolder() {
  if (!top_.empty()) files_.erase(at(""));
}

// A device hides one of the machine's that has its name, but not a real PCI function. The links
// are absolute, as realpath(1) would follow a relative one from /sys/class into the real /sys.
ViewFolder::Links ViewFolder::links_for(const std::vector<const DeviceFolder*>& devices) const {
  const fs::path& root = files_.root();
  Links links;
  std::set<std::string> names;
  for (const DeviceFolder* device : devices) {
    const DeviceInfo& info = device->info();
    names.insert(info.name);
    links.emplace("/class/infiniband/" + info.name, root / device->class_folder());
    links.emplace("/class/infiniband_verbs/" + device->node_name(), root / device->verbs_folder());
    if (std::error_code ignored; !fs::exists(host_ / "bus/pci/devices" / info.pci_address, ignored))
      links.emplace("/bus/pci/devices/" + info.pci_address, root / device->pci_folder());
  }
  if (view_.hides_host) return links;
  for (const fs::path& other : entries_of(host_ / "class/infiniband"))
    links.emplace("/class/infiniband/" + other.filename().string(), other);
  for (const fs::path& other : entries_of(host_ / "class/infiniband_verbs")) {
    const std::string name = first_line(other / "ibdev");
    if (!name.empty() && !names.contains(name))
      links.emplace("/class/infiniband_verbs/" + other.filename().string(), other);
  }
  return links;
}

// A device's node is there for as long as a program can find the device.
void ViewFolder::show(const std::vector<const DeviceFolder*>& devices) {
  std::set<std::string> stale = shown_;
  const auto keep = [&](const std::string& path) -> const std::string& {
    stale.erase(path);
    return *shown_.insert(path).first;
  };
  for (const DeviceFolder* device : devices) {
    files_.put(keep(at(tree_layout::nodes_folder) + "/" + device->node_name()),
               std::to_string(device->info().number));
  }
  for (const auto& [path, target] : links_for(devices)) files_.link(keep(at(path)), target);
  for (const std::string& path : stale) {
    files_.erase(path);
    shown_.erase(path);
  }
  files_.put(at(tree_layout::addresses_file), addresses_of(devices, view_.hides_host));
}

}  // namespace uroce::verbs::sysfs
