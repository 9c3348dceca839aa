// What the libraries of DPDK's drivers need in order to be linked into the program.
#include <search.h>

#include <utility>

extern "C" {

// libpcap can also capture from D-Bus and from RDMA cards. These decline every device's name, and
// keep those two modules and their libraries out of the link.
void* dbus_create(const char* /*name*/, char* /*error*/, int* is_ours) {
  *is_ours = 0;
  return nullptr;
}
int dbus_findalldevs(void* /*list*/, char* /*error*/) { return 0; }
[[gnu::alias("dbus_create")]] decltype(dbus_create) rdmasniff_create;
[[gnu::alias("dbus_findalldevs")]] decltype(dbus_findalldevs) rdmasniff_findalldevs;

// Debian 13's static libelf, which af_xdp needs, calls these two and lacks them. Its tree starts
// with the root for tsearch().
[[gnu::weak]] void eu_search_tree_init(void** root) { *root = nullptr; }
[[gnu::weak]] void eu_search_tree_fini(void** root, void (*free_node)(void*)) {
  tdestroy(std::exchange(*root, nullptr), free_node);
}
}
