// Follows the port's link, MTU and addresses, from the config, the kernel and DPDK.
#pragma once

#include "emulator/config/config.hpp"
#include "emulator/net/groups.hpp"
#include "emulator/net/netlink.hpp"
#include "emulator/runtime/event_loop.hpp"

namespace uroce::emulator {

// Empty if the port has no kernel interface.
std::string kernel_name_of(const dpdk::PortOptions& options);

// Checks that the port's kernel interface exists, before DPDK starts. An af_packet vdev becomes
// that interface, so that it gets the settings it needs.
void check_port(PortConfig& config);

class Interface {
 public:
  struct Handlers {
    std::function<void(const PortState& before)> changed;
    // Frames that were lost before an lcore saw them.
    std::function<void(const Refusal&)> lost;
    std::function<void(FrameBytes)> send;
  };
  struct Hop {
    Ip neighbour;
    Ip source{};  // The port's address that the route prefers, if any.
  };

  Interface(EventLoop& loop, const PortConfig& config, dpdk::Port* port, Handlers handlers);

  const PortState& state() const { return state_; }
  // The kernel's interface, the vdev's name, or the PCI address.
  std::string name() const;
  // Empty if the port has no kernel interface.
  std::string kernel_name() const { return state_.loopback ? "lo" : kernel_name_; }
  std::string driver() const { return port_ != nullptr ? port_->driver() : "loopback"; }

  void refresh();
  // For a scripted fault: the link counts as down, whatever it is.
  void hold_down(bool down) {
    if (std::exchange(held_down_, down) != down) refresh();
  }

  // The neighbour through which `destination` is reached. `source` may be unspecified.
  std::optional<Hop> next_hop(const Ip& source, const Ip& destination);
  std::optional<Mac> permanent_neighbour(const Ip& ip);

  // The port is in the multicast group while any pointer that was returned for it lasts.
  std::shared_ptr<void> join(const Ip& group);
  // Returns false if the frame is no IGMP or MLD query.
  bool on_group_frame(const wire::Envelope& frame) { return groups_.on_frame(frame); }

 private:
  PortState read_state();
  std::vector<PortAddress> read_addresses(const Mac& mac);
  void count_losses();
  void watch_kernel();
  void poll();

  const PortConfig& config_;
  dpdk::Port* port_;
  Handlers handlers_;
  const std::string kernel_name_;
  Netlink netlink_;
  KernelLink link_;
  std::vector<KernelAddress> kernel_addresses_;
  uint64_t kernel_drops_ = 0;
  bool held_down_ = false;
  PortState state_;
  Groups groups_;
  Waiter changes_;
  Timer poll_;
};

}  // namespace uroce::emulator
