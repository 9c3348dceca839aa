// One NIC, as rdma_cm uses it.
#pragma once

#include "emulator/device/unread_completions.hpp"
#include "verbs/cm/host.hpp"

namespace uroce::emulator {

class CmAccess final : public verbs::CmDevice {
 public:
  CmAccess(EventLoop& loop, NicHost& host)
      : host_(host), agent_(host.nic().agent()), unread_(loop, host) {}

  cm::Manager& manager() override { return agent_.cm(); }
  std::vector<cm::Event> take_events() override { return agent_.take_cm_events(); }
  void report(const Incident& incident) override { host_.report(incident); }
  bool is_up() const override { return host_.state().up; }
  bool is_local(const Ip& ip) const override { return host_.state().owns(ip); }
  std::optional<Ip> default_address(bool v4) const override;
  bool has_route(const Ip& destination) override { return agent_.has_route(destination); }
  void resolve(const Ip& source, const Ip& destination, const Owner& owner,
               Resolved done) override {
    host_.resolve(source, destination, owner, std::move(done));
  }
  void note_requester(const Owner& program, const wire::Path& back) override {
    agent_.note_requester(current_time(), program, back);
  }
  std::shared_ptr<void> join(const Ip& group) override { return host_.join(group); }
  std::optional<uint8_t> gid_index(const Ip& ip) const override;
  uint32_t rdma_mtu() const override { return host_.state().rdma_mtu(); }
  void when_polled(Qpn qpn, const Callback& done) override { unread_.await(qpn, done); }
  uint64_t node_guid() const override { return load_be64(host_.guid().data()); }

 private:
  NicHost& host_;
  nic::Agent& agent_;
  UnreadCompletions unread_;
};

}  // namespace uroce::emulator
