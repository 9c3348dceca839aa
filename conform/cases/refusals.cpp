// Requests that end the QP: bad keys, bounds, alignment, the order of opcodes, and lengths.
#include <fmt/format.h>

#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

constexpr uint8_t invalid = wire::syndrome::invalid_request;
constexpr uint8_t denied = wire::syndrome::access_error;

// The NAK may have the PSN of any packet from `earliest` on.
Task<> expect_refusal(Probe& p, Message packets, uint8_t syndrome, size_t earliest) {
  const Psn first = packets[earliest].psn;
  const Psn last = packets.back().psn;
  std::string due = fmt::format("{} psn {}", nak_text(syndrome), first.value());
  if (first != last) due += fmt::format(", or up to {}", last.value());
  p.transmit(packets);
  const Answer answer = co_await p.expect(last, due);
  const uint32_t index = answer.psn.since(packets[0].psn);
  if (answer.is_rnr() && index < packets.size() && packets[index].needs_receive())
    throw Skip{"it has no receive posted, and answers with RNR NAKs", true};
  if (!answer.is_nak(syndrome) || index < earliest || index >= packets.size()) p.fail(due);
}

Task<> expect_refusal(Probe& p, const Request& request, uint8_t syndrome) {
  return expect_refusal(p, Message{request}, syndrome, 0);
}

// A reset may clear the memory, so the bytes only have to differ from the refused ones.
Task<> expect_not_written(Probe& p, Data refused) {
  p.is_unchecked = !p.supports(can::read);
  if (p.is_unchecked) co_return;
  co_await p.renew();
  const Data found = co_await fetch(p, 0, refused.size());
  if (found == refused) {
    p.fail("nothing of the refused Write lands",
           fmt::format("at {:#x}: {}", p.origin, hex_text(found)));
  }
}

Request of_eight_bytes(Probe& p, uint8_t opcode) {
  if (opcode == wire::op::write_only) return p.write(0, p.random_bytes(8))[0];
  return opcode == wire::op::read_request ? p.read(0, 8) : change_word(p, opcode, 0, 1);
}

Task<> wrong_key(Probe& p, uint8_t opcode, uint32_t flipped, bool asks) {
  Image image(p, 8);
  if (opcode == wire::op::write_only) co_await image.prepare();
  Request request = of_eight_bytes(p, opcode);
  request.rkey = Rkey{raw(request.rkey) ^ flipped};
  request.ack_request = asks;
  co_await expect_refusal(p, request, denied);
  if (opcode == wire::op::write_only) co_await expect_not_written(p, request.payload);
}

enum class Outside : uint8_t { past_end, before_start, by_4_gib, round_zero };

Task<> out_of_bounds(Probe& p, uint8_t opcode, Outside where) {
  Request request = of_eight_bytes(p, opcode);
  const uint64_t start = p.settings.address;
  const uint64_t end = start + p.settings.length;
  const bool is_atomic = request.info().carries(wire::has::atomic_eth);
  switch (where) {
    case Outside::past_end: request.address = is_atomic ? end & ~uint64_t{7} : end - 7; break;
    case Outside::before_start: request.address = start - 1; break;
    case Outside::by_4_gib: request.address += ((p.settings.length >> 32) + 1) << 32; break;
    case Outside::round_zero: request.address = ~uint64_t{3}; break;
  }
  co_await expect_refusal(p, request, denied);
}

// Its first packet fits. It may be refused there, by its RETH, or where it leaves the region.
Task<> long_write_past_end(Probe& p) {
  need_room(p, p.mtu);
  p.origin = p.settings.address + p.settings.length - p.mtu;
  co_await expect_refusal(p, p.write(0, p.random_bytes(p.mtu + 4)), denied, 0);
}

Task<> misaligned(Probe& p, uint8_t opcode, uint64_t skew) {
  Request request = of_eight_bytes(p, opcode);
  request.address += skew;
  co_await expect_refusal(p, request, invalid);
}

// More NAKs do no harm.
Task<> halted_after_refusal(Probe& p, bool reuses_psn) {
  Image image(p, 8);
  co_await image.prepare();
  Request bad = p.plain();
  bad.rkey = Rkey{raw(bad.rkey) ^ 1};
  {
    const Probe::Under under(p, Rule::key_checked);
    co_await expect_refusal(p, bad, denied);
  }
  if (reuses_psn) p.take_back(bad.psn);
  const Request good = image.write(0, 8)[0];
  p.transmit(good);
  const std::optional<Answer> answer = co_await p.listen(bad.psn, p.quiet());
  if (answer && answer->is_positive()) p.fail("no answer, or a NAK");
  co_await expect_not_written(p, good.payload);
}

Task<> send_past_receive(Probe& p) {
  if (!p.settings.receive_bytes) throw Skip{"it needs the size of the receives"};
  const size_t size = size_t{*p.settings.receive_bytes} + 1;
  if (size > 32 * p.mtu) throw Skip{"it needs receives of less than 32 MTUs"};
  const Message message = p.send(p.random_bytes(size));
  co_await expect_refusal(p, message, invalid, message.size() - 1);
}

// One packet of a sequence. Only the last of a sequence is at fault.
struct Piece {
  uint8_t opcode;
  Size payload;
  Size dma_length{};
};

Task<> bad_sequence(Probe& p, std::vector<Piece> pieces) {
  Message packets;
  for (const Piece& piece : pieces) {
    Request packet = p.bare(piece.opcode);
    packet.psn = packet.psn + packets.size();
    packet.ack_request = &piece == &pieces.back();
    packet.address = p.origin;
    packet.rkey = p.settings.rkey;
    packet.length = static_cast<uint32_t>(piece.dma_length.at(p.mtu));
    packet.payload = p.random_bytes(piece.payload.at(p.mtu));
    if (packet.info().carries(wire::has::reth)) need_room(p, packet.length);
    if (!packet.ack_request && packet.info().operation == wire::Operation::send &&
        packet.payload.size() > p.settings.receive_bytes.value_or(3 * p.mtu)) {
      throw Skip{"it needs receives of " + std::to_string(packet.payload.size()) + " bytes"};
    }
    packets.push_back(std::move(packet));
  }
  co_await expect_refusal(p, packets, invalid, packets.size() - 1);
}

Task<> refused_or_dropped(Probe& p, Twist twist) {
  Request request = p.write(0, p.random_bytes(5))[0];
  request.twist = twist;
  p.transmit(request);
  const std::optional<Answer> answer = co_await p.listen(request.psn, p.quiet());
  if (answer && (!answer->is_nak(invalid) || answer->psn != request.psn))
    p.fail(fmt::format("{} psn {}, or no answer", nak_text(invalid), request.psn.value()));
  p.remark = answer ? "it refused it" : "it dropped it";
}

void add_access_cases(Cases& cases) {
  using enum Outside;
  constexpr unsigned fatal = trait::fatal;
  constexpr uint8_t write = wire::op::write_only;
  constexpr uint8_t read = wire::op::read_request;
  constexpr Rule key = Rule::key_checked;
  constexpr Rule bounds = Rule::bounds_checked;
  cases.add("key.write", key, can::write, fatal, wrong_key, write, 1U, true);
  cases.add("key.write_top_bit", key, can::write, fatal, wrong_key, write, 1U << 31, true);
  cases.add("key.write_unasked", key, can::write, fatal, wrong_key, write, 1U, false);
  cases.add("key.read", key, can::read, fatal, wrong_key, read, 1U, true);
  for (const auto& [name, opcode, needs] : atomics)
    cases.add(std::string("key.") + name, key, needs, fatal, wrong_key, opcode, 1U, true);

  const auto add_bounds = [&](const std::string& stem, unsigned needs, uint8_t opcode) {
    cases.add(stem + "_past_end", bounds, needs, fatal, out_of_bounds, opcode, past_end);
    cases.add(stem + "_before_start", bounds, needs, fatal, out_of_bounds, opcode, before_start);
    cases.add(stem + "_4_gib_on", bounds, needs, fatal, out_of_bounds, opcode, by_4_gib);
    cases.add(stem + "_round_zero", bounds, needs, fatal, out_of_bounds, opcode, round_zero);
  };
  add_bounds("bounds.write", can::write, write);
  cases.add("bounds.long_write", bounds, can::write, fatal, long_write_past_end);
  add_bounds("bounds.read", can::read, read);
  for (const auto& [name, opcode, needs] : atomics)
    cases.add(std::string("bounds.") + name, bounds, needs, fatal, out_of_bounds, opcode, past_end);
  for (const auto& [name, opcode, needs] : atomics) {
    for (const unsigned skew : {1U, 4U}) {
      cases.add(fmt::format("alignment.{}_by_{}", name, skew), Rule::atomic_aligned, needs, fatal,
                misaligned, opcode, skew);
    }
  }
  cases.add("error.next_psn", Rule::error_halts, can::write, fatal, halted_after_refusal, false);
  cases.add("error.same_psn", Rule::error_halts, can::write, fatal, halted_after_refusal, true);
  cases.add("length.send_past_receive", Rule::receive_fits, can::send, fatal, send_past_receive);
}

void add_malformed_cases(Cases& cases) {
  using namespace wire::op;
  constexpr unsigned traits = trait::fatal | trait::malformed;
  const auto add = [&](const char* name, Rule rule, unsigned needs, std::vector<Piece> pieces) {
    cases.add(name, rule, needs, traits, bad_sequence, std::move(pieces));
  };
  constexpr Size mtu{1, 0};
  constexpr Size few{0, 8};
  constexpr Piece opening{write_first, mtu, {2, 8}};
  constexpr Piece short_opening{write_first, mtu, {1, 8}};

  constexpr Rule size = Rule::packet_length;
  add("length.write_only_over_mtu", size, can::write, {{write_only, {1, 4}, {1, 4}}});
  add("length.write_first_short", size, can::write, {{write_first, {1, -4}, {2, 0}}});
  add("length.write_middle_short", size, can::write, {opening, {write_middle, {1, -4}}});
  add("length.send_only_over_mtu", size, can::send, {{send_only, {1, 4}}});
  add("length.send_first_short", size, can::send, {{send_first, {1, -4}}});

  constexpr Rule dma = Rule::dma_length;
  add("length.less_than_reth", dma, can::write, {{write_only, few, {0, 16}}});
  add("length.more_than_reth", dma, can::write, {{write_only, {0, 16}, few}});
  add("length.last_too_short", dma, can::write, {short_opening, {write_last, {0, 4}}});
  add("length.last_too_long", dma, can::write, {short_opening, {write_last, {0, 12}}});
  cases.add("length.no_padding", Rule::pad_count, can::write, traits, refused_or_dropped,
            Twist{"no padding, and a pad count of 0", [](Twisted& frame) {
                    frame.shorten(3);
                    frame.bth()[1] &= 0xcf;
                  }});

  constexpr Rule order = Rule::opcode_order;
  add("opcode.write_middle_alone", order, can::write, {{write_middle, mtu}});
  add("opcode.write_last_alone", order, can::write, {{write_last, few}});
  add("opcode.send_middle_alone", order, can::send, {{send_middle, mtu}});
  add("opcode.send_last_alone", order, can::send, {{send_last, few}});
  add("opcode.first_in_write", order, can::write, {opening, opening});
  add("opcode.only_in_write", order, can::write, {opening, {write_only, few, few}});
  add("opcode.read_in_write", order, can::write | can::read, {opening, {read_request, {}, few}});
  add("opcode.send_ends_write", order, can::write | can::send, {short_opening, {send_last, few}});
  add("opcode.write_ends_send", order, can::write | can::send,
      {{send_first, mtu}, {write_last, few}});
  cases.add("opcode.reserved", Rule::opcode_known, can::write, traits, refused_or_dropped,
            Twist{"opcode 0x1f", [](Twisted& frame) { frame.bth()[0] = 0x1f; }});
}

}  // namespace

void add_refusal_cases(Cases& cases) {
  add_access_cases(cases);
  add_malformed_cases(cases);
}

}  // namespace uroce::conform
