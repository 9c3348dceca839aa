// A responder that waits for a page, and a requester that asks again.
#include "tests/sim/rig/pager.hpp"
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

TEST_CASE("a slow page draws an RNR NAK at once if those are endless, and else as late as it can") {
  const auto [rnr_retry, retry_count, telling_repeat] =
      GENERATE(std::tuple{7, 7, 1}, std::tuple{6, 7, 5}, std::tuple{0, 3, 3}, std::tuple{0, 1, 1});
  qp::Attributes attributes = default_attributes;
  attributes.rnr_retry = static_cast<uint8_t>(rnr_retry);
  attributes.retry_count = static_cast<uint8_t>(retry_count);
  Bench b({}, attributes);
  Pager pager(b.host);
  Crafted request = b.request(op::write_only, 100);
  request.rkey = pager.add_region(base, region_bytes).key;
  CHECK(b.run({request}).empty());
  b.now += 49ms;
  CHECK(b.run({request}).empty());

  b.now += 1ms;
  for (int repeat = 1; repeat < telling_repeat; ++repeat) CHECK(b.run({request}).empty());
  CHECK(b.run({request}) == Packets{nak(syndrome::rnr | attributes.min_rnr_timer, 100)});
  CHECK(b.reason() == "memory_slow");

  pager.run(b.now);
  CHECK(b.run({request}) == Packets{ack(100, 1)});
  CHECK(b.host.memory.get(base, 8) == request.payload);
}

}  // namespace
}  // namespace uroce::rig
