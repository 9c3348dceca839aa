// Joins rdma_cm to the device: QP 1, the clock, the neighbours, and programs' event channels.
#pragma once

#include <set>

#include "emulator/clients/clients.hpp"
#include "emulator/clients/unread_completions.hpp"
#include "verbs/cm/rdma_cm.hpp"

namespace uroce::emulator {

class Connections final : verbs::CmHost {
 public:
  Connections(EventLoop& loop, Descriptors& descriptors, Lcores& lcores, Interface& interface,
              Neighbours& neighbours, Journal& journal);

  verbs::RdmaCm& cm() { return cm_; }
  std::unique_ptr<Session> channel_session(const Credentials& peer);
  void on_packet(const wire::Packet& packet, wire::Reach from);
  void on_port_change(const PortState& before);

 private:
  class ChannelSession;

  Time now() const override { return current_time(); }
  void set_deadline(Time deadline) override;
  void send(const cm::Outgoing& out) override;
  void report(const Incident& incident) override { journal_.report(incident); }
  void end_client(const Owner& owner, const char* cause) noexcept override;
  bool is_local(const Ip& ip) const override { return interface_.state().owns(ip); }
  std::optional<Ip> default_address(bool v4) const override;
  void resolve(const Ip& source, const Ip& destination, const Owner& owner, Resolved done) override;
  void note_requester(const Owner& program, const wire::Path& back) override {
    neighbours_.note_requester(program, back);
  }
  std::shared_ptr<void> join(const Ip& group) override { return interface_.join(group); }
  std::optional<uint8_t> gid_index(const Ip& ip) const override;
  uint32_t rdma_mtu() const override { return interface_.state().rdma_mtu(); }
  void when_polled(Qpn qpn, const Callback& done) override { unread_.await(qpn, done); }
  uint64_t node_guid() const override { return load_be64(interface_.state().mac.eui64().data()); }
  uint32_t random() override { return random_(); }

  EventLoop& loop_;
  Descriptors& descriptors_;
  Lcores& lcores_;
  Interface& interface_;
  Neighbours& neighbours_;
  Journal& journal_;
  Timer timer_;
  UnreadCompletions unread_;
  std::random_device random_;
  Psn next_psn_;
  std::set<const ChannelSession*> sessions_;
  verbs::RdmaCm cm_{*this, {.daemon_uid = geteuid()}};
};

}  // namespace uroce::emulator
