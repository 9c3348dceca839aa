// Finds the sysfs tree a place.
#pragma once

#include <filesystem>
#include <string>

namespace uroce::verbs::sysfs {

// Makes an empty folder in the first of /dev/shm, $TMPDIR, /tmp and /var/tmp that has room for all
// the devices that a daemon can have, or else for one. Throws if there is none.
std::filesystem::path make_root(const std::string& identity);

}  // namespace uroce::verbs::sysfs
