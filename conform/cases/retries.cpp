// What a lossy network makes a responder see: duplicates, repeated Reads and atomics, and gaps.
// A responder may keep the packets that follow a gap, so each of those is sent again unchanged.
#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

Task<> duplicate_of_latest(Probe& p, bool is_send) {
  const Request request = is_send ? p.send(p.random_bytes(4))[0] : p.plain();
  co_await p.exchange(request);
  p.transmit(request);
  co_await p.expect_ack(request.psn);
}

// Executed again, it would undo the later Write.
Task<> duplicate_of_earlier(Probe& p, Size size) {
  Image image(p, size.at(p.mtu));
  const Message first = image.write(0, size.at(p.mtu));
  co_await p.deliver(first);
  const Answer latest = co_await p.deliver(image.write(0, size.at(p.mtu)));
  p.transmit(first);
  co_await p.expect_ack(first.back().psn, latest.psn);
  co_await image.verify();
}

// The requester goes back to a packet of a message that is still open.
Task<> duplicate_in_open_message(Probe& p, size_t back_to) {
  Image image(p, 2 * p.mtu + 4);
  co_await image.prepare();
  const Message message = image.write(0, 2 * p.mtu + 4);
  p.transmit(std::span(message).first(2));
  p.transmit(std::span(message).subspan(back_to));
  co_await p.expect_ack(message.back().psn);
  co_await image.verify();
}

Task<> repeat_read(Probe& p, Size size, bool after_write) {
  Image image(p, size.at(p.mtu) + 8);
  co_await image.prepare();
  const Request read = p.read(0, size.at(p.mtu));
  co_await p.exchange(read);
  if (after_write) co_await p.deliver(image.write(size.at(p.mtu), 8));
  const Answer again = co_await p.exchange(read);
  image.compare(0, again.payload);
}

Task<> resume_read(Probe& p, uint32_t received, bool any_start) {
  Image image(p, 2 * p.mtu + 4);
  co_await image.prepare();
  Request read = p.read(0, 2 * p.mtu + 4);
  {
    const Probe::Under under(p, Rule::read_answered);
    co_await p.exchange(read);
  }
  read.psn = read.psn + received;
  read.address += received * p.mtu;
  read.length -= received * p.mtu;
  p.transmit(read);
  const Answer rest = co_await p.expect_read(read, any_start);
  image.compare(received * p.mtu, rest.payload);
}

// The Write puts the word back as it was, so that a second compare-swap would show too.
Task<> repeat_atomic(Probe& p, uint8_t opcode, bool after_write) {
  const uint64_t half = p.random() >> 32;
  const uint64_t word = half | __builtin_bswap64(half);
  const uint64_t changed = p.random();
  co_await store_word(p, word);
  const Request atomic = change_word(p, opcode, word, changed);
  co_await p.exchange(atomic);
  if (after_write) co_await p.deliver(p.write(0, bytes_of(word)));
  const Answer again = co_await p.exchange(atomic);
  expect_value(p, again, word);
  co_await expect_word(p, after_write ? word : changed);
}

Task<> gap_of(Probe& p, size_t lost) {
  Image image(p, 4 * (lost + 1));
  co_await image.prepare();
  Message writes;
  for (size_t index = 0; index <= lost; ++index) writes.push_back(image.write(4 * index, 4)[0]);
  p.transmit(writes.back());
  co_await p.expect_nak(wire::syndrome::sequence_error, writes[0].psn);
  p.transmit(writes);
  co_await p.expect_ack(writes.back().psn);
  co_await image.verify();
}

// The lost packet is a Read of the bytes that the early one would change.
Task<> early_write_waits(Probe& p) {
  Image image(p, 8);
  co_await image.prepare();
  const Request lost = p.read(0, 8);
  const Request early = p.write(0, image.unlike(0, 8))[0];
  p.transmit(early);
  co_await p.expect_nak(wire::syndrome::sequence_error, lost.psn);
  const Answer answer = co_await p.exchange(lost);
  image.compare(0, answer.payload);
  co_await p.exchange(early);
}

Task<> gap_in_message(Probe& p, size_t lost) {
  Image image(p, 2 * p.mtu + 4);
  co_await image.prepare();
  const Message message = image.write(0, 2 * p.mtu + 4);
  p.transmit(std::span(message).first(lost));
  p.transmit(message[lost + 1]);
  co_await p.expect_nak(wire::syndrome::sequence_error, message[lost].psn);
  p.transmit(std::span(message).subspan(lost));
  co_await p.expect_ack(message.back().psn);
  co_await image.verify();
}

Task<> gap_before_read(Probe& p) {
  const Request lost = p.plain();
  const Request early = p.read(0, 8);
  p.transmit(early);
  co_await p.expect_nak(wire::syndrome::sequence_error, lost.psn);
  p.transmit(lost);
  co_await p.exchange(early);
}

Task<> gap_before_atomic(Probe& p) {
  const uint64_t word = co_await load_word(p);
  const Request lost = p.plain();
  const Request early = p.fetch_add(0, 1);
  p.transmit(early);
  co_await p.expect_nak(wire::syndrome::sequence_error, lost.psn);
  p.transmit(lost);
  const Answer answer = co_await p.exchange(early);
  expect_value(p, answer, word);
  co_await expect_word(p, word + 1);
}

Task<> one_nak_for_each_gap(Probe& p, unsigned gaps, size_t early) {
  for (unsigned gap = 0; gap < gaps; ++gap) {
    Message writes;
    while (writes.size() <= early) writes.push_back(p.plain());
    p.transmit(std::span(writes).subspan(1));
    co_await p.expect_nak(wire::syndrome::sequence_error, writes[0].psn);
    co_await p.expect_silence(writes[0].psn);
    p.transmit(writes);
    co_await p.expect_ack(writes.back().psn);
  }
}

}  // namespace

void add_retry_cases(Cases& cases) {
  constexpr unsigned write = can::write;
  constexpr unsigned read = can::read;
  constexpr Rule again = Rule::duplicate_acknowledged;
  cases.add("duplicate.write", again, write, 0, duplicate_of_latest, false);
  cases.add("duplicate.send", again, can::send, 0, duplicate_of_latest, true);
  cases.add("duplicate.earlier_write", again, write, 0, duplicate_of_earlier, Size{0, 8});
  cases.add("duplicate.long_write", again, write, 0, duplicate_of_earlier, Size{2, 4});
  cases.add("duplicate.first_packet", again, write, 0, duplicate_in_open_message, 0U);
  cases.add("duplicate.middle_packet", again, write, 0, duplicate_in_open_message, 1U);

  cases.add("repeat.read", Rule::read_repeated, read, 0, repeat_read, Size{0, 8}, false);
  cases.add("repeat.long_read", Rule::read_repeated, read, 0, repeat_read, Size{2, 4}, false);
  cases.add("repeat.read_after_write", Rule::read_repeated, read | write, 0, repeat_read,
            Size{0, 8}, true);
  cases.add("repeat.read_from_middle", Rule::read_resumed, read, 0, resume_read, 1U, true);
  cases.add("repeat.read_from_last", Rule::read_resumed, read, 0, resume_read, 2U, true);
  cases.add("repeat.read_restarts", Rule::read_resumed_opcode, read, 0, resume_read, 1U, false);
  for (const auto& [name, opcode, needs] : atomics) {
    const std::string stem = std::string("repeat.") + name;
    cases.add(stem, Rule::atomic_once, needs, 0, repeat_atomic, opcode, false);
    cases.add(stem + "_after_write", Rule::atomic_once, needs | write, 0, repeat_atomic, opcode,
              true);
  }

  cases.add("gap.of_1", Rule::gap_nak, write, 0, gap_of, 1U);
  cases.add("gap.of_9", Rule::gap_nak, write, 0, gap_of, 9U);
  cases.add("gap.write_waits", Rule::gap_nak, write | read, 0, early_write_waits);
  cases.add("gap.first_packet", Rule::gap_nak, write, 0, gap_in_message, 0U);
  cases.add("gap.middle_packet", Rule::gap_nak, write, 0, gap_in_message, 1U);
  cases.add("gap.before_read", Rule::gap_nak, write | read, 0, gap_before_read);
  cases.add("gap.before_atomic", Rule::gap_nak, write | can::fetch_add, 0, gap_before_atomic);
  cases.add("gap.one_nak", Rule::gap_one_nak, write, 0, one_nak_for_each_gap, 1U, 3U);
  cases.add("gap.second_gap", Rule::gap_one_nak, write, 0, one_nak_for_each_gap, 2U, 1U);
}

}  // namespace uroce::conform
