// CM messages into a live manager, whose program connects, answers and lets go meanwhile. It must
// send only sound MADs, keep to its limits, and hold nothing once the program has gone.
#include "tests/fuzz/input.hpp"
#include "tests/sim/rig/host.hpp"
#include "transport/cm/manager.hpp"

namespace uroce::fuzz {
namespace {

constexpr cm::Limits small{.connections = 4, .half_open_per_peer = 2, .time_wait = 2};

class Session {
 public:
  explicit Session(Input& input) : in_(input) {}

  void run() {
    for (int left = 200; left != 0 && !in_.empty(); --left) {
      step();
      take_output();
      const cm::Counts counts = manager_.counts();
      require(
          counts.half_open <= 2 * small.half_open_per_peer && counts.time_wait <= small.time_wait,
          "the limits hold");
    }
    while (!ids_.empty()) manager_.release(now_, let_go(0));
    for (int left = 1000; left != 0 && manager_.deadline() != never; --left) {
      manager_.expire(now_ = manager_.deadline());
    }
    require(manager_.counts() == cm::Counts{} && manager_.deadline() == never,
            "every connection ends by itself once it is released");
  }

 private:
  void step() {
    switch (in_.below(8)) {
      case 0: return manager_.expire(now_ += ib_timeout(in_.below(26)));
      case 1: return connect();
      case 2:
      case 3: return ids_.empty() ? void() : call(in_.below(ids_.size()));
      default: return receive();
    }
  }

  void connect() {
    const cm::Message request{.type = in_.below(4) == 3 ? cm::Type::sidr_req : cm::Type::req,
                              .qpn = Qpn{2 + in_.below(4)},
                              .mtu = 3};
    const auto id = manager_.connect(now_, {}, rig::path_between(1, 2), request);
    if (id) ids_.push_back(*id);
  }

  void call(size_t index) {
    const cm::Id id = ids_[index];
    const cm::Connection& connection = manager_.connection(id);
    const cm::Type reply = connection.datagram ? cm::Type::sidr_rep : cm::Type::rep;
    switch (in_.below(7)) {
      case 0: manager_.accept(now_, id, {.type = reply, .qpn = Qpn{2 + in_.below(4)}}); return;
      case 1: manager_.confirm(id); return;
      case 2: manager_.reject(now_, id, cm::Rej::consumer, in_.bytes(in_.byte())); return;
      case 3: manager_.notify(id); return;
      case 4: manager_.disconnect(now_, id); return;
      case 5: return manager_.release(now_, let_go(index));
      default:
        if (connection.state != cm::State::req_received) return;
        manager_.refuse(let_go(index), cm::Rej::invalid_service_id, {Reason::cm_no_listener});
    }
  }

  cm::Id let_go(size_t index) {
    const cm::Id id = ids_[index];
    ids_.erase(ids_.begin() + index);
    return id;
  }

  // Ids and QPNs come from a few values, so that messages meet connections. Then any byte may
  // change, and so may the length.
  void receive() {
    const auto type = static_cast<cm::Type>(static_cast<unsigned>(cm::Type::req) + in_.below(9));
    const cm::Mad mad = cm::encode({.type = type,
                                    .local_id = cm::Id{in_.below(4)},
                                    .remote_id = cm::Id{in_.below(12)},
                                    .qpn = Qpn{2 + in_.below(4)},
                                    .mtu = 3});
    rig::Buffer payload(mad.begin(), mad.end());
    for (unsigned left = in_.below(8); left != 0; --left) {
      const size_t at = in_.byte();
      payload[at] = in_.byte();
    }
    payload.resize(in_.mostly(uint16_t{sizeof mad}) % 512);
    const wire::Headers headers{.opcode = in_.mostly<uint8_t>(wire::op::ud | wire::op::send_only),
                                .dest_qpn = gsi_qpn,
                                .qkey = in_.mostly(cm::gsi_qkey),
                                .source_qpn = in_.mostly(gsi_qpn)};
    const rig::Buffer frame =
        rig::make_frame(rig::path_between(in_.below(4) == 3 ? 3 : 2, 1), headers, payload);
    const wire::Packet packet = rig::parse_sound(frame);
    manager_.receive(now_, packet, wire::Path::back_to(packet, rig::mac_of(1)));
  }

  void take_output() {
    const cm::Output output = manager_.take_output();
    for (const cm::Outgoing& outgoing : output.mads) {
      cm::Message message;
      require(!cm::decode(outgoing.mad, message), "what is sent decodes");
    }
    for (const cm::Event& event : output.events) {
      const bool is_new = event.kind == cm::Event::Kind::request;
      require(std::ranges::count(ids_, event.id) == (is_new ? 0 : 1),
              "an event is for a connection that the program holds");
      if (!is_new) continue;
      ids_.push_back(event.id);
      std::ignore = cm::IpHeader::decode(event.message.private_data());
    }
  }

  Input& in_;
  cm::Manager manager_{1, 0, small};  // With seed 0 its ids count up from 1.
  std::vector<cm::Id> ids_;
  Time now_{};
};

}  // namespace
}  // namespace uroce::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uroce::fuzz::Input input(data, size);
  uroce::fuzz::Session(input).run();
  return 0;
}
