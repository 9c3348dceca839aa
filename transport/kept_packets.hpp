// Copies of packets that cannot be served yet: they came after a gap, or their QP waits for memory.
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
  wire::Packet packet;  // Its only bytes are the IP header and the payload below.
  KeptPacket* made_before = nullptr;
  std::array<uint8_t, wire::ipv6_bytes> ip_header;
  std::array<uint8_t, limits::mtu> payload;
};

// The room for those of all QPs of one engine. It is allocated as it is needed.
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

// The requests of a QP that waits for memory, in the order in which they came.
class HeldPackets {
 public:
  bool is_empty() const { return held_.empty(); }
  wire::Packet& first() { return held_.front().packet; }

  Objection push_front(const wire::Packet& packet, PacketStore& store);
  Objection push_back(const wire::Packet& packet, PacketStore& store);
  // It lasts for the burst.
  wire::Packet& pop();
  void clear();

 private:
  Objection copy(const wire::Packet& packet, PacketStore& store, KeptPacket*& kept);

  boost::intrusive::slist<KeptPacket, boost::intrusive::cache_last<true>> held_;
  PacketStore* store_ = nullptr;
};

}  // namespace uroce::transport
