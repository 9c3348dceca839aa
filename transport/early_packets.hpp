// Copies of packets that came after a gap, kept in PSN order until the gap is filled.
#pragma once

#include <array>
#include <boost/intrusive/set.hpp>
#include <boost/intrusive/slist.hpp>

#include "common/limits.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::transport {

using PlainLink = boost::intrusive::link_mode<boost::intrusive::normal_link>;

struct KeptPacket : boost::intrusive::set_base_hook<PlainLink>,
                    boost::intrusive::slist_base_hook<PlainLink> {
  wire::Packet packet;  // Its only bytes are the payload below.
  KeptPacket* made_before = nullptr;
  std::array<uint8_t, limits::mtu> payload;
};

// The room for the early packets of all QPs of one engine. It is allocated as losses need it.
class PacketStore {
 public:
  PacketStore() = default;
  PacketStore(const PacketStore&) = delete;
  ~PacketStore();

  // Null if it is full.
  KeptPacket* copy(const wire::Packet& packet);
  // Staged copies may point into it, so it stays as it is until recycle().
  void spend(KeptPacket& kept) { spent_.push_front(kept); }
  void recycle() {
    if (!spent_.empty()) free_.splice_after(free_.before_begin(), spent_);
  }
  size_t in_use() const { return made_ - free_.size() - spent_.size(); }

 private:
  boost::intrusive::slist<KeptPacket> free_;
  boost::intrusive::slist<KeptPacket> spent_;
  KeptPacket* latest_made_ = nullptr;
  size_t made_ = 0;
};

// Those of one QP: its requests, or the responses to its Reads and atomics.
class EarlyPackets {
 public:
  bool is_empty() const { return kept_.empty(); }
  const wire::Packet& first() const { return kept_.begin()->packet; }

  // `due` is the PSN that is missing. Of two packets with one PSN, the first stays.
  Objection keep(const wire::Packet& packet, Psn due, PacketStore& store);
  // Forgets those before `due`, and gives up the one that has it. That lasts for the burst.
  wire::Packet* take(Psn due);
  void clear();

 private:
  struct ComesFirst {
    bool operator()(const KeptPacket& a, const KeptPacket& b) const {
      return classify(a.packet.psn, b.packet.psn) == PsnOrder::duplicate;
    }
  };

  wire::Packet& pop();

  boost::intrusive::set<KeptPacket, boost::intrusive::compare<ComesFirst>,
                        boost::intrusive::constant_time_size<false>>
      kept_;
  PacketStore* store_ = nullptr;
};

}  // namespace uroce::transport
