// Follows the port's link, MTU and addresses, from the config, the kernel and DPDK.
#pragma once

#include "dpdk/port.hpp"
#include "emulator/config/config.hpp"
#include "emulator/net/netlink.hpp"
#include "emulator/net/siblings.hpp"
#include "emulator/runtime/event_loop.hpp"
#include "nic/host.hpp"

namespace uroce::emulator {

class Interface {
 public:
  struct Handlers {
    std::function<void(const nic::PortState& before)> changed;
    // Frames that were lost before an lcore saw them.
    std::function<void(const Refusal&)> lost;
  };

  // With no `port`, the device is on the switch, by a link of `switch_rate`.
  Interface(EventLoop& loop, const DeviceConfig& config, dpdk::Port* port, uint64_t switch_rate,
            const Siblings& siblings, Handlers handlers);

  const nic::PortState& state() const { return state_; }
  // The kernel's interface, the vdev's name, or the PCI address.
  std::string name() const;
  // Empty if the port has no kernel interface.
  std::string kernel_name() const { return port_ == nullptr ? "lo" : kernel_name_; }
  std::string driver() const;

  void refresh();
  // For a scripted fault: the link counts as down, whatever it is.
  void hold_down(bool down) {
    if (std::exchange(held_down_, down) != down) refresh();
  }
  // For a device that was taken down or removed.
  void disable(bool disabled) {
    if (std::exchange(disabled_, disabled) != disabled) refresh();
  }

  // The neighbour through which `destination` is reached. `source` may be unspecified.
  std::optional<nic::Hop> next_hop(const Ip& source, const Ip& destination);
  std::optional<Mac> permanent_neighbour(const Ip& ip);

  // The index of the interface on which the kernel may join multicast groups for us, or 0.
  unsigned link_for_groups() const;

 private:
  // The first device, if it is on the switch, has the addresses that no other has.
  bool stands_for_host() const { return port_ == nullptr && number_ == 0; }
  nic::PortState read_state();
  std::vector<nic::PortAddress> read_addresses(const Mac& mac, const std::vector<Ip>& taken);
  void count_losses();
  void watch_kernel();
  void poll();

  const unsigned number_;
  const PortConfig& config_;
  dpdk::Port* port_;
  const uint64_t switch_rate_;
  const Siblings& siblings_;
  Handlers handlers_;
  const std::string kernel_name_;
  std::optional<Netlink> netlink_;  // With a kernel interface, or for the host's addresses.
  KernelLink link_;
  std::vector<KernelAddress> kernel_addresses_;
  uint64_t kernel_drops_ = 0;
  bool held_down_ = false;
  bool disabled_ = false;
  nic::PortState state_;
  std::optional<Waiter> changes_;
  Timer poll_;
};

}  // namespace uroce::emulator
