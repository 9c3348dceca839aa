// Pages that a program has released or protected, and atomics that lcores make at once.
#include <future>

#include "common/own_commands.hpp"
#include "mr/word_claim.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/verbs_device.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
using ReleasedBy = protocol::AlterPages::ReleasedBy;

constexpr uint64_t page = 4096;

struct Registered {
  Registered() {
    device.call(IB_USER_VERBS_CMD_ALLOC_PD, uint64_t{0});
    const verbs::Reply reply = device.call(
        IB_USER_VERBS_CMD_REG_MR,
        ib_uverbs_reg_mr{.length = 3 * page, .access_flags = rights::local_write | rights::remote});
    key = Rkey{load<ib_uverbs_reg_mr_resp>(reply.bytes.data()).rkey};
  }

  int alter(uint64_t start, uint64_t end, ReleasedBy call, uint64_t shift = 0,
            uint32_t region = 0) {
    const protocol::AlterPages pages{1, {{region, call, start, end, shift}}};
    return device.call(protocol::AlterPages::command, pages).error;
  }
  Objection check(uint64_t address, uint64_t length) {
    return device.context.keys.check_remote(key, {}, address, length, rights::remote_write, place);
  }
  rig::FakeMemory& memory() { return static_cast<rig::FakeMemory&>(*device.context.memory); }

  VerbsDevice device;
  Rkey key{};
  mr::Place place;
};

TEST_CASE_METHOD(Registered, "exactly the released pages are refused, by the call that took them") {
  REQUIRE(alter(page, 3 * page, ReleasedBy::munmap) == 0);
  REQUIRE(alter(2 * page, 3 * page, ReleasedBy::nothing) == 0);
  CHECK_FALSE(check(0, page));
  CHECK_FALSE(check(2 * page, page));
  for (const auto& [address, length] :
       {std::pair{page - 1, 2UL}, {2 * page - 1, 1}, {0, 3 * page}}) {
    const Objection refusal = check(address, length);
    REQUIRE(refusal);
    CHECK(refusal->reason == Reason::memory_released);
    CHECK(refusal->actual / page == 1);
    CHECK(refusal->field == std::string("munmap"));
  }
  CHECK(alter(0, page, ReleasedBy::free, 0, 1) == EINVAL);
}

TEST_CASE_METHOD(Registered, "a copy across a moved page goes to both places") {
  REQUIRE(alter(page, 2 * page, ReleasedBy::nothing, 2 * page) == 0);
  REQUIRE_FALSE(check(page - 2, 4));
  std::array<uint8_t, 4> bytes{1, 2, 3, 4};
  const iovec local{bytes.data(), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(place.address), bytes.size()};
  CHECK(place.memory->copy(mr::Direction::write, {&local, 1}, {&remote, 1}) == 4);
  CHECK(memory().get(page - 2, 4) == rig::Buffer{1, 2, 0, 0});
  CHECK(memory().get(3 * page, 2) == rig::Buffer{3, 4});
}

TEST_CASE("a failure on an lcore is one context's, whatever is thrown") {
  struct Failing : rig::FakeMemory {
    using FakeMemory::FakeMemory;
    void expect_shared_words() override { throw std::bad_alloc(); }
  };
  VerbsDevice device(std::make_unique<Failing>(page));
  device.call(IB_USER_VERBS_CMD_ALLOC_PD, uint64_t{0});
  const verbs::Reply reply = device.call(
      IB_USER_VERBS_CMD_REG_MR,
      ib_uverbs_reg_mr{.length = page, .access_flags = rights::local_write | rights::remote});
  CHECK(reply.error == EIO);
  CHECK(reply.failure == "std::bad_alloc");
}

TEST_CASE("a context's file follows its queues") {
  VerbsDevice device;
  const auto size = [&] { return lseek(device.context.arena.file().get(), 0, SEEK_END); };
  CHECK(size() < 3 << 20);
  for (int i = 0; i < 100; ++i) {
    const ib_uverbs_create_cq of_a_mebibyte{.cqe = 16000, .comp_channel = -1};
    REQUIRE(device.call(IB_USER_VERBS_CMD_CREATE_CQ, of_a_mebibyte).error == 0);
  }
  CHECK(size() > 100 << 20);
  CHECK(size() < 200 << 20);
}

TEST_CASE("a lost event is told") {
  VerbsDevice device;
  for (int i = 0; i < 65536 + 3; ++i) device.context.post_port_event(AsyncEvent::port_active);
  device.context.poll(device.nic.engine);
  REQUIRE(device.nic.incidents.size() == 3);
  CHECK(device.nic.incidents[0].refusal.reason == Reason::events_lost);
}

TEST_CASE("an atomic waits only for one that may be on the same word") {
  using Word = mr::WordClaim::Word;
  const auto [first, second, waits] = GENERATE(table<Word, Word, bool>({
      {{1, page, false}, {1, page, false}, true},
      {{1, page, true}, {2, 2 * page, true}, true},
      {{1, page, false}, {2, page, false}, false},
      {{1, page, false}, {1, 2 * page, false}, false},
      {{1, page, true}, {2, page, false}, false},
      {{1, page, true}, {2, page + 8, true}, false},
  }));
  std::optional<mr::WordClaim> held(std::in_place, first);
  auto other = std::async(std::launch::async, [word = second] { const mr::WordClaim claim(word); });
  CHECK((other.wait_for(waits ? 50ms : 20s) == std::future_status::timeout) == waits);
  held.reset();
  CHECK(other.wait_for(20s) == std::future_status::ready);
}

}  // namespace
}  // namespace uroce::test
