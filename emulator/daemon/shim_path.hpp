// Where the shim that belongs to this program is.
#pragma once

#include <filesystem>

namespace uroce::emulator {

// In a build folder or under an install prefix, wherever that has been moved. LD_PRELOAD cannot
// name a path with a space or a colon in it, so such a one is given a link in `spare_folder`.
inline std::filesystem::path shim_path(const std::filesystem::path& spare_folder) {
  namespace fs = std::filesystem;
  constexpr const char* name = "liburoce-shim.so";
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path installed = prefix / UROCE_LIBDIR / "uroce" / name;
  fs::path path = fs::exists(installed) ? installed : prefix / "lib" / name;
  if (path.string().find_first_of(" :") == std::string::npos) return path;
  std::error_code already_there;
  fs::create_symlink(path, spare_folder / name, already_there);
  return spare_folder / name;
}

}  // namespace uroce::emulator
