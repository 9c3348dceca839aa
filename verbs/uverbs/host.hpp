// What a verbs context needs from the daemon. Every call is made on the control thread.
#pragma once

#include <functional>
#include <memory>

#include "transport/engine.hpp"
#include "verbs/port_info.hpp"
#include "verbs/uverbs/xrc_domain.hpp"

namespace uroce::verbs {

class Context;

class Host {
 public:
  virtual ~Host() = default;

  virtual const PortInfo& port() const = 0;
  virtual void report(const Incident& incident) = 0;

  // Runs `work` on the context's lcore, after its doorbells so far, and later `done` on this
  // thread.
  virtual void on_lcore(const Context& context, std::function<void(transport::Engine&)> work,
                        std::function<void()> done) = 0;
  // Moves the context to the lcore that serves XRC, and later calls `done` with 0 or an errno.
  virtual void move_to_xrc_lcore(Context& context, std::function<void(int)> done) = 0;
  virtual XrcDomains& xrc_domains() = 0;
  // Calls `done` later, with 0 or an errno. It has reported any failure.
  virtual void resolve(const Ip& source, const Ip& destination, const Owner& owner,
                       std::function<void(int, const wire::Path&)> done) = 0;
  // Calls `closed` when the other end of `fd` has gone, unless the result is dropped first.
  // Throws std::system_error if the owner may keep no more descriptors in the daemon.
  virtual std::shared_ptr<void> watch(int fd, const Owner& owner, std::function<void()> closed) = 0;
  // Counts one descriptor against the owner while the result lasts, or throws as watch() does.
  virtual std::shared_ptr<void> lease_descriptor(const Owner& owner) = 0;
  // The port is a member of the multicast group for as long as any such result lasts. Null if it
  // cannot join.
  virtual std::shared_ptr<void> join(const Ip& group) = 0;

  // For scripted faults. `object` is such as "qp".
  virtual bool fails_allocation(const Owner& owner, std::string_view object) = 0;
  virtual Objection claim_qpn(unsigned lcore, const Owner& owner, Qpn& qpn) = 0;
  virtual void release_qpn(Qpn qpn, const Owner& owner) = 0;
};

}  // namespace uroce::verbs
