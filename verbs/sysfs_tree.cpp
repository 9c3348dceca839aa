#include "verbs/sysfs_tree.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cstdio>

#include "common/bytes.hpp"
#include "common/fd.hpp"
#include "common/limits.hpp"

namespace uroce::verbs {
namespace {

namespace fs = std::filesystem;

// Other users' programs read the tree too, whatever the daemon's umask.
void make_folders(const fs::path& folder) {
  if (fs::is_directory(folder)) return;
  make_folders(folder.parent_path());
  if (mkdir(folder.c_str(), 0755) != 0 || chmod(folder.c_str(), 0755) != 0)
    throw_errno("cannot create " + folder.string());
}

// A reader sees the old line or the new one.
void put(const fs::path& path, const std::string& line) {
  make_folders(path.parent_path());
  const fs::path draft = path.parent_path() / ".new";
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file || fchmod(file.get(), 0644) != 0 || dprintf(file.get(), "%s\n", line.c_str()) < 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    throw_errno("cannot write " + path.string());
  }
}

std::string in_groups_of_four(Bytes bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    std::array<char, 6> group{};
    std::snprintf(group.data(), group.size(), i == 0 ? "%04x" : ":%04x", load_be16(&bytes[i]));
    text += group.data();
  }
  return text;
}

bool claim(const fs::path& folder) {
  struct stat status {};
  std::error_code ignored;
  if (lstat(folder.c_str(), &status) == 0 && status.st_uid == geteuid())
    fs::remove_all(folder, ignored);
  return mkdir(folder.c_str(), 0700) == 0;
}

// In a user namespace everyone is root, so another user's killed daemon may have left the name.
// The next free one is taken, and a random one only when someone has taken them all.
fs::path make_root(const fs::path& parent, const std::string& identity) {
  constexpr int names = 16;
  const std::string stem = fs::absolute(parent) / ("uroce-" + identity + "-");
  for (int number = 0; number <= names; ++number) {
    std::string root = stem + (number < names ? std::to_string(number) : "XXXXXX");
    const bool made = number < names ? claim(root) : mkdtemp(root.data()) != nullptr;
    if (made && chmod(root.c_str(), 0755) == 0) return root;
  }
  throw_errno("cannot create a folder in " + parent.string());
}

std::vector<fs::path> possible_parents() {
  std::vector<fs::path> parents{"/dev/shm", "/tmp", "/var/tmp"};
  const char* preferred = std::getenv("TMPDIR");
  if (preferred != nullptr && preferred[0] != '\0') parents.emplace(parents.begin() + 1, preferred);
  return parents;
}

// The counters come later, and each change is first written beside the old file.
void require_spare_room(const fs::path& folder) {
  constexpr uint64_t spare_files = 64;
  struct statvfs space {};
  if (statvfs(folder.c_str(), &space) != 0) return;
  // A total of 0 means that there is no limit.
  if ((space.f_blocks != 0 && space.f_bavail < spare_files) ||
      (space.f_files != 0 && space.f_favail < spare_files)) {
    throw std::system_error(ENOSPC, std::generic_category());
  }
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

std::string first_line(const fs::path& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  if (read(file.get(), text.data(), text.size() - 1) < 0) return "";
  return {text.data(), std::strcspn(text.data(), "\n")};
}

}  // namespace

SysfsTree::SysfsTree(const std::string& identity, const std::string& device,
                     const std::string& interface, const PortInfo& port) {
  std::string failures;
  for (const fs::path& parent : possible_parents()) {
    try {
      root_ = make_root(parent, identity);
      fill(device, interface, port);
      require_spare_room(root_);
      return;
    } catch (const std::system_error& error) {
      remove();
      failures += (failures.empty() ? "" : "; ") + parent.string() + ": " + error.code().message();
    }
  }
  throw std::runtime_error("no folder can hold the device's sysfs tree (" + failures +
                           "). Set TMPDIR to one that can");
}

void SysfsTree::fill(const std::string& device, const std::string& interface,
                     const PortInfo& port) {
  const fs::path folder = root_ / "class/infiniband" / device;
  port_folder_ = folder / "ports/1";
  put(root_ / "class/misc/rdma_cm/abi_version", "4");
  put(root_ / "dev/infiniband/rdma_cm", "");
  put(folder / "node_type", "1: CA");
  put(folder / "node_desc", "uroce");
  put(folder / "fw_ver", "0.0.0");
  put(folder / "node_guid", in_groups_of_four(port.guid));
  put(folder / "sys_image_guid", in_groups_of_four(port.guid));
  put(folder / "device/modalias", "rdma_device:Nrxe");  // Picks the provider, whatever the name.
  if (!interface.empty()) {
    put(folder / "parent", interface);
    make_folders(folder / "device/net" / interface);
  }
  put(port_folder_ / "link_layer", "Ethernet");
  put(port_folder_ / "lid", "0x0");
  put(port_folder_ / "lid_mask_count", "0");
  put(port_folder_ / "sm_lid", "0x0");
  put(port_folder_ / "sm_sl", "0");
  std::array<char, 11> capabilities{};
  std::snprintf(capabilities.data(), capabilities.size(), "0x%08x", PortInfo::capabilities);
  put(port_folder_ / "cap_mask", capabilities.data());
  put(port_folder_ / "pkeys/0", "0xffff");
  for (uint32_t index = 0; index < limits::gids; ++index) {
    put(port_folder_ / "gid_attrs/types" / std::to_string(index), "RoCE v2");
  }
  update(port);
  add_verbs_devices(device);
}

void SysfsTree::remove() {
  std::error_code ignored;
  if (!root_.empty()) fs::remove_all(root_, ignored);
  root_.clear();
}

// The machine's own devices stay visible, but for one of our name. libibverbs lists devices in
// the folder's order, which the file system chooses, so names are tried until ours comes first.
void SysfsTree::add_verbs_devices(const std::string& device) const {
  const fs::path kernel = "/sys/class/infiniband_verbs";
  const fs::path folder = root_ / "class/infiniband_verbs";
  for (const fs::path& other : entries_of("/sys/class/infiniband")) {
    if (other.filename() != device)
      fs::create_symlink(other, root_ / "class/infiniband" / other.filename());
  }
  std::vector<fs::path> others = entries_of(kernel);
  std::erase_if(others, [&](const fs::path& other) {
    return !fs::is_directory(other) || first_line(other / "ibdev") == device;
  });

  std::string name;
  for (unsigned number = 0; number < 256; ++number) {
    if (fs::exists(kernel / ("uverbs" + std::to_string(number)))) continue;
    name = "uverbs" + std::to_string(number);
    fs::remove_all(folder);
    make_folders(number % 2 == 0 ? folder / name : folder);
    for (const fs::path& other : others) fs::create_symlink(other, folder / other.filename());
    make_folders(folder / name);
    if (entries_of(folder).front().filename() == name) break;
  }
  put(folder / "abi_version", "6");
  put(folder / name / "abi_version", "2");
  put(folder / name / "dev", "231:192");
  put(folder / name / "ibdev", device);
  fs::create_symlink(fs::path("../../infiniband") / device / "device", folder / name / "device");
  put(root_ / "dev/infiniband" / name, "");
}

void SysfsTree::set_counter(const std::string& path, uint64_t value) const {
  put(port_folder_ / path, std::to_string(value));
}

void SysfsTree::update(const PortInfo& port) const {
  put(port_folder_ / "state", port.up ? "4: ACTIVE" : "1: DOWN");
  put(port_folder_ / "phys_state", port.up ? "5: LinkUp" : "3: Disabled");
  put(port_folder_ / "rate", port.rate().text);
  for (size_t index = 0; index < limits::gids; ++index) {
    const PortInfo::Gid gid = index < port.gids.size() ? port.gids[index] : PortInfo::Gid{};
    const fs::path interface = port_folder_ / "gid_attrs/ndevs" / std::to_string(index);
    put(port_folder_ / "gids" / std::to_string(index), in_groups_of_four(gid.ip.bytes));
    if (gid.interface.empty()) {
      fs::remove(interface);
    } else {
      put(interface, gid.interface);
    }
  }
}

}  // namespace uroce::verbs
