#include "dpdk/devargs.hpp"

#include "common/limits.hpp"

namespace uroce::dpdk {

std::string vdev_driver(const std::string& devargs) {
  std::string name = devargs.substr(0, devargs.find(','));
  if (name.starts_with("net_") || name.starts_with("eth_")) name.erase(0, 4);
  for (const char* known : {"af_packet", "af_xdp", "memif", "null", "pcap", "ring", "tap"}) {
    if (name.starts_with(known)) return known;
  }
  return name;
}

std::optional<std::string> vdev_argument(const std::string& devargs, const std::string& key) {
  const size_t at = devargs.find("," + key + "=");
  if (at == std::string::npos) return std::nullopt;
  const size_t start = at + key.size() + 2;
  return devargs.substr(start, devargs.find(',', start) - start);
}

std::string complete_vdev(const std::string& devargs) {
  const std::string driver = vdev_driver(devargs);
  std::string result = devargs.starts_with(driver) ? "net_" + devargs : devargs;
  const auto add = [&](const std::string& key, const std::string& value) {
    if (!vdev_argument(devargs, key)) result += "," + key + "=" + value;
  };
  // memif's default buffers corrupt traffic once a larger frame has passed.
  if (driver == "memif") add("bsize", std::to_string(limits::frame_bytes));
  // Otherwise null receives junk as fast as it is polled.
  if (driver == "null" && !vdev_argument(devargs, "copy")) add("no-rx", "1");
  return result;
}

}  // namespace uroce::dpdk
