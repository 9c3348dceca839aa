// getifaddrs() also lists the visible devices' addresses, as libfabric finds a device by binding
// to each address in that list.
#include "verbs/shim/address_hooks.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "common/tree_layout.hpp"
#include "verbs/shim/libc.hpp"
#include "verbs/shim/tree.hpp"

using namespace uroce::shim;

namespace {

// Set while the thread's last look-up was for a source named "localhost", and no bind has followed.
[[gnu::tls_model("initial-exec")]] thread_local bool looked_up_localhost = false;

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

// A longer list is an array of these. The first is a copy of the head of libc's list, which then
// goes on, and the others follow its end.
struct Entry {
  ifaddrs fields;
  const Entry* self;  // In the first, with the place of its name, this marks the list as ours.
  ifaddrs* from_libc;
  char name[IFNAMSIZ];
  SocketAddress address;
  SocketAddress netmask;
};

bool is_loopback(const SocketAddress& address) {
  return address.any.sa_family == AF_INET &&
         ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool has_address(const ifaddrs* list, const SocketAddress& wanted) {
  for (; list != nullptr; list = list->ifa_next) {
    if (list->ifa_addr == nullptr || list->ifa_addr->sa_family != wanted.any.sa_family) continue;
    const auto* other = reinterpret_cast<const SocketAddress*>(list->ifa_addr);
    if (wanted.any.sa_family == AF_INET
            ? other->v4.sin_addr.s_addr == wanted.v4.sin_addr.s_addr
            : IN6_ARE_ADDR_EQUAL(&other->v6.sin6_addr, &wanted.v6.sin6_addr))
      return true;
  }
  return false;
}

// Code that looks for an interface for TCP must pass these over, as the kernel may not have them.
// So none is IFF_RUNNING, and none has a subnet. With IFF_LOOPBACK, libfabric's verbs provider
// would pass them over too.
bool read_entry(FILE* file, Entry& entry) {
  static_assert(IFNAMSIZ == 16 && INET6_ADDRSTRLEN == 46);
  char text[INET6_ADDRSTRLEN];
  std::memset(&entry, 0, sizeof entry);
  if (std::fscanf(file, "%15s %45s", entry.name, text) != 2) return false;
  if (inet_pton(AF_INET, text, &entry.address.v4.sin_addr) == 1) {
    entry.address.v4.sin_family = entry.netmask.v4.sin_family = AF_INET;
    entry.netmask.v4.sin_addr.s_addr = INADDR_BROADCAST;
  } else if (inet_pton(AF_INET6, text, &entry.address.v6.sin6_addr) == 1) {
    entry.address.v6.sin6_family = entry.netmask.v6.sin6_family = AF_INET6;
    std::memset(&entry.netmask.v6.sin6_addr, 0xff, sizeof(in6_addr));
  } else {
    return false;
  }
  entry.fields.ifa_flags = IFF_UP;
  return true;
}

ifaddrs* join(ifaddrs* from_libc, Entry* entries, size_t count) {
  entries[0] = {.fields = *from_libc, .self = entries, .from_libc = from_libc};
  std::snprintf(entries[0].name, IFNAMSIZ, "%s", from_libc->ifa_name);
  entries[0].fields.ifa_name = entries[0].name;
  ifaddrs* last = &entries[0].fields;
  while (last->ifa_next != nullptr) last = last->ifa_next;
  for (Entry* entry = entries + 1; entry != entries + count; ++entry) {
    last = last->ifa_next = &entry->fields;
    last->ifa_name = entry->name;
    last->ifa_addr = &entry->address.any;
    last->ifa_netmask = &entry->netmask.any;
  }
  return &entries[0].fields;
}

FILE* open_addresses() {
  return std::fopen(TreePath(uroce::tree_layout::addresses_file).get(), "re");
}

bool is_localhost(const SocketAddress& address) {
  if (address.any.sa_family == AF_INET) return ntohl(address.v4.sin_addr.s_addr) == INADDR_LOOPBACK;
  return address.any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
}

// A lone loopback device is not listed, so only the bind to "localhost" can find it.
bool lists_localhost() {
  const KeptErrno kept;
  FILE* file = open_addresses();
  if (file == nullptr) return false;
  bool found = false;
  for (Entry entry; !found && read_entry(file, entry);) found = is_localhost(entry.address);
  std::fclose(file);
  return found;
}

// The kernel has a loopback address only on `lo`, where it is of no use to libfabric.
ifaddrs* with_device_addresses(ifaddrs* from_libc) {
  const KeptErrno kept;
  FILE* file = open_addresses();
  if (file == nullptr) return from_libc;
  Entry* entries = nullptr;
  size_t count = 1;
  for (Entry entry; read_entry(file, entry);) {
    if (!is_loopback(entry.address) && has_address(from_libc, entry.address)) continue;
    void* longer = std::realloc(entries, (count + 1) * sizeof entry);
    if (longer == nullptr) break;
    entries = static_cast<Entry*>(longer);
    entries[count++] = entry;
  }
  std::fclose(file);
  return entries != nullptr ? join(from_libc, entries, count) : from_libc;
}

}  // namespace

bool uroce::shim::binds_to_whole_host(const sockaddr_in6& address) {
  return std::exchange(looked_up_localhost, false) && address.sin6_port == 0 &&
         is_localhost({.v6 = address}) && lists_localhost();
}

UROCE_HOOK(int, getaddrinfo,
           (const char* node, const char* service, const addrinfo* hints, addrinfo** list)) {
  looked_up_localhost = node != nullptr && std::strcmp(node, "localhost") == 0 &&
                        hints != nullptr && (hints->ai_flags & AI_PASSIVE) != 0;
  return next_getaddrinfo()(node, service, hints, list);
}

UROCE_HOOK(int, getifaddrs, (ifaddrs * *list)) {
  const int result = next_getifaddrs()(list);
  if (result == 0 && *list != nullptr) *list = with_device_addresses(*list);
  return result;
}

UROCE_HOOK(void, freeifaddrs, (ifaddrs * list)) {
  auto* first = reinterpret_cast<Entry*>(list);
  if (list == nullptr || list->ifa_name != first->name || first->self != first)
    return next_freeifaddrs()(list);
  next_freeifaddrs()(first->from_libc);
  std::free(first);
}
