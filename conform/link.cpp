#include "conform/link.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "nic/net/discovery.hpp"
#include "transport/wire/icrc_slips.hpp"
#include "transport/wire/long_datagram.hpp"

namespace uroce::conform {
namespace {

// Bounds on what a peer that floods the tester can make it hold.
constexpr size_t most_queued = 4096;
constexpr size_t most_mads = 16;

// `uroce reasons` explains the id.
std::string fault_text(const Refusal& refusal) {
  const std::string field = *refusal.field != 0 ? fmt::format(": {}", refusal.field) : "";
  return fmt::format("{:#x} where {:#x} is due ({}{})", refusal.actual, refusal.expected,
                     describe(refusal.reason).id, field);
}

}  // namespace

void Trail::add(std::string line) {
  constexpr size_t most_lines = 6;
  latest_.push_back(std::move(line));
  if (latest_.size() <= most_lines) return;
  latest_.pop_front();
  ++earlier_;
}

std::vector<std::string> Trail::lines() const {
  std::vector<std::string> lines(latest_.begin(), latest_.end());
  if (earlier_ != 0) lines.insert(lines.begin(), fmt::format("({} before these)", earlier_));
  return lines;
}

void Link::Wait::await_suspend(std::coroutine_handle<> waiting) const {
  link.waiting_ = waiting;
  link.awaited_ = what;
  link.since_ = since;
  link.patience_ = patience;
}

Link::Link(const Settings& settings) : settings_(settings) {
  port_.mac = port_.kernel_mac = settings.mac;
  port_.pkey = settings.pkey;
  if (settings.vlan) port_.vlan = *settings.vlan;
  port_.gids.push_back({.cidr = {settings.ip}, .in_kernel = settings.host_has_ip});
  if (settings.peer_mac) route_to(*settings.peer_mac);
}

void Link::route_to(const Mac& mac) {
  route_ = wire::Route({.source_mac = settings_.mac,
                        .destination_mac = mac,
                        .vlan = port_.vlan,
                        .source = settings_.ip,
                        .destination = settings_.peer,
                        .pkey = settings_.pkey});
  has_peer_mac_ = true;
}

bool Link::has(Awaited what) const {
  switch (what) {
    case Awaited::peer_mac: return has_peer_mac_;
    case Awaited::mad: return !mads.empty();
    case Awaited::answer: return !answers.empty();
    case Awaited::reset: return !reset_wanted;
    default: return false;
  }
}

Time Link::deadline() const {
  if (!waiting_ || awaited_ == Awaited::reset) return never;
  // Silence proves nothing while the caller has yet to take a request.
  const bool is_held = std::ranges::any_of(outbox_, &Outgoing::is_request);
  return std::max(since_, last_request_) +
         (is_held ? std::max(patience_, settings_.timeout) : patience_);
}

Duration Link::quiet() const {
  return std::max(settings_.quiet, std::min(2 * slowest_, settings_.timeout));
}

void Link::advance(Time now) {
  now_ = std::max(now_, now);
  if (waiting_ && (has(awaited_) || now_ >= deadline())) std::exchange(waiting_, {}).resume();
}

void Link::abandon() {
  waiting_ = {};
  reset_wanted.reset();
  outbox_.clear();
}

std::optional<Data> Link::take_frame(Time now) {
  now_ = std::max(now_, now);
  if (outbox_.empty()) return std::nullopt;
  Outgoing next = std::move(outbox_.front());
  outbox_.pop_front();
  if (next.is_request) last_request_ = now_;
  return std::move(next.frame);
}

void Link::solicit() {
  const Ip hop = settings_.gateway.value_or(settings_.peer);
  sent.add(
      fmt::format("{} for {}", hop.is_v4() ? "ARP request" : "neighbour solicitation", hop.text()));
  outbox_.push_back({nic::solicitation(port_, settings_.ip, hop), true});
}

void Link::transmit(const Request& request) {
  sent.add(text_of(request));
  outbox_.push_back({frame_of(route_, request), true});
}

void Link::transmit(const cm::Message& message) {
  const cm::Mad mad = cm::encode(message);
  const Request request{{.opcode = wire::op::ud | wire::op::send_only,
                         .dest_qpn = gsi_qpn,
                         .psn = std::exchange(mad_psn_, mad_psn_ + 1),
                         .qkey = cm::gsi_qkey,
                         .source_qpn = gsi_qpn},
                        Data(mad.begin(), mad.end())};
  sent.add(fmt::format("CM {}", cm::name(message.type)));
  outbox_.push_back({frame_of(route_, request), true});
}

void Link::clear_trails() {
  sent = came = {};
  broken_by_stray.reset();
}

// A responder on a UDP socket may send several packets as one datagram, which a veth passes on
// whole.
void Link::receive(Time now, Bytes frame) {
  now_ = std::max(now_, now);
  const std::optional<size_t> ip_at = wire::offset_if_mergeable(frame);
  const auto datagram = ip_at ? wire::split_datagram(frame, *ip_at) : std::nullopt;
  if (!datagram) take_in(frame);
  for (size_t index = 0; datagram && index < datagram->count_held_whole(); ++index) {
    Data segment(datagram->frame_bytes(index));
    datagram->write(index, segment.data());
    take_in(segment);
  }
  // No wait runs out here, as the answer may be the next frame that the caller has.
  if (has(awaited_)) advance(now);
}

void Link::take_in(Bytes frame) {
  wire::Packet packet;
  const Objection refusal = wire::parse(frame, packet);
  if (refusal && refusal->reason == Reason::not_roce) {
    discover(packet);
  } else if (packet.source == settings_.peer && packet.destination == settings_.ip) {
    sort(packet, refusal);
  }
}

void Link::discover(const wire::Envelope& frame) {
  nic::Discovery found = nic::examine(frame, port_);
  if (!found.reply.empty() && outbox_.size() < most_queued)
    outbox_.push_back({std::move(found.reply), false});
  if (!has_peer_mac_ && found.learned &&
      found.learned->first == settings_.gateway.value_or(settings_.peer)) {
    route_to(found.learned->second);
  }
}

void Link::sort(const wire::Packet& packet, const Objection& refusal) {
  const auto note = [&](Rule rule, std::string line) {
    has_heard_qp = true;
    if (!broken_by_stray) broken_by_stray = rule;
    came.add(std::move(line));
  };
  if (!packet.has_bth)
    return note(Rule::answer_frame, "a frame with " + fault_text(refusal.value_or(Refusal{})));

  Answer answer{packet, Data(packet.payload.begin(), packet.payload.end()), packet.pad};
  std::string line = text_of(answer);
  if (refusal) {
    answer.fault = Rule::answer_frame;
    line += ", with " + fault_text(*refusal);
  } else if (const Objection wrong = wire::check_icrc(packet.ip, packet.is_ipv4())) {
    answer.fault = Rule::answer_icrc;
    line += ", with ICRC " + fault_text(*wrong);
  } else if (packet.destination_mac() != settings_.mac) {
    answer.fault = Rule::answer_frame;
    line += ", to " + packet.destination_mac().text();
  } else if (!port_.admits_pkey(packet.pkey)) {
    answer.fault = Rule::answer_frame;
    line += fmt::format(", with P_Key {:#06x} where {:#06x} is due", packet.pkey, port_.pkey);
  } else if (packet.opcode == wire::op::cnp) {
    return;  // It may send these at any time, and the tester is too slow to need them.
  } else if (cm::Message mad; packet.dest_qpn == gsi_qpn && !cm::decode(packet, mad)) {
    came.add(fmt::format("CM {}", cm::name(mad.type)));
    if (mads.size() == most_mads) mads.pop_front();
    return mads.push_back(mad);
  }
  if (packet.dest_qpn != qpn) {
    return note(answer.fault.value_or(Rule::answer_qpn),
                fmt::format("{}, to QP {:#x} and not {:#x}", line, raw(packet.dest_qpn), raw(qpn)));
  }
  has_heard_qp = true;
  came.add(std::move(line));
  // The other end's own requests are no answers.
  if (!answer.fault && !answer.info().is_response() && answer.info().name != nullptr) return;
  if (last_request_ != Time::min()) slowest_ = std::max(now_ - last_request_, slowest_ * 7 / 8);
  if (answers.size() < most_queued) answers.push_back(std::move(answer));
}

}  // namespace uroce::conform
