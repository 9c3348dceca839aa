// The tester's end of the wire. It sorts the frames that come, queues those that go, and wakes the
// one coroutine that waits.
#pragma once

#include <coroutine>
#include <deque>
#include <utility>

#include "conform/packets.hpp"
#include "conform/settings.hpp"
#include "nic/port_state.hpp"
#include "transport/cm/message.hpp"

namespace uroce::conform {

// The latest lines of what a case sent or got.
class Trail {
 public:
  void add(std::string line);
  std::vector<std::string> lines() const;

 private:
  std::deque<std::string> latest_;
  uint64_t earlier_ = 0;
};

class Link {
 public:
  enum class Awaited : uint8_t { time, peer_mac, mad, answer, reset };

  // co_await gives whether it came in time.
  struct Wait {
    bool await_ready() const { return link.has(what); }
    void await_suspend(std::coroutine_handle<> waiting) const;
    bool await_resume() const { return link.has(what); }

    Link& link;
    Awaited what;
    Time since;
    Duration patience;
  };

  explicit Link(const Settings& settings);

  // The caller's side.
  void advance(Time now);
  void receive(Time now, Bytes frame);
  std::optional<Data> take_frame(Time now);
  Time deadline() const;
  // Forgets the coroutine that waits, and the frames that have not gone.
  void abandon();

  // The coroutine's side. The patience runs from `since`, or from when the last request left.
  Wait wait(Awaited what, Time since, Duration patience) { return {*this, what, since, patience}; }
  Wait pause(Duration time) { return wait(Awaited::time, now_, time); }
  Time now() const { return now_; }
  // How long to listen for an answer that must not come: longer, if the responder has been slow.
  Duration quiet() const;
  void solicit();
  void transmit(const Request& request);
  void transmit(const cm::Message& message);
  void clear_trails();

  Qpn qpn{};  // The tester's. Answers for any other are noted in `came`, and go no further.
  std::deque<Answer> answers;
  std::deque<cm::Message> mads;
  std::optional<Psn> reset_wanted;
  Trail sent;
  Trail came;
  bool has_heard_qp = false;  // The peer has sent something besides ARP, ND and the CM's messages.
  std::optional<Rule> broken_by_stray;  // By the first frame that was only noted.

 private:
  struct Outgoing {
    Data frame;
    bool is_request;
  };

  bool has(Awaited what) const;
  void take_in(Bytes frame);
  void discover(const wire::Envelope& frame);
  void sort(const wire::Packet& packet, const Objection& refusal);
  void route_to(const Mac& mac);

  const Settings& settings_;
  nic::PortState port_;
  wire::Route route_;
  bool has_peer_mac_ = false;
  std::deque<Outgoing> outbox_;
  Psn mad_psn_{};
  Time now_{};
  Time last_request_ = Time::min();
  Duration slowest_{};

  std::coroutine_handle<> waiting_;
  Awaited awaited_ = Awaited::time;
  Time since_{};
  Duration patience_{};
};

}  // namespace uroce::conform
