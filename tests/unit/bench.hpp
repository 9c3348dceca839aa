// Fixtures for the transport: one QP that faces hand-made packets, or two that face each other.
#pragma once

#include <ostream>

#include "tests/sim/rig/host.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::rig {

using namespace std::chrono_literals;
namespace op = wire::op;
namespace syndrome = wire::syndrome;

constexpr uint64_t base = 0x10000;  // Where a fixture's region starts.
constexpr uint32_t region_bytes = 0x80000;
constexpr Qpn peer_qpn{0x22};
// With this, a timeout brings all that was in flight, and not just the first packet.
inline const transport::Tuning whole_window{.congestion = transport::CongestionMode::none};

// What most tests look at in a packet. The last two are 0 without an AETH.
struct Seen {
  uint8_t opcode;
  uint32_t psn;
  uint8_t syndrome = 0;
  uint32_t msn = 0;

  bool operator==(const Seen&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Seen& seen) {
    return out << wire::opcode_name(seen.opcode) << " psn " << seen.psn << " syndrome "
               << int{seen.syndrome} << " msn " << seen.msn;
  }
};
using Packets = std::vector<Seen>;
using Statuses = std::vector<WcStatus>;
using Events = std::vector<AsyncEvent>;

inline Seen ack(uint32_t psn, uint32_t msn) { return {op::acknowledge, psn, syndrome::ack, msn}; }
inline Seen nak(uint8_t code, uint32_t psn, uint32_t msn = 0) {
  return {op::acknowledge, psn, code, msn};
}

inline Statuses statuses(Cq& cq) {
  Statuses result;
  for (const Completion& completion : cq.poll()) result.push_back(completion.status);
  return result;
}

inline Completion only(Cq& cq) {
  const auto completions = cq.poll();
  REQUIRE(completions.size() == 1);
  return completions[0];
}

struct Crafted : wire::Headers {
  Buffer payload{};
};

inline qp::Attributes with_mtu(uint32_t mtu) {
  qp::Attributes attributes = default_attributes;
  attributes.mtu = mtu;
  return attributes;
}

// Host 1, whose QP is in RTS and expects and sends PSN 100. The test plays host 2.
struct Bench {
  explicit Bench(const QpOptions& options = {}, qp::Attributes attributes = default_attributes,
                 const transport::Tuning& tuning = {})
      : host(1, base + region_bytes, std::make_shared<transport::PeerWindows>(1, tuning), 0,
             tuning),
        qp(add_qp(options, attributes)) {}

  Qp& add_qp(const QpOptions& options = {}, qp::Attributes attributes = default_attributes,
             unsigned peer = 2) {
    Qp& added = host.add_qp(options);
    attributes.dest_qpn = peer_qpn;
    const wire::Path path = path_between(1, peer);
    if (options.depth == 0) {
      host.engine.configure(added.endpoint, attributes, path);
    } else {
      host.bring_up(added, attributes, path);
    }
    return added;
  }

  // A request for the start of the region, whose RETH has the payload's length.
  Crafted request(uint8_t opcode, uint32_t psn, uint32_t bytes = 8) const {
    const wire::Operation operation = wire::info(opcode).operation;
    const bool bare =
        transport::needs_response(operation) && operation != wire::Operation::atomic_write;
    return {{.opcode = opcode,
             .ack_request = true,
             .dest_qpn = qp.qpn(),
             .psn = Psn(psn),
             .address = base,
             .rkey = region.key,
             .length = bytes,
             .operand = 5,
             .qkey = default_qkey,
             .source_qpn = peer_qpn},
            pattern(bare ? 0 : bytes, psn)};
  }
  Crafted response(uint8_t opcode, uint32_t psn, uint32_t bytes = 0,
                   uint8_t code = syndrome::ack) const {
    return {{.opcode = opcode, .syndrome = code, .dest_qpn = qp.qpn(), .psn = Psn(psn)},
            pattern(bytes, psn)};
  }
  Crafted answer(uint32_t psn, uint8_t code = syndrome::ack) const {
    return response(op::acknowledge, psn, 0, code);
  }

  // One pass, with these packets as its burst. Returns what was sent.
  Packets pass(const std::vector<Crafted>& burst = {}) {
    receive(burst);
    return collect();
  }
  // As many passes as it takes until no QP waits for a turn.
  Packets run(const std::vector<Crafted>& burst = {}) {
    receive(burst);
    for (int left = 10000; host.engine.is_busy() && left != 0; --left) host.pass(now);
    REQUIRE(!host.engine.is_busy());
    return collect();
  }
  Packets wait(Duration time) {
    now += time;
    return run();
  }

  void receive(const std::vector<Crafted>& burst) {
    std::vector<Buffer> input;
    input.reserve(burst.size());
    for (const Crafted& packet : burst) input.push_back(make_frame(from, packet, packet.payload));
    host.pass(now, input);
  }
  Packets collect() {
    frames = host.take_sent();
    Packets packets;
    for (size_t i = 0; i < frames.size(); ++i) {
      const wire::Packet packet = sent(i);
      packets.push_back({packet.opcode, packet.psn.value(), packet.syndrome, packet.msn});
    }
    return packets;
  }

  // Of the packets that were last returned.
  wire::Packet sent(size_t index) const { return parse_sound(frames.at(index)); }
  Buffer sent_payload() const {
    Buffer all;
    for (size_t i = 0; i < frames.size(); ++i) {
      std::ranges::copy(sent(i).payload, std::back_inserter(all));
    }
    return all;
  }

  const Incident& incident() const {
    REQUIRE(!host.incidents.empty());
    return host.incidents.back();
  }
  std::string reason() const { return describe(incident().refusal.reason).id; }
  // The latest refusal's reason, and its expected and actual values.
  std::string refusal() const {
    const Refusal& latest = incident().refusal;
    return reason() + " " + std::to_string(latest.expected) + " " + std::to_string(latest.actual);
  }
  bool is_untouched() const { return host.memory.bytes == Buffer(base + region_bytes); }
  Sge sge(uint32_t length, uint64_t offset = 0) const {
    return {base + offset, length, region.key};
  }
  uint64_t post(WrOpcode opcode, uint32_t length = 8, uint32_t flags = send_flag::signaled) {
    return host.post(qp, {opcode, {sge(length)}, 0x5000, Rkey{0x77}, flags});
  }

  Host host;
  mr::Region& region = host.add_region(base, region_bytes);
  Qp& qp;
  wire::Path from = path_between(2, 1);
  Time now{};
  std::vector<Buffer> frames;
};

// Two hosts on a perfect link, each with one QP.
struct Pair {
  explicit Pair(QpType type = QpType::rc, qp::Attributes attributes = default_attributes,
                bool ipv6 = false)
      : a_qp(a.add_qp({.type = type})), b_qp(b.add_qp({.type = type})) {
    attributes.dest_qpn = b_qp.qpn();
    a.bring_up(a_qp, attributes, path_between(1, 2, ipv6));
    attributes.dest_qpn = a_qp.qpn();
    b.bring_up(b_qp, attributes, path_between(2, 1, ipv6));
  }

  // Runs until both are silent. The clock stands still, so nothing depends on a timeout.
  void run() {
    do {
      a.pass(Time{}, b.take_sent());
      b.pass(Time{}, a.take_sent());
    } while (!b.sent.empty() || a.engine.is_busy() || b.engine.is_busy());
  }

  Host a{1, base + region_bytes};
  Host b{2, base + region_bytes};
  Rkey a_key = a.add_region(base, region_bytes).key;
  Rkey b_key = b.add_region(base, region_bytes).key;
  Qp& a_qp;
  Qp& b_qp;
};

}  // namespace uroce::rig
