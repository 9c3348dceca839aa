// What one program takes for /sys and /dev: links to the devices that it may see.
#pragma once

#include "common/ids.hpp"
#include "verbs/sysfs/device_folder.hpp"

namespace uroce::verbs {

struct View {
  DeviceSet devices = 0;    // 0 stands for the standing set, which may change.
  bool hides_host = false;  // The machine's own RDMA devices are left out.

  bool operator==(const View&) const = default;
};

namespace sysfs {

class ViewFolder {
 public:
  // The default view is the tree's root. `host` is the machine's own /sys.
  ViewFolder(Files& files, const std::filesystem::path& host, const View& view);
  ViewFolder(const ViewFolder&) = delete;
  ~ViewFolder();

  // From now on it has these devices, which are in the order of their numbers.
  void show(const std::vector<const DeviceFolder*>& devices);

  const View& view() const { return view_; }
  std::filesystem::path path() const { return files_.root().string() + top_; }

 private:
  using Links = std::map<std::string, std::string>;

  std::string at(const std::string& path) const { return (top_ + path).substr(1); }
  Links links_for(const std::vector<const DeviceFolder*>& devices) const;

  Files& files_;
  const std::filesystem::path& host_;
  View view_;
  std::string top_;              // Empty, or it starts with a slash.
  std::set<std::string> shown_;  // The nodes and links that come and go with devices.
};

}  // namespace sysfs
}  // namespace uroce::verbs
