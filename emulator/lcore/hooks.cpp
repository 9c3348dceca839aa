// The one place on the way in, and the one on the way out, where faults and observers see a
// frame. With none of either, an lcore never comes here.
#include "emulator/lcore/lcore.hpp"

namespace uroce::emulator {
namespace {

using dpdk::Pool;
using wire::Reach;

// What a frame carries in the headroom before it, while it loops back or is held.
struct Stamp {
  std::optional<Party> sender{};
  uint32_t tail = 0;      // The frame's last word, which is its ICRC.
  uint32_t fault_id = 0;  // Of the fault that it met, or 0.
  FaultAction action{};
  Reason reason{};
  bool lost = false;  // It loops back only to be shown in its turn.

  Verdict fault() const {
    if (fault_id == 0) return std::nullopt;
    return Refusal{.reason = reason, .actual = fault_id, .field = name(action)};
  }
};
static_assert(sizeof(Stamp) <= Pool::least_headroom);

uint32_t tail_of(const dpdk::Buffer& frame) {
  return load<uint32_t>(frame.data + frame.length - sizeof(uint32_t));
}

void set_stamp(const dpdk::Buffer& frame, Stamp stamp) {
  stamp.tail = tail_of(frame);
  store(frame.data - sizeof stamp, stamp);
}

// A frame that left before its lcore was hooked has the stamp of its buffer's last use.
Stamp stamp_of(const dpdk::Buffer& frame) {
  const auto stamp = load<Stamp>(frame.data - sizeof(Stamp));
  return stamp.tail == tail_of(frame) ? stamp : Stamp{};
}

uint8_t* writable(const dpdk::Buffer& frame, const uint8_t* at) {
  return frame.data + (at - frame.data);
}

void mark_congestion(const dpdk::Buffer& frame, const wire::Packet& packet) {
  uint8_t* ip = writable(frame, packet.ip.data());
  if (!packet.is_ipv4()) {
    ip[1] |= 0x30;
    return;
  }
  ip[1] |= 0x03;
  store_be16(ip + 10, 0);
  store(ip + 10, wire::checksum_finish(wire::checksum_add({ip, wire::ipv4_bytes})));
}

// The last byte that the ICRC covers.
void corrupt(const dpdk::Buffer& frame, const wire::Packet& packet) {
  *writable(frame, &packet.ip[packet.ip.size() - wire::icrc_bytes - 1]) ^= 1;
}

}  // namespace

void Lcore::set_faults(const FaultRules& rules) {
  faults_.set(rules);
  if (!rules.empty()) held_.reserve(max_held);
  update_hooked();
}

void Lcore::add(FrameObserver& observer) {
  observers_.push_back(&observer);
  update_hooked();
}

void Lcore::remove(FrameObserver& observer) {
  std::erase(observers_, &observer);
  update_hooked();
}

void Lcore::fail_qp(transport::Endpoint& endpoint, const Refusal& why,
                    std::optional<PacketId> packet) {
  if (endpoint.qp.state() == QpState::error) return;
  Incident incident = endpoint.incident(why, packet);
  incident.fatal = true;
  report(incident);
  engine_.fail(endpoint, {why, packet});
}

void Lcore::hook_outgoing(const dpdk::Buffer& frame, Reach reach, const Party& party) {
  wire::Packet packet;
  const bool is_roce = !wire::parse(frame.bytes(), packet);
  set_stamp(frame, {.sender = party});
  verdict_.reset();
  const Refusal* forced = nullptr;
  const Held passing{{frame, reach, false, false, party.owner}, Direction::tx};
  const Fate fate = is_roce ? apply_faults(passing, packet, party, forced) : Fate::passes;
  if (reach != Reach::local) {
    observe({Direction::tx, false, frame.bytes(), party, std::nullopt, verdict_,
             stamp_of(frame).fault()});
  }
  if (fate == Fate::passes) enqueue(frame, reach);
  if (fate != Fate::dropped) return;
  if (reach != Reach::local || observers_.empty()) return Pool::free(frame);
  // A frame that loops back is shown as it comes in, so a lost one must not overtake those before
  // it. Should every fault and observer go meanwhile, it arrives, as it would have a moment later.
  Stamp stamp = stamp_of(frame);
  stamp.lost = true;
  set_stamp(frame, stamp);
  loop_ring_.push(frame);
}

void Lcore::hook_incoming(Parcel parcel, const wire::Packet& packet, const Verdict& parsed) {
  const bool for_cm = !parsed && packet.dest_qpn == gsi_qpn;
  if (for_cm && !parcel.owner) {
    // Only the control thread knows whose it is. It sends the frame back through readmit().
    parcel.wants_owner = true;
    return dispose(parcel, Disposal::cm);
  }
  if (parcel.from != Reach::local && !parcel.judged) set_stamp(parcel.buffer, {});
  verdict_.reset();
  if (const Stamp stamp = stamp_of(parcel.buffer); stamp.lost) {
    observe({Direction::tx, true, parcel.buffer.bytes(), stamp.sender.value_or(Party{}),
             std::nullopt, verdict_, stamp.fault()});
    set_stamp(parcel.buffer, {});  // The buffer may next hold the same frame, sent again.
    return dispose(parcel, Disposal::release);
  }
  const transport::Endpoint* endpoint = packet.has_bth ? engine_.find(packet.dest_qpn) : nullptr;
  const Party party{endpoint != nullptr ? endpoint->qp.owner : parcel.owner.value_or(Owner{}),
                    packet.dest_qpn};
  parcel.owner = party.owner;
  const Refusal* forced = nullptr;
  const bool judged = std::exchange(parcel.judged, true) || parsed.has_value();
  const Fate fate =
      judged ? Fate::passes : apply_faults({parcel, Direction::rx}, packet, party, forced);
  if (fate == Fate::held) return;
  const Disposal disposal =
      fate == Fate::passes ? process(parcel, packet, parsed, forced) : Disposal::release;
  const Stamp stamp = stamp_of(parcel.buffer);
  observe({Direction::rx, parcel.from == Reach::local, parcel.buffer.bytes(), party, stamp.sender,
           verdict_, stamp.fault()});
  dispose(parcel, disposal);
}

void Lcore::readmit(const Parcel& parcel) { hold({parcel, Direction::rx, now_}); }

Lcore::Fate Lcore::apply_faults(Held frame, const wire::Packet& packet, const Party& party,
                                const Refusal*& forced) {
  if (faults_.empty()) return Fate::passes;
  const dpdk::Buffer& buffer = frame.parcel.buffer;
  const bool incoming = frame.direction == Direction::rx;
  transport::Endpoint* endpoint = engine_.find(party.qpn);
  const std::optional<Party> sender = stamp_of(buffer).sender;
  const FaultRule* rule = faults_.match({frame.direction, packet, party,
                                         endpoint != nullptr ? &endpoint->qp.attributes : nullptr,
                                         incoming ? sender : std::nullopt});
  if (rule == nullptr) {
    let_overtaken_go(frame.direction, party.qpn);
    return Fate::passes;
  }
  forced_ = rule->note();
  const FaultAction action = rule->spec.action;
  if (action == FaultAction::rnr || action == FaultAction::nak) {
    forced = &forced_;  // The responder reports it.
    return Fate::passes;
  }
  const Stamp stamp{
      .sender = sender, .fault_id = rule->id, .action = action, .reason = forced_.reason};
  if (action == FaultAction::fail_qp) {
    // The QP's incident tells of the fault, but is gone by the time that a looped frame is shown.
    if (!incoming && frame.parcel.from == Reach::local) set_stamp(buffer, stamp);
    fail_qp(*endpoint, forced_, packet.id());
    return Fate::dropped;
  }
  report({.refusal = forced_,
          .owner = party.owner,
          .qpn = party.qpn,
          .packet = packet.id(),
          .peer = incoming ? packet.source : packet.destination,
          .outgoing = !incoming});
  set_stamp(buffer, stamp);
  verdict_.reset();  // The frame may yet be refused.
  switch (action) {
    case FaultAction::corrupt: corrupt(buffer, packet); return Fate::passes;
    case FaultAction::ecn: mark_congestion(buffer, packet); return Fate::passes;
    case FaultAction::duplicate:
      frame.parcel.buffer = copy_with_sender(buffer);
      frame.until = now_;
      hold(frame);
      return Fate::passes;
    case FaultAction::reorder: frame.overtaken_by = party.qpn; [[fallthrough]];
    case FaultAction::delay:
      frame.until = now_ + rule->spec.delay;
      hold(frame);
      return Fate::held;
    default: return Fate::dropped;
  }
}

dpdk::Buffer Lcore::copy_with_sender(const dpdk::Buffer& frame) {
  const dpdk::Buffer copy = fabric_.pool.copy(frame.bytes());
  if (hooked_ && copy.mbuf != nullptr) set_stamp(copy, stamp_of(frame));
  return copy;
}

// One user's delayed frames may take a quarter of the room.
void Lcore::hold(const Held& frame) {
  const auto same_user = [&](const Held& other) {
    return other.parcel.owner.value_or(Owner{}).uid == frame.parcel.owner.value_or(Owner{}).uid;
  };
  const bool over_share =
      frame.until > now_ &&
      std::cmp_greater_equal(std::ranges::count_if(held_, same_user), max_held / 4);
  if (frame.parcel.buffer.mbuf == nullptr || held_.size() == max_held || over_share) {
    Pool::free(frame.parcel.buffer);
    return report_full("delayed frames'", frame.parcel.owner.value_or(Owner{}));
  }
  held_.push_back(frame);
  next_release_ = std::min(next_release_, frame.until);
}

// A reordered frame follows the next one of its QP.
void Lcore::let_overtaken_go(Direction direction, Qpn qpn) {
  for (Held& frame : held_) {
    if (frame.direction == direction && frame.overtaken_by == qpn)
      next_release_ = frame.until = now_;
  }
}

size_t Lcore::release_held() {
  std::array<Held, Pool::max_burst> due;
  size_t count = 0;
  next_release_ = never;
  std::erase_if(held_, [&](const Held& frame) {
    const bool incoming = frame.direction == Direction::rx;
    if (frame.until > now_ || (incoming ? count == due.size() : !has_room(frame.parcel.from))) {
      next_release_ =
          std::min(next_release_, std::max(frame.until, now_ + std::chrono::microseconds(20)));
      return false;
    }
    if (incoming) {
      due[count++] = frame;
    } else {
      enqueue(frame.parcel.buffer, frame.parcel.from);
    }
    return true;
  });
  for (const Held& frame : std::span(due).first(count)) accept(frame.parcel, true);
  return count;
}

void Lcore::observe(const FrameEvent& event) {
  for (FrameObserver* observer : observers_) observer->on_frame(event);
}

}  // namespace uroce::emulator
