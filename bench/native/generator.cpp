#include "bench/native/generator.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <sstream>

namespace uroce::bench {
namespace {

namespace op = wire::op;

constexpr size_t send_burst = 32;
constexpr double patience_seconds = 5;

// Answers are untagged IPv4, as the requests are.
constexpr size_t udp_at = wire::ethernet_bytes + wire::ipv4_bytes;
constexpr size_t bth_at = udp_at + wire::udp_bytes;
constexpr size_t aeth_at = bth_at + wire::bth_bytes;
constexpr size_t data_at = aeth_at + wire::aeth_bytes;

bool is_roce(Bytes frame) {
  return frame.size() >= data_at &&
         load_be16(&frame[wire::ethernet_bytes - 2]) == wire::ether_type::ipv4 &&
         frame[wire::ethernet_bytes + 9] == wire::ip_protocol::udp &&
         load_be16(&frame[udp_at + 2]) == wire::roce_port;
}

// Unlike memcmp, it costs the same whether or not the bytes are right.
uint64_t digest(Bytes bytes) {
  return bytes.size() == sizeof(uint64_t) ? load<uint64_t>(bytes.data())
                                          : crc32_gzip_refl(0, bytes.data(), bytes.size());
}

}  // namespace

Generator::Generator(Station& station, Plan plan) : station_(station), plan_(std::move(plan)) {
  Work work = plan_.work;
  for (const Qpn qpn : plan_.qpns) {
    work.qpn = qpn;
    flows_.push_back({work, plan_.psn, plan_.psn});
    ++work.seed;
    if (work.opcode != op::fetch_add) work.address += uint64_t{Requests::slots} * work.size;
  }
}

Outcome Generator::run() {
  const uint8_t opcode = plan_.work.opcode;
  // An echo may just have been woken. A responder gets an untimed exchange too, below.
  if (plan_.peer == Peer::echo) exchange(opcode, Requests::slots, patience_seconds);
  if (plan_.peer != Peer::responder) return exchange(opcode, plan_.count, plan_.seconds);
  if (opcode == op::fetch_add) return run_fetch_adds();

  exchange(op::write_only, Requests::slots, patience_seconds);
  note_written();
  const Outcome outcome = exchange(opcode, plan_.count, plan_.seconds);
  if (opcode == op::write_only) {
    note_written();
    exchange(op::read_request, Requests::slots, patience_seconds);
  }
  return outcome;
}

void Generator::note_written() {
  for (Flow& flow : flows_) {
    Psn psn = flow.next;
    for (uint32_t i = 0; i < Requests::slots; ++i) {
      psn = psn.previous();
      flow.digests[Requests::slot_of(psn)] = digest(flow.requests->payload(psn));
    }
  }
}

// Adds 1 through each QP, and returns what the word then holds.
uint64_t Generator::add_once() {
  exchange(op::fetch_add, 1, patience_seconds);
  return std::ranges::max_element(flows_, {}, &Flow::least_original)->least_original;
}

// Between them, the QPs must see every value from the first to the last, each once.
Outcome Generator::run_fetch_adds() {
  const uint64_t first = add_once();
  const Outcome outcome = exchange(op::fetch_add, plan_.count, plan_.seconds);
  const uint64_t last = first + outcome.requests;
  for (uint64_t value = first; value != last; ++value) {
    sum_ -= value;
    squares_ -= value * value;
  }
  const bool each_once = sum_ == 0 && squares_ == 0;
  const uint64_t found = add_once() - flows_.size();
  if (found != last) {
    throw std::runtime_error("the word holds " + std::to_string(found) + ", and should hold " +
                             std::to_string(last));
  }
  if (!each_once) throw std::runtime_error("the Fetch&Adds did not return each value once");
  return outcome;
}

Outcome Generator::exchange(uint8_t opcode, uint64_t count, double seconds) {
  for (Flow& flow : flows_) {
    flow.work.opcode = opcode;
    flow.requests.emplace(plan_.path, flow.work);
    flow.unsent = count;
  }
  opcode_ = opcode;
  outcome_ = {};
  sum_ = squares_ = 0;

  const auto is_open = [](const Flow& flow) {
    return flow.unsent != 0 || flow.oldest != flow.next;
  };
  const Stopwatch watch;
  double last_progress = 0;
  size_t moved = 0;
  for (uint64_t pass = 1; std::ranges::any_of(flows_, is_open); ++pass) {
    for (Flow& flow : flows_) moved += send(flow);
    if (plan_.peer != Peer::none) moved += receive();
    if (pass % 16 != 0) continue;  // The clock costs as much as a small frame.
    const double now = watch.seconds();
    if (std::exchange(moved, 0) != 0) last_progress = now;
    if (now - last_progress > patience_seconds) {
      const Flow& flow = *std::ranges::find_if(flows_, is_open);
      fail(flow, flow.oldest, "no answer came; `uroce why` may say why");
    }
    if (now < seconds || outcome_.requests == 0) continue;
    for (Flow& flow : flows_) flow.unsent = 0;
  }
  outcome_.seconds = watch.seconds();
  return outcome_;
}

size_t Generator::send(Flow& flow) {
  const size_t room = plan_.window - flow.next.since(flow.oldest);
  const size_t count = std::min({send_burst, room, flow.unsent});
  std::array<uint8_t*, send_burst> buffers;
  if (count == 0 || !station_.pool().take({buffers.data(), count})) return 0;
  for (size_t i = 0; i < count; ++i) {
    frames_[i] =
        station_.pool().frame_at(buffers[i], flow.requests->write(buffers[i], flow.next + i));
  }
  const auto burst = std::span(frames_).first(count);
  const size_t sent = station_.wire().transmit(burst);
  station_.pool().free(burst.subspan(sent));
  flow.next = flow.next + sent;
  flow.unsent -= sent;
  if (plan_.peer == Peer::none) {
    flow.oldest = flow.next;
    outcome_.requests += sent;
  }
  return sent;
}

size_t Generator::receive() {
  const auto burst = std::span(frames_).first(station_.wire().receive(frames_));
  const uint64_t before = outcome_.requests;
  for (const nic::Frame& frame : burst) {
    if (is_roce(frame.bytes())) take_answer(frame.bytes());
  }
  station_.pool().free(burst);
  return outcome_.requests - before;
}

void Generator::take_answer(Bytes frame) {
  const Qpn qpn{load_be32(&frame[bth_at + 4]) & mask24};
  const auto found = std::ranges::find(plan_.qpns, qpn);
  if (found == plan_.qpns.end()) return;
  Flow& flow = flows_[found - plan_.qpns.begin()];
  const Psn psn(load_be32(&frame[bth_at + 8]));
  const uint8_t opcode = frame[bth_at];
  const uint8_t syndrome = frame[aeth_at];
  if (plan_.peer == Peer::responder && (syndrome & wire::syndrome::kind_mask) != 0) {
    std::ostringstream fault;
    fault << "NAK 0x" << std::hex << unsigned{syndrome} << "; `uroce why` says why";
    fail(flow, psn, fault.str());
  }
  const uint32_t earlier = psn.since(flow.oldest);
  if (earlier >= flow.next.since(flow.oldest)) fail(flow, psn, "no such request is in flight");

  if (opcode_ == op::write_only) {
    check(opcode == op::acknowledge, flow, psn, "the answer is not an ACK");
  } else {
    const uint32_t size = flow.work.size;
    if (earlier != 0) fail(flow, flow.oldest, "its answer was lost");
    if (frame.size() < data_at + size + wire::icrc_bytes) fail(flow, psn, "the answer is short");
    if (opcode_ == op::read_request) {
      check(opcode == op::read_only, flow, psn, "the answer is not a READ_ONLY: is the MTU small?");
      check(digest(frame.subspan(data_at, size)) == flow.digests[Requests::slot_of(psn)], flow, psn,
            "a Read returned other bytes than were written");
    } else {
      const uint64_t original = load_be64(&frame[data_at]);
      check(opcode == op::atomic_acknowledge, flow, psn, "the answer is not an atomic ACK");
      check(original >= flow.least_original, flow, psn, "the word did not grow");
      flow.least_original = original + 1;
      sum_ += original;
      squares_ += original * original;
    }
  }
  flow.oldest = psn + 1;
  outcome_.requests += earlier + 1;
  ++outcome_.answers;
}

void Generator::fail(const Flow& flow, Psn psn, const std::string& fault) {
  std::ostringstream text;
  text << "qp 0x" << std::hex << raw(flow.work.qpn) << std::dec << " "
       << wire::opcode_name(flow.work.opcode) << " psn " << psn.value() << ": " << fault;
  throw std::runtime_error(text.str());
}

}  // namespace uroce::bench
