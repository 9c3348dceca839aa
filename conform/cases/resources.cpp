// What a responder has only so many of: saved Reads and atomics, and receives.
#include <fmt/format.h>

#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

// Each starts four bytes on, so that answers which change places show.
Message reads_at_once(Probe& p, size_t count) {
  Message reads;
  for (size_t index = 0; index < count; ++index) reads.push_back(p.read(index % 10 * 4, 8));
  return reads;
}

Task<> reads_to_depth(Probe& p, unsigned rounds) {
  Image image(p, 48);
  co_await image.prepare();
  const Message reads = reads_at_once(p, p.depth());
  for (unsigned round = 0; round < rounds; ++round) {
    p.transmit(reads);
    for (const Request& read : reads) {
      const Answer answer = co_await p.expect_read(read);
      image.compare(read.address - p.origin, answer.payload);
    }
  }
  p.remark = fmt::format("depth {}", p.depth());
}

Task<> atomics_to_depth(Probe& p, unsigned rounds) {
  const uint64_t word = co_await load_word(p);
  Message adds;
  while (adds.size() < p.depth()) adds.push_back(p.fetch_add(0, 1));
  for (unsigned round = 0; round < rounds; ++round) {
    p.transmit(adds);
    for (size_t index = 0; index < adds.size(); ++index) {
      const Answer answer = co_await p.expect_answer(adds[index]);
      expect_value(p, answer, word + index);
    }
  }
  co_await expect_word(p, word + adds.size());
  p.remark = fmt::format("depth {}", p.depth());
}

// A quick responder has answered one before the next comes, and never has too many.
Task<> reads_past_depth(Probe& p) {
  Image image(p, 48);
  co_await image.prepare();
  const Message reads = reads_at_once(p, std::bit_ceil(p.depth()) + 2);
  p.transmit(reads);
  p.remark = "it answered them all";
  for (const Request& read : reads) {
    const std::string due =
        fmt::format("READ_ONLY psn {}, payload 8, or {} for a Read past {}", read.psn.value(),
                    nak_text(wire::syndrome::invalid_request), p.depth());
    const Answer answer = co_await p.expect(read.psn, due);
    const uint32_t index = answer.psn.since(reads[0].psn);
    if (answer.is_nak(wire::syndrome::invalid_request) && index >= p.depth() &&
        index < reads.size()) {
      p.remark = "it refused one";
      break;
    }
    if (answer.opcode != wire::op::read_only || answer.psn != read.psn ||
        answer.payload.size() != read.length) {
      p.fail(due);
    }
    image.compare(read.address - p.origin, answer.payload);
  }
}

Task<> repeat_forgotten_atomic(Probe& p) {
  const Request old = p.fetch_add(0, 1);
  const Answer first = co_await p.exchange(old);
  for (unsigned count = 0; count <= std::bit_ceil(p.depth()); ++count) co_await load_word(p);
  p.transmit(old);
  const std::optional<Answer> answer = co_await p.listen(old.psn, p.quiet());
  if (answer && answer->is_nak(wire::syndrome::invalid_request)) {
    p.remark = "it refused it";
    co_return;
  }
  if (answer && answer->opcode == wire::op::atomic_acknowledge)
    expect_value(p, *answer, first.operand);
  p.remark = answer ? "it answered" : "it dropped it";
  co_await expect_word(p, first.operand + 1);
}

// Returns the request that drew an RNR NAK. Its PSN is the next one again.
Task<Request> use_up_receives(Probe& p, bool by_write) {
  constexpr unsigned usual_most = 256;
  const unsigned most = p.settings.receives.value_or(usual_most);
  for (unsigned count = 0; count <= most && !p.has_endless_receives; ++count) {
    const Data data = p.random_bytes(4);
    const Request request = by_write ? p.write(0, data, true)[0] : p.send(data)[0];
    const bool may_ack = count < most || !p.settings.receives;
    const std::string due =
        fmt::format("{}an RNR NAK psn {}", may_ack ? "ACK or " : "", request.psn.value());
    p.transmit(request);
    const Answer answer = co_await p.expect(request.psn, due);
    if (answer.psn != request.psn || !(answer.is_rnr() || (answer.is_ack() && may_ack)))
      p.fail(due);
    if (!answer.is_rnr()) continue;
    p.remark = fmt::format("RNR timer {}", answer.syndrome & wire::syndrome::value_mask);
    p.take_back(request.psn);
    co_await p.wait_out(answer);
    co_return request;
  }
  p.has_endless_receives = true;
  throw Skip{fmt::format("it had a receive for each of {} messages", usual_most)};
}

// A Write with the refused PSN shows that it is still the expected one.
Task<> rnr_keeps_psn(Probe& p, bool by_write) {
  co_await use_up_receives(p, by_write);
  Image image(p, 16);
  co_await p.deliver(image.write(0, 16));
  co_await image.verify();
}

// A receive may have been posted meanwhile, unless their number is known.
Task<> rnr_on_retry(Probe& p) {
  const Request refused = co_await use_up_receives(p, false);
  const bool may_ack = !p.settings.receives;
  const std::string due =
      fmt::format("{}an RNR NAK psn {}", may_ack ? "ACK or " : "", refused.psn.value());
  p.transmit(refused);
  const Answer answer = co_await p.expect(refused.psn, due);
  if (answer.psn != refused.psn || !(answer.is_rnr() || (answer.is_ack() && may_ack))) p.fail(due);
  if (answer.is_ack()) p.take_back(refused.psn + 1);
}

// rxe sends a sequence NAK here, and uroce nothing. A requester copes with both.
Task<> rnr_holds_up_later_packets(Probe& p) {
  const Request refused = co_await use_up_receives(p, false);
  const Request instead = p.plain();
  const Request later = p.plain();
  p.transmit(later);
  const std::optional<Answer> answer = co_await p.listen(refused.psn, p.quiet());
  if (answer && (answer->psn != refused.psn ||
                 !(answer->is_rnr() || answer->is_nak(wire::syndrome::sequence_error)))) {
    p.fail(fmt::format("no answer, or a sequence or RNR NAK psn {}", refused.psn.value()));
  }
  p.remark = answer ? "the later packet drew " + nak_text(answer->syndrome) : "it dropped it";
  p.transmit(instead);
  co_await p.exchange(later);
}

}  // namespace

void add_resource_cases(Cases& cases) {
  cases.add("depth.reads", Rule::depth_served, can::read, 0, reads_to_depth, 1U);
  cases.add("depth.reads_repeated", Rule::depth_served, can::read, 0, reads_to_depth, 2U);
  cases.add("depth.atomics", Rule::depth_served, can::fetch_add, 0, atomics_to_depth, 1U);
  cases.add("depth.atomics_repeated", Rule::depth_served, can::fetch_add, 0, atomics_to_depth, 2U);
  cases.add("depth.exceeded", Rule::depth_exceeded, can::read, trait::fatal, reads_past_depth);
  cases.add("depth.forgotten_atomic", Rule::atomic_once, can::fetch_add, trait::fatal,
            repeat_forgotten_atomic);

  constexpr unsigned needs = can::send | can::write;
  cases.add("rnr.send", Rule::rnr_nak, needs, 0, rnr_keeps_psn, false);
  cases.add("rnr.write_imm", Rule::rnr_nak, can::write | can::immediate, 0, rnr_keeps_psn, true);
  cases.add("rnr.retry", Rule::rnr_nak, needs, 0, rnr_on_retry);
  cases.add("rnr.later_packet", Rule::rnr_nak, needs, 0, rnr_holds_up_later_packets);
}

}  // namespace uroce::conform
