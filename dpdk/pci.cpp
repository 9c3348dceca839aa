#include "dpdk/pci.hpp"

#include <rte_pci.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "common/fd.hpp"
#include "common/pages.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/memlock.hpp"

namespace uroce::dpdk {
namespace {

namespace fs = std::filesystem;

constexpr const char* all_devices = "/sys/bus/pci/devices";
constexpr const char* hugepage_sizes = "/sys/kernel/mm/hugepages";

// Empty if the file cannot be read.
std::string word_in(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

size_t number_in(const fs::path& file) { return std::strtoull(word_in(file).c_str(), nullptr, 10); }

std::string target_of(const fs::path& link) {
  std::error_code absent;
  return fs::read_symlink(link, absent).filename();
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries{fs::directory_iterator(folder, absent), fs::directory_iterator()};
  std::ranges::sort(entries);
  return entries;
}

bool is_nic(const fs::path& device) { return word_in(device / "class").starts_with("0x02"); }
bool is_uio(const std::string& driver) {
  return driver == "uio_pci_generic" || driver == "igb_uio";
}

// DPDK works through these drivers, so the NIC stays with the kernel.
bool shares_with_dpdk(const std::string& driver) {
  return driver == "mlx4_core" || driver == "mlx5_core" || driver == "mana";
}

// virtio puts a device of its own between the PCI function and the interface.
std::vector<std::string> interfaces_of(const fs::path& device) {
  std::vector<fs::path> found = entries_of(device / "net");
  for (const fs::path& child : entries_of(device)) {
    if (child.filename().string().starts_with("virtio")) found = entries_of(child / "net");
  }
  std::vector<std::string> names(found.size());
  std::ranges::transform(found, names.begin(), &fs::path::filename);
  return names;
}

// Such as "e1000, as eth1".
std::string owner_of(const fs::path& device) {
  std::string text = target_of(device / "driver");
  if (text.empty()) return "no driver";
  const char* separator = ", as ";
  for (const std::string& name : interfaces_of(device))
    text += std::exchange(separator, " and ") + name;
  return text;
}

// Without CAP_SYS_ADMIN the kernel gives every page's frame number as 0.
bool sees_physical_addresses() {
  constexpr uint64_t frame_bits = (uint64_t{1} << 55) - 1;
  uint64_t entry = 0;
  const Fd map(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  const uintptr_t page = reinterpret_cast<uintptr_t>(&entry) / page_bytes();
  return pread(map.get(), &entry, sizeof entry, static_cast<off_t>(page * sizeof entry)) > 0 &&
         (entry & frame_bits) != 0;
}

}  // namespace

PciDevice::PciDevice(const std::string& devargs) {
  const std::string given = devargs.substr(0, devargs.find(','));
  rte_pci_addr parsed{};
  if (rte_pci_addr_parse(given.c_str(), &parsed) != 0)
    throw std::invalid_argument("\"" + given + "\" is not a PCI address, such as 0000:03:00.0");
  std::array<char, 32> name{};
  rte_pci_device_name(&parsed, name.data(), name.size());
  address_ = name.data();
  folder_ = fs::path(all_devices) / address_;
}

std::string PciDevice::driver() const { return target_of(folder_ / "driver"); }

// In its no-IOMMU mode VFIO makes up a group, and names it so.
bool PciDevice::has_iommu() const {
  return !target_of(folder_ / "iommu_group").empty() &&
         word_in(folder_ / "iommu_group/name") != "vfio-noiommu";
}

bool PciDevice::uses_iommu() const { return driver() == "vfio-pci" && has_iommu(); }

fs::path PciDevice::vfio_file() const {
  return (has_iommu() ? "/dev/vfio/" : "/dev/vfio/noiommu-") + target_of(folder_ / "iommu_group");
}

Obstacle PciDevice::absence() const {
  std::string nics;
  for (const fs::path& device : entries_of(all_devices)) {
    if (is_nic(device))
      nics +=
          (nics.empty() ? "" : ", ") + device.filename().string() + " (" + owner_of(device) + ")";
  }
  return {word_in(folder_ / "class").empty() ? "There is no PCI device " + address_ + "."
                                             : "The PCI device " + address_ + " is not a NIC.",
          nics.empty() ? "this machine has no PCI NIC, so use --iface."
                       : "name one of this machine's NICs: " + nics + "."};
}

// VFIO's own no-IOMMU mode is left out of some kernels, Debian 12's among them.
Obstacle PciDevice::rebinding(const std::string& cause) const {
  const std::string wanted = has_iommu() ? "vfio-pci" : "uio_pci_generic";
  Obstacle obstacle{
      cause,
      "bind it to " + wanted + ", as root.",
      {"modprobe " + wanted, "echo " + wanted + " > " + (folder_ / "driver_override").string()}};
  if (const std::vector<std::string> interfaces = interfaces_of(folder_); !interfaces.empty())
    obstacle.fix += " The kernel then loses " + interfaces[0] + "; --iface would share it instead.";
  if (!has_iommu()) {
    obstacle.fix +=
        " It is behind no IOMMU, so it could write anywhere in memory: if you can, turn one on "
        "first, in the firmware and with intel_iommu=on.";
  }
  if (!driver().empty())
    obstacle.commands.push_back("echo " + address_ + " > " + (folder_ / "driver/unbind").string());
  obstacle.commands.push_back("echo " + address_ + " > /sys/bus/pci/drivers_probe");
  return obstacle;
}

std::optional<Obstacle> PciDevice::check_binding() const {
  if (has_only_virtual_drivers()) {
    return Obstacle{
        "The portable archive's uroce has no driver for a PCI NIC such as " + address_ + ".",
        "Use the Debian package or a build from source, or give the NIC's kernel interface to "
        "--iface."};
  }
  if (!is_nic(folder_)) return absence();
  const std::string bound = driver();
  if (bound == "vfio-pci") return check_group();
  if (shares_with_dpdk(bound)) return std::nullopt;
  if (!is_uio(bound))
    return rebinding("DPDK cannot drive " + address_ + ": it is bound to " + owner_of(folder_) +
                     ".");
  // The port would start, and then move no frame.
  if (word_in(folder_ / "iommu_group/type").starts_with("DMA")) {
    return rebinding(address_ + " is bound to " + bound +
                     ", which gives it physical addresses, and the IOMMU blocks those.");
  }
  return std::nullopt;
}

// VFIO lends out a whole IOMMU group or nothing.
std::optional<Obstacle> PciDevice::check_group() const {
  for (const fs::path& other : entries_of(folder_ / "iommu_group/devices")) {
    const std::string bound = target_of(other / "driver");
    if (bound.empty() || bound == "vfio-pci" || bound == "pci-stub" || bound == "pcieport")
      continue;
    return Obstacle{address_ + " shares its IOMMU group with " + other.filename().string() +
                        ", which is bound to " + owner_of(other) + ".",
                    "unbind that device too if the machine can do without it, or move the NIC to "
                    "another slot."};
  }
  return std::nullopt;
}

std::optional<Obstacle> PciDevice::check_access() const {
  if (shares_with_dpdk(driver())) return std::nullopt;
  if (!uses_iommu()) {
    if (sees_physical_addresses()) return std::nullopt;
    return Obstacle{"With no IOMMU in use, " + address_ +
                        " needs physical addresses (IOVA as PA), which this user cannot see.",
                    "run as root, or bind it to vfio-pci behind an IOMMU."};
  }
  const std::string file = vfio_file();
  if (faccessat(AT_FDCWD, file.c_str(), R_OK | W_OK, AT_EACCESS) == 0) return std::nullopt;
  if (errno == ENOENT)
    return Obstacle{file + " is missing.", "share /dev/vfio with this container."};
  return Obstacle{"This user may not open " + file + ", the IOMMU group of " + address_ + ".",
                  "run as root, or have root give it to this user.",
                  {"chown " + std::to_string(geteuid()) + " " + file}};
}

Obstacle PciDevice::explain_failed_probe() const {
  if (driver() == "vfio-pci" && !Fd(open(vfio_file().c_str(), O_RDWR | O_CLOEXEC)) &&
      errno == EBUSY) {
    return {"Another program is driving " + address_ + ".",
            "stop it; `fuser " + vfio_file().string() + "` names it."};
  }
  return {"DPDK has no driver for " + address_ + " (vendor " + word_in(folder_ / "vendor") +
              ", device " + word_in(folder_ / "device") + "), or its driver failed.",
          "install the NIC's driver, which Debian packages as librte-net-*. Adding `-- "
          "--log-level=debug` shows what DPDK tried."};
}

std::optional<Obstacle> check_memlock(size_t megabytes) {
  if (can_lock(megabytes << 20)) return std::nullopt;
  const std::string needed = std::to_string(megabytes << 10);
  return Obstacle{"The NIC's buffers need " + needed + " KiB of locked memory, and the limit is " +
                      std::to_string(raise_memlock_limit() >> 10) + " KiB.",
                  "raise `ulimit -Hl` to " + needed + ", " + where_memlock_is_set};
}

std::optional<Obstacle> check_hugepages(size_t megabytes) {
  size_t free_kib = 0;
  for (const fs::path& size : entries_of(hugepage_sizes)) {
    const std::string name = size.filename();  // Such as hugepages-2048kB.
    const size_t pages = number_in(size / "free_hugepages");
    free_kib += (pages - std::min(pages, number_in(size / "resv_hugepages"))) *
                std::strtoull(name.c_str() + name.find('-') + 1, nullptr, 10);
  }
  const size_t free = free_kib >> 10;
  if (free >= megabytes) return std::nullopt;
  const fs::path count = fs::path(hugepage_sizes) / "hugepages-2048kB/nr_hugepages";
  const size_t pages = number_in(count) + (megabytes - free + 1) / 2;
  return Obstacle{"A PCI NIC needs " + std::to_string(megabytes) + " MiB of hugepages, and " +
                      std::to_string(free) + " MiB are free.",
                  "reserve more, as root.",
                  {"echo " + std::to_string(pages) + " > " + count.string()}};
}

}  // namespace uroce::dpdk
