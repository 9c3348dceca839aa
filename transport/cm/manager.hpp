// The InfiniBand connection manager's state machines, with no I/O. Packets, calls and the time go
// in; after each, the caller takes the output and asks for the next deadline.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "transport/cm/connection.hpp"

namespace uroce::cm {

struct Limits {
  size_t connections = 65536;        // Those in time-wait aside. Then: REJ 3, or connect() fails.
  size_t half_open_per_peer = 2048;  // Requests with no RTU yet. Then: REJ 3.
  size_t time_wait = 16384;          // Then the one nearest its end leaves, so none is refused.
};

struct Outgoing {
  wire::Path path;
  Qpn dest_qpn;
  Mad mad;
  Owner owner{};
};

struct Event {
  enum class Kind : uint8_t {
    request,         // A REQ or SIDR_REQ: accept(), reject() or refuse() it.
    reply,           // A REP, to confirm() or reject(); or a SIDR_REP, which ends the exchange.
    established,     // Passive side only.
    rejected,        // The message is the REJ.
    timed_out,       // Before it was established.
    disconnected,    // Once, whichever side began it and whether or not the peer answered.
    time_wait_exit,  // Follows `disconnected`.
  };

  Kind kind;
  Id id;
  Message message{};
};

struct Output {
  std::vector<Outgoing> mads;
  std::vector<Event> events;
  std::vector<Incident> incidents;

  bool empty() const { return mads.empty() && events.empty() && incidents.empty(); }
};

struct Counts {
  size_t connections = 0;  // Those in time-wait aside.
  size_t half_open = 0;
  size_t time_wait = 0;

  bool operator==(const Counts&) const = default;
};

// For a REJ of ours that no other reason explains. `why` is a literal.
inline Refusal refused(Rej reason, const char* why) {
  return {.reason = Reason::cm_refused, .actual = static_cast<uint16_t>(reason), .field = why};
}

// An id from connect() or from a request stays valid until release() or refuse(). A call that
// returns false did nothing, as the connection is in no state for it.
class Manager {
 public:
  // `seed` should differ between runs, so that a restarted device does not repeat its ids.
  Manager(uint64_t guid, uint32_t seed, Limits limits = {})
      : guid_(guid), seed_(seed), limits_(limits) {}

  // The port's, which all messages carry.
  uint16_t pkey() const { return pkey_; }
  void set_pkey(uint16_t pkey) { pkey_ = pkey; }

  // `packet` is for QP 1, and `back` leads to its sender.
  void receive(Time now, const wire::Packet& packet, const wire::Path& back);
  void expire(Time now);
  Time deadline() const;
  Output take_output() { return std::exchange(output_, {}); }

  // `request` is a REQ or a SIDR_REQ. Its ids, GUID, CM timing and path are filled in here.
  std::optional<Id> connect(Time now, const Owner& owner, const wire::Path& path, Message request);
  // `reply` is a REP or a SIDR_REP, to suit the request. Its ids and GUID are filled in here.
  bool accept(Time now, Id id, Message reply);
  // Sends the RTU.
  bool confirm(Id id);
  bool reject(Time now, Id id, Rej reason, Bytes private_data = {});
  // Rejects a request that no program has seen, reports `why`, and keeps nothing.
  void refuse(Id id, Rej reason, Refusal why);
  // Data came before the RTU, which shows that the peer has the REP.
  bool notify(Id id);
  bool disconnect(Time now, Id id);
  // Tells the peer, in any state. The connection lingers for as long as the peer may need it.
  void release(Time now, Id id);
  void set_owner(Id id, const Owner& owner) { table_.at(id).owner = owner; }

  const Connection& connection(Id id) const { return table_.at(id); }
  // Whose connection a message other than a request is for.
  Owner owner_of(const Message& message) const {
    const auto found = table_.find(message.remote_id);
    return found != table_.end() ? found->second.owner : Owner{};
  }
  Counts counts() const;

 private:
  // Both hold the peer's address, so that no host can end another's connections.
  using RequestKey = std::tuple<Ip, Id, bool>;
  using QpKey = std::tuple<Ip, uint64_t, Qpn>;
  using Timers = std::set<std::pair<Time, Id>>;

  struct Arrival {
    Time now;
    Message message;
    wire::Path back;
    Qpn source_qpn;
  };

  static RequestKey request_key(const Connection& c) {
    return {c.path.destination, c.remote_id, c.datagram};
  }
  static QpKey qp_key(const Connection& c) {
    return {c.path.destination, c.peer_guid, c.terms.peer_qpn};
  }

  // arrivals.cpp
  void on_request(const Arrival& in);
  bool answer_duplicate(Connection& c, const Arrival& in);
  Connection& open_passive(const Arrival& in);
  Connection* addressee(const Arrival& in);
  void on_stray(const Arrival& in);
  void on_rep(Connection& c, const Arrival& in);
  void on_mra(Connection& c, const Arrival& in);
  void on_rej(Connection& c, const Arrival& in);
  void on_dreq(Connection& c, const Arrival& in);
  void on_sidr_rep(Connection& c, const Arrival& in);
  bool claim_peer_qp(Time now, Connection& c);
  void end_stale(Time now, Connection& c);
  void answer(const Arrival& in, Message message);

  // manager.cpp
  Connection& open();
  void on_timeout(Time now, Connection& c);
  void enter(Connection& c, State state, Time deadline = never);
  void enter_time_wait(Connection& c, Time until);
  void leave_time_wait(Connection& c);
  void finish_disconnect(Time now, Connection& c);
  void close(Connection& c);
  void send_rejection(Connection& c, Rej reason, Bytes private_data = {});
  void abort(Time now, Connection& c, Rej reason, Bytes private_data = {});
  void send(Connection& c, Message message);
  void send_and_wait(Time now, Connection& c, const Message& message, State state);
  void send_last(const Connection& c);
  void raise(const Connection& c, Event::Kind kind, const Message& message = {});
  void report(const Connection& c, Refusal refusal);

  uint64_t guid_;
  uint32_t seed_;
  Limits limits_;
  uint16_t pkey_ = wire::default_pkey;
  uint32_t opened_ = 0;
  std::map<Id, Connection> table_;
  std::map<RequestKey, Id> by_request_;  // Passive connections, to know duplicates.
  std::map<QpKey, Id> by_peer_qp_;       // Live connections, to know stale ones.
  std::map<Ip, size_t> half_open_;
  Timers waits_;
  Timers time_wait_;
  Output output_;
};

}  // namespace uroce::cm
