// The InfiniBand CM's messages, and the 256-byte management datagrams (MADs) that carry them.
#pragma once

#include <array>

#include "common/verbs.hpp"
#include "transport/wire/packet.hpp"

namespace uroce::cm {

using Mad = std::array<uint8_t, 256>;

constexpr uint32_t gsi_qkey = 0x80010000;

// A communication id, or a SIDR request id. 0 stands for "not known yet".
enum class Id : uint32_t {};
constexpr uint32_t raw(Id id) { return static_cast<uint32_t>(id); }
using uroce::raw;

// The MAD's attribute id.
enum class Type : uint16_t { req = 0x10, mra, rej, rep, rtu, dreq, drep, sidr_req, sidr_rep };

// The message that a REJ or an MRA answers.
enum class Subject : uint8_t { req, rep, other };

enum class Service : uint8_t { rc, uc, rd, extended };
constexpr uint8_t xrc_service = 1;  // The one extended service.

// The REJ reasons that uroce sends. A peer may send any other.
enum class Rej : uint16_t {
  no_resources = 3,
  timeout = 4,
  invalid_comm_id = 6,
  invalid_service_id = 8,
  invalid_transport = 9,
  stale_connection = 10,
  invalid_mtu = 26,
  consumer = 28,
  vendor_option = 35,
};

enum class SidrStatus : uint8_t { success, unsupported, rejected, no_qp };

constexpr size_t private_bytes(Type type) {
  switch (type) {
    case Type::req: return 92;
    case Type::mra: return 222;
    case Type::rej: return 148;
    case Type::rep: return 196;
    case Type::dreq: return 220;
    case Type::sidr_req: return 216;
    case Type::sidr_rep: return 136;
    default: return 224;
  }
}

// Any CM message. A field means something only if the type carries it, and "local" is the sender.
// Timeouts are exponents for ib_timeout().
struct Message {
  Type type = Type::req;
  uint64_t transaction = 0;
  Id local_id{};   // All but SIDR_REP
  Id remote_id{};  // All but REQ and SIDR_REQ

  uint64_t service_id = 0;  // REQ, SIDR
  uint64_t guid = 0;        // REQ, REP, and a REJ for a timeout
  Qpn qpn{};                // REQ, REP, SIDR_REP: the sender's. DREQ: the receiver's
  uint32_t qkey = 0;        // REQ, REP, SIDR_REP
  uint16_t pkey = wire::default_pkey;

  // REQ and REP.
  Psn psn{};  // The first that the sender expects to receive.
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool srq = false;
  // Enhanced connection establishment: whose options they are, and the options.
  std::array<uint8_t, 3> vendor{};
  uint32_t vendor_options = 0;

  // REQ. A REP has no service, but that of XRC has its QP in another place, and shows it so.
  Service service = Service::rc;
  uint8_t extended_service = 0;         // With Service::extended.
  uint8_t remote_response_timeout = 0;  // How long the sender waits for an answer.
  uint8_t local_response_timeout = 0;   // How long it may take to give one.
  uint8_t max_cm_retries = 0;
  uint8_t retry_count = 0;
  uint8_t mtu = 0;  // A code for mtu_bytes().
  uint16_t local_lid = 0xffff;
  uint16_t remote_lid = 0xffff;
  Ip local_gid{};
  Ip remote_gid{};
  uint32_t flow_label = 0;
  uint8_t packet_rate = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;
  uint8_t service_level = 0;
  uint8_t ack_timeout = 0;

  uint8_t target_ack_delay = 0;    // REP
  Subject subject = Subject::req;  // REJ, MRA
  Rej reason{};                    // REJ
  uint8_t info_length = 0;         // REJ
  uint8_t service_timeout = 0;     // MRA
  SidrStatus status{};             // SIDR_REP

  std::array<uint8_t, 224> private_storage{};

  // The wire has no length for it: it always fills the rest of the MAD.
  Bytes private_data() const { return {private_storage.data(), private_bytes(type)}; }
  // Returns false, and changes nothing, if it does not fit this type.
  bool set_private_data(Bytes data, size_t offset = 0);
};

Mad encode(const Message& message);
Objection decode(Bytes mad, Message& message);
// Also checks the opcode and the Q_Key of a packet for QP 1.
Objection decode(const wire::Packet& packet, Message& message);

const char* name(Type type);
const char* name(Rej reason);
const char* name(SidrStatus status);

// rdma_cm's service ids: a port space, such as 0x0106 for TCP, and a port.
constexpr uint64_t service_id(uint16_t space, uint16_t port) {
  return uint64_t{space} << 16 | port;
}
constexpr uint16_t service_port(uint64_t id) { return static_cast<uint16_t>(id); }

// What rdma_cm puts in front of the program's private data in a REQ or a SIDR_REQ.
struct IpHeader {
  static constexpr size_t bytes = 36;

  Ip source{};
  Ip destination{};
  uint16_t source_port = 0;

  static std::optional<IpHeader> decode(Bytes private_data);
  std::array<uint8_t, bytes> encode() const;
};

}  // namespace uroce::cm
