// What rdma_cm needs from the daemon and from each device. Every call, either way, is on the
// control thread.
#pragma once

#include <functional>
#include <memory>

#include "transport/cm/manager.hpp"

namespace uroce::verbs {

// One NIC. It feeds its manager packets and the time, and then calls RdmaCm::on_events().
class CmDevice {
 public:
  // `error` is 0 or a positive errno.
  using Resolved = std::function<void(int error, const wire::Path& path)>;

  virtual ~CmDevice() = default;

  virtual cm::Manager& manager() = 0;
  // Sends the manager's MADs, reports its incidents, renews its timer and returns its events.
  // After any change to the manager, it is called until it returns none.
  virtual std::vector<cm::Event> take_events() = 0;
  virtual void report(const Incident& incident) = 0;

  virtual bool is_up() const = 0;
  virtual bool is_local(const Ip& ip) const = 0;
  // The device's first address of that version: where a connection to 0.0.0.0 or :: goes.
  virtual std::optional<Ip> default_address(bool v4) const = 0;
  virtual bool has_route(const Ip& destination) = 0;
  // Picks the source if it is unspecified. The destination may be local, or a multicast group.
  // Calls `done` once, within a bounded time, and may do so before it returns.
  virtual void resolve(const Ip& source, const Ip& destination, const Owner& owner,
                       Resolved done) = 0;
  // A request for this program came in, and `back` leads to its sender. The program's QP should
  // take the same way.
  virtual void note_requester(const Owner& /*program*/, const wire::Path& /*back*/) {}
  // The port is in the multicast group while the pointer lasts. Null if it cannot join.
  virtual std::shared_ptr<void> join(const Ip& group) { return std::make_shared<Ip>(group); }
  virtual std::optional<uint8_t> gid_index(const Ip& ip) const = 0;

  // In bytes: 256 to 4096.
  virtual uint32_t rdma_mtu() const = 0;
  // Calls `done` once a program has polled that QP's successful completions, or a bounded time has
  // passed. It may do so before it returns.
  virtual void when_polled(Qpn /*qpn*/, const std::function<void()>& done) { done(); }
  // As a number: 0200:00ff:fe00:0001 is 0x020000fffe000001.
  virtual uint64_t node_guid() const = 0;
};

class CmHost {
 public:
  virtual ~CmHost() = default;

  // In the devices' time, as their managers take it.
  virtual Time now() const = 0;
  // Call RdmaCm::expire() at this time. It replaces the previous one, and may be `never`.
  virtual void set_deadline(Time deadline) = 0;
  // For an incident that concerns no device.
  virtual void report(const Incident& incident) = 0;
  // Work for this owner has failed. If it is a program, close its channels, after returning.
  virtual void end_client(const Owner& owner, const char* cause) noexcept = 0;
  virtual uint32_t random() = 0;
  // The devices that the programs with this view see. The answer may change over time.
  virtual DeviceSet devices_in(uint64_t view) const = 0;
};

struct StaticRequest {
  cm::Id id;
  wire::Path path;
  cm::Terms terms;  // All but qpn and receive_psn. The depths are what the peer asks of us.
};

struct StaticReply {
  Qpn qpn{};
  Psn receive_psn{};
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  Bytes private_data{};  // Up to 196 bytes.
};

// What stands behind a static listener, in place of a program.
class Acceptor {
 public:
  virtual ~Acceptor() = default;

  // Answer, at once or later, with RdmaCm::accept_static() or reject_static().
  virtual void on_request(const StaticRequest& request) = 0;
  // Once for each request, answered yet or not, unless the acceptor itself ended it.
  virtual void on_closed(cm::Id id) = 0;
};

}  // namespace uroce::verbs
