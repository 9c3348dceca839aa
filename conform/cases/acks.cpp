// When ACKs come, the order of answers, and the MSN. No other case looks at the MSN.
#include <fmt/format.h>

#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

Task<> writes_back_to_back(Probe& p, bool each_asks) {
  constexpr size_t count = 12;
  Image image(p, 4 * count);
  co_await image.prepare();
  Request write;
  for (size_t index = 0; index < count; ++index) {
    write = image.write(4 * index, 4)[0];
    write.ack_request = each_asks || index + 1 == count;
    p.transmit(write);
  }
  co_await p.expect_ack(write.psn);
  const Probe::Under under(p, Rule::write_lands);
  co_await image.verify();
}

// A requester whose window is full waits for this ACK before it sends the rest.
Task<> ack_within_message(Probe& p) {
  need_room(p, 2 * p.mtu + 4);
  Message message = p.write(0, p.random_bytes(2 * p.mtu + 4));
  for (Request& packet : message) {
    packet.ack_request = true;
    co_await p.exchange(packet);
  }
}

Task<> answer_unasked(Probe& p, bool is_read) {
  Request request = is_read ? p.read(0, 8) : p.fetch_add(0, 0);
  request.ack_request = false;
  co_await p.exchange(request);
}

Task<> later_write_wins(Probe& p) {
  Image image(p, p.mtu + 4);
  p.transmit(image.write(0, p.mtu + 4));
  co_await p.deliver(image.write(p.mtu - 4, 8));
  co_await image.verify();
}

// The Write after the Read goes elsewhere: without a fence it may overtake the Read's data.
Task<> read_between_writes(Probe& p) {
  Image image(p, p.mtu + 12);
  co_await image.prepare();
  p.transmit(image.write(0, p.mtu + 4));
  const Request read = p.read(0, p.mtu + 4);
  const Request write = image.write(p.mtu + 4, 8)[0];
  p.transmit(read);
  p.transmit(write);
  const Answer answer = co_await p.expect_read(read);
  image.compare(0, answer.payload);
  co_await p.expect_ack(write.psn);
}

// The bytes read the same in either byte order.
Task<> atomic_after_write(Probe& p) {
  const uint64_t half = p.random() >> 32;
  const uint64_t word = half | __builtin_bswap64(half);
  co_await store_word(p, ~word);
  p.transmit(p.write(0, bytes_of(word)));
  const Answer answer = co_await p.exchange(p.fetch_add(0, 1));
  expect_value(p, answer, word);
}

void expect_msn(const Probe& p, const Answer& answer, uint32_t msn) {
  if (answer.msn != (msn & mask24))
    p.fail(fmt::format("msn {} in the answer with psn {}", msn & mask24, answer.psn.value()));
}

Task<> msn_of_new_qp(Probe& p) {
  if (!p.can_renew()) throw Skip{"it needs a new QP, and there is no CM or reset"};
  co_await p.renew();
  const Answer answer = co_await p.fence();
  expect_msn(p, answer, 1);
}

Task<> msn_of_writes(Probe& p) {
  const Answer before = co_await p.fence();
  const Answer next = co_await p.fence();
  expect_msn(p, next, before.msn + 1);
  Request unasked = p.plain();
  unasked.ack_request = false;
  p.transmit(unasked);
  const Answer last = co_await p.fence();
  expect_msn(p, last, before.msn + 3);
}

Task<> msn_of_message(Probe& p, bool is_send) {
  const Data data = p.random_bytes(p.mtu + 4);
  if (!is_send) need_room(p, data.size());
  if (is_send && data.size() > p.settings.receive_bytes.value_or(UINT32_MAX))
    throw Skip{fmt::format("it needs receives of {} bytes", data.size())};
  const Answer before = co_await p.fence();
  const Message message = is_send ? p.send(data) : p.write(0, data);
  const Answer answer = co_await p.deliver(message);
  expect_msn(p, answer, before.msn + 1);
}

// The Read's own response may count it, or not yet.
Task<> msn_of_read(Probe& p) {
  need_room(p, p.mtu + 4);
  const Answer before = co_await p.fence();
  const Answer answer = co_await p.exchange(p.read(0, p.mtu + 4));
  if (answer.msn != before.msn) expect_msn(p, answer, before.msn + 1);
  const Answer after = co_await p.fence();
  expect_msn(p, after, before.msn + 2);
}

Task<> msn_of_atomic(Probe& p, uint8_t opcode) {
  const Answer before = co_await p.fence();
  const Answer answer = co_await p.exchange(change_word(p, opcode, 0, 0));
  expect_msn(p, answer, before.msn + 1);
}

Task<> msn_after_duplicate(Probe& p, unsigned operation) {
  const Answer before = co_await p.fence();
  const Request request = operation == can::read   ? p.read(0, 8)
                          : operation == can::send ? p.send(p.random_bytes(4))[0]
                                                   : p.plain();
  co_await p.exchange(request);
  co_await p.exchange(request);
  const Answer after = co_await p.fence();
  expect_msn(p, after, before.msn + 2);
}

Task<> msn_after_gap(Probe& p) {
  const Answer before = co_await p.fence();
  const Request lost = p.plain();
  const Request early = p.plain();
  p.transmit(early);
  Answer answer;
  {
    const Probe::Under under(p, Rule::gap_nak);
    answer = co_await p.expect_nak(wire::syndrome::sequence_error, lost.psn);
  }
  expect_msn(p, answer, before.msn);
  p.transmit(lost);
  answer = co_await p.exchange(early);
  expect_msn(p, answer, before.msn + 2);
}

}  // namespace

void add_ack_cases(Cases& cases) {
  constexpr unsigned write = can::write;
  cases.add("ack.each_asks", Rule::acknowledged, write, 0, writes_back_to_back, true);
  cases.add("ack.last_asks", Rule::acknowledged, write, 0, writes_back_to_back, false);
  cases.add("ack.within_message", Rule::acknowledged, write, 0, ack_within_message);
  cases.add("ack.read_unasked", Rule::read_answered, can::read, 0, answer_unasked, true);
  cases.add("ack.atomic_unasked", Rule::atomic_answered, can::fetch_add, 0, answer_unasked, false);

  cases.add("pipeline.write_after_write", Rule::in_order, write, 0, later_write_wins);
  cases.add("pipeline.read_between_writes", Rule::in_order, write | can::read, 0,
            read_between_writes);
  cases.add("pipeline.atomic_after_write", Rule::in_order, write | can::fetch_add, 0,
            atomic_after_write);

  constexpr Rule counts = Rule::msn_counts;
  cases.add("msn.first", counts, write, 0, msn_of_new_qp);
  cases.add("msn.writes", counts, write, 0, msn_of_writes);
  cases.add("msn.long_write", counts, write, 0, msn_of_message, false);
  cases.add("msn.long_send", counts, write | can::send, 0, msn_of_message, true);
  cases.add("msn.read", counts, write | can::read, 0, msn_of_read);
  for (const auto& [name, opcode, needs] : atomics)
    cases.add(std::string("msn.") + name, counts, write | needs, 0, msn_of_atomic, opcode);
  cases.add("msn.duplicate_write", counts, write, 0, msn_after_duplicate, can::write);
  cases.add("msn.duplicate_send", counts, write | can::send, 0, msn_after_duplicate, can::send);
  cases.add("msn.duplicate_read", counts, write | can::read, 0, msn_after_duplicate, can::read);
  cases.add("msn.gap", counts, write, 0, msn_after_gap);
}

}  // namespace uroce::conform
