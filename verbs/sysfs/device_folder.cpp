#include "verbs/sysfs/device_folder.hpp"

#include <unistd.h>

#include <cstdio>

#include "common/limits.hpp"
#include "common/tree_layout.hpp"

namespace uroce::verbs::sysfs {
namespace {

std::string in_hex(const char* format, uint32_t value) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), format, value);
  return text.data();
}

std::string in_groups_of_four(Bytes bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2)
    text += in_hex(i == 0 ? "%04x" : ":%04x", load_be16(&bytes[i]));
  return text;
}

struct Cpus {
  std::string list;
  std::string mask;  // In words of 32 bits, the highest first.
};

// A node that the machine lacks, or that has no CPU, is equally near to all of them.
Cpus cpus_near(const std::filesystem::path& host, int numa_node) {
  const auto node = host / "devices/system/node" / ("node" + std::to_string(numa_node));
  Cpus cpus{first_line(node / "cpulist"), first_line(node / "cpumap")};
  if (!cpus.list.empty() && !cpus.mask.empty()) return cpus;
  const auto last = static_cast<uint32_t>(std::max(sysconf(_SC_NPROCESSORS_CONF), 1L) - 1);
  cpus = {last == 0 ? "0" : "0-" + std::to_string(last), in_hex("%x", ~0U >> (31 - last % 32))};
  for (uint32_t word = 0; word < last / 32; ++word) cpus.mask += ",ffffffff";
  return cpus;
}

}  // namespace

// The number comes first in the path, as two devices may give the same PCI address.
DeviceFolder::DeviceFolder(Files& files, const std::filesystem::path& host, const DeviceInfo& info,
                           unsigned node, const PortInfo& port)
    : files_(files),
      info_(info),
      node_(node),
      top_("devices/" + std::to_string(info.number)),
      pci_(top_ + "/pci" + info.pci_address.substr(0, info.pci_address.rfind(':')) + "/" +
           info.pci_address),
      port_(class_folder() + "/ports/1/") {
  try {
    describe_function(host);
    describe_device(port);
    describe_port();
    update(port);
  } catch (...) {
    files_.erase(top_);
    throw;
  }
}

// There is no link speed, which UCX would take for a limit. No real vendor has this id.
void DeviceFolder::describe_function(const std::filesystem::path& host) {
  const Cpus cpus = cpus_near(host, info_.numa_node);
  files_.put(pci_ + "/modalias", "rdma_device:Nrxe");  // Picks the provider, whatever the name.
  files_.put(pci_ + "/vendor", "0xffff");
  files_.put(pci_ + "/device", "0x0000");
  files_.put(pci_ + "/class", "0x020000");  // An Ethernet controller.
  files_.put(pci_ + "/uevent", "PCI_SLOT_NAME=" + info_.pci_address);
  files_.put(pci_ + "/numa_node", std::to_string(info_.numa_node));
  files_.put(pci_ + "/local_cpulist", cpus.list);
  files_.put(pci_ + "/local_cpus", cpus.mask);
  if (!info_.interface.empty()) files_.make_folder(pci_ + "/net/" + info_.interface);
}

void DeviceFolder::describe_device(const PortInfo& port) {
  const std::string function = "../../../" + info_.pci_address;
  const std::string device = class_folder();
  files_.link(device + "/device", function);
  files_.put(device + "/node_type", "1: CA");
  files_.put(device + "/node_desc", "uroce");
  files_.put(device + "/fw_ver", "0.0.0");
  files_.put(device + "/node_guid", in_groups_of_four(port.guid));
  files_.put(device + "/sys_image_guid", in_groups_of_four(port.guid));
  if (!info_.interface.empty()) files_.put(device + "/parent", info_.interface);

  const std::string verbs = verbs_folder();
  files_.link(verbs + "/device", function);
  files_.put(verbs + "/abi_version", "2");
  files_.put(verbs + "/dev", std::to_string(tree_layout::uverbs_major) + ":" +
                                 std::to_string(tree_layout::first_uverbs_minor + node_));
  files_.put(verbs + "/ibdev", info_.name);
}

void DeviceFolder::describe_port() {
  files_.put(port_ + "link_layer", "Ethernet");
  files_.put(port_ + "lid", "0x0");
  files_.put(port_ + "lid_mask_count", "0");
  files_.put(port_ + "sm_lid", "0x0");
  files_.put(port_ + "sm_sl", "0");
  files_.put(port_ + "cap_mask", in_hex("0x%08x", PortInfo::capabilities));
  for (uint32_t index = 0; index < limits::gids; ++index)
    files_.put(port_ + "gid_attrs/types/" + std::to_string(index), "RoCE v2");
}

void DeviceFolder::update(const PortInfo& port) {
  gids_ = port.gids;
  files_.put(port_ + "state", port.up ? "4: ACTIVE" : "1: DOWN");
  files_.put(port_ + "phys_state", port.up ? "5: LinkUp" : "3: Disabled");
  files_.put(port_ + "pkeys/0", in_hex("0x%04x", port.pkey));
  files_.put(port_ + "rate", port.rate().text);
  for (size_t index = 0; index < limits::gids; ++index) {
    const PortInfo::Gid gid = index < gids_.size() ? gids_[index] : PortInfo::Gid{};
    const std::string interface = port_ + "gid_attrs/ndevs/" + std::to_string(index);
    files_.put(port_ + "gids/" + std::to_string(index), in_groups_of_four(gid.ip.bytes));
    if (gid.interface.empty()) {
      files_.erase(interface);
    } else {
      files_.put(interface, gid.interface);
    }
  }
}

void DeviceFolder::set_counter(const std::string& path, uint64_t value) {
  files_.put(port_ + path, std::to_string(value));
}

}  // namespace uroce::verbs::sysfs
