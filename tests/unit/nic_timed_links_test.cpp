// The switch's links with a rate and a delay, driven frame by frame.
#include "nic/switch.hpp"
#include "tests/sim/rig/heap_pool.hpp"
#include "tests/sim/rig/host.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::timed_links_test {
namespace {

using namespace std::chrono_literals;

// At this rate a byte takes a nanosecond.
constexpr uint64_t rate = 8'000'000'000;
constexpr size_t length = 978;
constexpr Duration frame_time = 1002ns;
constexpr uint8_t ect = 2;

struct Arrival {
  unsigned from;
  uint32_t number;
  bool is_marked;
  bool is_lost;

  bool operator==(const Arrival&) const = default;
};
using Arrivals = std::vector<Arrival>;

// Hosts 1 to 4 on a switch.
struct Lab {
  explicit Lab(const nic::SwitchSettings& settings, uint64_t seed = 1)
      : fabric(pool, settings, seed) {
    for (unsigned host = 1; host <= 4; ++host) {
      fabric.attach(ports.emplace_back(fabric, rig::mac_of(host)));
      ports.back().report = [this](const Incident& drop) { drops.push_back(drop); };
    }
  }

  nic::Switch::Port& port(unsigned host) { return ports[host - 1]; }
  void send(unsigned from, const wire::Path& path, uint32_t count) {
    for (; count != 0; --count) {
      nic::Frame frame = pool.received(rig::make_frame(
          path, {.opcode = wire::op::send_only, .dest_qpn = Qpn{9}, .psn = Psn(sent[from]++)},
          rig::Buffer(length - (path.source.is_v4() ? 58 : 78))));
      frame.on_run_link = on_run_link;
      frame.label.sender = {{.run = from}, Qpn{from}, from};
      REQUIRE(port(from).transmit({&frame, 1}) == 1);
    }
  }
  void send(unsigned from, unsigned to, uint32_t count, uint8_t ecn = ect, bool ipv6 = false) {
    send(from, rig::path_between(from, to, ipv6).with({ecn}), count);
  }
  // What has reached the host by then. Each frame must be sound.
  Arrivals take(unsigned host, Duration until) {
    fabric.advance(Time{} + until);
    Arrivals arrivals;
    for (nic::Frame frame; port(host).receive({&frame, 1}) == 1; pool.free(frame)) {
      const wire::Packet packet = rig::parse_sound(frame.bytes());
      arrivals.push_back({frame.label.sender.device, packet.psn.value(), packet.met_congestion(),
                          frame.label.overflowed()});
    }
    return arrivals;
  }

  rig::HeapPool pool;
  nic::Switch fabric;
  std::deque<nic::Switch::Port> ports;
  std::array<uint32_t, 5> sent{};
  std::vector<Incident> drops;
  bool on_run_link = false;
};

size_t how_many(const Arrivals& arrivals, bool Arrival::*flag) {
  return std::ranges::count(arrivals, true, flag);
}

TEST_CASE("a frame is sent in full on each of two links, and has the delay of both") {
  Lab lab({.link = {rate, 5ms}});
  lab.send(1, 2, 2);
  CHECK(lab.pool.lent() == 0);
  const Duration first = 10ms + 2 * frame_time;
  CHECK(lab.take(2, first - 1ns).empty());
  CHECK(lab.fabric.deadline() == Time{} + first);
  CHECK(lab.take(2, first).size() == 1);
  CHECK(lab.fabric.deadline() == Time{} + first + frame_time);
  CHECK(lab.take(2, first + frame_time).size() == 1);
  CHECK(lab.fabric.deadline() == never);
}

TEST_CASE("parts of a nanosecond add up on a fast link") {
  nic::LinkClock clock(400'000'000'000);
  for (int i = 0; i < 1000; ++i) clock.send(Time{}, nic::bytes_on_link(1));
  CHECK(clock.free_at() == Time{} + 1680ns);
}

TEST_CASE("one sender, or any number on links with no rate, builds no queue") {
  const bool has_rate = GENERATE(false, true);
  Lab lab({.link = {has_rate ? rate : 0, 1us}, .buffer = 2000, .lossless = false, .ecn = {0, 0}});
  lab.send(1, 4, 300);
  lab.send(2, 4, has_rate ? 0 : 300);
  const Arrivals arrivals = lab.take(4, 1s);
  CHECK(arrivals.size() == (has_rate ? 300 : 600));
  CHECK(how_many(arrivals, &Arrival::is_marked) + how_many(arrivals, &Arrival::is_lost) == 0);
  CHECK(lab.port(4).counters().peak_depth == length);
}

TEST_CASE("what becomes of each frame does not depend on how late the passes are") {
  const bool lossless = GENERATE(false, true);
  const auto run = [&](Duration step, uint64_t seed) {
    Lab lab({{rate, 3us}, 30'000, lossless, {2000, 30'000, 0.5}}, seed);
    for (unsigned from = 1; from <= 3; ++from) lab.send(from, 4, 100);
    Arrivals all;
    for (Duration now = step; all.size() < 300; now += step)
      std::ranges::copy(lab.take(4, now), std::back_inserter(all));
    return all;
  };
  const Arrivals prompt = run(300ns, 1);
  CHECK(how_many(prompt, &Arrival::is_marked) != 0);
  CHECK((how_many(prompt, &Arrival::is_lost) == 0) == lossless);
  CHECK(run(1s, 1) == prompt);
  CHECK(run(1s, 2) != prompt);
}

TEST_CASE("a lossless output stays busy and within its buffer, and its senders take turns") {
  const Duration delay = GENERATE(as<Duration>{}, 0ms, 5ms);
  Lab lab({.link = {rate, delay}, .buffer = GENERATE(1000U, 10'000U)});
  for (unsigned from = 1; from <= 3; ++from) lab.send(from, 4, 200);
  const Arrivals half = lab.take(4, 2 * delay + 301 * frame_time);
  REQUIRE(half.size() == 300);
  for (unsigned from = 1; from <= 3; ++from)
    CHECK(std::abs(std::ranges::count(half, from, &Arrival::from) - 100) <= 1);
  CHECK(lab.take(4, 1s).size() == 300);
  const nic::QueueCounters counters = lab.port(4).counters();
  CHECK(counters.peak_depth <= lab.fabric.settings().buffer);
  CHECK(counters.pauses > 500);
  CHECK(counters.drops + counters.depth == 0);
}

TEST_CASE("a paused sender's frames for another output wait too") {
  Lab lab({.link = {rate}, .buffer = 1000});
  lab.send(1, 4, 50);
  lab.send(2, 4, 50);
  lab.send(1, 3, 1);
  CHECK(lab.take(3, 90 * frame_time).empty());
  CHECK(lab.take(3, 102 * frame_time).size() == 1);
}

TEST_CASE("a full output drops evenly, tells each sender, and lets the lost be captured in turn") {
  Lab lab({.link = {rate}, .buffer = 10'000, .lossless = false});
  for (unsigned from = 1; from <= 2; ++from) lab.send(from, 4, 400);
  std::array<uint32_t, 3> next{};
  std::array<uint32_t, 3> lost{};
  bool is_in_order = true;
  for (const Arrival& arrival : lab.take(4, 1s)) {
    is_in_order &= arrival.number == next[arrival.from]++;
    lost[arrival.from] += arrival.is_lost;
  }
  CHECK(is_in_order);
  CHECK(std::min(lost[1], lost[2]) > 160);
  CHECK(lost[1] + lost[2] <= 392);
  CHECK(lab.port(4).counters().drops == lost[1] + lost[2]);
  REQUIRE(lab.drops.size() == lost[1] + lost[2]);
  const Incident& drop = lab.drops.front();
  CHECK(drop.refusal == Refusal{Reason::switch_buffer_full, 10'000, 10 * length});
  CHECK(drop.address == rig::ip_of(4));
  CHECK(drop.qpn == Qpn{drop.owner.run});
}

TEST_CASE("only ECN-capable frames are marked, and their checksum and ICRC stay right") {
  const bool ipv6 = GENERATE(false, true);
  const auto ecn = GENERATE(as<uint8_t>{}, 0, 1, 2);
  Lab lab({.link = {rate}, .ecn = {10 * length, 10 * length}});
  for (unsigned from = 1; from <= 2; ++from) lab.send(from, 4, 50, ecn, ipv6);
  const Arrivals arrivals = lab.take(4, 1s);
  // The first 10 and the last 11 leave no more than 10 behind.
  CHECK(how_many(arrivals, &Arrival::is_marked) == (ecn != 0 ? 79 : 0));
  CHECK(lab.port(4).counters().marks == how_many(arrivals, &Arrival::is_marked));
}

TEST_CASE("halfway between the thresholds, half the greatest share is marked") {
  Lab lab({.link = {rate}, .buffer = 21 * length, .ecn = {10 * length, 30 * length, 0.4}});
  for (unsigned from = 1; from <= 2; ++from) lab.send(from, 4, 1000);
  const size_t marked = how_many(lab.take(4, 1s), &Arrival::is_marked);
  CHECK(marked > 330);
  CHECK(marked < 470);
}

TEST_CASE("a frame for a group crosses its sender's link once, and reaches all others") {
  Lab lab({.link = {rate}});
  wire::Path path = rig::path_between(1, 2);
  path.destination_mac = Mac::broadcast();
  lab.send(1, path, 5);
  for (unsigned host = 1; host <= 4; ++host)
    CHECK(lab.take(host, 6 * frame_time).size() == (host == 1 ? 0 : 5));
}

TEST_CASE("frames on the runs' links hold up no others, and go when the links change") {
  Lab lab({});
  lab.fabric.set_run_link({1000, 1s});
  lab.on_run_link = true;
  lab.send(1, 2, 3);
  lab.on_run_link = false;
  lab.send(1, 2, 1);
  CHECK(lab.take(2, 0s) == Arrivals{{1, 3, false, false}});
  lab.fabric.set_run_link({1000, 1s});
  CHECK(lab.take(2, 1s).empty());
  lab.fabric.set_run_link({rate});
  CHECK(lab.take(2, 1s).size() == 3);
  CHECK_FALSE(lab.fabric.has_timed_frames());
}

TEST_CASE("a frame that has arrived waits for a buffer, and the thread may rest meanwhile") {
  Lab lab({.link = {rate}});
  lab.send(1, 2, 1);
  lab.pool.room = 0;
  CHECK(lab.take(2, 1ms).empty());
  CHECK(lab.fabric.deadline() == Time{} + 1ms + 20us);
  lab.pool.room = 1;
  CHECK(lab.take(2, 2ms).size() == 1);
}

TEST_CASE("links that hold their limit close to senders until frames arrive") {
  Lab lab({.link = {0, 1s}});
  rig::Buffer bytes(4096);
  store(bytes.data(), rig::mac_of(2));
  const nic::Uplinks& other = *lab.port(3).uplinks();
  size_t held = 0;
  nic::Frame frame;
  for (; !other.common.is_closed && held <= nic::TimedLinks::most_bytes; held += bytes.size()) {
    frame = lab.pool.received(bytes);
    lab.port(1).transmit({&frame, 1});
  }
  CHECK(held > nic::TimedLinks::most_bytes / 10 * 9);
  CHECK(other.common.is_closed);
  CHECK_FALSE(other.of_runs.is_closed);
  lab.fabric.advance(Time{} + 2s);
  CHECK(lab.port(2).receive({&frame, 1}) == 1);
  CHECK_FALSE(other.common.is_closed);
}

}  // namespace
}  // namespace uroce::timed_links_test
