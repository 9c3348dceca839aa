// An Ethernet port, started. A queue belongs to one lcore; the rest is for the control thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/address.hpp"
#include "common/ids.hpp"
#include "dpdk/af_packet.hpp"
#include "dpdk/link.hpp"
#include "dpdk/memif_chains.hpp"
#include "dpdk/pool.hpp"

namespace uroce::dpdk {

enum class PortKind { loopback, iface, vdev, pci, link };

struct PortOptions {
  PortKind kind = PortKind::loopback;
  std::string name;  // An interface, devargs, a PCI address or a link.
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
  // What is left of a page after the headroom of DPDK and XDP, and the Ethernet and VLAN headers.
  static constexpr uint32_t xdp_mtu = 3498;

  Port(const PortOptions& options, Pool& pool);
  Port(const Port&) = delete;
  ~Port();

  const std::string& driver() const { return driver_; }
  unsigned queues() const { return queues_; }
  Mac mac() const { return mac_; }
  uint32_t mtu() const { return mtu_; }
  // What the NIC was asked for and cannot do, each to follow its name in a sentence.
  const std::vector<std::string>& shortfalls() const { return shortfalls_; }
  // The second end of a --link also connects again here, once a first end is back.
  LinkStatus link();
  // Null unless the port is a --link.
  Link* link_end() const { return link_end_.get(); }
  // Frames lost for want of room since the last call.
  uint64_t take_missed();
  // Becomes readable when the queue has frames; -1 if the driver has nothing to sleep on.
  int wake_fd(unsigned queue) const;

  // Each moves at most Pool::max_burst frames, and returns how many.
  size_t receive(unsigned queue, std::span<Buffer> frames) const;
  size_t transmit(unsigned queue, std::span<const Buffer> frames) const;
  // After a transmit() that moved nothing: waiting would not help its first frame.
  bool refused_frame() const { return af_packet_ && af_packet_->rings().was_refused(); }

 private:
  // What the lcore knows of the peer of a memif port.
  struct MemifPeer {
    MemifChains chains;
    std::optional<unsigned> departures{};  // The gate's count when the peer connected.
    bool needs_chains = false;
  };

  bool has_memif_peer() const;
  void probe(const PortOptions& options, Pool& pool);
  void configure(const PortOptions& options, Pool& pool);
  void choose_addresses(const PortOptions& options);
  void connect_link();
  bool is_up() const;
  void check(int result, const char* step) const;

  std::string name_;
  std::string driver_;
  uint16_t id_ = 0;
  unsigned queues_ = 1;
  Mac mac_;
  uint32_t mtu_ = 0;
  std::vector<std::string> shortfalls_;
  uint64_t missed_ = 0;
  bool is_memif_ = false;
  std::unique_ptr<MemifPeer> memif_peer_;  // Null where both ends' buffers hold any frame.
  bool started_ = false;                   // These two are for the second end of a link.
  Time next_connect_{};
  std::unique_ptr<Link> link_end_;
  std::optional<AfPacket> af_packet_;
  std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> xdp_pool_;
};

}  // namespace uroce::dpdk
