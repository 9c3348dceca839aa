#include "cli/doctor/kernel_devices.hpp"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <sys/syscall.h>

#include <array>
#include <vector>

#include "common/fd.hpp"

namespace uroce::cli::doctor {
namespace {

// What a reply says of a device, or of one of its ports.
struct Entry {
  uint32_t device = 0;
  std::string name;
  std::string protocol;
  uint32_t interface = 0;  // Given only if it is in our namespace.
};

int read_attribute(const nlattr* attribute, void* into) {
  Entry& entry = *static_cast<Entry*>(into);
  switch (mnl_attr_get_type(attribute)) {
    case RDMA_NLDEV_ATTR_DEV_INDEX: entry.device = mnl_attr_get_u32(attribute); break;
    case RDMA_NLDEV_ATTR_DEV_NAME: entry.name = mnl_attr_get_str(attribute); break;
    case RDMA_NLDEV_ATTR_DEV_PROTOCOL: entry.protocol = mnl_attr_get_str(attribute); break;
    case RDMA_NLDEV_ATTR_NDEV_INDEX: entry.interface = mnl_attr_get_u32(attribute); break;
    default: break;
  }
  return MNL_CB_OK;
}

std::vector<Entry> dump(const Fd& socket, uint16_t command, std::optional<uint32_t> device) {
  alignas(nlmsghdr) std::array<char, 32768> buffer{};
  nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
  request->nlmsg_type = static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command));
  request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
  if (device) mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device);
  std::vector<Entry> entries;
  if (send(socket.get(), request, request->nlmsg_len, 0) < 0) return entries;
  const auto keep = [](const nlmsghdr* message, void* all) {
    Entry& entry = static_cast<std::vector<Entry>*>(all)->emplace_back();
    return mnl_attr_parse(message, 0, read_attribute, &entry);
  };
  while (true) {
    const ssize_t size = recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (size <= 0 || mnl_cb_run(buffer.data(), size, 0, 0, keep, &entries) != MNL_CB_OK)
      return entries;
  }
}

}  // namespace

std::optional<std::string> kernel_roce_device_on(unsigned interface) {
  // Opening the socket would load the kernel's RDMA core.
  if (access("/sys/module/ib_core", F_OK) != 0) return std::nullopt;
  // Not through socket(), where the shim refuses this protocol.
  const Fd socket(
      static_cast<int>(syscall(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA)));
  for (const Entry& device : dump(socket, RDMA_NLDEV_CMD_GET, std::nullopt)) {
    // iWARP runs over TCP, and a ConnectX with RoCE disabled has no protocol.
    if (device.protocol != "roce") continue;
    for (const Entry& port : dump(socket, RDMA_NLDEV_CMD_PORT_GET, device.device)) {
      if (port.interface == interface) return device.name;
    }
  }
  return std::nullopt;
}

}  // namespace uroce::cli::doctor
