// A verbs context with a real Engine, in a daemon that is faked and has one thread.
#pragma once

#include "common/protocol.hpp"
#include "tests/sim/rig/host.hpp"
#include "verbs/uverbs/context.hpp"

namespace uroce::test {

struct VerbsDevice final : verbs::Host {
  static constexpr size_t memory_bytes = 16384;

  rig::Host nic{1, 0};
  verbs::PortInfo info{.up = true, .rdma_mtu = 1024, .gids = {{rig::ip_of(1)}, {}}};
  std::deque<std::function<void()>> later;
  std::set<Qpn> qpns;
  uint32_t latest_qpn = 0x10;
  bool is_withdrawn = false;
  verbs::XrcDomains domains;
  verbs::Context context;

  VerbsDevice() : VerbsDevice(std::make_unique<rig::FakeMemory>(memory_bytes)) {}
  explicit VerbsDevice(std::unique_ptr<mr::Memory> memory)
      : context(*this, {.uid = 1000, .pid = 1}, 0, std::move(memory)) {}
  ~VerbsDevice() override { withdraw(); }

  void withdraw() {
    if (!std::exchange(is_withdrawn, true)) context.withdraw(nic.engine);
  }

  const verbs::PortInfo& port() const override { return info; }
  void report(const Incident& incident) override { nic.report(incident); }
  void on_lcore(const verbs::Context&, std::function<void(transport::Engine&)> work,
                std::function<void()> done) override {
    later.emplace_back([this, work, done] {
      context.poll(nic.engine);
      work(nic.engine);
      done();
    });
  }
  void move_to_xrc_lcore(verbs::Context& moved, std::function<void(int)> done) override {
    later.emplace_back([this, &moved, done] {
      if (moved.xrcds.size() == 0) {
        moved.hand_over(nic.engine);
        moved.take_over(nic.engine);
      }
      done(0);
    });
  }
  verbs::XrcDomains& xrc_domains() override { return domains; }
  std::shared_ptr<void> lease_descriptor(const Owner&) override { return nullptr; }
  void resolve(const Ip&, const Ip& destination, const Owner&,
               std::function<void(int, const wire::Path&)> done) override {
    const int error = destination == rig::ip_of(1) ? 0 : EHOSTUNREACH;
    later.emplace_back([error, done] { done(error, rig::path_between(1, 1)); });
  }
  std::shared_ptr<void> watch(int, const Owner&, std::function<void()>) override { return nullptr; }
  std::shared_ptr<void> join(const Ip& group) override { return std::make_shared<Ip>(group); }
  bool fails_allocation(const Owner&, std::string_view) override { return false; }
  Objection claim_qpn(unsigned, const Owner&, Qpn& qpn) override {
    qpns.insert(qpn = Qpn{++latest_qpn});
    return std::nullopt;
  }
  void release_qpn(Qpn qpn, const Owner&) override { qpns.erase(qpn); }

  // Throws unless the command is answered exactly once.
  verbs::Reply write(Bytes request) {
    std::vector<verbs::Reply> replies;
    context.command(request, [&](verbs::Reply reply) { replies.push_back(std::move(reply)); });
    for (; !later.empty(); later.pop_front()) later.front()();
    if (replies.size() != 1) throw std::logic_error("a command was not answered exactly once");
    return std::move(replies[0]);
  }

  static rig::Buffer request(uint32_t command, Bytes body) {
    const ib_uverbs_cmd_hdr header{command, 0, 0};
    rig::Buffer bytes(sizeof header + body.size() + sizeof(protocol::Note));
    std::ranges::copy(body, std::ranges::copy(bytes_of(header), bytes.begin()).out);
    return bytes;
  }

  template <class Body>
  verbs::Reply call(uint32_t command, const Body& body) {
    return write(request(command, bytes_of(body)));
  }
};

}  // namespace uroce::test
