#include "transport/cm/message.hpp"

#include <algorithm>
#include <type_traits>

namespace uroce::cm {
namespace {

constexpr size_t header_bytes = 24;
constexpr size_t transaction_offset = 8;
constexpr size_t attribute_offset = 16;
constexpr size_t modifier_offset = 20;
constexpr size_t replier_qpn_at = 12, xrc_replier_qpn_at = 16;

struct FixedByte {
  const char* name;
  uint8_t value;
};
constexpr std::array<FixedByte, 4> fixed_bytes{
    {{"base version", 1}, {"class", 7}, {"class version", 2}, {"method", 3}}};

// A field's place after the MAD header, as the spec's tables give it. Bit 0 is the highest.
struct Place {
  size_t byte;
  unsigned bits;
  unsigned first_bit = 0;

  uint64_t mask() const { return ~uint64_t{0} >> (64 - bits); }
  unsigned shift() const { return 64 - first_bit - bits; }
};

// Calls `field(member, place)` for each field of the message's type: one layout for both ways.
template <class M, class Field>
void for_each_field(M& m, const Field& field) {
  field(m.type == Type::sidr_rep ? m.remote_id : m.local_id, {0, 32});
  if (m.type >= Type::mra && m.type <= Type::drep) field(m.remote_id, {4, 32});
  switch (m.type) {
    case Type::req:
      for (size_t i = 0; i < m.vendor.size(); ++i) field(m.vendor[i], {5 + i, 8});
      field(m.service_id, {8, 64});
      field(m.guid, {16, 64});
      field(m.qkey, {28, 32});
      field(m.qpn, {32, 24});
      field(m.responder_resources, {35, 8});
      field(m.initiator_depth, {39, 8});
      field(m.remote_response_timeout, {43, 5});
      field(m.service, {43, 2, 5});
      field(m.flow_control, {43, 1, 7});
      field(m.psn, {44, 24});
      field(m.local_response_timeout, {47, 5});
      field(m.retry_count, {47, 3, 5});
      field(m.pkey, {48, 16});
      field(m.mtu, {50, 4});
      field(m.rnr_retry_count, {50, 3, 5});
      field(m.max_cm_retries, {51, 4});
      field(m.srq, {51, 1, 4});
      field(m.extended_service, {51, 3, 5});
      field(m.local_lid, {52, 16});
      field(m.remote_lid, {54, 16});
      field(m.local_gid, {56, 128});
      field(m.remote_gid, {72, 128});
      field(m.flow_label, {88, 20});
      field(m.packet_rate, {91, 6, 2});
      field(m.traffic_class, {92, 8});
      field(m.hop_limit, {93, 8});
      field(m.service_level, {94, 4});
      field(m.ack_timeout, {95, 5});
      break;
    case Type::mra:
      field(m.subject, {8, 2});
      field(m.service_timeout, {9, 5});
      break;
    case Type::rej:
      field(m.subject, {8, 2});
      field(m.info_length, {9, 7});
      field(m.reason, {10, 16});
      if (m.reason == Rej::timeout) field(m.guid, {12, 64});
      break;
    case Type::rep:
      field(m.qkey, {8, 32});
      field(m.qpn, {m.service == Service::extended ? xrc_replier_qpn_at : replier_qpn_at, 24});
      for (size_t i = 0; i < m.vendor.size(); ++i) field(m.vendor[i], {15 + 4 * i, 8});
      field(m.psn, {20, 24});
      field(m.responder_resources, {24, 8});
      field(m.initiator_depth, {25, 8});
      field(m.target_ack_delay, {26, 5});
      field(m.flow_control, {26, 1, 7});
      field(m.rnr_retry_count, {27, 3});
      field(m.srq, {27, 1, 3});
      field(m.guid, {28, 64});
      break;
    case Type::dreq: field(m.qpn, {8, 24}); break;
    case Type::sidr_req:
      field(m.pkey, {4, 16});
      field(m.service_id, {8, 64});
      break;
    case Type::sidr_rep:
      field(m.status, {4, 8});
      field(m.qpn, {8, 24});
      field(m.service_id, {12, 64});
      field(m.qkey, {20, 32});
      break;
    case Type::rtu:
    case Type::drep: break;
  }
}

Refusal malformed(const char* field, uint64_t expected, uint64_t actual) {
  return {.reason = Reason::cm_malformed, .expected = expected, .actual = actual, .field = field};
}

}  // namespace

bool Message::set_private_data(Bytes data, size_t offset) {
  if (offset + data.size() > private_bytes(type)) return false;
  std::ranges::copy(data, private_storage.begin() + offset);
  return true;
}

Mad encode(const Message& message) {
  Mad mad{};
  std::ranges::transform(fixed_bytes, mad.begin(), &FixedByte::value);
  store_be64(&mad[transaction_offset], message.transaction);
  store_be16(&mad[attribute_offset], static_cast<uint16_t>(message.type));
  store_be32(&mad[modifier_offset], message.vendor_options);
  for_each_field(message, [&]<class T>(const T& value, Place place) {
    uint8_t* at = &mad[header_bytes + place.byte];
    const auto put = [&](uint64_t number) {
      store_be64(at, load_be64(at) | (number & place.mask()) << place.shift());
    };
    if constexpr (std::is_same_v<T, Ip>) {
      store(at, value);
    } else if constexpr (std::is_same_v<T, Psn>) {
      put(value.value());
    } else {
      put(static_cast<uint64_t>(value));
    }
  });
  std::ranges::copy(message.private_data(), mad.end() - private_bytes(message.type));
  return mad;
}

Objection decode(Bytes mad, Message& message) {
  if (mad.size() != sizeof(Mad)) return malformed("length", sizeof(Mad), mad.size());
  for (size_t i = 0; i < fixed_bytes.size(); ++i) {
    const auto [field, value] = fixed_bytes[i];
    if (mad[i] != value) return malformed(field, value, mad[i]);
  }
  const uint16_t attribute = load_be16(&mad[attribute_offset]);
  const Type type{attribute};
  if (type < Type::req || type > Type::sidr_rep) {
    return Refusal{.reason = Reason::cm_unsupported, .actual = attribute};
  }
  message = {.type = type, .transaction = load_be64(&mad[transaction_offset])};
  if (type == Type::req || type == Type::rep)
    message.vendor_options = load_be32(&mad[modifier_offset]);
  const auto has_qpn_at = [&](size_t at) { return load_be32(&mad[header_bytes + at]) >> 8 != 0; };
  if (type == Type::rep && !has_qpn_at(replier_qpn_at) && has_qpn_at(xrc_replier_qpn_at))
    message.service = Service::extended;
  for_each_field(message, [&]<class T>(T& value, Place place) {
    const uint8_t* at = &mad[header_bytes + place.byte];
    if constexpr (std::is_same_v<T, Ip>) {
      value = load<Ip>(at);
    } else if constexpr (std::is_same_v<T, Psn>) {
      value = Psn(static_cast<uint32_t>(load_be64(at) >> place.shift()));
    } else {
      value = static_cast<T>(load_be64(at) >> place.shift() & place.mask());
    }
  });
  message.set_private_data(mad.last(private_bytes(type)));
  return std::nullopt;
}

Objection decode(const wire::Packet& packet, Message& message) {
  constexpr uint8_t opcode = wire::op::ud | wire::op::send_only;
  if (packet.opcode != opcode) return malformed("opcode", opcode, packet.opcode);
  if (packet.qkey != gsi_qkey) return malformed("Q_Key", gsi_qkey, packet.qkey);
  return decode(packet.payload, message);
}

const char* name(Type type) {
  constexpr std::array names{"REQ",  "MRA",  "REJ",      "REP",     "RTU",
                             "DREQ", "DREP", "SIDR_REQ", "SIDR_REP"};
  const size_t index = static_cast<size_t>(type) - static_cast<size_t>(Type::req);
  return index < names.size() ? names[index] : "unknown message";
}

const char* name(Rej reason) {
  constexpr std::array names{"no QP available",
                             "no EE context available",
                             "no resources available",
                             "timeout",
                             "unsupported request",
                             "invalid communication ID",
                             "invalid communication instance",
                             "invalid service ID",
                             "invalid transport service type",
                             "stale connection",
                             "RDC does not exist",
                             "primary remote GID rejected",
                             "primary remote LID rejected",
                             "invalid primary SL",
                             "invalid primary traffic class",
                             "invalid primary hop limit",
                             "invalid primary packet rate",
                             "alternate remote GID rejected",
                             "alternate remote LID rejected",
                             "invalid alternate SL",
                             "invalid alternate traffic class",
                             "invalid alternate hop limit",
                             "invalid alternate packet rate",
                             "port and CM redirection",
                             "port redirection",
                             "invalid path MTU",
                             "insufficient responder resources",
                             "consumer reject",
                             "RNR retry count rejected",
                             "duplicate local communication ID",
                             "unsupported class version",
                             "invalid primary flow label",
                             "invalid alternate flow label",
                             "unknown reason",
                             "vendor option not supported"};
  const size_t index = static_cast<size_t>(reason) - 1;
  return index < names.size() ? names[index] : "unknown reason";
}

const char* name(SidrStatus status) {
  constexpr std::array names{"success",    "service ID not supported",
                             "rejected",   "no QP available",
                             "redirected", "unsupported version"};
  const auto index = static_cast<size_t>(status);
  return index < names.size() ? names[index] : "unknown status";
}

// An IPv4 address is padded with zeros here, where a GID has ::ffff:.
std::optional<IpHeader> IpHeader::decode(Bytes private_data) {
  if (private_data.size() < bytes || private_data[0] != 0) return std::nullopt;
  const unsigned version = private_data[1] >> 4;
  if (version != 4 && version != 6) return std::nullopt;
  const auto address = [&](size_t at) {
    return version == 4 ? Ip::from_v4(&private_data[at + 12]) : Ip::from_v6(&private_data[at]);
  };
  return IpHeader{address(4), address(20), load_be16(&private_data[2])};
}

std::array<uint8_t, IpHeader::bytes> IpHeader::encode() const {
  std::array<uint8_t, bytes> header{};
  const size_t padding = source.is_v4() ? 12 : 0;
  header[1] = source.is_v4() ? 0x40 : 0x60;
  store_be16(&header[2], source_port);
  std::memcpy(&header[4 + padding], &source.bytes[padding], sizeof(Ip) - padding);
  std::memcpy(&header[20 + padding], &destination.bytes[padding], sizeof(Ip) - padding);
  return header;
}

}  // namespace uroce::cm
