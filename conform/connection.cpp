// The CM's messages are those of transport/cm. Its Manager is not used, as its timers are fixed in
// real time, and a simulation could not wait them out.
#include "conform/connection.hpp"

#include <fmt/format.h>

#include "common/values.hpp"

namespace uroce::conform {
namespace {

constexpr unsigned connect_tries = 3;
constexpr uint16_t tcp_port_space = 0x0106;
constexpr unsigned depth_asked = 4;

}  // namespace

Task<> Connection::open(Psn wish) {
  co_await find_peer();
  if (settings_.cm_port) {
    co_await close();
    co_await connect();
  } else {
    link_.qpn = settings_.qpn;
    peer_qpn = settings_.peer_qpn;
    first_psn = settings_.reset == Reset::any_psn ? wish : settings_.psn;
    depth = settings_.depth.value_or(1);
  }
  if (!settings_.cm_port && settings_.reset != Reset::none) {
    // What is still on its way must not meet the new QP.
    if (has_opened_) co_await link_.pause(link_.quiet());
    link_.reset_wanted = first_psn;
    co_await link_.wait(Link::Awaited::reset, link_.now(), Duration());
    if (!reset_error_.empty()) throw Unreachable{"the reset failed: " + reset_error_};
  }
  link_.answers.clear();
  has_opened_ = true;
}

void Connection::note_reset(const std::string& error) {
  reset_error_ = error;
  link_.reset_wanted.reset();
}

Task<> Connection::find_peer() {
  bool is_found = has_opened_ || settings_.peer_mac;
  for (unsigned tries = 0; !is_found && tries < connect_tries; ++tries) {
    link_.solicit();
    is_found = co_await link_.wait(Link::Awaited::peer_mac, link_.now(), settings_.timeout);
  }
  if (is_found) co_return;
  const Ip hop = settings_.gateway.value_or(settings_.peer);
  throw Unreachable{fmt::format(
      "no answer to {} for {} in {} tries of {}. Check the link, or give the peer's MAC address",
      hop.is_v4() ? "ARP" : "neighbour discovery", hop.text(), connect_tries,
      duration_text(settings_.timeout))};
}

cm::Message Connection::about_this(cm::Type type) const {
  return {.type = type,
          .transaction = raw(id_),
          .local_id = id_,
          .remote_id = peer_id_,
          .qpn = peer_qpn};
}

// Each connection has a new id and QPN, as the last ones are in the peer's time-wait. They start
// from the time, so that a run which repeats a seed on a real clock has others.
cm::Message Connection::request() {
  if (serial_ == 0)
    serial_ = static_cast<uint32_t>(settings_.seed + link_.now().time_since_epoch().count() / 1000);
  ++serial_;
  id_ = cm::Id{serial_ | 1U << 31};
  peer_id_ = {};
  link_.qpn = Qpn{0x100 + (serial_ & 0x7fffff)};

  cm::Message message = about_this(cm::Type::req);
  message.pkey = settings_.pkey;
  message.service_id = cm::service_id(tcp_port_space, settings_.cm_port.value_or(0));
  message.guid = load_be64(settings_.mac.eui64().data());
  message.qpn = link_.qpn;
  message.initiator_depth = static_cast<uint8_t>(settings_.depth.value_or(depth_asked));
  message.mtu = mtu_code(settings_.mtu);
  message.local_gid = settings_.ip;
  message.remote_gid = settings_.peer;
  message.hop_limit = 64;
  // These are what rxe's own REQ has.
  message.remote_response_timeout = message.local_response_timeout = 20;
  message.max_cm_retries = 15;
  message.retry_count = message.rnr_retry_count = 7;
  message.ack_timeout = 19;
  const auto port = static_cast<uint16_t>(0x8000 | serial_);
  message.set_private_data(cm::IpHeader{settings_.ip, settings_.peer, port}.encode());
  return message;
}

Task<std::optional<cm::Message>> Connection::await_reply() {
  const Time since = link_.now();
  while (true) {
    const bool came = co_await link_.wait(Link::Awaited::mad, since, settings_.timeout);
    if (!came) co_return std::nullopt;
    const cm::Message mad = link_.mads.front();
    link_.mads.pop_front();
    if (mad.remote_id == id_ && (mad.type == cm::Type::rep || mad.type == cm::Type::rej))
      co_return mad;
  }
}

Task<> Connection::connect() {
  cm::Message asked = request();
  std::string why;
  for (unsigned tries = 0; tries < connect_tries; ++tries) {
    link_.transmit(asked);
    const std::optional<cm::Message> reply = co_await await_reply();
    if (!reply) {
      why = fmt::format("got no REP in {} tries of {}", connect_tries,
                        duration_text(settings_.timeout));
      continue;
    }
    if (reply->type == cm::Type::rep) co_return accept(*reply);
    why = fmt::format("was rejected with reason {} ({})", static_cast<unsigned>(reply->reason),
                      cm::name(reply->reason));
    // A server of one connection at a time may need a moment to listen again.
    if (!has_opened_ && reply->reason != cm::Rej::stale_connection) break;
    co_await link_.pause(settings_.timeout / 4);
    asked = request();
  }
  throw Unreachable{fmt::format("the REQ to port {} of {} {}", settings_.cm_port.value_or(0),
                                settings_.peer.text(), why)};
}

void Connection::accept(const cm::Message& reply) {
  peer_id_ = reply.local_id;
  peer_qpn = reply.qpn;
  first_psn = reply.psn;
  depth = std::min<unsigned>(settings_.depth.value_or(depth_asked), reply.responder_resources);
  is_connected_ = true;
  link_.transmit(about_this(cm::Type::rtu));
  if (depth == 0 && (settings_.supports & (can::read | can::fetch_add | can::compare_swap)) != 0) {
    throw Unreachable{
        "its REP has responder_resources 0, so it takes no Read or atomic. Raise that, or leave "
        "them out of what it supports"};
  }
}

// A program may well disconnect when its QP fails.
bool Connection::has_peer_left() {
  for (; !link_.mads.empty(); link_.mads.pop_front()) {
    const cm::Message& mad = link_.mads.front();
    if (mad.remote_id != id_) continue;
    if (mad.type == cm::Type::dreq) {
      cm::Message reply = about_this(cm::Type::drep);
      reply.transaction = mad.transaction;
      link_.transmit(reply);
    }
    if (mad.type == cm::Type::dreq || mad.type == cm::Type::drep) return true;
  }
  return false;
}

void Connection::say_farewell() {
  if (std::exchange(is_connected_, false)) link_.transmit(about_this(cm::Type::dreq));
}

// A peer that sends no DREP only costs time.
Task<> Connection::close() {
  if (!is_connected_) co_return;
  if (has_peer_left()) {
    is_connected_ = false;
    co_await link_.pause(link_.quiet());  // For the DREP to leave.
    co_return;
  }
  say_farewell();
  const Time since = link_.now();
  for (bool came = true; came && !has_peer_left();)
    came = co_await link_.wait(Link::Awaited::mad, since, settings_.timeout);
}

}  // namespace uroce::conform
