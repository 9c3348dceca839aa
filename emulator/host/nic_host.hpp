// Runs one NIC in the daemon: it gives the NIC its wires, its lcores, a timer and the kernel's
// routes. The rest of the control thread reaches the NIC through it.
#pragma once

#include "dpdk/pool.hpp"
#include "emulator/diagnostics/journal.hpp"
#include "emulator/lcore/lcores.hpp"
#include "emulator/net/groups.hpp"
#include "emulator/net/interface.hpp"
#include "nic/nic.hpp"
#include "nic/switch.hpp"

namespace uroce::emulator {

class NicHost final : nic::Host {
 public:
  using Guid = std::array<uint8_t, 8>;
  using Work = std::function<void(transport::Engine&)>;
  // What all of a daemon's NICs have in common.
  struct Shared {
    EventLoop& loop;
    Lcores& lcores;
    dpdk::Pool& pool;
    nic::Switch& fabric;  // Only the first lcore uses it.
    Journal& journal;
    const Siblings& siblings;
    transport::Tuning tuning;  // A port may differ from it.
    // The links to the switch of that run, or for 0 the daemon's own.
    std::function<nic::LinkSettings(uint32_t run)> link_of;
  };
  struct Handlers {
    std::function<void(const nic::PortState& before)> port_changed;
    Callback cm_activity;
    std::function<Owner(const wire::Packet&)> cm_owner;
  };

  // It opens the port. No lcore knows of the NIC until start().
  NicHost(const Shared& shared, const DeviceConfig& config, Handlers handlers);
  void start();
  // Until then, frames wait in the port.
  void start_receiving();

  unsigned number() const { return config_.number; }
  bool is_on_switch() const { return switch_port_ != nullptr; }
  const Guid& guid() const { return guid_; }
  // Each generation has another GUID. That of generation 0 comes from the MAC.
  void set_generation(uint8_t generation) { guid_[3] = 0xff - generation; }
  int numa_node() const;
  const transport::Tuning& tuning() const { return tuning_; }
  std::optional<uint32_t> socket_buffer() const {
    return port_ ? port_->socket_buffer() : std::nullopt;
  }
  const nic::PortState& state() const { return interface_.state(); }
  Interface& interface() { return interface_; }
  const Interface& interface() const { return interface_; }
  nic::Nic& nic() { return nic_; }
  Lcores& lcores() const { return shared_.lcores; }
  // Only the first lcore may call it. A NIC that is not on the switch has none.
  std::optional<nic::QueueCounters> queue_counters() const;
  // Those that no pipeline has counted.
  nic::ReasonCounts own_reasons() const { return shared_.journal.counts(number()); }

  // Runs `work` on that lcore, after what `client` has posted, and later `done` on this thread.
  void on_lcore(unsigned lcore, Work work, Callback done = {}, const WorkSource* client = nullptr);
  void on_all_lcores(const std::function<void(transport::Engine&, unsigned lcore)>& work,
                     Callback done = {});
  void report(const Incident& incident) override { shared_.journal.report(number(), incident); }
  // Calls `resolved` later, and once.
  void resolve(const Ip& source, const Ip& destination, const Owner& owner,
               nic::Neighbours::Resolved resolved);
  // The port is in the multicast group while any pointer that was returned for it lasts. Null
  // if it cannot join.
  std::shared_ptr<void> join(const Ip& group);

 private:
  void post(unsigned pipeline, std::function<void(nic::Pipeline&)> work) override;
  void set_deadline(Time deadline) override;
  void record(const Incident& incident) override { shared_.journal.record(number(), incident); }
  void attempt(const Callback& step) override { shared_.loop.attempt(step); }
  std::optional<nic::Hop> next_hop(const Ip& source, const Ip& destination) override {
    return interface_.next_hop(source, destination);
  }
  std::optional<Mac> permanent_neighbour(const Ip& ip) override {
    return interface_.permanent_neighbour(ip);
  }
  void on_cm_activity() override { handlers_.cm_activity(); }
  Owner cm_owner(const wire::Packet& packet) override { return handlers_.cm_owner(packet); }

  transport::Tuning choose_tuning() const;
  nic::Nic::Setup setup();
  // Null if the lcore has no queue of a DPDK port.
  dpdk::Queue* queue_of(unsigned lcore) const;
  void on_port_change(const nic::PortState& before);

  const Shared shared_;
  const DeviceConfig& config_;
  Handlers handlers_;
  std::unique_ptr<dpdk::Port> port_;  // It has one of these two.
  std::unique_ptr<nic::Switch::Port> switch_port_;
  Interface interface_;
  Guid guid_;
  const transport::Tuning tuning_;
  Timer timer_;
  nic::Nic nic_;
  Groups groups_;
};

}  // namespace uroce::emulator
