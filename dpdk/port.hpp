// An Ethernet port, started. A queue belongs to one lcore; the rest is for the control thread.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/address.hpp"
#include "dpdk/af_packet.hpp"
#include "dpdk/pool.hpp"

namespace uroce::dpdk {

enum class PortKind { loopback, iface, vdev, pci };

struct PortOptions {
  PortKind kind = PortKind::loopback;
  std::string name;  // An interface, devargs or a PCI address.
  std::optional<Mac> mac;
  std::optional<uint32_t> mtu;
  unsigned queues = 1;  // At most; the device may have fewer.
};

struct LinkStatus {
  bool up = false;
  uint32_t speed_mbps = 0;  // 0 if unknown.
};

class Port {
 public:
  static constexpr unsigned descriptors = 512;  // For each direction of each queue.

  Port(const PortOptions& options, Pool& pool);
  Port(const Port&) = delete;
  ~Port();

  const std::string& driver() const { return driver_; }
  unsigned queues() const { return queues_; }
  Mac mac() const { return mac_; }
  uint32_t mtu() const { return mtu_; }
  LinkStatus link() const;
  // Frames lost for want of room since the last call.
  uint64_t take_missed();
  // Becomes readable when the queue has frames; -1 if the driver has nothing to sleep on.
  int wake_fd(unsigned queue) const;

  // Each moves at most Pool::max_burst frames, and returns how many.
  size_t receive(unsigned queue, std::span<Buffer> frames) const;
  size_t transmit(unsigned queue, std::span<const Buffer> frames) const;

 private:
  void probe(const PortOptions& options);
  void configure(const PortOptions& options, Pool& pool);
  void choose_addresses(const PortOptions& options);
  void check(int result, const char* step) const;

  std::string name_;
  std::string driver_;
  uint16_t id_ = 0;
  unsigned queues_ = 1;
  Mac mac_;
  uint32_t mtu_ = 0;
  uint64_t missed_ = 0;
  std::optional<AfPacket> af_packet_;
  std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> xdp_pool_;
};

}  // namespace uroce::dpdk
