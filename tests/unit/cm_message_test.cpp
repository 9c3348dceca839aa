#include <algorithm>

#include "tests/unit/captures.hpp"
#include "tests/unit/cm_support.hpp"

namespace uroce::test {
namespace {

using namespace cm;

// The CM messages of a capture, each checked to encode back to its own bytes.
std::vector<Message> captured(const std::string& name) {
  std::vector<Message> messages;
  for (const auto& frame : frames_of(rxe_capture(name))) {
    wire::Packet packet;
    if (wire::parse(frame, packet) || packet.dest_qpn != gsi_qpn) continue;
    REQUIRE_FALSE(decode(packet, messages.emplace_back()));
    CHECK(std::ranges::equal(encode(messages.back()), packet.payload));
  }
  return messages;
}

TEST_CASE("rxe's handshake and teardown decode, and encode back to the same bytes", "[cm]") {
  const auto messages = captured("rping");
  REQUIRE(messages.size() == 5);
  const Message& req = messages[0];
  CHECK(req.type == Type::req);
  CHECK(req.service_id == service_id(0x0106, 7174));
  CHECK(req.guid == 0x000000fffe000003);
  CHECK(req.qpn == Qpn{0x12});
  CHECK(req.psn == Psn(0x87ac6f));
  CHECK(req.remote_response_timeout == 20);
  CHECK(req.local_response_timeout == 20);
  CHECK(req.max_cm_retries == 15);
  CHECK(req.retry_count == 7);
  CHECK(req.rnr_retry_count == 7);
  CHECK(req.ack_timeout == 19);
  CHECK(mtu_bytes(req.mtu) == 1024);
  CHECK(req.flow_label == 0x092b1);
  CHECK(req.hop_limit == 64);
  CHECK(req.local_gid == ip("192.0.2.3"));

  const Message& rep = messages[1];
  CHECK(rep.type == Type::rep);
  CHECK(rep.remote_id == req.local_id);
  CHECK(rep.psn == Psn(0xa9fc2c));
  CHECK(rep.responder_resources == 1);
  CHECK(rep.guid == 0x000000fffe000002);
  CHECK(messages[2].type == Type::rtu);
  CHECK(messages[3].type == Type::dreq);
  CHECK(messages[3].qpn == rep.qpn);
  CHECK(messages[4].type == Type::drep);
}

TEST_CASE("the IP header in rxe's private data decodes and encodes alike", "[cm]") {
  const Message req = captured(GENERATE("rping", "ipv6")).at(0);
  const IpHeader header = IpHeader::decode(req.private_data()).value_or(IpHeader{});
  CHECK(header.source == req.local_gid);
  CHECK(header.destination == req.remote_gid);
  CHECK(header.source_port >= 32768);
  CHECK(std::ranges::equal(header.encode(), req.private_data().first(IpHeader::bytes)));
}

TEST_CASE("rxe's REJ for a port with no listener decodes", "[cm]") {
  const Message rej = captured("rping-refused").at(1);
  CHECK(rej.local_id == Id{});
  CHECK(name(rej.reason) == std::string("invalid service ID"));
}

TEST_CASE("a malformed MAD is refused with the field that is wrong", "[cm]") {
  Mad mad = encode({});
  Message message;
  const auto field = [](const Objection& verdict) {
    return std::string(verdict.value_or(Refusal{}).field);
  };
  CHECK(field(decode(Bytes(mad).first(255), message)) == "length");
  wire::Packet packet = packet_of(mad);
  packet.qkey = 1;
  CHECK(field(decode(packet, message)) == "Q_Key");
  mad[17] = 0x19;
  CHECK(decode(mad, message).value_or(Refusal{}).reason == Reason::cm_unsupported);
  mad[2] = 1;
  CHECK(field(decode(mad, message)) == "class version");
}

}  // namespace
}  // namespace uroce::test
