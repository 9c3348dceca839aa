#include "verbs/sysfs/root.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <vector>

#include "common/fd.hpp"
#include "common/limits.hpp"

namespace uroce::verbs::sysfs {
namespace {

namespace fs = std::filesystem;

bool claim(const fs::path& folder) {
  struct stat status {};
  std::error_code ignored;
  if (lstat(folder.c_str(), &status) == 0 && status.st_uid == geteuid())
    fs::remove_all(folder, ignored);
  return mkdir(folder.c_str(), 0700) == 0;
}

// In a user namespace everyone is root, so another user's killed daemon may have left the name.
// The next free one is taken, and a random one only when someone has taken them all.
fs::path make_root_in(const fs::path& parent, const std::string& identity) {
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

// A device's own blocks are its GIDs and counters. A tmpfs counts each hard link as a file.
bool has_room(const fs::path& folder, uint64_t devices) {
  const uint64_t blocks = 96 + 32 * devices;
  const uint64_t files = 64 + 192 * devices;
  struct statvfs space {};
  if (statvfs(folder.c_str(), &space) != 0) return true;
  // A total of 0 means that there is no limit.
  return (space.f_blocks == 0 || space.f_bavail >= blocks) &&
         (space.f_files == 0 || space.f_favail >= files);
}

}  // namespace

fs::path make_root(const std::string& identity) {
  std::string failures;
  for (const uint32_t devices : {limits::devices, 1U}) {
    failures.clear();
    for (const fs::path& parent : possible_parents()) {
      std::error_code cause = std::make_error_code(std::errc::no_space_on_device);
      try {
        fs::path root = make_root_in(parent, identity);
        if (has_room(root, devices)) return root;
        fs::remove(root);
      } catch (const std::system_error& error) {
        cause = error.code();
      }
      failures += (failures.empty() ? "" : "; ") + parent.string() + ": " + cause.message();
    }
  }
  throw std::runtime_error("no folder can hold the device's sysfs tree (" + failures +
                           "). Set TMPDIR to one that can");
}

}  // namespace uroce::verbs::sysfs
