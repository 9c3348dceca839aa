// The switch between the NICs of one process.
#include "nic/switch.hpp"
#include "tests/sim/rig/heap_pool.hpp"
#include "tests/sim/rig/host.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::switch_test {
namespace {

using Port = nic::Switch::Port;
using Tags = std::vector<uint32_t>;

struct ThreePorts {
  ThreePorts() {
    for (Port* port : {&a, &b, &c}) fabric.attach(*port);
  }

  nic::Frame frame(const Mac& to, uint32_t tag) {
    rig::Buffer bytes(60);
    store(bytes.data(), to);
    store(&bytes[20], tag);
    return pool.received(bytes);
  }
  static bool send(Port& from, const nic::Frame& one) { return from.transmit({&one, 1}) == 1; }
  Tags fill(const Mac& to) {
    Tags tags;
    for (uint32_t tag = 0; tag < Port::queue_frames; ++tag) {
      REQUIRE(send(a, frame(to, tag)));
      tags.push_back(tag);
    }
    return tags;
  }
  Tags take(Port& port, size_t most = ~size_t{0}) {
    Tags tags;
    std::array<nic::Frame, nic::max_burst> frames;
    while (const size_t count =
               port.receive(std::span(frames).first(std::min(most, frames.size())))) {
      for (size_t i = 0; i < count; ++i) tags.push_back(load<uint32_t>(frames[i].data + 20));
      pool.free(std::span(frames).first(count));
      most -= count;
    }
    return tags;
  }

  rig::HeapPool pool;
  nic::Switch fabric{pool};
  Port a{fabric, rig::mac_of(1)};
  Port b{fabric, rig::mac_of(2)};
  Port c{fabric, rig::mac_of(3)};
};

TEST_CASE_METHOD(ThreePorts,
                 "a frame for a full port waits, with those behind it, and keeps its order") {
  Tags expected = fill(rig::mac_of(2));
  const std::array frames{frame(rig::mac_of(3), 1000), frame(rig::mac_of(2), 1001),
                          frame(rig::mac_of(3), 1002)};
  CHECK(a.transmit(frames) == 1);
  CHECK(take(c) == Tags{1000});

  CHECK(take(b, 1) == Tags{0});
  CHECK(a.transmit(std::span(frames).subspan(1)) == 2);
  expected.erase(expected.begin());
  expected.push_back(1001);
  CHECK(take(b) == expected);
  CHECK(take(c) == Tags{1002});
  CHECK(pool.lent() == 0);
}

TEST_CASE_METHOD(ThreePorts, "senders that wait for one port take turns") {
  fill(rig::mac_of(3));
  std::array next{frame(rig::mac_of(3), 1000), frame(rig::mac_of(3), 2000)};
  for (int round = 0; round < 5; ++round) {
    if (send(a, next[0])) next[0] = frame(rig::mac_of(3), 1000);
    if (send(b, next[1])) next[1] = frame(rig::mac_of(3), 2000);
    take(c, 1);
  }
  const Tags tags = take(c);
  CHECK(Tags(tags.end() - 4, tags.end()) == Tags{1000, 2000, 1000, 2000});
  pool.free(next);
}

TEST_CASE_METHOD(ThreePorts, "a sender that gives up holds up nobody") {
  fill(rig::mac_of(3));
  const nic::Frame dropped = frame(rig::mac_of(3), 1000);
  const nic::Frame other = frame(rig::mac_of(3), 2000);
  CHECK_FALSE(send(a, dropped));
  take(c);
  CHECK_FALSE(send(b, other));
  a.withdraw();
  pool.free(dropped);
  CHECK(send(b, other));
  CHECK(take(c) == Tags{2000});
}

TEST_CASE_METHOD(ThreePorts, "a frame for a group or an unknown MAC reaches every other port") {
  const Mac to = GENERATE(Mac::broadcast(), rig::mac_of(9));
  CHECK(send(b, frame(to, 7)));
  CHECK(take(a) == Tags{7});
  CHECK(take(b).empty());
  CHECK(take(c) == Tags{7});
  CHECK(pool.lent() == 0);
}

TEST_CASE_METHOD(ThreePorts, "a flood that waits for a full port reaches each port once") {
  const Tags earlier = fill(rig::mac_of(3));
  const nic::Frame flood = frame(Mac::broadcast(), 1000);
  CHECK_FALSE(send(a, flood));
  CHECK_FALSE(send(a, flood));
  CHECK(take(c) == earlier);
  CHECK(send(a, flood));
  CHECK(take(b) == Tags{1000});
  CHECK(take(c) == Tags{1000});
  CHECK(pool.lent() == 0);
}

TEST_CASE_METHOD(ThreePorts, "a flood that waits for buffers reaches each port once") {
  const nic::Frame flood = frame(Mac::broadcast(), 7);
  pool.room = GENERATE(0, 1);
  CHECK_FALSE(send(a, flood));
  CHECK_FALSE(send(a, flood));
  pool.room = 2;
  CHECK(send(a, flood));
  CHECK(take(b) == Tags{7});
  CHECK(take(c) == Tags{7});
  CHECK(pool.lent() == 0);
}

}  // namespace
}  // namespace uroce::switch_test
