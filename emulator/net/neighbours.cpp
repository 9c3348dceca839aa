#include "emulator/net/neighbours.hpp"

namespace uroce::emulator {
namespace {

using namespace std::chrono_literals;

constexpr unsigned most_tries = 10;
constexpr Duration between_tries = 250ms;
constexpr Duration lifetime = 30s;
constexpr size_t most_known = 16384;
constexpr size_t most_requesters = 4096;

}  // namespace

Neighbours::Neighbours(EventLoop& loop, Interface& interface,
                       const std::vector<NeighbourConfig>& fixed, Handlers handlers)
    : loop_(loop), interface_(interface), handlers_(std::move(handlers)) {
  for (const NeighbourConfig& neighbour : fixed) known_[neighbour.ip] = {neighbour.mac, never};
}

void Neighbours::resolve(Ip source, const Ip& destination, const Owner& owner, Resolved resolved) {
  const PortState& port = interface_.state();
  const bool own = port.owns(destination);
  const bool group = destination.is_multicast();
  const auto entry = known_.find(destination);
  const bool fixed = entry != known_.end() && entry->second.until == never;
  const auto requester = requesters_.find({owner.process, destination});
  if (!fixed && requester != requesters_.end() && requester->second.until > current_time() &&
      requester->second.back.source == source) {
    const wire::Path& back = requester->second.back;
    const wire::Path path{
        .source_mac = port.mac, .vlan = back.vlan, .source = source, .destination = destination};
    return succeed({path, owner, std::move(resolved)}, back.destination_mac);
  }
  const auto hop = own || group || fixed ? destination : interface_.next_hop(destination);
  if (hop && source.is_unspecified()) source = own ? destination : choose_source(destination, *hop);

  Request request{
      {.source_mac = port.mac, .vlan = port.vlan, .source = source, .destination = destination},
      owner,
      std::move(resolved)};
  if (!hop || source.is_unspecified() || source.is_v4() != destination.is_v4()) {
    return fail(std::move(request), Reason::no_route, destination);
  }
  if (own || group) {
    request.path.reach = own || port.loopback ? wire::Reach::local : wire::Reach::both;
    return succeed(std::move(request), own ? port.mac : destination.multicast_mac());
  }
  if (const auto mac = known_mac(*hop)) return succeed(std::move(request), *mac);
  const auto [inquiry, is_new] = inquiries_.try_emplace(*hop, loop_);
  inquiry->second.requests.push_back(std::move(request));
  if (is_new) ask(*hop);
}

void Neighbours::note_requester(const Owner& program, const wire::Path& back) {
  if (back.reach != wire::Reach::wire || interface_.state().owns(back.destination)) return;
  if (requesters_.size() >= most_requesters) requesters_.clear();
  requesters_[{program.process, back.destination}] = {back, current_time() + lifetime};
}

// An address of the destination's family and scope, on the next hop's subnet if there is one.
Ip Neighbours::choose_source(const Ip& destination, const Ip& hop) const {
  Ip best;
  int best_score = -1;
  for (const PortAddress& address : interface_.state().gids) {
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

std::optional<Mac> Neighbours::known_mac(const Ip& hop) {
  const auto entry = known_.find(hop);
  if (entry != known_.end() && entry->second.until > current_time()) return entry->second.mac;
  return interface_.permanent_neighbour(hop);
}

void Neighbours::ask(const Ip& hop) {
  Inquiry& inquiry = inquiries_.at(hop);
  if (inquiry.tries++ == most_tries) {
    for (Request& request : inquiry.requests)
      fail(std::move(request), Reason::neighbour_unreachable, hop);
    inquiries_.erase(hop);
    return;
  }
  handlers_.send(solicitation(interface_.state(), inquiry.requests.front().path.source, hop));
  inquiry.timer.after(between_tries, [this, hop] { ask(hop); });
}

// Only addresses that were asked about are kept, so a flood of ARP fills no table.
bool Neighbours::on_frame(const wire::Envelope& frame) {
  Discovery discovery = examine(frame, interface_.state());
  const bool answered = !discovery.reply.empty();
  if (answered) handlers_.send(std::move(discovery.reply));
  if (!discovery.learned) return answered;

  const auto& [ip, mac] = *discovery.learned;
  const auto entry = known_.find(ip);
  auto inquiry = inquiries_.extract(ip);
  if (entry == known_.end() ? inquiry.empty() : entry->second.until == never) return answered;
  if (known_.size() >= most_known)
    std::erase_if(known_, [](auto& old) { return old.second.until != never; });
  known_[ip] = {mac, current_time() + lifetime};
  if (inquiry) {
    for (Request& request : inquiry.mapped().requests) succeed(std::move(request), mac);
  }
  return true;
}

void Neighbours::succeed(Request request, const Mac& mac) {
  request.path.destination_mac = mac;
  loop_.defer([request = std::move(request)] { request.resolved(0, request.path); });
}

void Neighbours::fail(Request request, Reason reason, const Ip& address) {
  handlers_.report({.refusal = {reason}, .owner = request.owner, .address = address});
  const int error = reason == Reason::no_route ? ENETUNREACH : ETIMEDOUT;
  loop_.defer([request = std::move(request), error] { request.resolved(error, request.path); });
}

}  // namespace uroce::emulator
