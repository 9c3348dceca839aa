// A folder of small files and links that remembers what it holds, so that it writes only changes.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace uroce::verbs::sysfs {

// Paths start at the root, and missing folders are made. A reader sees the old content or the new.
// Each file takes a page of a tmpfs, so those with the same text are hard links to one.
class Files {
 public:
  // Takes over an empty folder, and removes it in the end.
  explicit Files(std::filesystem::path root) : root_(std::move(root)) {}
  Files(const Files&) = delete;
  ~Files();

  const std::filesystem::path& root() const { return root_; }

  // These three throw std::system_error. A file's text gets a newline.
  void put(const std::string& path, const std::string& text);
  void link(const std::string& path, const std::string& target);
  void make_folder(const std::string& path) const;
  // Removes a file, a link, or a folder with all that is in it.
  void erase(const std::string& path);

 private:
  using Texts = std::map<std::string, std::string>;

  std::filesystem::path prepare_draft(const std::string& path) const;
  Texts::iterator forget(Texts::iterator file);

  std::filesystem::path root_;
  Texts texts_;                                                  // By path.
  std::map<std::string, std::set<const std::string*>> holders_;  // The paths, by text.
  std::map<std::string, std::string> targets_;                   // Of the links, by path.
};

// The first line of a file of the machine's own, or nothing if it cannot be read.
std::string first_line(const std::filesystem::path& path);

}  // namespace uroce::verbs::sysfs
