// Frames into a live engine, whose program posts work meanwhile. Whatever arrives, the engine
// sends only sound frames, stays within registered memory, and completes each request once.
#include "tests/fuzz/device.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::fuzz {
namespace {

using rig::Buffer;

class Session {
 public:
  explicit Session(Input& input) : in_(input) {}

  void run() {
    for (int left = 200; left != 0 && !in_.empty(); --left) step();
    pass();
    for (size_t i = 0; i < Device::verbs_qps; ++i) host_.move(*device_.qps[i], QpState::error);
    poll();
    require(sends_ == 0, "every send completes once");
    require(receives_ == device_.srq.queue.posted(), "every receive completes once");
    device_.check_guards();
  }

 private:
  void step() {
    const size_t index = in_.below(device_.qps.size());
    rig::Qp& qp = *device_.qps[index];
    switch (in_.below(11)) {
      case 0: return pass();
      case 1: now_ += ib_timeout(in_.below(20)); return pass();
      case 2: host_.room = in_.byte(); return;
      case 3: return index < Device::verbs_qps ? post_send(qp) : void();
      case 4: return index < Device::verbs_qps ? post_receive(qp) : void();
      case 5: burst_.push_back(damaged(crafted(qp))); return;
      case 6: {
        const Bytes raw_frame = in_.bytes(in_.byte());
        burst_.emplace_back(raw_frame.begin(), raw_frame.end());
        return;
      }
      case 7: return add_train(crafted(qp));
      default: burst_.push_back(crafted(qp));
    }
  }

  void add_train(const Buffer& frame) {
    wire::Packet packet = rig::parse_sound(frame);
    const wire::Path path = rig::path_between(2, 1, !packet.is_ipv4());
    for (unsigned left = 2 + in_.below(6); left != 0; --left) {
      burst_.push_back(rig::make_frame(path, packet, packet.payload));
      packet.psn = packet.psn + in_.mostly(uint32_t{1});
      packet.address += in_.mostly(uint64_t{8});
    }
  }

  // A well-formed frame whose fields tend to lie near what the QP expects.
  Buffer crafted(const rig::Qp& qp) {
    const transport::Endpoint& endpoint = qp.endpoint;
    const auto opcode = static_cast<uint8_t>(wire::op::service(endpoint.qp.type) | in_.below(32));
    const wire::OpcodeInfo& info = wire::info(opcode);
    const Psn near = info.is_response() ? endpoint.next_psn() : endpoint.expected_psn();
    const uint32_t size = in_.mostly(!info.is_last() ? Device::mtu : in_.byte()) % 4200;
    const Sge target = device_.sge(in_);
    const wire::Headers headers{
        .opcode = in_.mostly(opcode),
        .ack_request = in_.below(2) == 0,
        .syndrome = in_.mostly(wire::syndrome::ack),
        .dest_qpn = in_.mostly(qp.qpn()),
        .psn = near + in_.mostly(static_cast<uint32_t>(in_.take<int8_t>() / 8)),
        .address = target.address,
        .rkey = in_.below(8) == 7 ? device_.window : target.lkey,
        .length = in_.below(2) == 0 ? size : target.length,
        .operand = in_.byte(),
        .immediate = in_.mostly(raw(device_.window)),
        .qkey = in_.mostly(rig::default_qkey)};
    const bool other_sender = in_.below(8) == 7;
    return rig::make_frame(rig::path_between(2, 1, other_sender), headers, Buffer(size, 0xee));
  }

  // Changes bytes and the length, then repairs the IP and UDP lengths and the IPv4 checksum.
  Buffer damaged(Buffer frame) {
    constexpr size_t ip = wire::ethernet_bytes;
    const bool ipv4 = load_be16(&frame[ip - 2]) == wire::ether_type::ipv4;
    const size_t udp = ip + (ipv4 ? wire::ipv4_bytes : wire::ipv6_bytes);
    frame.resize(std::max<size_t>(udp + wire::udp_bytes, frame.size() - in_.below(48)));
    const auto length = static_cast<uint16_t>(frame.size() - udp);
    store_be16(&frame[udp + 4], length);
    store_be16(&frame[ip + (ipv4 ? 2 : 4)], static_cast<uint16_t>(length + (ipv4 ? udp - ip : 0)));
    for (unsigned left = in_.below(4); left != 0; --left) {
      const size_t at = in_.below(frame.size());
      frame[at] = in_.byte();
    }
    if (ipv4) {
      store_be16(&frame[ip + 10], 0);
      store(&frame[ip + 10], wire::checksum_finish(wire::checksum_add({&frame[ip], udp - ip})));
    }
    return {frame.begin(), frame.end()};  // Of the exact size, so that ASan sees an overrun.
  }

  void post_send(rig::Qp& qp) {
    if (qp.send_ring.is_full()) return;
    rig::Wr wr{.opcode = WrOpcode{in_.below(16)}, .sges = {device_.sge(in_)}};
    wr.bind = {Device::base, 4096, device_.key, device_.window, device_.window, rights::remote};
    host_.post(qp, wr);
    ++sends_;
  }

  void post_receive(rig::Qp& qp) {
    rig::Rq& queue = qp.endpoint.qp.shared_receives ? device_.srq : qp.receives;
    if (queue.ring.is_full()) return;
    queue.post(0, {device_.sge(in_), device_.sge(in_)});
    ++receives_;
  }

  // The ICRC is computed and then let pass, as with icrc = "warn".
  void pass() {
    host_.engine.begin(now_);
    const std::vector<Bytes> frames(burst_.begin(), burst_.end());
    for (size_t next = 0; next < frames.size();) {
      wire::Packet packet;
      if (wire::parse(frames[next++], packet)) continue;
      wire::compute_icrc(packet.ip);
      if (transport::Endpoint* taker = host_.engine.receive(packet, wire::Reach::wire)) {
        next += host_.engine.receive_train(packet, *taker, std::span(frames).subspan(next));
      }
    }
    host_.pass(now_);
    burst_.clear();
    for (const Buffer& frame : host_.take_sent()) rig::parse_sound(frame);
    poll();
  }

  void poll() {
    for (rig::Qp* qp : device_.qps) {
      sends_ -= qp->send_cq.poll().size();
      receives_ -= qp->receive_cq.poll().size();
    }
  }

  Input& in_;
  Device device_{1, 2};
  rig::Host& host_ = device_.host;
  std::vector<Buffer> burst_;
  Time now_{};
  size_t sends_ = 0;  // These two are outstanding.
  size_t receives_ = 0;
};

}  // namespace
}  // namespace uroce::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uroce::fuzz::Input input(data, size);
  uroce::fuzz::Session(input).run();
  return 0;
}
