// Finds the RDMA packet in a record, and hands it to the transport's parser.
#pragma once

#include <map>
#include <memory>

#include "explain/input/copies.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::explain {

struct Frame : wire::Packet {
  FrameNumber number{};
  Nanoseconds time = 0;
  uint32_t network = 0;
  uint16_t source_port = 0;
  Objection malformed{};
  Objection wrong_icrc{};
  bool parsed = false;
  // What the snap length left. Bytes beyond it read as 0, and sizes are those on the wire.
  bool whole = true;
  bool has_headers = true;  // All that the opcode puts after the BTH.
  size_t payload_held = 0;
  std::shared_ptr<const explain::Headers> wire_headers{};  // Only for the page.

  // No known slip explains its ICRC, so any of its fields may be wrong.
  bool is_damaged() const { return wrong_icrc && wrong_icrc->reason == Reason::icrc_mismatch; }
  // Its transport is one that ACKs and NAKs.
  bool is_reliable() const { return info().carries(wire::has::acks); }
};

// Each frame is in one of the first group. One that was split counts as its first packet does.
struct FrameCounts {
  uint64_t roce = 0;
  uint64_t roce_v1 = 0;
  uint64_t infiniband = 0;
  uint64_t other = 0;
  uint64_t copies = 0;      // Second sightings of a frame.
  uint64_t unreadable = 0;  // Cut before the BTH's end.
  uint64_t wrapped = 0;     // RDMA behind a header that is not known.
  uint64_t unsplit = 0;     // Long datagrams to another port than 4791.
  std::map<uint16_t, uint64_t> on_other_ports{};

  // Packets.
  uint64_t cut = 0;  // By the snap length, after the BTH.
  uint64_t cut_by_switch = 0;
  uint64_t unverified = 0;  // Of RoCE v1 or InfiniBand, with a wrong ICRC before any right one.

  uint64_t rdma() const { return roce + roce_v1 + infiniband; }
};

class Decoder {
 public:
  Decoder(uint16_t port, bool checks_icrc) : port_(port), checks_icrc_(checks_icrc) {}

  // Returns false for a frame with nothing to examine. `frame` is new, and lasts until the next
  // call. With `outer`, the headers that came off the record, it gets all of its headers.
  bool decode(const Record& record, const Headers* outer, Frame& frame);
  const FrameCounts& counts() const { return counts_; }

 private:
  bool decode_native(const Record& record, Frame& frame);
  // Returns the count that the packet belongs to, if it is not to be examined.
  uint64_t* screen(const Record& record);
  uint64_t* count_for_other(const Record& record);
  int distance_from_roce(Bytes ip, size_t ip_bytes) const;
  bool was_roce_before_damage(const Record& record, size_t ip_bytes);
  void examine(const Record& record, bool has_own_icrc, Frame& frame);
  void parse(Frame& frame);
  void take_in_icrc(Frame& frame, Bytes held);

  uint16_t port_;
  bool checks_icrc_;
  bool has_right_native_icrc_ = false;
  std::vector<uint8_t> buffer_;  // The frame as plain Ethernet, at its length on the wire.
  std::vector<uint8_t> translated_;
  Copies copies_;
  FrameCounts counts_;
};

}  // namespace uroce::explain
