// The part of /sys and /dev by which libibverbs and middleware find the devices, as plain files.
#pragma once

#include <list>

#include "common/limits.hpp"
#include "verbs/sysfs/view_folder.hpp"

namespace uroce::verbs {

// A call that cannot write throws std::system_error, and may be repeated.
class SysfsTree {
 public:
  static constexpr size_t most_views = 256;  // Besides the root.

  // `identity` is the same for each daemon that takes this one's place, so that they reuse one
  // folder, and a killed daemon leaves nothing that piles up. `host` is the machine's own /sys.
  explicit SysfsTree(const std::string& identity, std::filesystem::path host = "/sys");

  // Throws std::invalid_argument if the number is taken or too high, or a name is no file's name.
  void add(const DeviceInfo& device, const PortInfo& port);
  // These three do nothing if there is no such device.
  void remove(unsigned number);
  void update(unsigned number, const PortInfo& port);
  // `path` starts in the port's folder.
  void set_counter(unsigned number, const std::string& path, uint64_t value);

  // The devices of the views that name none. It is empty at first.
  void set_standing(DeviceSet devices);

  // The folder of the default view.
  const std::filesystem::path& root() const { return files_.root(); }
  // The folder follows the devices as they come and go, and lasts until `most_views` others have
  // been asked for since.
  std::filesystem::path folder_for(const View& view);
  // That of such a folder. Any other path gives the default view.
  View view_at(const std::filesystem::path& folder) const;

 private:
  void refresh(sysfs::ViewFolder& folder) const;
  void refresh_views_of(DeviceSet changed);
  DeviceSet devices_of(const View& view) const {
    return view.devices != 0 ? view.devices : standing_;
  }

  std::filesystem::path host_;
  std::array<unsigned, limits::devices> nodes_;  // The N of uverbsN, by device.
  sysfs::Files files_;
  std::map<unsigned, sysfs::DeviceFolder> devices_;
  DeviceSet standing_ = 0;
  sysfs::ViewFolder default_view_;
  std::list<sysfs::ViewFolder> views_;  // The one that was last asked for comes last.
};

}  // namespace uroce::verbs
