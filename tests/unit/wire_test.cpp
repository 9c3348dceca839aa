// The wire format, against frames that other implementations made, and seeded properties of the
// parser, PSN arithmetic and bounds.
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <sstream>

#include "tests/sim/rig/host.hpp"
#include "tests/unit/captures.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::test {
namespace {

using rig::Buffer;

void check_all_valid(const std::filesystem::path& file) {
  INFO(file.filename().string());
  const auto frames = frames_of(file);
  REQUIRE(!frames.empty());
  for (const Buffer& frame : frames) {
    wire::Packet packet;
    REQUIRE(!wire::parse(frame, packet));
    CHECK(packet.info().operation != wire::Operation::reserved);
    CHECK(packet.icrc() == wire::compute_icrc(packet.ip));
  }
}

TEST_CASE("every frame that rxe sent parses, with a valid ICRC") {
  for (const std::string name :
       {"atomics", "ipv6", "multipacket", "rping", "rping-refused", "uc", "ud"}) {
    check_all_valid(rxe_capture(name));
  }
}

TEST_CASE("every RoCEv2 frame from hardware parses with a valid ICRC, and RoCE v1 is named") {
  const auto folder = source_root / "../shared/captures/hardware";
  if (!exists(folder)) {
    WARN("skipped: the captures from hardware are not in " << folder.string());
    return;
  }
  for (const std::string name : {"connectx4-write-ack", "connectx4lx-cnp", "vlan-cm-send"}) {
    check_all_valid(folder / (name + ".pcap"));
  }
  for (const Buffer& frame : frames_of(folder / "rocev1.pcap")) {
    wire::Packet packet;
    CHECK(wire::parse(frame, packet).value_or(Refusal{}).reason == Reason::roce_v1);
  }
}

// Replays each frame's fields through our own writer. The ICRC covers the IPv4 id and MigReq,
// where we differ from rxe, so the comparison starts after the BTH's first word.
TEST_CASE("our writer gives the bytes that rxe sent") {
  for (const std::string name : {"atomics", "ipv6", "multipacket", "uc", "ud"}) {
    for (const Buffer& frame : frames_of(rxe_capture(name))) {
      const wire::Packet theirs = rig::parse_sound(frame);
      const Buffer copy = rig::make_frame(wire::Path::back_to(theirs, {}), theirs, theirs.payload);
      const auto compared = [](const wire::Packet& packet) {
        return Buffer(&packet.ip_payload()[wire::udp_bytes + 4],
                      packet.payload.data() + packet.payload.size());
      };
      CHECK(compared(rig::parse_sound(copy)) == compared(theirs));
    }
  }
}

Buffer write_frame(bool ipv6) {
  return rig::make_frame(rig::path_between(1, 2, ipv6),
                         {.opcode = wire::op::write_only, .length = 8}, rig::pattern(8));
}

TEST_CASE("each way in which a frame is malformed has its reason") {
  constexpr size_t ip = wire::ethernet_bytes;
  constexpr size_t udp = ip + wire::ipv4_bytes;
  constexpr size_t bth = udp + wire::udp_bytes;
  const auto [offset, value, reason] = GENERATE_COPY(table<size_t, uint8_t, std::string>({
      {12, 0x88, "not_roce"},
      {ip, 0x46, "ip_header_invalid"},
      {ip + 3, 19, "ip_header_invalid"},
      {ip + 3, 200, "frame_truncated"},
      {ip + 6, 0x20, "ip_fragment"},
      {ip + 7, 1, "ip_fragment"},
      {ip + 9, 6, "not_roce"},
      {ip + 10, 0, "ip_header_invalid"},
      {udp + 3, 0, "wrong_udp_port"},
      {udp + 5, 8, "udp_length_mismatch"},
      {bth, wire::op::fetch_add, "frame_truncated"},
      {bth + 1, 1, "header_version"},
      {bth + 2, 0x12, "ok"},  // The port judges the P_Key.
  }));
  Buffer frame = write_frame(false);
  frame[offset] = value;
  if (offset != ip + 10) {
    store_be16(&frame[ip + 10], 0);
    store(&frame[ip + 10], wire::checksum_finish(wire::checksum_add({&frame[ip], udp - ip})));
  }
  wire::Packet packet;
  const Objection verdict = wire::parse(frame, packet);
  CHECK((verdict ? describe(verdict->reason).id : "ok") == reason);
}

TEST_CASE("a frame cut anywhere is truncated, and Ethernet's padding is ignored") {
  Buffer frame = write_frame(GENERATE(false, true));
  for (size_t length = 0; length < frame.size(); ++length) {
    wire::Packet packet;
    const Buffer cut(frame.data(), frame.data() + length);
    CHECK(wire::parse(cut, packet).value_or(Refusal{}).reason == Reason::frame_truncated);
  }
  frame.resize(frame.size() + 6);
  CHECK(rig::parse_sound(frame).payload.size() == 8);
}

TEST_CASE("the ICRC covers every byte but those that the network may change") {
  const bool ipv6 = GENERATE(false, true);
  const Buffer frame = write_frame(ipv6);
  const Bytes ip = Bytes(frame).subspan(wire::ethernet_bytes);
  std::vector<size_t> free_bytes;
  for (size_t i = 0; i < ip.size() - wire::icrc_bytes; ++i) {
    Buffer changed(ip.begin(), ip.end());
    changed[i] ^= 1;
    if (wire::compute_icrc(changed) == wire::compute_icrc(ip)) free_bytes.push_back(i);
  }
  CHECK(free_bytes == (ipv6 ? std::vector<size_t>{0, 1, 2, 3, 7, 46, 47, 52}
                            : std::vector<size_t>{1, 8, 10, 11, 26, 27, 32}));
}

// The seed is fixed, so that a failure repeats.
template <class Property>
void check_property(Property property) {
  rc::detail::TestParams params;
  params.seed = 4791;
  params.maxSuccess = 3000;
  rc::detail::TestListenerAdapter quiet;
  const std::unordered_map<std::string, rc::detail::Reproduce> no_replays;
  const auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, params, quiet, no_replays);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  INFO(message.str());
  CHECK(result.template is<rc::detail::SuccessResult>());
}

// Any value, but mostly one near where arithmetic wraps.
uint64_t edgy() {
  const uint64_t edge = *rc::gen::element<uint64_t>(0, 1U << 23, 1U << 24, 1ULL << 32, 1ULL << 63);
  return *rc::gen::element(true, true, false) ? edge + *rc::gen::inRange(-20, 20)
                                              : *rc::gen::arbitrary<uint64_t>();
}

TEST_CASE("PSN steps and distances agree, modulo 2^24") {
  check_property([] {
    const Psn psn(static_cast<uint32_t>(edgy()));
    const uint64_t steps = edgy();
    RC_ASSERT((psn + steps).value() == (psn.value() + steps) % (1U << 24));
    RC_ASSERT((psn + steps).since(psn) == steps % (1U << 24));
    RC_ASSERT((psn + 1).previous().value() == psn.value());
  });
}

TEST_CASE("the 2^23 PSNs before the expected one are duplicates, and the rest are ahead") {
  check_property([] {
    const Psn psn(static_cast<uint32_t>(edgy()));
    const uint64_t behind = edgy() % (1U << 24);
    const PsnOrder order = behind == 0          ? PsnOrder::expected
                           : behind <= 1U << 23 ? PsnOrder::duplicate
                                                : PsnOrder::ahead;
    RC_ASSERT(classify(psn, psn + behind) == order);
  });
}

TEST_CASE("a grant covers just what arithmetic without overflow says it does") {
  check_property([] {
    using Wide = unsigned __int128;
    const mr::Grant grant{.iova = edgy(), .length = edgy()};
    const uint64_t address = grant.iova + edgy();
    const uint64_t length = edgy();
    const bool inside =
        address >= grant.iova && Wide{address} + length <= Wide{grant.iova} + grant.length;
    RC_ASSERT(grant.covers(address, length) == inside);
  });
}

TEST_CASE("a written frame parses back to its fields") {
  check_property([](bool ipv6, bool tagged, bool solicited, bool ack_request) {
    using namespace wire::has;
    const auto word = [] { return static_cast<uint32_t>(edgy()); };
    const auto opcode = static_cast<uint8_t>(*rc::gen::resize(100, rc::gen::inRange(0, 0x18)) |
                                             *rc::gen::element(0x00, 0x00, 0x20, 0x60));
    const wire::Headers in{opcode,
                           solicited,
                           ack_request,
                           static_cast<uint8_t>(word()),
                           Qpn{word() & mask24},
                           Psn(word()),
                           word() & mask24,
                           edgy(),
                           Rkey{word()},
                           word(),
                           edgy(),
                           edgy(),
                           word(),
                           word(),
                           Qpn{word() & mask24}};
    wire::Path path = rig::path_between(1, 2, ipv6);
    path.traffic_class = static_cast<uint8_t>(word());
    if (tagged) path.vlan = word() & 0xffff;
    const Buffer payload = rig::pattern(edgy() % (limits::mtu + 1));
    const Buffer frame = rig::make_frame(path, in, payload);
    RC_ASSERT(frame.size() <= limits::frame_bytes);

    const wire::Packet out = rig::parse_sound(frame);
    RC_ASSERT(std::ranges::equal(out.payload, payload));
    RC_ASSERT(out.vlan == path.vlan && out.traffic_class() == path.traffic_class);
    RC_ASSERT(out.source == path.source && out.destination == path.destination);
    RC_ASSERT(out.opcode == opcode && out.psn == in.psn && out.dest_qpn == in.dest_qpn);
    RC_ASSERT(out.solicited == solicited && out.ack_request == ack_request);
    const auto kept = [&](uint16_t traits, auto field) {
      return !out.info().carries(traits) || out.*field == in.*field;
    };
    using H = wire::Headers;
    RC_ASSERT(kept(reth | atomic_eth, &H::address) && kept(reth | atomic_eth, &H::rkey));
    RC_ASSERT(kept(reth, &H::length) && kept(immediate | ieth, &H::immediate));
    RC_ASSERT(kept(atomic_eth | atomic_ack_eth, &H::operand) && kept(atomic_eth, &H::compare));
    RC_ASSERT(kept(aeth, &H::syndrome) && kept(aeth, &H::msn));
    RC_ASSERT(kept(deth, &H::qkey) && kept(deth, &H::source_qpn));
  });
}

TEST_CASE("whatever the parser accepts of a damaged frame lies within it") {
  check_property([](bool ipv6, const std::vector<std::pair<uint8_t, uint8_t>>& damage) {
    Buffer frame = write_frame(ipv6);
    for (size_t i = 0; i < std::min<size_t>(damage.size(), 3); ++i) {
      frame[damage[i].first % frame.size()] = damage[i].second;
    }
    wire::Packet packet;
    if (wire::parse(frame, packet)) return;
    const uint8_t* bth = packet.ip_payload().data() + wire::udp_bytes;
    const uint8_t* end = packet.payload.data() + packet.payload.size();
    RC_ASSERT(packet.payload.data() - bth == packet.info().header_bytes);
    RC_ASSERT(frame.data() + frame.size() - end >= packet.pad + 4);
  });
}

}  // namespace
}  // namespace uroce::test
