// Arbitrary WQEs, ring indexes and state changes from a program whose QPs face a real peer.
// The program must harm only its own QPs, and reach only registered memory.
#include "tests/fuzz/device.hpp"

namespace uroce::fuzz {
namespace {

class Session {
 public:
  explicit Session(Input& input) : in_(input) {}

  void run() {
    for (int left = 200; left != 0 && !in_.empty(); --left) step();
    for (Device& device : devices_) device.host.room = rig::Host::unlimited;
    check_bystander();
    for (const Device& device : devices_) device.check_guards();
  }

 private:
  void step() {
    const unsigned side = in_.below(2);
    Device& device = devices_[side];
    rig::Qp& qp = *device.qps[in_.below(Device::verbs_qps)];
    rig::Rq& receives = qp.endpoint.qp.shared_receives ? device.srq : qp.receives;
    const std::array rings{&qp.send_ring, &receives.ring, &qp.send_cq.ring, &qp.receive_cq.ring};
    switch (in_.below(14)) {
      case 0: return scribble(*rings[in_.below(rings.size())]);
      case 1: return change_state(device, qp, 2 - side);
      case 2: device.host.room = in_.byte(); return;
      case 3: now_ += ib_timeout(in_.below(20)); return exchange();
      case 4: device.host.sent.clear(); return;
      case 5: (in_.below(2) == 0 ? qp.send_cq : qp.receive_cq).poll(); return;
      case 6:
      case 7: return post_receive(device, receives);
      case 8: return exchange();
      case 9: return device.tend_pages(in_);
      case 10:
        device.host.engine.hand_over(qp.endpoint);
        return device.host.engine.take_over(qp.endpoint);
      default: return post_send(device, qp, devices_[1 - side]);
    }
  }

  void scribble(rig::ClientRing& ring) {
    RingHeader& header = ring.header();
    switch (in_.below(4)) {
      case 0: header.producer = in_.take<uint32_t>(); return;
      case 1: header.consumer = in_.take<uint32_t>(); return;
      case 2: header.index_mask = header.log2_slot_bytes = in_.take<uint32_t>(); return;
      default: {
        const MutableBytes slot = ring.slot(in_.byte());
        const MutableBytes rest = slot.subspan(in_.below(slot.size()));
        std::ranges::copy(in_.bytes(std::min<size_t>(rest.size(), 8)), rest.begin());
      }
    }
  }

  void change_state(Device& device, rig::Qp& qp, unsigned peer) {
    const qp::Attributes attributes = qp.endpoint.qp.attributes;
    const auto state = static_cast<QpState>(in_.below(7));
    device.host.engine.begin(now_);
    if (device.host.engine.modify(qp.endpoint, {qp::attr::state, state})) return;
    if (state != QpState::reset) return;
    device.host.bring_up(qp, attributes, rig::path_between(device.host.number, peer));
  }

  void post_receive(const Device& device, rig::Rq& queue) {
    if (queue.ring.is_full()) return;
    const ReceiveWqe wqe{.data = {.sge_count = in_.mostly(2U)}};
    queue.ring.push(bytes_of(wqe), bytes_of(std::array{device.sge(in_), device.sge(in_)}));
  }

  void post_send(Device& device, rig::Qp& qp, const Device& peer) {
    if (qp.send_ring.is_full()) return;
    SendWqe wqe{};
    SendRequest& request = wqe.request;
    request.opcode = in_.mostly(WrOpcode{in_.below(16)});
    request.flags = in_.byte() | in_.mostly(rig::given_srq) << send_flag::srq_shift;
    request.immediate = in_.mostly(raw(in_.below(2) == 0 ? peer.window : device.window));
    const Sge target = peer.sge(in_);
    if (qp.endpoint.qp.type == QpType::ud) {
      request.datagram = {in_.mostly(raw(peer.qps[3]->qpn())), in_.mostly(rig::default_qkey), 0,
                          in_.mostly(0U)};
    } else if (request.opcode == WrOpcode::bind_window) {
      const Sge own = device.sge(in_);
      request.bind = {own.address,      own.length, own.lkey, in_.mostly(device.window),
                      Rkey{in_.byte()}, in_.byte()};
    } else if (request.opcode == WrOpcode::flush) {
      request.flush = {target.address, 0, target.lkey, in_.mostly(uint8_t{3}),
                       in_.mostly(uint8_t{0})};
    } else if (request.opcode == WrOpcode::fetch_add || request.opcode == WrOpcode::compare_swap) {
      request.atomic = {target.address, in_.byte(), in_.byte(), target.lkey};
    } else {
      request.rdma = {target.address, in_.below(4) == 3 ? peer.window : target.lkey};
    }
    wqe.data.length = in_.mostly(4U * in_.byte());
    wqe.data.sge_count = in_.mostly(in_.below(3));
    qp.send_ring.push(bytes_of(wqe), bytes_of(std::array{device.sge(in_), device.sge(in_)}));
    device.host.engine.doorbell(qp.endpoint);
  }

  void exchange() {
    devices_[0].host.pass(now_, devices_[1].host.take_sent());
    devices_[1].host.pass(now_, devices_[0].host.take_sent());
  }

  // Another program's QP, which shares the peer's window, still gets its work done.
  void check_bystander() {
    rig::Host& host = devices_[0].host;
    rig::Qp& qp = host.add_qp({.depth = 1});
    qp::Attributes attributes = rig::default_attributes;
    rig::Qp& target = devices_[1].host.add_qp({.depth = 1});
    attributes.dest_qpn = target.qpn();
    host.bring_up(qp, attributes, rig::path_between(1, 2));
    attributes.dest_qpn = qp.qpn();
    devices_[1].host.bring_up(target, attributes, rig::path_between(2, 1));
    host.post(qp, {.opcode = WrOpcode::write});
    for (int left = 1000; left != 0 && qp.send_cq.ring.used() == 0; --left) {
      now_ += std::chrono::milliseconds(1);
      exchange();
    }
    const auto completions = qp.send_cq.poll();
    require(completions.size() == 1 && completions[0].status == WcStatus::success,
            "another QP is unharmed");
  }

  Input& in_;
  std::array<Device, 2> devices_{Device(1, 2), Device(2, 1)};
  Time now_{};
};

}  // namespace
}  // namespace uroce::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uroce::fuzz::Input input(data, size);
  uroce::fuzz::Session(input).run();
  return 0;
}
