// The libc calls on paths. The RDMA parts of /sys and /dev lead into the daemon's tree, and the
// device nodes open connections to the daemon.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cctype>
#include <charconv>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "common/tree_layout.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/libc.hpp"
#include "verbs/shim/listing.hpp"
#include "verbs/shim/tree.hpp"

using namespace uroce::shim;
namespace layout = uroce::tree_layout;

namespace {

bool starts_with(const char* text, const char* prefix) {
  return std::strncmp(text, prefix, std::strlen(prefix)) == 0;
}

bool is_in(const char* path, const char* folder) {
  return starts_with(path, folder) &&
         (path[std::strlen(folder)] == '/' || path[std::strlen(folder)] == '\0');
}

// A program's path, or the one in the tree that stands for it.
class Path {
 public:
  explicit Path(const char* path) : path_(path) {
    if (path == nullptr || path[0] != '/') return;
    if (is_in(path, layout::nodes_folder)) {
      find_node(path);
    } else if (is_in(path, "/sys/class/infiniband") || is_in(path, "/sys/class/infiniband_verbs") ||
               is_in(path, "/sys/class/misc/rdma_cm")) {
      if (in_tree_.assign(path + std::strlen("/sys"))) path_ = in_tree_.get();
    } else if (starts_with(path, pci_folder) &&
               std::isxdigit(static_cast<unsigned char>(path[std::strlen(pci_folder)])) != 0) {
      if (in_tree_.assign(path + std::strlen("/sys")) && in_tree_.exists()) path_ = in_tree_.get();
    }
  }

  const char* get() const { return path_; }
  // It does not have the device's number, which takes reading the file.
  const Node& node() const { return node_; }

  int open_node(int flags) const {
    if (node_.kind != Kind::uverbs) return open_device(node_, flags);
    const std::optional<uint64_t> device = in_tree_.number();
    return device ? open_device({node_.kind, node_.index, static_cast<unsigned>(*device)}, flags)
                  : -1;
  }

 private:
  static constexpr const char* pci_folder = "/sys/bus/pci/devices/";

  // The tree has a file for each of our nodes. Any other is the machine's own.
  void find_node(const char* path) {
    if (!in_tree_.assign(path)) return;
    if (!in_tree_.exists()) {
      if (in_tree_.assign(layout::hides_host_file) && in_tree_.exists() && in_tree_.assign(path))
        path_ = in_tree_.get();
      return;
    }
    path_ = in_tree_.get();
    const char* name = std::strrchr(path, '/') + 1;
    if (starts_with(name, "uverbs")) {
      node_.kind = Kind::uverbs;
      std::from_chars(name + std::strlen("uverbs"), name + std::strlen(name), node_.index);
    } else if (starts_with(name, "rdma_cm")) {
      node_.kind = Kind::cm;
    }
  }

  const char* path_;
  Node node_;
  TreePath in_tree_;
};

Node node_of(int fd) {
  const File* file = peek(fd);
  return file != nullptr && file->node.kind != Kind::netlink ? file->node : Node{};
}

Node node_of(int folder, const char* name, const Path& path) {
  return name == nullptr || name[0] == '\0' ? node_of(folder) : path.node();
}

dev_t number_of(const Node& node) {
  if (node.kind == Kind::cm) return makedev(10, 58);
  return makedev(layout::uverbs_major, layout::first_uverbs_minor + node.index);
}

// libibverbs accepts only a character device with the number that sysfs gives.
int as_device(int result, const Node& node, struct stat* status) {
  if (result == 0 && node.kind != Kind::none) {
    status->st_mode = S_IFCHR | 0666;
    status->st_rdev = number_of(node);
    status->st_size = 0;
    status->st_nlink = 1;
  }
  return result;
}

template <class Open>
int open_path(const char* name, int flags, Open open_file) {
  const Path path(name);
  return path.node().kind != Kind::none ? path.open_node(flags) : open_file(path.get());
}

mode_t mode_from(int flags, va_list arguments) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

int access_mode(const Path& path, int mode) {
  return path.node().kind != Kind::none ? mode & ~W_OK : mode;
}

using Filter = int (*)(const dirent*);
using Order = int (*)(const dirent**, const dirent**);

}  // namespace

// Each of these has a twin whose name ends in 64. On a 64-bit machine the two are the same.
#define UROCE_PATH_HOOKS(suffix)                                                                 \
  UROCE_HOOK(int, open##suffix, (const char* name, int flags, ...)) {                            \
    va_list arguments;                                                                           \
    va_start(arguments, flags);                                                                  \
    const mode_t mode = mode_from(flags, arguments);                                             \
    va_end(arguments);                                                                           \
    return open_path(name, flags,                                                                \
                     [&](auto path) { return next_open##suffix()(path, flags, mode); });         \
  }                                                                                              \
  UROCE_HOOK(int, openat##suffix, (int at, const char* name, int flags, ...)) {                  \
    va_list arguments;                                                                           \
    va_start(arguments, flags);                                                                  \
    const mode_t mode = mode_from(flags, arguments);                                             \
    va_end(arguments);                                                                           \
    return open_path(name, flags,                                                                \
                     [&](auto path) { return next_openat##suffix()(at, path, flags, mode); });   \
  }                                                                                              \
  UROCE_HOOK(int, __open##suffix##_2, (const char* name, int flags)) {                           \
    return open_path(name, flags,                                                                \
                     [&](auto path) { return next___open##suffix##_2()(path, flags); });         \
  }                                                                                              \
  UROCE_HOOK(int, __openat##suffix##_2, (int at, const char* name, int flags)) {                 \
    return open_path(name, flags,                                                                \
                     [&](auto path) { return next___openat##suffix##_2()(at, path, flags); });   \
  }                                                                                              \
  UROCE_HOOK(FILE*, fopen##suffix, (const char* name, const char* mode)) {                       \
    return next_fopen##suffix()(Path(name).get(), mode);                                         \
  }                                                                                              \
  UROCE_HOOK(int, scandir##suffix,                                                               \
             (const char* name, dirent*** list, Filter filter, Order order)) {                   \
    return next_scandir##suffix()(Path(name).get(), list, filter, order);                        \
  }                                                                                              \
  UROCE_HOOK(int, fstat##suffix, (int fd, struct stat* status)) {                                \
    return as_device(next_fstat##suffix()(fd, status), node_of(fd), status);                     \
  }                                                                                              \
  UROCE_HOOK(int, fstatat##suffix, (int at, const char* name, struct stat* status, int flags)) { \
    const Path path(name);                                                                       \
    return as_device(next_fstatat##suffix()(at, path.get(), status, flags),                      \
                     node_of(at, name, path), status);                                           \
  }                                                                                              \
  UROCE_HOOK(int, stat##suffix, (const char* name, struct stat* status)) {                       \
    const Path path(name);                                                                       \
    return as_device(next_stat##suffix()(path.get(), status), path.node(), status);              \
  }                                                                                              \
  UROCE_HOOK(int, lstat##suffix, (const char* name, struct stat* status)) {                      \
    const Path path(name);                                                                       \
    return as_device(next_lstat##suffix()(path.get(), status), path.node(), status);             \
  }                                                                                              \
  /* Libraries built against a glibc before 2.33 call these two. */                              \
  UROCE_HOOK(int, __xstat##suffix, (int, const char* name, struct stat* status)) {               \
    return hook_stat##suffix(name, status);                                                      \
  }                                                                                              \
  UROCE_HOOK(int, __fxstat##suffix, (int, int fd, struct stat* status)) {                        \
    return hook_fstat##suffix(fd, status);                                                       \
  }

static_assert(sizeof(long) == 8);
UROCE_PATH_HOOKS()
UROCE_PATH_HOOKS(64)

UROCE_HOOK(int, statx, (int at, const char* name, int flags, unsigned mask, struct statx* status)) {
  const Path path(name);
  const int result = next_statx()(at, path.get(), flags, mask, status);
  if (const Node node = result == 0 ? node_of(at, name, path) : Node{}; node.kind != Kind::none) {
    status->stx_mode = S_IFCHR | 0666;
    status->stx_rdev_major = major(number_of(node));
    status->stx_rdev_minor = minor(number_of(node));
    status->stx_size = 0;
    status->stx_nlink = 1;
  }
  return result;
}

UROCE_HOOK(int, access, (const char* name, int mode)) {
  const Path path(name);
  return next_access()(path.get(), access_mode(path, mode));
}

UROCE_HOOK(int, faccessat, (int at, const char* name, int mode, int flags)) {
  const Path path(name);
  return next_faccessat()(at, path.get(), access_mode(path, mode), flags);
}

UROCE_HOOK(DIR*, opendir, (const char* name)) {
  const Path path(name);
  DIR* folder = next_opendir()(path.get());
  note_open_folder(folder, path.get());
  return folder;
}

UROCE_HOOK(int, chdir, (const char* name)) { return next_chdir()(Path(name).get()); }

UROCE_HOOK(ssize_t, readlink, (const char* name, char* target, size_t size)) {
  return next_readlink()(Path(name).get(), target, size);
}

UROCE_HOOK(ssize_t, readlinkat, (int at, const char* name, char* target, size_t size)) {
  return next_readlinkat()(at, Path(name).get(), target, size);
}

// A program that is built with _FORTIFY_SOURCE calls these three.
UROCE_HOOK(ssize_t, __readlink_chk, (const char* name, char* target, size_t size, size_t room)) {
  return next___readlink_chk()(Path(name).get(), target, size, room);
}

UROCE_HOOK(ssize_t, __readlinkat_chk,
           (int at, const char* name, char* target, size_t size, size_t room)) {
  return next___readlinkat_chk()(at, Path(name).get(), target, size, room);
}

UROCE_HOOK(char*, __realpath_chk, (const char* name, char* resolved, size_t size)) {
  return next___realpath_chk()(Path(name).get(), resolved, size);
}

// Before glibc 2.36, dlsym() gives the oldest realpath(), which refuses to allocate the result.
UROCE_HOOK(char*, realpath, (const char* name, char* resolved)) {
  return hook___realpath_chk(name, resolved, PATH_MAX);
}

// `ls -l` asks these two of every file.
UROCE_HOOK(ssize_t, getxattr, (const char* name, const char* key, void* value, size_t size)) {
  return next_getxattr()(Path(name).get(), key, value, size);
}

UROCE_HOOK(ssize_t, lgetxattr, (const char* name, const char* key, void* value, size_t size)) {
  return next_lgetxattr()(Path(name).get(), key, value, size);
}
