#include "transport/kept_packets.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace uroce::transport {

PacketStore::~PacketStore() {
  while (latest_made_ != nullptr) std::free(std::exchange(latest_made_, latest_made_->made_before));
}

KeptPacket* PacketStore::copy(const wire::Packet& packet) {
  KeptPacket* kept = nullptr;
  if (!free_.empty()) {
    kept = &free_.front();
    free_.pop_front();
  } else {
    // `new` would draw on the memory that the daemon sets aside, and a packet is not worth that.
    void* room = made_ < limits::kept_by_lcore ? std::malloc(sizeof(KeptPacket)) : nullptr;
    if (room == nullptr) return nullptr;
    kept = new (room) KeptPacket;
    kept->made_before = std::exchange(latest_made_, kept);
    ++made_;
  }
  kept->packet = packet;
  const size_t header_bytes =
      std::min(packet.ip.size(), packet.is_ipv4() ? wire::ipv4_bytes : wire::ipv6_bytes);
  std::copy_n(packet.ip.begin(), header_bytes, kept->ip_header.begin());
  kept->packet.frame = {};
  kept->packet.ip = {kept->ip_header.data(), header_bytes};
  kept->packet.payload = {kept->payload.data(), packet.payload.size()};
  // GCC 12 makes a loop over single bytes of std::ranges::copy.
  std::copy(packet.payload.begin(), packet.payload.end(), kept->payload.begin());
  return kept;
}

Objection EarlyPackets::keep(const wire::Packet& packet, Psn due, PacketStore& store) {
  const auto refuse = [&](const char* why) {
    return Refusal{.reason = Reason::keeping_full,
                   .expected = due.value(),
                   .actual = packet.psn.value(),
                   .field = why};
  };
  if (packet.psn.since(due) > limits::kept_by_qp) return refuse("it is too far ahead");
  if (packet.payload.size() > limits::mtu) return refuse("it is longer than any MTU");
  const auto comes_before = [](const KeptPacket& kept, Psn psn) {
    return classify(kept.packet.psn, psn) == PsnOrder::duplicate;
  };
  const auto place = kept_.lower_bound(packet.psn, comes_before);
  if (place != kept_.end() && place->packet.psn == packet.psn) return std::nullopt;
  KeptPacket* copy = store.copy(packet);
  if (copy == nullptr) return refuse("the device's room for such packets is full");
  store_ = &store;
  kept_.insert_before(place, *copy);
  return std::nullopt;
}

wire::Packet* EarlyPackets::take(Psn due) {
  while (!is_empty() && classify(first().psn, due) == PsnOrder::duplicate) pop();
  return !is_empty() && first().psn == due ? &pop() : nullptr;
}

void EarlyPackets::clear() {
  while (!is_empty()) pop();
}

wire::Packet& EarlyPackets::pop() {
  KeptPacket& kept = *kept_.begin();
  kept_.erase(kept_.begin());
  store_->spend(kept);
  return kept.packet;
}

Objection HeldPackets::copy(const wire::Packet& packet, PacketStore& store, KeptPacket*& kept) {
  store_ = &store;
  if (held_.size() < limits::kept_by_qp && packet.payload.size() <= limits::mtu)
    kept = store.copy(packet);
  if (kept != nullptr) return std::nullopt;
  return Refusal{.reason = Reason::holding_full, .actual = packet.psn.value()};
}

Objection HeldPackets::push_front(const wire::Packet& packet, PacketStore& store) {
  KeptPacket* kept = nullptr;
  if (auto refusal = copy(packet, store, kept)) return refusal;
  held_.push_front(*kept);
  return std::nullopt;
}

Objection HeldPackets::push_back(const wire::Packet& packet, PacketStore& store) {
  KeptPacket* kept = nullptr;
  if (auto refusal = copy(packet, store, kept)) return refusal;
  held_.push_back(*kept);
  return std::nullopt;
}

wire::Packet& HeldPackets::pop() {
  KeptPacket& kept = held_.front();
  held_.pop_front();
  store_->spend(kept);
  return kept.packet;
}

void HeldPackets::clear() {
  while (!is_empty()) pop();
}

}  // namespace uroce::transport
