// Gets the tester a QP to test, and a new one when a case has ended it: by the CM, or by a reset.
#pragma once

#include "conform/link.hpp"
#include "conform/task.hpp"

namespace uroce::conform {

// Thrown when the run cannot go on.
struct Unreachable {
  std::string why;
};

class Connection {
 public:
  Connection(const Settings& settings, Link& link) : settings_(settings), link_(link) {}

  bool can_renew() const { return settings_.cm_port || settings_.reset != Reset::none; }
  // The first call finds the peer, and later ones renew the QP. Only Reset::any_psn heeds `wish`.
  Task<> open(Psn wish);
  Task<> close();
  // Queues the DREQ that close() would send, if any.
  void say_farewell();
  void note_reset(const std::string& error);

  Qpn peer_qpn{};
  Psn first_psn{};
  unsigned depth = 1;

 private:
  Task<> find_peer();
  Task<> connect();
  Task<std::optional<cm::Message>> await_reply();
  cm::Message request();
  cm::Message about_this(cm::Type type) const;
  void accept(const cm::Message& reply);
  bool has_peer_left();

  const Settings& settings_;
  Link& link_;
  std::string reset_error_;
  bool has_opened_ = false;
  bool is_connected_ = false;
  uint32_t serial_ = 0;
  cm::Id id_{};
  cm::Id peer_id_{};
};

}  // namespace uroce::conform
