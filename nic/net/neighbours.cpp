#include "nic/net/neighbours.hpp"

#include <cerrno>

namespace uroce::nic {
namespace {

using namespace std::chrono_literals;

constexpr unsigned most_tries = 10;
constexpr Duration between_tries = 250ms;
constexpr Duration lifetime = 30s;
constexpr size_t most_known = 16384;
constexpr size_t most_requesters = 4096;

}  // namespace

Neighbours::Neighbours(Host& host, const PortState& port, const std::vector<Neighbour>& fixed,
                       Send send)
    : host_(host), port_(port), send_(std::move(send)) {
  for (const Neighbour& neighbour : fixed) known_[neighbour.ip] = {neighbour.mac, never};
}

bool Neighbours::is_fixed(const Ip& ip) const {
  const auto entry = known_.find(ip);
  return entry != known_.end() && entry->second.until == never;
}

// The hop always has a source, and that is of the destination's IP version.
std::optional<Hop> Neighbours::route_to(const Ip& source, const Ip& destination) {
  const bool own = port_.owns(destination);
  std::optional<Hop> hop = own || destination.is_multicast() || is_fixed(destination)
                               ? Hop{destination, own ? destination : Ip{}}
                               : host_.next_hop(source, destination);
  if (!hop) return std::nullopt;
  if (!source.is_unspecified()) hop->source = source;
  if (hop->source.is_unspecified()) hop->source = choose_source(destination, hop->neighbour);
  const bool fits = !hop->source.is_unspecified() && hop->source.is_v4() == destination.is_v4();
  return fits ? hop : std::nullopt;
}

bool Neighbours::has_route(const Ip& destination) { return route_to({}, destination).has_value(); }

void Neighbours::resolve(Time now, Ip source, const Ip& destination, const Owner& owner,
                         Resolved resolved) {
  Request request{
      {.source_mac = port_.mac, .vlan = port_.vlan, .source = source, .destination = destination},
      owner,
      std::move(resolved)};
  const auto requester = requesters_.find({owner.uid, owner.process, destination});
  if (!is_fixed(destination) && requester != requesters_.end() && requester->second.until > now &&
      requester->second.back.source == source) {
    request.path.vlan = requester->second.back.vlan;
    return succeed(std::move(request), requester->second.back.destination_mac);
  }
  const std::optional<Hop> hop = route_to(source, destination);
  if (!hop) return fail(request, Reason::no_route, destination);

  request.path.source = hop->source;
  if (const bool own = port_.owns(destination); own || destination.is_multicast()) {
    request.path.reach = own || port_.alone ? wire::Reach::local : wire::Reach::both;
    return succeed(std::move(request), own ? port_.mac : destination.multicast_mac());
  }
  if (const auto mac = known_mac(now, hop->neighbour)) return succeed(std::move(request), *mac);
  const auto [inquiry, is_new] = inquiries_.try_emplace(hop->neighbour);
  inquiry->second.requests.push_back(std::move(request));
  if (is_new) ask(now, hop->neighbour);
}

void Neighbours::note_requester(Time now, const Owner& program, const wire::Path& back) {
  if (back.reach != wire::Reach::wire || port_.owns(back.destination)) return;
  if (requesters_.size() >= most_requesters) requesters_.clear();
  requesters_[{program.uid, program.process, back.destination}] = {back, now + lifetime};
}

// An address of the destination's family and scope, on the next hop's subnet if there is one.
Ip Neighbours::choose_source(const Ip& destination, const Ip& hop) const {
  Ip best;
  int best_score = -1;
  for (const PortAddress& address : port_.gids) {
    const Ip& ip = address.cidr.ip;
    if (address.is_free() || ip.is_v4() != destination.is_v4()) continue;
    const int score = (ip.is_link_local() == destination.is_link_local() ? 2 : 0) +
                      (address.cidr.contains(hop) ? 1 : 0);
    if (score > best_score) {
      best = ip;
      best_score = score;
    }
  }
  return best;
}

std::optional<Mac> Neighbours::known_mac(Time now, const Ip& hop) {
  const auto entry = known_.find(hop);
  if (entry != known_.end() && entry->second.until > now) return entry->second.mac;
  return host_.permanent_neighbour(hop);
}

void Neighbours::expire(Time now) {
  while (!next_tries_.empty() && deadline() <= now)
    ask(now, next_tries_.extract(next_tries_.begin()).value().second);
}

void Neighbours::ask(Time now, const Ip& hop) {
  Inquiry& inquiry = inquiries_.at(hop);
  if (inquiry.tries++ == most_tries) {
    const auto ended = inquiries_.extract(hop);
    for (const Request& request : ended.mapped().requests)
      fail(request, Reason::neighbour_unreachable, hop);
    return;
  }
  inquiry.next_try = now + between_tries;
  next_tries_.emplace(inquiry.next_try, hop);
  Ip source = inquiry.requests.front().path.source;
  if (source.is_v4() != hop.is_v4()) source = choose_source(hop, hop);  // IPv4 by way of IPv6.
  send_(solicitation(port_, source, hop));
}

// Only addresses that were asked about are kept, so a flood of ARP fills no table.
bool Neighbours::on_frame(Time now, const wire::Envelope& frame) {
  Discovery discovery = examine(frame, port_);
  const bool answered = !discovery.reply.empty();
  if (answered) send_(std::move(discovery.reply));
  if (!discovery.learned) return answered;

  const auto& [ip, mac] = *discovery.learned;
  const auto entry = known_.find(ip);
  auto inquiry = inquiries_.extract(ip);
  if (entry == known_.end() ? inquiry.empty() : entry->second.until == never) return answered;
  if (known_.size() >= most_known)
    std::erase_if(known_, [](auto& old) { return old.second.until != never; });
  known_[ip] = {mac, now + lifetime};
  if (inquiry) {
    next_tries_.erase({inquiry.mapped().next_try, ip});
    for (Request& request : inquiry.mapped().requests) succeed(std::move(request), mac);
  }
  return true;
}

void Neighbours::succeed(Request request, const Mac& mac) {
  request.path.destination_mac = mac;
  request.resolved(0, request.path);
}

void Neighbours::fail(const Request& request, Reason reason, const Ip& address) {
  host_.report({.refusal = {reason}, .owner = request.owner, .address = address});
  request.resolved(reason == Reason::no_route ? ENETUNREACH : ETIMEDOUT, request.path);
}

}  // namespace uroce::nic
