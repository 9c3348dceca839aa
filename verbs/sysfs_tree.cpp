#include "verbs/sysfs_tree.hpp"

#include <algorithm>

#include "verbs/sysfs/root.hpp"

namespace uroce::verbs {
namespace {

// They rise with the devices' numbers, and pass over the machine's own nodes.
std::array<unsigned, limits::devices> free_nodes(const std::filesystem::path& host) {
  const std::string stem = host / "class/infiniband_verbs/uverbs";
  std::array<unsigned, limits::devices> nodes{};
  std::error_code ignored;
  unsigned next = 0;
  for (unsigned& node : nodes) {
    while (std::filesystem::exists(stem + std::to_string(next), ignored)) ++next;
    node = next++;
  }
  return nodes;
}

void require_file_name(const char* what, const std::string& name) {
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos)
    throw std::invalid_argument("\"" + name + "\" cannot be a device's " + what);
}

}  // namespace

SysfsTree::SysfsTree(const std::string& identity, std::filesystem::path host)
    : host_(std::move(host)),
      nodes_(free_nodes(host_)),
      files_(sysfs::make_root(identity)),
      default_view_(files_, host_, {}) {
  refresh(default_view_);
}

void SysfsTree::add(const DeviceInfo& device, const PortInfo& port) {
  const unsigned number = device.number;
  if (number >= limits::devices || devices_.contains(number))
    throw std::invalid_argument("the device number " + std::to_string(number) + " is not free");
  require_file_name("name", device.name);
  require_file_name("PCI address", device.pci_address);
  if (!device.interface.empty()) require_file_name("interface", device.interface);
  devices_.try_emplace(number, files_, host_, device, nodes_[number], port);
  try {
    refresh_views_of(only_device(number));
  } catch (const std::system_error&) {
    remove(number);
    throw;
  }
}

// Its folder goes last, after the links to it.
void SysfsTree::remove(unsigned number) {
  if (const auto leaving = devices_.extract(number)) refresh_views_of(only_device(number));
}

void SysfsTree::update(unsigned number, const PortInfo& port) {
  const auto device = devices_.find(number);
  if (device == devices_.end()) return;
  device->second.update(port);
  refresh_views_of(only_device(number));
}

void SysfsTree::set_counter(unsigned number, const std::string& path, uint64_t value) {
  const auto device = devices_.find(number);
  if (device != devices_.end()) device->second.set_counter(path, value);
}

void SysfsTree::set_standing(DeviceSet devices) {
  standing_ = devices;
  refresh(default_view_);
  for (sysfs::ViewFolder& folder : views_) {
    if (folder.view().devices == 0) refresh(folder);
  }
}

std::filesystem::path SysfsTree::folder_for(const View& view) {
  if (view == View{}) return root();
  const auto known = std::ranges::find(views_, view, &sysfs::ViewFolder::view);
  if (known != views_.end()) {
    views_.splice(views_.end(), views_, known);
  } else {
    if (views_.size() == most_views) views_.pop_front();
    views_.emplace_back(files_, host_, view);
  }
  refresh(views_.back());
  return views_.back().path();
}

View SysfsTree::view_at(const std::filesystem::path& folder) const {
  const auto known = std::ranges::find(views_, folder, &sysfs::ViewFolder::path);
  return known != views_.end() ? known->view() : View{};
}

void SysfsTree::refresh(sysfs::ViewFolder& folder) const {
  std::vector<const sysfs::DeviceFolder*> visible;
  for (const auto& [number, device] : devices_) {
    if (is_among(number, devices_of(folder.view()))) visible.push_back(&device);
  }
  folder.show(visible);
}

void SysfsTree::refresh_views_of(DeviceSet changed) {
  if ((standing_ & changed) != 0) refresh(default_view_);
  for (sysfs::ViewFolder& folder : views_) {
    if ((devices_of(folder.view()) & changed) != 0) refresh(folder);
  }
}

}  // namespace uroce::verbs
