// The window to one peer, as the lcores of one device share it.
#include <thread>

#include "tests/sim/random.hpp"
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

using transport::LcoreSet;

// An engine with one QP to host 2. The test plays that host, and the clock stands still.
struct Sender {
  Sender(const std::shared_ptr<transport::PeerWindows>& windows, unsigned lcore)
      : host(1, base + region_bytes, windows, lcore) {
    qp::Attributes attributes = with_mtu(256);
    attributes.dest_qpn = peer_qpn;
    host.bring_up(qp, attributes, path_between(1, 2));
  }

  void post(WrOpcode opcode, uint32_t packets) {
    host.post(qp, {opcode, {{base, packets * 256, key}}});
    ++posted;
  }

  // A pass in which the oldest `count` answers arrive.
  void pass(size_t count = 0) {
    const auto end = answers.begin() + std::min(count, answers.size());
    const std::vector<Buffer> arriving(answers.begin(), end);
    answers.erase(answers.begin(), end);
    host.pass(Time{}, arriving);
    for (const Buffer& frame : host.take_sent()) prepare_answers(parse_sound(frame));
    for (const Completion& completion : qp.send_cq.poll())
      succeeded += completion.status == WcStatus::success ? 1 : 0;
  }

  void prepare_answers(const wire::Packet& request) {
    const bool reads = request.opcode == op::read_request;
    const uint32_t count = reads ? request.length / 256 : 1;
    for (uint32_t i = 0; i < count; ++i) {
      const uint8_t opcode = reads ? op::read_response(i == 0, i + 1 == count) : op::acknowledge;
      answers.push_back(make_frame(path_between(2, 1),
                                   {.opcode = opcode, .dest_qpn = qp.qpn(), .psn = request.psn + i},
                                   Buffer(reads ? 256 : 0)));
    }
  }

  Host host;
  Rkey key = host.add_region(base, region_bytes).key;
  Qp& qp = host.add_qp();
  std::deque<Buffer> answers;  // One for each packet that is in flight.
  size_t posted = 0;
  size_t succeeded = 0;
};

struct Device {
  explicit Device(unsigned lcores) {
    const auto windows = std::make_shared<transport::PeerWindows>(lcores);
    for (unsigned lcore = 0; lcore < lcores; ++lcore) senders.emplace_back(windows, lcore);
  }

  size_t in_flight() const {
    size_t packets = 0;
    for (const Sender& sender : senders) packets += sender.answers.size();
    return packets;
  }

  // Runs only the lcores that have work or were woken, until all would sleep.
  void run() {
    for (int left = 10000; left != 0; --left) {
      LcoreSet awake = 0;
      for (size_t i = 0; i < senders.size(); ++i) {
        transport::Engine& engine = senders[i].host.engine;
        awake |= static_cast<LcoreSet>(engine.take_callees() | (engine.is_busy() ? 1U << i : 0));
      }
      if (awake == 0) return;
      for (size_t i = 0; i < senders.size(); ++i) {
        if ((awake >> i & 1) != 0) senders[i].pass();
      }
    }
    FAIL("the lcores never come to rest");
  }

  std::deque<Sender> senders;
};

TEST_CASE("lcores share one window to a peer, which one that stops gives back") {
  Device device(2);
  Sender& first = device.senders[0];
  Sender& second = device.senders[1];
  first.post(WrOpcode::write, limits::qp_window);
  device.run();
  second.post(WrOpcode::write, limits::qp_window);
  device.run();
  REQUIRE(first.answers.size() == limits::qp_window);
  REQUIRE(second.answers.size() == limits::peer_window - limits::qp_window);
  SECTION("by an ACK") { first.pass(limits::qp_window); }
  SECTION("by failing") { first.host.move(first.qp, QpState::error); }
  SECTION("by a reset") { first.host.move(first.qp, QpState::reset); }
  SECTION("by being destroyed") { first.host.engine.remove(first.qp.endpoint); }
  SECTION("by getting no answer for long") { first.host.pass(Time{} + 60ms); }
  device.run();
  CHECK(second.answers.size() == limits::qp_window);
}

TEST_CASE("an idle lcore is woken for the credit that it kept") {
  Device device(2);
  for (Sender& sender : device.senders) {
    sender.post(WrOpcode::write, limits::qp_window);
    device.run();
    CHECK(sender.answers.size() == limits::qp_window);
    sender.pass(limits::qp_window);
  }
}

TEST_CASE("an lcore that goes while it waits for the window holds up no other") {
  Device device(3);
  for (Sender& sender : device.senders) {
    sender.post(WrOpcode::read, limits::qp_window);
    device.run();
  }
  Sender& last = device.senders[2];
  REQUIRE(last.answers.empty());
  last.host.engine.remove(last.qp.endpoint);
  device.senders[0].pass(limits::qp_window);
  device.run();
  CHECK(device.senders[1].answers.size() == limits::qp_window);
}

TEST_CASE("lcores that do not fill the window leave each other alone") {
  Device device(limits::lcores);
  for (int round = 0; round < 10; ++round) {
    for (Sender& sender : device.senders) {
      sender.post(WrOpcode::write, 1);
      sender.pass(1);
      CHECK(sender.answers.size() == 1);
      CHECK(sender.host.engine.take_callees() == 0);
    }
  }
}

TEST_CASE("streams of Writes do not keep the window from another lcore's Read") {
  Device device(3);
  for (size_t i = 0; i < 2; ++i) device.senders[i].post(WrOpcode::write, 2000);
  device.run();
  device.senders[2].post(WrOpcode::read, 64);
  for (int acks = 0; acks < 100; ++acks) {
    device.senders[acks % 2].pass(1);
    device.run();
  }
  CHECK(device.senders[2].answers.size() == 64);
}

TEST_CASE("in any order of events the window holds, and all work ends with no timer") {
  sim::Random random(GENERATE(range(1U, 9U)));
  Device device(random.between(2, 6));
  for (int step = 0; step < 150 || device.in_flight() != 0; ++step) {
    Sender& sender = device.senders[random.below(device.senders.size())];
    if (step < 150 && sender.posted < 8)
      sender.post(random.percent(50) ? WrOpcode::read : WrOpcode::write, random.between(1, 200));
    sender.pass(random.below(70));
    if (step >= 149 || random.percent(33)) device.run();
    REQUIRE(device.in_flight() <= limits::peer_window);
  }
  for (const Sender& sender : device.senders) CHECK(sender.succeeded == sender.posted);
}

TEST_CASE("lcores on threads of their own all get through the window") {
  Device device(4);
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  std::atomic<size_t> finished = 0;
  std::vector<std::thread> threads;
  threads.reserve(device.senders.size());
  for (Sender& each : device.senders) {
    threads.emplace_back([&, &sender = each] {
      for (const WrOpcode opcode : {WrOpcode::write, WrOpcode::read}) sender.post(opcode, 2000);
      for (bool done = false;
           finished != device.senders.size() && std::chrono::steady_clock::now() < deadline;) {
        const transport::Engine& engine = sender.host.engine;
        if (!sender.answers.empty() || engine.is_busy() || engine.is_called()) sender.pass(16);
        if (sender.succeeded == sender.posted && !std::exchange(done, true)) ++finished;
        std::this_thread::yield();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(finished == device.senders.size());
}

}  // namespace
}  // namespace uroce::rig
