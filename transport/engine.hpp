// All the QPs of one lcore, with no I/O: packets and the time come in, and frames, completions
// and a deadline go out. One pass is begin(), any receive() and doorbell() calls, then finish().
#pragma once

#include <map>

#include "transport/endpoint.hpp"

namespace uroce::transport {

// A Modify QP that has passed the checks that do not depend on the QP's state.
struct Modification {
  uint32_t mask = 0;
  QpState state = QpState::reset;
  qp::Attributes attributes{};
  wire::Path path{};  // With qp::attr::address.
};

class Engine {
 public:
  // The engines of one device share `windows`, and each has its own `lcore`. The size of a peer's
  // window is that of `windows`, whatever `tuning` says.
  explicit Engine(Outlet& outlet,
                  std::shared_ptr<PeerWindows> windows = std::make_shared<PeerWindows>(),
                  unsigned lcore = 0, const Tuning& tuning = {});

  const Tuning& tuning() const { return burst_.tuning; }
  // The route for a QP or an address handle. It has the port's P_Key, and with congestion control
  // it is ECN-capable.
  wire::Route route_along(wire::Path path) const {
    path.pkey = pkey_;
    return wire::Route(tuning().controls_congestion() ? path.ecn_capable() : path);
  }

  // Between passes.
  void set_port(Mac mac, uint32_t rdma_mtu);
  // For the routes that are made from now on.
  void set_pkey(uint16_t pkey) { pkey_ = pkey; }
  void add(Endpoint& endpoint);
  void remove(Endpoint& endpoint);
  // These two move a QP from one engine of a device to another, as it is.
  void hand_over(Endpoint& endpoint);
  void take_over(Endpoint& endpoint);
  Objection modify(Endpoint& endpoint, const Modification& change);
  // Takes a QP that no program drives through RESET to RTS.
  void configure(Endpoint& endpoint, const qp::Attributes& attributes, const wire::Path& path);
  // For a QP with no request in flight. Its requests then count against that peer's window.
  void set_path(Endpoint& endpoint, const wire::Path& path);
  // Puts a QP in the error state, as a fault of the device would.
  void fail(Endpoint& endpoint, const Cause& cause);
  // The errand is over, with 0 or an errno, and its QP goes on if it is still there.
  void resume(mr::Errand& errand, int error);
  // Drops what was posted to a QP that has not reached RTS.
  static void discard_posted(Endpoint& endpoint) { endpoint.requester_.discard_posted(); }
  void attach(const Ip& group, Endpoint& endpoint) { groups_.emplace(group, &endpoint); }
  void detach(const Ip& group, const Endpoint& endpoint);

  Endpoint* find(Qpn qpn) const;
  const mr::IdMap<Qpn, Endpoint>& endpoints() const { return endpoints_; }
  size_t kept_packets() const { return burst_.kept.in_use(); }
  // Of all QPs, destroyed ones too.
  Counters totals() const;

  void report(const Incident& incident) { burst_.report(incident); }

  void begin(Time now) { burst_.now = now; }
  // The packet has a good ICRC, and its bytes stay until finish(). `from` is the wire, or this
  // device. A scripted fault passes `forced`. Returns the QP, if it would take a train of these.
  Endpoint* receive(const wire::Packet& packet, wire::Reach from, const Refusal* forced = nullptr);
  // Takes frames for as long as they follow `first`, the last received, and have good ICRCs.
  // Returns how many. `endpoint` is what receive() returned. The ICRCs of frames that are
  // `trusted` are not looked at.
  size_t receive_train(const wire::Packet& first, Endpoint& endpoint, std::span<const Bytes> frames,
                       bool trusted = false);
  // How many frames the latest train has taken, with the one in hand. It tells the Outlet which
  // frame an incident is about.
  size_t train_length() const { return train_length_; }
  // The QP has new work requests. Returns its ticket in the line for a turn.
  uint64_t doorbell(Endpoint& endpoint) {
    schedule(endpoint);
    return endpoint.ticket_;
  }
  // The QP with that ticket has had its turn, and so have all before it.
  bool has_served(uint64_t ticket) const {
    return turns_.empty() || turns_.front().ticket_ > ticket;
  }
  // Runs the timers, gives waiting QPs a turn, and lets everything out. Returns the frames sent.
  // `is_paced` says that the outlet may refuse one QP a buffer for long, and lend another one.
  size_t finish(bool is_paced = false);

  // A QP waits for a turn, so another pass should follow as soon as there is room to send.
  bool is_busy() const { return !turns_.empty(); }
  // Another engine has called about a peer's window, and needs a pass of this one.
  bool is_called() const { return windows_->is_called(lcore_); }
  // The lcores that this one has called since it was last asked. Wake those that sleep.
  LcoreSet take_callees() { return windows_->take_callees(lcore_); }
  Time deadline() const { return timers_.empty() ? never : timers_.begin()->wake_at_; }

 private:
  struct WakesEarlier {
    bool operator()(const Endpoint& a, const Endpoint& b) const { return a.wake_at_ < b.wake_at_; }
  };
  using Timers = boost::intrusive::multiset<
      Endpoint,
      boost::intrusive::member_hook<Endpoint, Endpoint::TimerHook, &Endpoint::timer_hook_>,
      boost::intrusive::compare<WakesEarlier>, boost::intrusive::constant_time_size<false>>;

  bool deliver(Endpoint& endpoint, const wire::Packet& packet, wire::Reach from,
               const Refusal* forced);
  void deliver_to_group_or_drop(const wire::Packet& packet, wire::Reach from,
                                const Refusal* forced);
  static constexpr int any_opcode = -1;
  template <int KnownOpcode>
  size_t follow(const wire::Packet& first, Endpoint& endpoint, std::span<const Bytes> frames,
                bool trusted);
  bool admits(Endpoint& endpoint, const wire::Packet& packet);
  void report_drop(Endpoint& endpoint, const wire::Packet& packet, const Refusal& refusal);
  void aim_at_sender(Endpoint& endpoint, const wire::Packet& packet, wire::Reach from) const;
  void notify_congestion(Endpoint& endpoint, const wire::Packet& marked, wire::Reach from);
  Refusal take_cnp(Endpoint& endpoint, bool is_from_peer);
  PathFacts path_of(const Endpoint& endpoint) const;
  wire::Route route_of(const Endpoint& endpoint, wire::Path path) const;
  void leave_peer(Endpoint& endpoint);
  void unlink(Endpoint& endpoint);
  void enter(Endpoint& endpoint, QpState state);

  void schedule(Endpoint& endpoint);
  void touch(Endpoint& endpoint);
  void wake_at(Endpoint& endpoint, Time time);
  void run_timers();
  void run_turns();
  void run_paced_turns();
  bool take_turn(Endpoint& endpoint);
  bool take_throttled_turn(Endpoint& endpoint);
  void settle(Endpoint& endpoint);
  void settle_error(Endpoint& endpoint);
  bool holds_events_back(Endpoint& endpoint);
  static void announce(Endpoint& endpoint);

  Burst burst_;
  Mac mac_;
  uint16_t pkey_ = wire::default_pkey;
  mr::IdMap<Qpn, Endpoint> endpoints_;
  std::multimap<Ip, Endpoint*> groups_;
  std::shared_ptr<PeerWindows> windows_;
  const unsigned lcore_;
  List<Endpoint, &Endpoint::turn_hook_> turns_;
  List<Endpoint, &Endpoint::touched_hook_> touched_;
  uint64_t tickets_ = 0;
  size_t train_length_ = 0;
  Timers timers_;
  Counters retired_;
};

}  // namespace uroce::transport
