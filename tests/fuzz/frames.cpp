// Frames into a whole NIC, through its wire, while its program posts work and faults and an
// observer come and go. Whatever arrives, the NIC sends only sound frames, stays within registered
// memory, completes each request once, and frees each buffer once.
#include "nic/screening.hpp"
#include "tests/fuzz/agent_frames.hpp"
#include "tests/fuzz/device.hpp"
#include "tests/sim/rig/station.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::fuzz {
namespace {

using namespace std::chrono_literals;
using rig::Buffer;

// Parsing them is slow, so it is done once.
const std::vector<nic::FaultSpec>& fault_specs() {
  static const auto specs = [] {
    std::vector<nic::FaultSpec> all;
    for (const char* action :
         {"drop", "duplicate", "delay", "reorder", "corrupt", "ecn", "rnr", "nak", "fail-qp"}) {
      all.push_back(nic::FaultSpec::parse({{"action", action}}, 1));
      all.push_back(
          nic::FaultSpec::parse({{"action", action}, {"direction", "rx"}, {"try", "2"}}, 1));
      all.push_back(nic::FaultSpec::parse({{"action", action}, {"probability", "30%"}}, 1));
    }
    return all;
  }();
  return specs;
}

class Session : nic::FrameObserver {
 public:
  explicit Session(Input& input) : in_(input) {
    host_.on_cm = [this] { answer_cm(); };
    change_port([](nic::PortState& port) { port.icrc = nic::IcrcPolicy::warn; });
  }

  void run() {
    for (int left = 200; left != 0 && !in_.empty(); --left) step();
    pass();
    machine_.set_faults({});
    machine_.pool.room = cable_.room = rig::HeapPool::unlimited;
    for (size_t i = 0; i < Device::verbs_qps; ++i) host_.move(*device_.qps[i], QpState::error);
    host_.destroy(*device_.qps.back());  // It may owe responses.
    for (machine_.settle(); !machine_.is_idle(); machine_.settle()) machine_.now += 10ms;
    collect();
    require(sends_ == 0, "every send completes once");
    require(receives_ == device_.srq.queue.posted(), "every receive completes once");
    device_.check_guards();
    machine_.check_buffers();
  }

 private:
  void step() {
    const size_t index = in_.below(device_.qps.size());
    rig::Qp& qp = *device_.qps[index];
    switch (in_.below(16)) {
      case 0: return pass();
      case 1: machine_.now += ib_timeout(in_.below(20)); return pass();
      case 2: return change_surroundings();
      case 3: return index < Device::verbs_qps ? post_send(qp) : void();
      case 4: return index < Device::verbs_qps ? post_receive(qp) : void();
      case 5: return host_.deliver(damaged(crafted(qp)));
      case 6: {
        const Bytes raw_frame = in_.bytes(in_.byte());
        return host_.deliver({raw_frame.begin(), raw_frame.end()});
      }
      case 7: return add_train(crafted(qp));
      case 8: return host_.deliver(frame_for_agent(in_));
      case 9: return host_.deliver(damaged(cm_frame(in_)));
      case 10: return use_agent();
      case 11: return device_.tend_pages(in_);
      default: host_.deliver(crafted(qp));
    }
  }

  void change_surroundings() {
    switch (in_.below(7)) {
      case 0: return machine_.ration(in_.byte());
      case 1: cable_.room = in_.byte(); return;
      case 2: return machine_.set_observer(in_.below(4) != 0 ? this : nullptr);
      case 3:
        return change_port([this](nic::PortState& port) {
          port.icrc = static_cast<nic::IcrcPolicy>(in_.below(3));
          port.disabled = in_.below(8) == 7;
        });
      case 4: machine_.pool.room = cable_.room = rig::HeapPool::unlimited; return;
      default: return set_faults();
    }
  }

  template <class Change>
  void change_port(Change change) {
    nic::PortState port = host_.port();
    change(port);
    host_.nic.set_port(port);
    machine_.step();
  }

  void set_faults() {
    nic::FaultRules rules(in_.below(3));
    uint32_t id = 0;
    for (auto& rule : rules) {
      rule = std::make_shared<nic::FaultRule>();
      rule->spec = fault_specs()[in_.below(fault_specs().size())];
      rule->id = ++id;
      may_corrupt_ |= rule->spec.action == nic::FaultAction::corrupt;
    }
    machine_.set_faults(rules);
  }

  void use_agent() {
    nic::Agent& agent = host_.agent();
    const bool ipv6 = in_.below(2) == 1;
    switch (in_.below(4)) {
      case 0: return agent.join(group_of(ipv6));
      case 1: return agent.leave(group_of(ipv6));
      case 2:
        return agent.resolve(machine_.now, {}, rig::ip_of(2, ipv6), {},
                             [](int, const wire::Path&) {});
      default:
        agent.cm().connect(machine_.now, {}, rig::path_between(1, 2, ipv6),
                           {.type = cm::Type::req, .qpn = Qpn{2 + in_.below(4)}, .mtu = 3});
        answer_cm();
    }
  }

  // The CM's own fuzzer has a program that does more.
  void answer_cm() {
    cm::Manager& manager = host_.agent().cm();
    for (std::vector<cm::Event> events; !(events = host_.agent().take_cm_events()).empty();) {
      for (const cm::Event& event : events) {
        if (event.kind == cm::Event::Kind::reply) manager.confirm(event.id);
        if (event.kind != cm::Event::Kind::request) continue;
        const bool datagram = manager.connection(event.id).datagram;
        manager.accept(machine_.now, event.id,
                       {.type = datagram ? cm::Type::sidr_rep : cm::Type::rep, .qpn = Qpn{2}});
      }
    }
  }

  // The copy lets ASan see a frame that is shown after it was freed.
  void on_frame(const nic::FrameEvent& event) override {
    shown_.assign(event.frame.begin(), event.frame.end());
    require(event.party.device == host_.number, "a frame is shown with its device");
  }

  void add_train(const Buffer& frame) {
    wire::Packet packet = rig::parse_sound(frame);
    const wire::Path path = rig::path_between(2, 1, !packet.is_ipv4());
    for (unsigned left = 2 + in_.below(6); left != 0; --left) {
      host_.deliver(rig::make_frame(path, packet, packet.payload));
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
        .immediate =
            in_.mostly(info.carries(wire::has::feth) ? in_.below(32) : raw(device_.window)),
        .qkey = in_.mostly(rig::default_qkey),
        .srq = in_.mostly(rig::given_srq)};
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
    return frame;
  }

  void post_send(rig::Qp& qp) {
    if (qp.send_ring.is_full()) return;
    rig::Wr wr{.opcode = WrOpcode{in_.below(16)}, .sges = {device_.sge(in_)}};
    wr.bind = {Device::base, 4096, device_.key, device_.window, device_.window, rights::remote};
    wr.feth = {3, in_.below(2)};
    host_.post(qp, wr);
    ++sends_;
  }

  void post_receive(rig::Qp& qp) {
    rig::Rq& queue = qp.endpoint.qp.shared_receives ? device_.srq : qp.receives;
    if (queue.ring.is_full()) return;
    queue.post(0, {device_.sge(in_), device_.sge(in_)});
    ++receives_;
  }

  // Twice, so that what the agent answers leaves too.
  void pass() {
    for (int turn = 0; turn < 2; ++turn) machine_.step();
    collect();
  }

  void collect() {
    for (const Buffer& frame : std::exchange(cable_.sent, {})) check_sent(frame);
    for (rig::Qp* qp : device_.qps) {
      sends_ -= qp->send_cq.poll().size();
      receives_ -= qp->receive_cq.poll().size();
    }
  }

  void check_sent(const Buffer& frame) const {
    wire::Packet packet;
    if (wire::parse(frame, packet) && nic::is_for_neighbours(packet)) {
      require(frame.size() >= nic::shortest_frame, "a frame is padded to Ethernet's least size");
    } else if (!may_corrupt_) {
      rig::parse_sound(frame);
    }
    require(packet.source_mac() == host_.port().mac, "a frame comes from the port's MAC");
  }

  Input& in_;
  rig::Machine machine_{1 + in_.below(2)};
  DeviceOn<rig::Station> device_{1, 2, machine_};
  rig::Station& host_ = device_.host;
  rig::Cable& cable_ = host_.cables.front();
  Buffer shown_;
  bool may_corrupt_ = false;  // A fault may have damaged what is sent.
  size_t sends_ = 0;          // These two are outstanding.
  size_t receives_ = 0;
};

}  // namespace
}  // namespace uroce::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uroce::fuzz::Input input(data, size);
  uroce::fuzz::Session(input).run();
  return 0;
}
