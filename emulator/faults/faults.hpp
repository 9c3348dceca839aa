// The faults that are set, as the control thread keeps them.
#pragma once

#include "emulator/host/nic_host.hpp"

namespace uroce::emulator {

class Faults {
 public:
  // Who asks. One who is not trusted reaches only their own traffic, and their own faults.
  struct Scope {
    std::optional<uint32_t> uid{};
    uint32_t run = 0;
    std::optional<unsigned> device{};  // Only the faults that name this one.
  };

  Faults(EventLoop& loop, Lcores& lcores) : loop_(loop), lcores_(lcores) {}

  // The faults that name no device reach it too.
  void attach(NicHost& host);

  // Adds all of them or none.
  nic::FaultRules add(const std::vector<nic::FaultSpec>& specs, const Scope& scope);
  // Removes those in `scope`, or only the one with `id`, and returns how many.
  size_t remove(const Scope& scope, std::optional<uint32_t> id = {});
  nic::FaultRules list(const Scope& scope) const;

  // Reports it, if so.
  bool fails_allocation(NicHost& host, const Owner& owner, std::string_view object);

 private:
  void find_addresses(nic::FaultPeer& peer) const;
  void publish();
  void set_link(NicHost& host) const;
  void fail_qp_now(const std::shared_ptr<nic::FaultRule>& rule);

  EventLoop& loop_;
  Lcores& lcores_;
  std::vector<NicHost*> hosts_;
  nic::FaultRules rules_;
  std::map<uint32_t, Timer> expiries_;
  uint32_t latest_id_ = 0;
};

}  // namespace uroce::emulator
