// The faults that are set, as the control thread keeps them.
#pragma once

#include "emulator/diagnostics/journal.hpp"
#include "emulator/lcore/lcores.hpp"
#include "emulator/net/interface.hpp"

namespace uroce::emulator {

class Faults {
 public:
  // Who asks. One who is not trusted reaches only their own traffic, and their own faults.
  struct Scope {
    std::optional<uint32_t> uid{};
    uint32_t run = 0;
  };

  Faults(EventLoop& loop, Lcores& lcores, Interface& interface, Journal& journal)
      : loop_(loop), lcores_(lcores), interface_(interface), journal_(journal) {}

  // Adds all of them or none.
  FaultRules add(const std::vector<FaultSpec>& specs, const Scope& scope);
  // Removes those in `scope`, or only the one with `id`, and returns how many.
  size_t remove(const Scope& scope, std::optional<uint32_t> id = {});
  FaultRules list(const Scope& scope) const;

  // Reports it, if so.
  bool fails_allocation(const Owner& owner, std::string_view object);

 private:
  void publish();
  void fail_qp_now(const std::shared_ptr<FaultRule>& rule);

  EventLoop& loop_;
  Lcores& lcores_;
  Interface& interface_;
  Journal& journal_;
  FaultRules rules_;
  std::map<uint32_t, Timer> expiries_;
  uint32_t latest_id_ = 0;
};

}  // namespace uroce::emulator
