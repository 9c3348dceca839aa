#include "conform/probe.hpp"

#include <fmt/format.h>

#include "common/values.hpp"
#include "qp/attributes.hpp"
#include "transport/qp_context.hpp"

namespace uroce::conform {
namespace {

constexpr uint64_t plain_offset = 48;
// The most packets that are sent without waiting, so that a small receive buffer loses none.
constexpr size_t window_packets = 16;
constexpr unsigned rnr_tries = 4;

bool is_within(Psn psn, Psn first, Psn last) { return psn.since(first) <= last.since(first); }

}  // namespace

// A case's bytes depend on the seed and its name alone, so it sends the same when it runs by
// itself.
void Probe::begin(Rule rule, std::string_view name) {
  rule_ = rule;
  origin = settings.address + (-settings.address & 7);
  remark.clear();
  is_unchecked = false;
  random_state_ = settings.seed;
  for (const char letter : name) random_state_ = random() ^ static_cast<uint8_t>(letter);
}

// SplitMix64.
uint64_t Probe::random() {
  uint64_t value = random_state_ += 0x9e3779b97f4a7c15;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

Data Probe::random_bytes(size_t count) {
  Data bytes(count);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(1 + random() % 255);
  return bytes;
}

Task<> Probe::renew(Psn wish) {
  co_await connection_.open(wish);
  next_ = connection_.first_psn;
  unsettled_.clear();
  asked_for_ = not_ready_for_ = std::nullopt;
}

Request Probe::bare(uint8_t opcode) const {
  return {{.opcode = opcode, .ack_request = true, .dest_qpn = connection_.peer_qpn, .psn = next_}};
}

Request Probe::aimed(uint8_t opcode, uint64_t offset) const {
  Request request = bare(opcode);
  request.address = origin + offset;
  request.rkey = settings.rkey;
  return request;
}

Request Probe::planned(Request request, size_t psns) {
  next_ = next_ + psns;
  unsettled_.push_back(request);
  return request;
}

// A Write's opcodes lie as a Send's do: FIRST, MIDDLE, LAST and ONLY, the last two each followed by
// its form with an immediate.
Message Probe::split(uint8_t first_opcode, Bytes data, bool immediate) {
  Message message;
  const size_t count = transport::packets_for(data.size(), mtu);
  for (size_t index = 0; index < count; ++index) {
    const bool is_last = index + 1 == count;
    const int place = !is_last     ? (index == 0 ? wire::op::send_first : wire::op::send_middle)
                      : index == 0 ? wire::op::send_only + (immediate ? 1 : 0)
                                   : wire::op::send_last + (immediate ? 1 : 0);
    Request request = bare(static_cast<uint8_t>(first_opcode + place));
    const Bytes part = data.subspan(index * mtu, is_last ? data.size() - index * mtu : mtu);
    request.psn = next_ + index;
    request.ack_request = is_last;
    request.immediate = static_cast<uint32_t>(random());
    request.payload.assign(part.begin(), part.end());
    message.push_back(std::move(request));
  }
  return message;
}

Message Probe::write(uint64_t offset, Bytes data, bool immediate) {
  Message message = split(wire::op::write_first, data, immediate);
  message[0].address = origin + offset;
  message[0].rkey = settings.rkey;
  message[0].length = static_cast<uint32_t>(data.size());
  for (const Request& request : message) planned(request, 1);
  return message;
}

Message Probe::send(Bytes data, bool immediate) {
  Message message = split(wire::op::send_first, data, immediate);
  for (const Request& request : message) planned(request, 1);
  return message;
}

Request Probe::read(uint64_t offset, size_t length) {
  Request request = aimed(wire::op::read_request, offset);
  request.length = static_cast<uint32_t>(length);
  return planned(request, transport::packets_for(length, mtu));
}

Request Probe::fetch_add(uint64_t offset, uint64_t addend) {
  Request request = aimed(wire::op::fetch_add, offset);
  request.operand = addend;
  return planned(request, 1);
}

Request Probe::compare_swap(uint64_t offset, uint64_t compare, uint64_t swap) {
  Request request = aimed(wire::op::compare_swap, offset);
  request.compare = compare;
  request.operand = swap;
  return planned(request, 1);
}

Request Probe::plain() {
  if (supports(can::write)) return write(plain_offset, random_bytes(8))[0];
  if (supports(can::read)) return read(plain_offset, 8);
  if (supports(can::fetch_add)) return fetch_add(plain_offset, 0);
  if (supports(can::compare_swap)) return compare_swap(plain_offset, 0, 0);
  return send(random_bytes(8))[0];
}

void Probe::take_back(Psn psn) {
  next_ = psn;
  while (!unsettled_.empty() && classify(unsettled_.back().psn, psn) != PsnOrder::duplicate)
    unsettled_.pop_back();
}

void Probe::settle(Psn through) {
  while (!unsettled_.empty() && classify(unsettled_.front().psn, through) != PsnOrder::ahead)
    unsettled_.pop_front();
}

void Probe::transmit(std::span<const Request> requests) {
  for (const Request& request : requests) transmit(request);
}

void Probe::fail(std::string due, std::string came) const {
  throw Failure{rule_, std::move(due), std::move(came)};
}

Task<std::optional<Answer>> Probe::listen(Psn psn, Duration patience) {
  const Time since = link_.now();
  while (true) {
    const bool came = co_await link_.wait(Link::Awaited::answer, since, patience);
    if (!came) co_return std::nullopt;
    Answer answer = std::move(link_.answers.front());
    link_.answers.pop_front();
    if (answer.fault) throw Failure{*answer.fault, "an answer that a requester can take"};
    asked_for_.reset();
    if (answer.is_nak(wire::syndrome::sequence_error)) asked_for_ = answer.psn;
    const uint32_t age = psn.since(answer.psn);
    if (!answer.is_positive() || age == 0 || age > far_psns) co_return answer;
  }
}

Task<Answer> Probe::expect(Psn psn, std::string due) {
  link_.broken_by_stray.reset();
  std::optional<Answer> answer = co_await listen(psn, settings.timeout);
  // What followed a packet that drew an RNR NAK may draw a sequence NAK, however late.
  const std::optional<Psn> not_ready = std::exchange(not_ready_for_, std::nullopt);
  if (answer && answer->is_nak(wire::syndrome::sequence_error) && answer->psn == not_ready)
    answer = co_await listen(psn, settings.timeout);
  if (answer) co_return std::move(*answer);
  throw Failure{link_.broken_by_stray.value_or(rule_), due,
                "then nothing, for " + duration_text(settings.timeout)};
}

Task<Answer> Probe::expect_ack(Psn psn, Psn latest) {
  std::string due = fmt::format("ACK psn {}", psn.value());
  if (latest != psn) due += fmt::format(", or up to {}", latest.value());
  Answer answer = co_await expect(psn, due);
  if (!answer.is_ack() || !is_within(answer.psn, psn, latest)) fail(due);
  if (!answer.payload.empty()) fail(due + ", with no payload");
  settle(answer.psn);
  co_return answer;
}

Task<Answer> Probe::expect_nak(uint8_t syndrome, Psn psn) {
  const std::string due = fmt::format("{} psn {}", nak_text(syndrome), psn.value());
  Answer answer = co_await expect(psn, due);
  if (!answer.is_nak(syndrome) || answer.psn != psn) fail(due);
  co_return answer;
}

Task<Answer> Probe::expect_read(Request request, bool any_start) {
  const size_t count = transport::packets_for(request.length, mtu);
  Data data;
  Answer answer;
  for (size_t index = 0; index < count; ++index) {
    const bool is_last = index + 1 == count;
    const Psn psn = request.psn + index;
    const size_t size = is_last ? request.length - data.size() : mtu;
    const size_t pad = -size & 3;
    const uint8_t opcode = wire::op::read_response(index == 0, is_last);
    std::string due =
        fmt::format("{} psn {}, payload {}", wire::opcode_name(opcode), psn.value(), size);
    if (pad != 0) due += fmt::format(", pad {}", pad);
    answer = co_await expect(psn, due);
    const bool is_resumed = any_start && answer.opcode == wire::op::read_response(false, is_last);
    if ((answer.opcode != opcode && !is_resumed) || !answer.is_positive() || answer.psn != psn ||
        answer.payload.size() != size || answer.pad != pad) {
      fail(due);
    }
    data.insert(data.end(), answer.payload.begin(), answer.payload.end());
  }
  settle(request.psn);
  answer.payload = std::move(data);
  co_return answer;
}

Task<Answer> Probe::expect_answer(Request request) {
  Answer answer;
  if (request.opcode == wire::op::read_request) {
    answer = co_await expect_read(request);
  } else if (request.info().carries(wire::has::atomic_eth)) {
    const std::string due = fmt::format("ATOMIC_ACK psn {}", request.psn.value());
    answer = co_await expect(request.psn, due);
    if (answer.opcode != wire::op::atomic_acknowledge || !answer.is_positive() ||
        answer.psn != request.psn || !answer.payload.empty()) {
      fail(due);
    }
    settle(request.psn);
  } else {
    answer = co_await expect_ack(request.psn);
  }
  co_return answer;
}

Task<> Probe::expect_silence(Psn expected) {
  const std::optional<Answer> answer = co_await listen(expected, quiet());
  if (answer) fail("no answer");
}

Task<> Probe::wait_out(Answer rnr) {
  const Duration delay = qp::rnr_delay(rnr.syndrome & wire::syndrome::value_mask);
  not_ready_for_ = rnr.psn;
  co_await link_.pause(std::max(delay, quiet()));
  link_.answers.clear();
}

// A Write whose last packet found no receive is still open, and is ended without its immediate.
Task<> Probe::give_up_on(Request refused) {
  take_back(refused.psn);
  if (refused.opcode != wire::op::write_last_immediate) co_return;
  refused.opcode = wire::op::write_last;
  transmit(planned(refused, 1));
  co_await expect_ack(refused.psn);
}

Task<Answer> Probe::deliver(Message message) {
  for (size_t at = window_packets - 1; at < message.size(); at += window_packets)
    message[at].ack_request = true;
  Answer answer;
  unsigned tries = 0;
  for (size_t from = 0; from < message.size();) {
    const size_t to = std::min((from / window_packets + 1) * window_packets, message.size());
    const Psn last = message[to - 1].psn;
    const std::string due = fmt::format("ACK psn {}", last.value());
    transmit(std::span(message).subspan(from, to - from));
    answer = co_await expect(last, due);
    if (answer.is_rnr() && is_within(answer.psn, message[from].psn, last)) {
      from = answer.psn.since(message[0].psn);
      co_await wait_out(answer);
      if (++tries < rnr_tries) continue;
      if (!message[from].needs_receive()) fail(due);
      co_await give_up_on(message[from]);
      throw Skip{"it has no receive posted, and answers with RNR NAKs", true};
    }
    if (!answer.is_ack() || answer.psn != last) fail(due);
    if (!answer.payload.empty()) fail(due + ", with no payload");
    settle(last);
    from = to;
  }
  co_return answer;
}

Task<Answer> Probe::exchange(Request request) {
  if (request.needs_receive() || request.info().operation == wire::Operation::write)
    return deliver({std::move(request)});
  transmit(request);
  return expect_answer(std::move(request));
}

Task<Answer> Probe::fence() {
  const Under under(*this, Rule::psn_advances);
  Answer answer = co_await exchange(plain());
  co_return answer;
}

// Going back N closes any gap and ends any open message. A NAK or a duplicate's ACK then tells
// which PSN it expects, if that is not the tester's. It may have sent its one NAK already.
Task<> Probe::regain_step() {
  for (const Request& request : std::exchange(unsettled_, {})) transmit(request);
  for (unsigned tries = 0; tries < 4; ++tries) {
    co_await link_.pause(quiet());
    link_.answers.clear();
    const Request request = plain();
    transmit(request);
    std::optional<Answer> answer;
    try {
      answer = co_await listen(request.psn, settings.timeout);
    } catch (const Failure&) {
      answer.reset();
    }
    take_back(request.psn);
    next_ = asked_for_.value_or(next_);
    if (!answer) continue;
    if (answer->is_positive()) next_ = answer->psn + 1;
    if (answer->psn == request.psn && (answer->is_positive() || answer->is_rnr())) co_return;
  }
  throw Unreachable{"the peer no longer answers a plain request rightly"};
}

}  // namespace uroce::conform
