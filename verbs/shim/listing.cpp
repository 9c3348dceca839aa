#include "verbs/shim/listing.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "common/tree_layout.hpp"
#include "verbs/shim/environment.hpp"
#include "verbs/shim/libc.hpp"
#include "verbs/shim/tree.hpp"

using namespace uroce::shim;

namespace {

// The sorted entries that stand in for those of one open folder.
struct Listing {
  void load() {
    const KeptErrno kept;
    count = std::max(scandirat(dirfd(folder), ".", &entries, nullptr, versionsort), 0);
    dirent** others = entries;
    for (dirent** entry = entries; entry != entries + count; ++entry) {
      if (is_ours(**entry)) std::rotate(others++, entry, entry + 1);
    }
  }
  void clear() {
    std::for_each(entries, entries + count, std::free);
    std::free(entries);
    entries = nullptr;
    count = next = 0;
  }
  dirent* read() { return next >= 0 && next < count ? entries[next++] : nullptr; }

  static bool is_ours(const dirent& entry) {
    char name[sizeof entry.d_name + 1] = "/";
    stpcpy(name + 1, entry.d_name);
    return TreePath(uroce::tree_layout::nodes_folder, name).exists();
  }

  std::atomic<DIR*> folder = nullptr;  // Null while this one is free.
  dirent** entries = nullptr;
  long count = 0;
  long next = 0;
};

// libibverbs opens the folder once at a time. Beyond these, the order is the file system's.
constinit Listing listings[16];

Listing* listing_of(const DIR* folder) {
  for (Listing& listing : listings) {
    if (folder != nullptr && listing.folder.load(std::memory_order_relaxed) == folder)
      return &listing;
  }
  return nullptr;
}

bool is_verbs_folder(const char* path) {
  const char* root = sysfs_root();
  return root != nullptr && std::strncmp(path, root, std::strlen(root)) == 0 &&
         std::strcmp(path + std::strlen(root), "/class/infiniband_verbs") == 0;
}

}  // namespace

void uroce::shim::note_open_folder(DIR* folder, const char* path) {
  if (folder == nullptr || !is_verbs_folder(path)) return;
  for (Listing& listing : listings) {
    if (DIR* none = nullptr; !listing.folder.compare_exchange_strong(none, folder)) continue;
    listing.load();
    if (listing.count == 0) listing.folder = nullptr;  // There was no descriptor or no memory.
    return;
  }
}

UROCE_HOOK(dirent*, readdir, (DIR * folder)) {
  Listing* listing = listing_of(folder);
  return listing != nullptr ? listing->read() : next_readdir()(folder);
}

// On a 64-bit machine the two kinds of entry are the same.
UROCE_HOOK(dirent*, readdir64, (DIR * folder)) {
  Listing* listing = listing_of(folder);
  return listing != nullptr ? listing->read() : next_readdir64()(folder);
}

UROCE_HOOK(long, telldir, (DIR * folder)) {
  const Listing* listing = listing_of(folder);
  return listing != nullptr ? listing->next : next_telldir()(folder);
}

UROCE_HOOK(void, seekdir, (DIR * folder, long position)) {
  Listing* listing = listing_of(folder);
  if (listing == nullptr) return next_seekdir()(folder, position);
  listing->next = position;
}

UROCE_HOOK(void, rewinddir, (DIR * folder)) {
  Listing* listing = listing_of(folder);
  if (listing == nullptr) return next_rewinddir()(folder);
  listing->clear();
  listing->load();
}

UROCE_HOOK(int, closedir, (DIR * folder)) {
  if (Listing* listing = listing_of(folder)) {
    listing->clear();
    listing->folder = nullptr;
  }
  return next_closedir()(folder);
}
