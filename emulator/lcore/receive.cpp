// An lcore's way in: from the port, from its own loop, and from other lcores.
#include "emulator/lcore/lcore.hpp"
#include "nic/screening.hpp"

namespace uroce::emulator {

using dpdk::Pool;

size_t Lcore::receive_all() {
  size_t total = next_release_ <= now_ ? release_held() : 0;
  if (lcores_ > 1) {
    std::array<Parcel, Pool::max_burst> parcels;
    for (Mailbox::Lane& lane : mailbox_.lanes) {
      const size_t count = lane.received.pop(parcels.data(), parcels.size());
      for (const Parcel& parcel : std::span(parcels).first(count)) accept(parcel, true);
      total += count;
    }
    if (!can_hand_over()) {
      paused_ = true;
      return total;
    }
  }
  if (has_queue_ && receiving_) {
    const auto frames = std::span(arrived_).first(fabric_.port->receive(index_, arrived_));
    for (const dpdk::Buffer& frame : frames) counters_.rx_bytes += frame.length;
    counters_.rx_frames += frames.size();
    heard_since_port_state_ |= !frames.empty();
    accept_all(frames, wire::Reach::wire);
    total += frames.size();
  }
  return loop_ring_.empty() ? total : total + receive_looped();
}

size_t Lcore::receive_looped() {
  const auto looped = loop_ring_.front();
  accept_all(looped, wire::Reach::local);
  loop_ring_.pop(looped.size());
  return looped.size();
}

// Frames wait in the port while another lcore is behind, rather than being dropped here.
bool Lcore::can_hand_over() {
  return std::ranges::all_of(fabric_.mailboxes, [&](Mailbox& other) {
    return other.lanes[index_].received.write_available() >= 2 * Pool::max_burst;
  });
}

void Lcore::accept_all(std::span<const dpdk::Buffer> frames, wire::Reach from) {
  // Hooks must see every frame, and a lenient port must count every one.
  const bool trains_allowed = !hooked_ && port_.icrc != IcrcPolicy::ignore;
  for (size_t i = 0; i < frames.size(); ++i) views_[i] = frames[i].bytes();
  for (size_t next = 0; next < frames.size();) {
    train_ = nullptr;
    accept({frames[next++], from}, false);
    if (train_ == nullptr || !trains_allowed) continue;
    const auto rest = std::span(views_).first(frames.size()).subspan(next);
    const auto train = frames.subspan(next, engine_.receive_train(packet_, *train_, rest));
    in_use_.insert(in_use_.end(), train.begin(), train.end());
    next += train.size();
  }
}

// Any frame may come through here, and ends in a QP, another thread's queue, or a counter.
[[gnu::flatten, gnu::noinline]] void Lcore::accept(const Parcel& parcel, bool handed_over) {
  wire::Packet& packet = packet_ = wire::blank_packet;
  const Verdict parsed = wire::parse(parcel.buffer.bytes(), packet);
  if (!handed_over && lcores_ > 1 && packet.has_bth && hand_over(parcel, packet)) return;

  if (hooked_) return hook_incoming(parcel, packet, parsed);
  dispose(parcel, process(parcel, packet, parsed, nullptr));
}

Lcore::Disposal Lcore::process(const Parcel& parcel, const wire::Packet& packet,
                               const Verdict& parsed, const Refusal* forced) {
  if (const Verdict refusal = check_addresses(packet, parsed, port_)) {
    if (refusal->reason == Reason::not_roce && is_for_neighbours(packet))
      return Disposal::neighbours;
    refuse(*refusal, packet);
    return Disposal::release;
  }
  if (const Verdict refusal = check_icrc(packet, port_.icrc)) {
    refuse(*refusal, packet);
    if (describe(refusal->reason).answer != Answer::accepted) return Disposal::release;
  }
  if (packet.dest_qpn == gsi_qpn) return Disposal::cm;
  train_ = engine_.receive(packet, parcel.from, forced);
  return Disposal::release;
}

void Lcore::dispose(const Parcel& parcel, Disposal disposal) {
  switch (disposal) {
    case Disposal::release: return in_use_.push_back(parcel.buffer);
    case Disposal::neighbours:
      return to_control(mailbox_.for_neighbours, parcel, "ARP, ND and ping");
    case Disposal::cm: return to_control(mailbox_.for_cm, parcel, "connection manager's");
  }
}

// RSS cannot see the QP number, so a frame may land on the wrong lcore. Any lcore may have
// members of a multicast group, so each gets a copy.
[[gnu::noinline]] bool Lcore::hand_over(const Parcel& parcel, const wire::Packet& packet) {
  if (packet.dest_qpn == multicast_qpn) {
    for (unsigned lcore = 0; lcore < lcores_; ++lcore) {
      if (lcore != index_) to_lcore(lcore, {copy_with_sender(parcel.buffer), parcel.from});
    }
    return false;
  }
  const unsigned owner = fabric_.directory.lcore_of(packet.dest_qpn).value_or(index_);
  if (owner != index_) to_lcore(owner, parcel);
  return owner != index_;
}

void Lcore::to_lcore(unsigned lcore, const Parcel& parcel) {
  if (parcel.buffer.mbuf != nullptr &&
      fabric_.mailboxes[lcore].lanes[index_].received.push(parcel)) {
    ++counters_.handed_over;
    lcores_to_wake_ |= 1U << lcore;
    return;
  }
  Pool::free(parcel.buffer);
  report_full("hand-over");
}

template <class ControlQueue>
[[gnu::noinline]] void Lcore::to_control(ControlQueue& queue, const Parcel& parcel,
                                         const char* name) {
  wake_control_ = true;
  if (queue.push(parcel)) return;
  Pool::free(parcel.buffer);
  report_full(name);
}

[[gnu::cold, gnu::noinline]] void Lcore::refuse(const Refusal& refusal,
                                                const wire::Packet& packet) {
  if (describe(refusal.reason).volume == Volume::counted) return reporter_.count(refusal.reason);
  transport::Endpoint* endpoint = packet.has_bth ? engine_.find(packet.dest_qpn) : nullptr;
  const Verdict slip = find_icrc_slip(refusal.reason, packet, slips_, now_);
  const bool is_taken = describe(refusal.reason).answer == Answer::accepted;
  const Refusal& named = slip && !is_taken ? *slip : refusal;
  Incident incident = endpoint != nullptr ? endpoint->incident(named) : Incident{named};
  if (slip && is_taken) incident.cause = Cause{*slip};
  if (packet.has_bth) incident.packet = packet.id();
  incident.peer = packet.source;
  incident.address = packet.destination;
  report(incident);
}

}  // namespace uroce::emulator
