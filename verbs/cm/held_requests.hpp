// Connection requests that wait for a program to listen again.
//
// A program may close its listener, tell its peer over an open connection to connect once more, and
// only then listen again. A kernel's bind and listen usually win that race, but here they are two
// trips to the daemon. So the request waits for CmLimits::relisten_grace before it is refused.
#pragma once

#include <algorithm>

#include "transport/cm/manager.hpp"
#include "verbs/cm/id.hpp"

namespace uroce::verbs {

// A REQ or SIDR_REQ that no listener has yet.
struct CmRequest {
  unsigned device;
  cm::Event event;
  Time arrived;
};

class HeldRequests {
 public:
  // The manager itself refuses a request that has waited for longer than a program may.
  explicit HeldRequests(Duration grace) : grace_(std::min(grace, cm::timing::program)) {}

  // Whether the process has closed its listener on this port, and still has a connection there, in
  // any port space.
  static bool may_listen_again(const CmProcess& process, unsigned device, uint16_t port) {
    return process.closed_port == port &&
           std::ranges::any_of(process.ids.all(), [&](const auto& entry) {
             const CmId& id = *entry.second;
             return id.state == CmId::State::connected && id.is_on(device) && id.local.port == port;
           });
  }

  bool is_in_grace(const CmRequest& request, Time now) const {
    return now < request.arrived + grace_;
  }
  void add(const CmRequest& request) { requests_.emplace(request.arrived, request); }
  std::multimap<Time, CmRequest> take_all() { return std::exchange(requests_, {}); }
  Time deadline() const { return requests_.empty() ? never : requests_.begin()->first + grace_; }

 private:
  Duration grace_;
  std::multimap<Time, CmRequest> requests_;  // By their arrival.
};

}  // namespace uroce::verbs
