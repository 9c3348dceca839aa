// What this machine must have set up before DPDK can drive a PCI NIC. DPDK's own errors do not say
// which part is missing, so each is looked up in sysfs first. Nothing here changes anything.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "dpdk/obstacle.hpp"

namespace uroce::dpdk {

class PciDevice {
 public:
  // `devargs` is an address, which the driver's arguments may follow. Throws
  // std::invalid_argument if it is not.
  explicit PciDevice(const std::string& devargs);

  const std::string& address() const { return address_; }
  // The kernel's driver that has it; empty if none has.
  std::string driver() const;
  // Whether an IOMMU lets the NIC use virtual addresses. The kernel then locks the buffers.
  bool uses_iommu() const;

  // It is absent, or not bound to a driver that lends it to DPDK.
  std::optional<Obstacle> check_binding() const;
  // This process cannot open it, or cannot give it addresses for DMA.
  std::optional<Obstacle> check_access() const;
  // For when the checks passed, and DPDK still made no port of it.
  Obstacle explain_failed_probe() const;

 private:
  Obstacle absence() const;
  Obstacle rebinding(const std::string& cause) const;
  std::optional<Obstacle> check_group() const;
  bool has_iommu() const;
  std::filesystem::path vfio_file() const;

  std::string address_;
  std::filesystem::path folder_;
};

// The kernel locks what the NIC can reach through an IOMMU.
std::optional<Obstacle> check_memlock(size_t megabytes);
std::optional<Obstacle> check_hugepages(size_t megabytes);

}  // namespace uroce::dpdk
