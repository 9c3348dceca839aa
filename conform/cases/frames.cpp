// Frames that a responder must take although they are unusual, frames that it must drop, and CNPs.
#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

Task<> twisted_write_lands(Probe& p, Twist twist) {
  Image image(p, 16);
  co_await image.prepare();
  Request write = image.write(4, 8)[0];
  write.twist = twist;
  co_await p.exchange(write);
  co_await image.verify();
}

// The good Write with the same PSN would be a duplicate, if the twisted one had been taken.
Task<> twisted_write_is_dropped(Probe& p, Twist twist) {
  Image image(p, 16);
  co_await image.prepare();
  Request twisted = p.write(0, image.unlike(0, 8))[0];
  twisted.twist = twist;
  p.take_back(twisted.psn);
  const Request good = image.write(8, 8)[0];
  p.transmit(twisted);
  co_await p.expect_silence(twisted.psn);
  co_await p.exchange(good);
  co_await image.verify();
}

constexpr Twist wrong_icrc{"a wrong ICRC", nullptr,
                           [](Twisted& frame) { frame.icrc()[3] ^= 0x80; }};

Task<> damaged_read_is_dropped(Probe& p) {
  const Request good = p.read(0, 8);
  Request damaged = good;
  damaged.twist = wrong_icrc;
  p.transmit(damaged);
  co_await p.expect_silence(good.psn);
  co_await p.exchange(good);
}

Task<> damaged_middle_is_dropped(Probe& p) {
  Image image(p, 2 * p.mtu + 4);
  co_await image.prepare();
  const Message message = image.write(0, 2 * p.mtu + 4);
  Request damaged = message[1];
  damaged.ack_request = true;
  damaged.twist.text = "a bit of the payload flipped after the ICRC was made";
  damaged.twist.after_sealing = [](Twisted& frame) { frame.icrc()[-1] ^= 1; };
  p.transmit(message[0]);
  p.transmit(damaged);
  co_await p.expect_silence(damaged.psn);
  p.transmit(std::span(message).subspan(1));
  co_await p.expect_ack(message.back().psn);
  co_await image.verify();
}

Task<> stray_ack_is_dropped(Probe& p) {
  Request ack = p.bare(wire::op::acknowledge);
  ack.ack_request = false;
  ack.syndrome = wire::syndrome::ack;
  p.transmit(ack);
  co_await p.expect_silence(ack.psn);
}

// As ConnectX sends it: with BECN, PSN 0 and 16 bytes of zeros.
Request cnp_for(const Probe& p) {
  Request cnp = p.bare(wire::op::cnp);
  cnp.ack_request = false;
  cnp.psn = Psn();
  cnp.payload.resize(16);
  cnp.twist = {"BECN", [](Twisted& frame) { frame.bth()[4] = 0x40; }};
  return cnp;
}

Task<> cnp_gets_no_answer(Probe& p) {
  p.transmit(cnp_for(p));
  co_await p.expect_silence(p.next_psn());
  co_await p.exchange(p.plain());
}

Task<> cnp_within_message(Probe& p) {
  Image image(p, p.mtu + 4);
  co_await image.prepare();
  const Message message = image.write(0, p.mtu + 4);
  p.transmit(message[0]);
  p.transmit(cnp_for(p));
  co_await p.exchange(message[1]);
  co_await image.verify();
}

// It may slow the response, but not end it.
Task<> cnp_during_read(Probe& p) {
  Image image(p, 2 * p.mtu + 4);
  co_await image.prepare();
  const Request read = p.read(0, 2 * p.mtu + 4);
  p.transmit(read);
  p.transmit(cnp_for(p));
  const Answer answer = co_await p.expect_read(read);
  image.compare(0, answer.payload);
}

void set_traffic_class(Twisted& frame, uint8_t value) {
  if (frame.is_ipv4) {
    frame.ip()[1] = value;
    wire::renew_ipv4_checksum(frame.ip());
  } else {
    store_be16(frame.ip(), static_cast<uint16_t>(0x6000 | value << 4));
  }
}

void set_udp_checksum(Twisted& frame) {
  const size_t addresses = frame.is_ipv4 ? 8 : 32;
  const Bytes udp = Bytes(frame.bytes).subspan(frame.bth_at - wire::udp_bytes);
  const uint64_t rest = uint64_t{load<uint16_t>(&udp[4])} + (wire::ip_protocol::udp << 8);
  const uint64_t pseudo = wire::checksum_add({frame.udp() - addresses, addresses}, rest);
  const uint16_t sum = wire::checksum_finish(wire::checksum_add(udp, pseudo));
  store(frame.udp() + 6, sum == 0 ? uint16_t{0xffff} : sum);
}

void add_taken_frames(Cases& cases) {
  const auto add = [&](const char* name, Rule rule, Twist twist) {
    cases.add(name, rule, can::write, 0, twisted_write_lands, twist);
  };
  constexpr Rule free = Rule::header_freedom;
  add("header.ip_id", free, {"IPv4 id or flow label 0xbeef", [](Twisted& frame) {
                               if (frame.is_ipv4) return wire::set_ipv4_id(frame.ip(), 0xbeef);
                               store_be16(frame.ip() + 2, 0xbeef);
                             }});
  add("header.source_port", free,
      {"UDP source port 0xfedc", [](Twisted& frame) { store_be16(frame.udp(), 0xfedc); }});
  add("header.no_migreq", free, {"MigReq 0", [](Twisted& frame) { frame.bth()[1] ^= 0x40; }});
  add("header.solicited", free,
      {"the solicited bit", [](Twisted& frame) { frame.bth()[1] |= 0x80; }});
  add("header.limited_pkey", free,
      {"a limited member's P_Key", [](Twisted& frame) { frame.bth()[2] &= 0x7f; }});
  add("header.trailer", free, {"6 bytes after the IP packet", nullptr, [](Twisted& frame) {
                                 frame.bytes.resize(frame.bytes.size() + 6, 0xaa);
                               }});

  constexpr Rule masks = Rule::icrc_masks;
  add("icrc.dscp", masks,
      {"DSCP 26", nullptr, [](Twisted& frame) { set_traffic_class(frame, 26 << 2); }});
  add("icrc.hop_limit", masks, {"hop limit 17", nullptr, [](Twisted& frame) {
                                  frame.ip()[frame.is_ipv4 ? 8 : 7] = 17;
                                  if (frame.is_ipv4) wire::renew_ipv4_checksum(frame.ip());
                                }});
  add("icrc.udp_checksum", masks, {"a UDP checksum", nullptr, set_udp_checksum});
  add("icrc.fecn_and_becn", masks,
      {"FECN and BECN", nullptr, [](Twisted& frame) { frame.bth()[4] = 0xc0; }});
  add("cnp.marked_write", masks,
      {"ECN CE", nullptr, [](Twisted& frame) { set_traffic_class(frame, wire::ecn::mask); }});
}

void add_dropped_frames(Cases& cases) {
  const auto add = [&](const char* name, Rule rule, unsigned traits, Twist twist) {
    cases.add(name, rule, can::write, traits, twisted_write_is_dropped, twist);
  };
  constexpr unsigned malformed = trait::malformed;
  constexpr Rule checked = Rule::icrc_checked;
  add("icrc.wrong", checked, malformed, wrong_icrc);
  add("icrc.zero", checked, malformed,
      {"an ICRC of 0", nullptr, [](Twisted& frame) { store_be32(frame.icrc(), 0); }});
  add("icrc.covers_headers", checked, malformed,
      {"MigReq flipped after the ICRC was made", nullptr,
       [](Twisted& frame) { frame.bth()[1] ^= 0x40; }});
  cases.add("icrc.covers_payload", checked, can::write, malformed, damaged_middle_is_dropped);
  cases.add("icrc.wrong_on_read", checked, can::read, malformed, damaged_read_is_dropped);

  constexpr Rule foreign = Rule::foreign_dropped;
  add("drop.other_qp", foreign, 0,
      {"the QPN's top bit flipped", [](Twisted& frame) { frame.bth()[5] ^= 0x80; }});
  add("drop.other_pkey", foreign, 0,
      {"another partition's P_Key", [](Twisted& frame) { frame.bth()[2] ^= 0x6d; }});
  cases.add("drop.stray_ack", foreign, 0, 0, stray_ack_is_dropped);
  add("drop.header_version", foreign, malformed,
      {"header version 1", [](Twisted& frame) { frame.bth()[1] |= 1; }});
  add("drop.uc_opcode", foreign, malformed,
      {"UC's opcode", [](Twisted& frame) { frame.bth()[0] |= wire::op::uc; }});
  add("drop.half_a_bth", foreign, malformed,
      {"only 8 bytes after the UDP header", nullptr,
       [](Twisted& frame) { frame.shorten(frame.bytes.size() - frame.bth_at - 8); }});
}

}  // namespace

void add_frame_cases(Cases& cases) {
  add_taken_frames(cases);
  cases.add("cnp.no_answer", Rule::cnp_no_request, 0, 0, cnp_gets_no_answer);
  cases.add("cnp.within_write", Rule::cnp_no_request, can::write, 0, cnp_within_message);
  cases.add("cnp.during_read", Rule::cnp_no_request, can::read, 0, cnp_during_read);
  add_dropped_frames(cases);
}

}  // namespace uroce::conform
