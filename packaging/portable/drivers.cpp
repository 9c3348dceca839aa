// What differs when DPDK's drivers and libpcap are linked into the program.
#include <rte_interrupts.h>

#include "dpdk/eal.hpp"
#include "dpdk/memif_gate.hpp"

bool uroce::dpdk::has_only_virtual_drivers() { return true; }

extern "C" {

// EAL's definition replaces that of dpdk/memif_gate.cpp, so the linker sends the calls here.
decltype(rte_intr_callback_unregister) __real_rte_intr_callback_unregister;
int __wrap_rte_intr_callback_unregister(const rte_intr_handle* handle,
                                        rte_intr_callback_fn callback, void* argument) {
  uroce::dpdk::MemifGate::on_departure();
  return __real_rte_intr_callback_unregister(handle, callback, argument);
}

// libpcap can also capture from D-Bus and from RDMA cards. These decline every device's name, and
// keep those two modules and their libraries out of the link.
void* dbus_create(const char* /*name*/, char* /*error*/, int* is_ours) {
  *is_ours = 0;
  return nullptr;
}
int dbus_findalldevs(void* /*list*/, char* /*error*/) { return 0; }
[[gnu::alias("dbus_create")]] decltype(dbus_create) rdmasniff_create;
[[gnu::alias("dbus_findalldevs")]] decltype(dbus_findalldevs) rdmasniff_findalldevs;
}
