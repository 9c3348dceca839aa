#include "verbs/sysfs/files.hpp"

#include <sys/stat.h>

#include <cstdio>
#include <fstream>

#include "common/fd.hpp"

namespace uroce::verbs::sysfs {
namespace {

namespace fs = std::filesystem;

// Other users' programs read the tree too, whatever the daemon's umask.
void make_folders(const fs::path& folder) {
  if (fs::is_directory(folder)) return;
  make_folders(folder.parent_path());
  if (mkdir(folder.c_str(), 0755) != 0 || chmod(folder.c_str(), 0755) != 0)
    throw_errno("cannot create " + folder.string());
}

// It is read-only, as a write would change every file that comes to share it.
bool write_new(const fs::path& path, const std::string& text) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444));
  return file && fchmod(file.get(), 0444) == 0 && dprintf(file.get(), "%s\n", text.c_str()) >= 0;
}

// The entries of what is in a folder. '0' is the character after '/'.
template <class Map>
auto range_within(Map& by_path, const std::string& folder) {
  return std::pair(by_path.lower_bound(folder + '/'), by_path.lower_bound(folder + '0'));
}

}  // namespace

Files::~Files() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

void Files::put(const std::string& path, const std::string& text) {
  const auto old = texts_.find(path);
  if (old != texts_.end() && old->second == text) return;
  const fs::path draft = prepare_draft(path);
  const auto twins = holders_.find(text);
  const bool shared = twins != holders_.end() &&
                      ::link((root_ / **twins->second.begin()).c_str(), draft.c_str()) == 0;
  if ((!shared && !write_new(draft, text)) || rename(draft.c_str(), (root_ / path).c_str()) != 0)
    throw_errno("cannot write " + (root_ / path).string());
  if (old != texts_.end()) forget(old);
  holders_[text].insert(&texts_.emplace(path, text).first->first);
}

void Files::link(const std::string& path, const std::string& target) {
  const auto old = targets_.find(path);
  if (old != targets_.end() && old->second == target) return;
  const fs::path draft = prepare_draft(path);
  fs::create_symlink(target, draft);
  fs::rename(draft, root_ / path);
  targets_[path] = target;
}

void Files::make_folder(const std::string& path) const { make_folders(root_ / path); }

void Files::erase(const std::string& path) {
  if (const auto file = texts_.find(path); file != texts_.end()) forget(file);
  for (auto [file, end] = range_within(texts_, path); file != end;) file = forget(file);
  targets_.erase(path);
  const auto [first, end] = range_within(targets_, path);
  targets_.erase(first, end);
  std::error_code ignored;
  fs::remove_all(root_ / path, ignored);
}

// A failure may have left the last draft behind.
fs::path Files::prepare_draft(const std::string& path) const {
  make_folders((root_ / path).parent_path());
  fs::path draft = root_ / ".new";
  unlink(draft.c_str());
  return draft;
}

Files::Texts::iterator Files::forget(Texts::iterator file) {
  const auto holders = holders_.find(file->second);
  holders->second.erase(&file->first);
  if (holders->second.empty()) holders_.erase(holders);
  return texts_.erase(file);
}

std::string first_line(const fs::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

}  // namespace uroce::verbs::sysfs
