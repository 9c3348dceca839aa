// What a --udp port needs: UDP port 4791, and room in its socket.
#include <fmt/format.h>

#include "cli/doctor/checks.hpp"
#include "dpdk/udp_port.hpp"

namespace uroce::cli::doctor {
namespace {

Finding check_udp_port(const dpdk::UdpSocket& socket, const std::string& interface) {
  try {
    socket.bind();
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::address_in_use) throw;
    return fault(dpdk::port_4791_is_taken(interface));
  }
  return ok("UDP port 4791 is free on " + interface + ".");
}

Finding check_socket_buffer(const dpdk::UdpSocket& socket, uint32_t asked, uint32_t rdma_mtu) {
  const uint32_t bytes = socket.receive_buffer();
  const uint32_t packets = dpdk::window_for_buffer(limits::peer_window, bytes, rdma_mtu);
  const uint32_t most = dpdk::window_for_buffer(limits::peer_window, asked, rdma_mtu);
  const std::string found = fmt::format(
      "The socket's buffer has {} KiB, for a window of {} packets", bytes >> 10, packets);
  if (packets == most) return ok(found + ".");
  return warning(
      {found + fmt::format(" where {} would be faster.", most),
       "raise the kernel's limits, on both hosts.",
       {fmt::format("sysctl -w net.core.rmem_max={0} net.core.wmem_max={0}", asked / 2)}});
}

}  // namespace

std::vector<Check> check_udp_socket(const PortConfig& port, uint32_t link_mtu, bool served) {
  const dpdk::PortOptions& options = port.options;
  const uint32_t asked = options.socket_buffer.value_or(dpdk::UdpSocket::wanted_buffer);
  const nic::PortState state{.link_mtu = std::min(link_mtu, options.mtu.value_or(link_mtu))};
  try {
    const dpdk::UdpSocket socket(options.name, asked);
    return {{"udp_port", served ? ok("The running daemon has UDP port 4791.")
                                : check_udp_port(socket, options.name)},
            {"socket_buffer", check_socket_buffer(socket, asked, state.rdma_mtu())}};
  } catch (const std::system_error& error) {
    return {{"udp_port",
             fault({std::string("The daemon ") + error.what() + ".",
                    "a udp port needs Linux 5.7 or later, and no policy that forbids that."})}};
  }
}

}  // namespace uroce::cli::doctor
