// An rdma_cm with devices whose MADs go straight to the one that has the destination.
#pragma once

#include <algorithm>
#include <deque>
#include <stdexcept>

#include "tests/unit/cm_support.hpp"
#include "verbs/cm/channel.hpp"

namespace uroce::test {

struct CmMachine : verbs::CmHost {
  static constexpr uint64_t first_guid = 0x0102030405060708;

  struct Nic final : verbs::CmDevice {
    CmMachine& machine;
    unsigned number;
    std::vector<Ip> addresses;  // From GID index 1.
    // Every manager has the same seed, so that the devices' communication ids collide.
    cm::Manager cm{first_guid + number, 0x5eed};
    uint32_t mtu = 1024;
    bool up = true;
    bool routes = true;
    bool has_all_loopback = false;  // But for what other devices have.
    std::shared_ptr<int> membership = std::make_shared<int>();
    std::vector<Incident> incidents;

    Nic(CmMachine& in, unsigned device, std::vector<Ip> has)
        : machine(in), number(device), addresses(std::move(has)) {}

    cm::Manager& manager() override { return cm; }
    std::vector<cm::Event> take_events() override {
      cm::Output output = cm.take_output();
      for (const Incident& incident : output.incidents) report(incident);
      if (up) machine.mads.insert(machine.mads.end(), output.mads.begin(), output.mads.end());
      return std::move(output.events);
    }
    void report(const Incident& incident) override {
      incidents.push_back(incident);
      machine.report(incident);
    }
    bool is_up() const override { return up; }
    bool is_local(const Ip& address) const override {
      const auto has_it = [&](const Nic& nic) { return nic.gid_index(address).has_value(); };
      return has_it(*this) || (has_all_loopback && address.is_loopback() &&
                               std::ranges::none_of(machine.nics, has_it));
    }
    std::optional<Ip> default_address(bool v4) const override {
      const auto found = std::ranges::find(addresses, v4, &Ip::is_v4);
      return found != addresses.end() ? std::optional(*found) : std::nullopt;
    }
    bool has_route(const Ip&) override { return routes; }
    void resolve(const Ip& source, const Ip& destination, const Owner&, Resolved done) override {
      if (machine.owner_of(destination) == nullptr) {
        return machine.unanswered.push_back(std::move(done));
      }
      const Ip chosen =
          is_local(destination) ? destination : default_address(destination.is_v4()).value_or(Ip{});
      done(0, path_between(source.is_unspecified() ? chosen : source, destination));
    }
    void note_requester(const Owner& program, const wire::Path&) override {
      if (program.process == machine.doomed) throw std::logic_error("doomed");
    }
    std::shared_ptr<void> join(const Ip&) override { return membership; }
    std::optional<uint8_t> gid_index(const Ip& address) const override {
      const auto found = std::ranges::find(addresses, address);
      if (found == addresses.end()) return std::nullopt;
      return static_cast<uint8_t>(1 + (found - addresses.begin()));
    }
    uint32_t rdma_mtu() const override { return mtu; }
    uint64_t node_guid() const override { return first_guid + number; }
  };

  Time time{};
  Time deadline = never;
  uint32_t counter = 0;
  std::optional<uint64_t> doomed;       // Work for this process throws.
  std::map<uint64_t, DeviceSet> views;  // Any other view has all devices.
  std::deque<cm::Outgoing> mads;
  std::vector<Incident> incidents;                    // The devices' too.
  std::vector<verbs::CmDevice::Resolved> unanswered;  // Resolutions of other hosts.
  std::deque<Nic> nics;
  verbs::RdmaCm rdma;

  explicit CmMachine(const verbs::CmLimits& limits = {}) : rdma(*this, limits) {
    add({ip("192.0.2.1"), ip("192.0.2.2"), ip("fd00::1")});
  }

  Nic& add(std::vector<Ip> addresses) {
    Nic& nic = nics.emplace_back(*this, static_cast<unsigned>(nics.size()), std::move(addresses));
    rdma.add_device(nic.number, nic);
    return nic;
  }
  Nic* owner_of(const Ip& address) {
    const auto has_it = [&](const Nic& nic) { return nic.is_local(address); };
    const auto found = std::ranges::find_if(nics, has_it);
    return found != nics.end() ? &*found : nullptr;
  }

  Time now() const override { return time; }
  void set_deadline(Time at) override { deadline = at; }
  void report(const Incident& incident) override { incidents.push_back(incident); }
  void end_client(const Owner& owner, const char*) noexcept override {
    incidents.push_back({.refusal = {Reason::client_ended}, .owner = owner});
  }
  uint32_t random() override { return counter += 0x9e3779b9; }
  DeviceSet devices_in(uint64_t view) const override {
    return views.contains(view) ? views.at(view) : ~DeviceSet{0};
  }

  Time next_deadline() const {
    Time next = deadline;
    for (const Nic& nic : nics) next = std::min(next, nic.cm.deadline());
    return next;
  }

  void run(Duration span = {}) {
    const Time end = time + span;
    while (!mads.empty() || next_deadline() <= end) {
      if (mads.empty()) {
        expire();
      } else {
        deliver();
      }
    }
    time = end;
  }

 private:
  void expire() {
    time = next_deadline();
    for (Nic& nic : nics) {
      nic.cm.expire(time);
      rdma.on_events(nic.number);
    }
    if (deadline > time) return;
    deadline = never;
    rdma.expire();
  }

  void deliver() {
    const cm::Outgoing out = mads.front();
    mads.pop_front();
    Nic* to = owner_of(out.path.destination);
    if (to == nullptr || !to->up) return;
    to->cm.receive(time, packet_of(out.mad), path_between(out.path.destination, out.path.source));
    rdma.on_events(to->number);
  }
};

inline sockaddr_in6 socket_address(const char* address, uint16_t port) {
  return verbs::ucma::to_abi(verbs::SocketAddress::of(ip(address), port));
}

}  // namespace uroce::test
