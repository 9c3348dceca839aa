#include "cli/preloading.hpp"

#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <boost/algorithm/string/split.hpp>
#include <filesystem>
#include <optional>
#include <sstream>
#include <vector>

#include "cli/doctor/checks.hpp"
#include "common/fd.hpp"

namespace uroce::cli {
namespace {

namespace fs = std::filesystem;

bool is_runnable(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent) && access(file.c_str(), X_OK) == 0;
}

fs::path look_up(const std::string& command) {
  if (command.find('/') != std::string::npos) return command;
  const char* variable = std::getenv("PATH");
  const std::string path = variable != nullptr ? variable : "/bin:/usr/bin";
  std::vector<std::string> folders;
  boost::split(folders, path, [](char letter) { return letter == ':'; });
  for (const fs::path folder : folders) {
    if (is_runnable(folder / command)) return folder / command;
  }
  return {};
}

template <class T>
bool read_at(const Fd& file, uint64_t offset, T& into) {
  return pread(file.get(), &into, sizeof into, static_cast<off_t>(offset)) == sizeof into;
}

std::string text_at(const Fd& file, uint64_t offset) {
  std::array<char, 257> text{};  // The kernel reads 256 bytes of a "#!" line.
  if (pread(file.get(), text.data(), text.size() - 1, static_cast<off_t>(offset)) < 0) return "";
  return text.data();
}

// What the "#!" line runs, looking through env. Empty if it is not a script.
fs::path interpreter_of(const Fd& file) {
  const std::string head = text_at(file, 0);
  if (!head.starts_with("#!")) return {};
  std::istringstream words(head.substr(2, head.find('\n') - 2));
  std::string interpreter;
  words >> interpreter;
  if (fs::path(interpreter).filename() != "env") return interpreter;
  for (std::string word; words >> word;) {
    if (!word.starts_with('-') && word.find('=') == std::string::npos) return look_up(word);
  }
  return interpreter;
}

struct Binary {
  ElfW(Ehdr) header{};
  fs::path loader;  // Empty if it has none.

  bool has_architecture_of(const Binary& other) const {
    return header.e_ident[EI_CLASS] == other.header.e_ident[EI_CLASS] &&
           header.e_machine == other.header.e_machine;
  }
};

// `loader` means something only in a binary of this program's architecture.
std::optional<Binary> read_binary(const Fd& file) {
  Binary binary;
  if (!text_at(file, 0).starts_with(ELFMAG) || !read_at(file, 0, binary.header))
    return std::nullopt;
  ElfW(Phdr) segment{};
  for (size_t i = 0; i < binary.header.e_phnum &&
                     read_at(file, binary.header.e_phoff + i * sizeof segment, segment);
       ++i) {
    if (segment.p_type == PT_INTERP) binary.loader = text_at(file, segment.p_offset);
  }
  return binary;
}

// The loader ignores a preload with a slash in its name when a program gains privilege.
const char* privilege_of(const Fd& file) {
  struct stat status {};
  struct statvfs mount {};
  if (fstat(file.get(), &status) != 0 || fstatvfs(file.get(), &mount) != 0 ||
      (mount.f_flag & ST_NOSUID) != 0) {
    return nullptr;
  }
  constexpr mode_t setgid_program = S_ISGID | S_IXGRP;
  if (prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) != 1) {
    if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) return "is set-user-ID";
    if ((status.st_mode & setgid_program) == setgid_program && status.st_gid != getgid())
      return "is set-group-ID";
  }
  const bool has_capabilities = fgetxattr(file.get(), "security.capability", nullptr, 0) > 0;
  return has_capabilities && getuid() != 0 ? "has file capabilities" : nullptr;
}

std::string obstacle_in(const fs::path& path, const Fd& file, const std::string& shim) {
  const auto ours = read_binary(Fd(open("/proc/self/exe", O_RDONLY | O_CLOEXEC)));
  const auto binary = read_binary(file);
  if (!ours || !binary) return "";
  if (!binary->has_architecture_of(*ours)) return "is built for another architecture";
  if (binary->loader.empty()) {
    std::error_code absent;
    return fs::equivalent(path, ours->loader, absent) ? "" : "is linked statically";
  }
  if (binary->loader.filename() != ours->loader.filename())
    return "uses another C library, with the loader " + binary->loader.string();
  if (const char* privilege = privilege_of(file)) return privilege;
  if (const auto old = doctor::libc_too_old(binary->loader, fs::absolute(path), shim))
    throw std::runtime_error(path.string() + " cannot start with the device. " + old->text());
  return "";
}

}  // namespace

std::string why_not_preloaded(const std::string& command, const std::string& shim) {
  constexpr int most_scripts = 5;  // The kernel follows no more.
  fs::path path = look_up(command);
  for (int scripts = 0; scripts <= most_scripts && is_runnable(path); ++scripts) {
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (fs::path interpreter = interpreter_of(file); !interpreter.empty()) {
      path = std::move(interpreter);
      continue;
    }
    const std::string obstacle = obstacle_in(path, file, shim);
    if (obstacle.empty()) break;
    const std::string role = scripts != 0 ? ", which interprets " + command + ", " : " ";
    return path.string().append(role).append(obstacle);
  }
  return "";
}

}  // namespace uroce::cli
