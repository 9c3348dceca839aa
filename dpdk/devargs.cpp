#include "dpdk/devargs.hpp"

#include "common/limits.hpp"

namespace uroce::dpdk {

std::string vdev_driver(const std::string& devargs) {
  std::string name = devargs.substr(0, devargs.find(','));
  if (name.starts_with("net_") || name.starts_with("eth_")) name.erase(0, 4);
  for (const std::string_view known : virtual_drivers) {
    if (name.starts_with(known)) return std::string(known);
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
  if (driver == "memif" && memif_client_buffer_bytes(devargs)) {
    add("bsize", std::to_string(limits::frame_bytes));  // So that no frame needs a chain.
  } else if (driver == "memif") {
    // The client chooses the size. But if a server's own setting is as large as its mbufs,
    // DPDK 24.11 copies each frame whole into the client's buffer, however small. The last counts.
    result += ",bsize=2048";
  }
  // Otherwise null receives junk as fast as it is polled.
  if (driver == "null" && !vdev_argument(devargs, "copy")) add("no-rx", "1");
  return result;
}

// It reads both arguments as the driver does.
std::optional<uint32_t> memif_client_buffer_bytes(const std::string& devargs) {
  const std::string role = vdev_argument(devargs, "role").value_or("");
  if (role.find("server") != std::string::npos || role.find("master") != std::string::npos)
    return std::nullopt;
  const auto size = vdev_argument(devargs, "bsize");
  return size ? static_cast<uint32_t>(std::strtoul(size->c_str(), nullptr, 10))
              : limits::frame_bytes;
}

}  // namespace uroce::dpdk
