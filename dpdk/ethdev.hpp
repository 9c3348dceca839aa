// What all ports but UDP share: one of DPDK's Ethernet devices, and the steps that set it up.
#pragma once

#include <rte_ethdev.h>

#include <functional>

#include "dpdk/port.hpp"

namespace uroce::dpdk {

// Moves frames with the driver's own bursts.
class alignas(RTE_CACHE_LINE_SIZE) EthdevQueue : public Queue {
 public:
  EthdevQueue(uint16_t port, uint16_t index) : port_(port), index_(index) {}

  size_t receive(std::span<nic::Frame> frames) override;
  size_t transmit(std::span<const nic::Frame> frames) override;

 protected:
  const uint16_t port_;
  const uint16_t index_;
};

// Each kind's constructor takes those of the protected steps that suit its driver.
class EthdevPort : public Port {
 public:
  ~EthdevPort() override { close(); }

  const std::string& driver() const final { return driver_; }
  unsigned queues() const final { return static_cast<unsigned>(queues_.size()); }
  Queue& queue(unsigned index) final { return *queues_.at(index); }
  Mac mac() const final { return mac_; }
  uint32_t mtu() const final { return mtu_; }
  const std::vector<std::string>& shortfalls() const final { return shortfalls_; }
  LinkStatus link() override;
  uint64_t take_missed() override;

 protected:
  // It takes over the device `id`. The MAC address and the MTU are the options', or else the
  // device's own and `default_mtu`. Neither is told to the device: the virtual drivers filter no
  // address, and reject a large MTU, yet carry such frames.
  EthdevPort(const PortOptions& options, uint16_t id, uint32_t default_mtu);

  // How many of `wanted` queues the device has, and at least one.
  uint16_t queues_up_to(unsigned wanted) const;
  void configure(uint16_t count, const rte_eth_conf& config = {});
  void set_up_queues(uint16_t count, rte_mempool* rx_pool);
  void receive_all_multicast();
  void start();
  // The four steps above, for a driver that needs nothing between them.
  void bring_up(uint16_t count, rte_mempool* rx_pool, const rte_eth_conf& config = {});
  void add_plain_queues(uint16_t count);
  // Stops and closes the device, unless that has been done.
  void close();
  // Throws if `result` is an error: "cannot <step> <the port's name>: <the error>".
  void check(int result, const char* step) const;

  const std::string name_;
  const uint16_t id_;
  rte_eth_dev_info info_{};
  Mac mac_;
  uint32_t mtu_;
  std::vector<std::string> shortfalls_;
  std::vector<std::unique_ptr<Queue>> queues_;

 private:
  std::string driver_;
  uint64_t missed_ = 0;
  bool closed_ = false;
};

bool is_link_up(uint16_t port);
// The first port that `matches`.
std::optional<uint16_t> find_port(const std::function<bool(const rte_eth_dev_info&)>& matches);
// The first port of the PCI or virtual device of that name.
std::optional<uint16_t> port_of_device(const std::string& name);

// Each makes a virtual device, under another name if its own is taken, and returns its port.
// This one is for devargs that uroce wrote for the port called `name`,
uint16_t make_own_vdev(const std::string& devargs, const std::string& name);
// and this for a user's. If the driver fails, `hint` ends the error.
uint16_t make_users_vdev(const std::string& devargs, const std::string& hint = "");

}  // namespace uroce::dpdk
