#include "dpdk/port.hpp"

#include "dpdk/af_packet_port.hpp"
#include "dpdk/devargs.hpp"
#include "dpdk/link_port.hpp"
#include "dpdk/pci_port.hpp"
#include "dpdk/udp_port.hpp"
#include "dpdk/vdev_ports.hpp"

namespace uroce::dpdk {

std::unique_ptr<Port> open_port(const PortOptions& options, Pool& pool, const wire::CrcWay& crc) {
  switch (options.kind) {
    case PortKind::loopback: throw std::invalid_argument("a loopback device has no port to open");
    case PortKind::iface: return std::make_unique<AfPacketPort>(options, pool);
    case PortKind::link: return std::make_unique<LinkPort>(options, pool);
    case PortKind::pci: return std::make_unique<PciPort>(options, pool);
    case PortKind::udp: return std::make_unique<UdpPort>(options, pool, crc);
    case PortKind::vdev: break;
  }
  const std::string driver = vdev_driver(options.name);
  if (driver == "af_xdp") return std::make_unique<XdpPort>(options);
  if (driver == "memif") return std::make_unique<MemifPort>(options, pool);
  if (driver == "pcap") return std::make_unique<PcapPort>(options, pool);
  if (driver == "tap") return std::make_unique<TapPort>(options, pool);
  return std::make_unique<PlainVdevPort>(options, pool);
}

}  // namespace uroce::dpdk
