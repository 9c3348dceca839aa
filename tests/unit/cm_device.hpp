// An rdma_cm device whose MADs loop back to it.
#pragma once

#include <deque>
#include <stdexcept>

#include "tests/unit/cm_support.hpp"
#include "verbs/cm/channel.hpp"

namespace uroce::test {

struct CmDevice final : verbs::CmHost {
  Time time{};
  Time deadline = never;
  uint32_t counter = 0;
  uint32_t mtu = 1024;
  bool link_up = true;
  std::optional<uint64_t> doomed;  // Work for this process throws.
  std::deque<cm::Outgoing> mads;
  std::vector<Incident> incidents;
  std::vector<Resolved> unanswered;  // Resolutions of other hosts.
  verbs::RdmaCm rdma;

  explicit CmDevice(const verbs::CmLimits& limits = {}) : rdma(*this, limits) {}

  Time now() const override { return time; }
  void set_deadline(Time at) override { deadline = at; }
  void send(const cm::Outgoing& out) override {
    fail_if_doomed(out.owner);
    if (link_up) mads.push_back(out);
  }
  void report(const Incident& incident) override { incidents.push_back(incident); }
  void end_client(const Owner& owner, const char*) noexcept override {
    incidents.push_back({.refusal = {Reason::client_ended}, .owner = owner});
  }
  void note_requester(const Owner& program, const wire::Path&) override { fail_if_doomed(program); }
  void fail_if_doomed(const Owner& owner) const {
    if (owner.process == doomed) throw std::logic_error("doomed");
  }
  bool is_local(const Ip& address) const override { return gid_index(address).has_value(); }
  std::optional<Ip> default_address(bool v4) const override {
    return ip(v4 ? "192.0.2.1" : "fd00::1");
  }
  void resolve(const Ip& source, const Ip& destination, const Owner&, Resolved done) override {
    if (!is_local(destination)) return unanswered.push_back(std::move(done));
    done(0, path_between(source.is_unspecified() ? destination : source, destination));
  }
  std::optional<uint8_t> gid_index(const Ip& address) const override {
    if (address == ip("192.0.2.1")) return 1;
    if (address == ip("192.0.2.2")) return 2;
    if (address == ip("fd00::1")) return 3;
    return std::nullopt;
  }
  uint32_t rdma_mtu() const override { return mtu; }
  uint64_t node_guid() const override { return 0x0102030405060708; }
  uint32_t random() override { return counter += 0x9e3779b9; }

  void run(Duration span = {}) {
    const Time end = time + span;
    while (!mads.empty() || deadline <= end) {
      if (mads.empty()) {
        time = std::exchange(deadline, never);
        rdma.expire();
        continue;
      }
      const cm::Outgoing out = mads.front();
      mads.pop_front();
      rdma.receive(packet_of(out.mad), path_between(out.path.destination, out.path.source));
    }
    time = end;
  }
};

inline sockaddr_in6 socket_address(const char* address, uint16_t port) {
  return verbs::ucma::to_abi(verbs::SocketAddress::of(ip(address), port));
}

}  // namespace uroce::test
