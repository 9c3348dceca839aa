// When a thread that polls empty CQs gives up its CPU, under a scheduler that the test plays.
#include "verbs/shim/provider/spinner.hpp"

#include <array>

#include "tests/unit/catch.hpp"

namespace uroce::shim::provider {
namespace {

using namespace std::chrono_literals;
using Nanoseconds = std::chrono::nanoseconds;

constexpr Nanoseconds free_core = 0ns, among_yielders = 20us, beside_a_hog = 4ms;

struct PollingThread {
  struct Scheduler {
    Nanoseconds now() const {
      ++thread->clock_readings;
      return thread->time;
    }
    bool yield() const {
      const Nanoseconds away = ++thread->yields % thread->taken_one_in == 0 ? thread->turn : 0ns;
      thread->time += 300ns + away;
      thread->lost += away;
      return away != 0ns;
    }

    PollingThread* thread;
  };

  void poll(size_t cq = 0) {
    time += poll_time;
    spinner.found_empty(&cqs.at(cq));
  }
  void spin(Nanoseconds span) {
    for (const Nanoseconds end = time + span; time < end;) poll();
  }
  int polls_until_a_yield() {
    int polls = 0;
    for (const int before = yields; yields == before && polls < 10'000'000; ++polls) poll();
    return polls;
  }
  void lose_two_slices() {
    polls_until_a_yield();
    polls_until_a_yield();
  }

  Nanoseconds turn;  // How long others keep the CPU after a yield.
  Nanoseconds poll_time = 100ns;
  int taken_one_in = 1;
  Nanoseconds time{}, lost{};
  int yields = 0, clock_readings = 0;
  std::array<char, 1000> cqs{};
  Spinner<Scheduler> spinner{{this}};
};

TEST_CASE("a thread among others that yield gives way within a few polls") {
  PollingThread thread{.turn = among_yielders};
  for (int wait = 0; wait < 100; ++wait) {
    REQUIRE(thread.polls_until_a_yield() <= 32);
    thread.spinner.found_work();
  }
}

TEST_CASE("on a free core, short waits soon make no system call and read no clock") {
  PollingThread thread{.turn = free_core};
  const auto wait_often = [&] {
    for (int wait = 0; wait < 100; ++wait) {
      thread.spin(50us);
      thread.spinner.found_work();
    }
  };
  wait_often();
  const int yields = thread.yields;
  wait_often();
  CHECK(thread.yields == yields);
  CHECK(yields < 10);

  thread.spin(1ms);
  thread.spinner.found_work();
  thread.clock_readings = 0;
  wait_often();
  CHECK(thread.clock_readings == 0);
}

TEST_CASE("a long wait on a free core seldom yields, and notices when the core fills") {
  PollingThread thread{.turn = free_core};
  thread.spin(100ms);
  CHECK(thread.polls_until_a_yield() <= 65536);
  CHECK(thread.polls_until_a_yield() == 65536);
  thread.turn = among_yielders;
  for (int yield = 0; yield < 4; ++yield) thread.polls_until_a_yield();
  CHECK(thread.polls_until_a_yield() == 16);
}

TEST_CASE("a thread that computes between its polls keeps its CPU") {
  PollingThread thread{.turn = among_yielders, .poll_time = 3us};
  thread.spin(100ms);
  CHECK(thread.yields == 0);
}

TEST_CASE("a thread with many CQs yields only when all are empty, and at most once a round") {
  PollingThread thread{.turn = among_yielders};
  const auto go_round = [&] {
    for (size_t cq = 0; cq < thread.cqs.size(); ++cq) thread.poll(cq);
  };
  for (int round = 0; round < 20; ++round) {
    go_round();
    thread.spinner.found_work();
  }
  CHECK(thread.yields == 0);
  for (int round = 0; round < 20; ++round) go_round();
  CHECK(thread.yields >= 10);
  CHECK(thread.yields <= 20);
}

TEST_CASE("a thread that moves on to another CQ still gives way") {
  PollingThread thread{.turn = among_yielders};
  thread.poll(1);
  CHECK(thread.polls_until_a_yield() <= 32);
}

TEST_CASE("beside a thread that computes, yields lose a small share of the time") {
  // The longer turn is what a thread at nice 19 sees. A scheduler may also pass over some yields.
  const Nanoseconds turn = GENERATE(as<Nanoseconds>{}, beside_a_hog, 250ms);
  PollingThread thread{.turn = turn, .poll_time = turn / 200'000 + 200ns};
  thread.taken_one_in = GENERATE(1, 3);
  thread.spin(130 * turn);
  CHECK(thread.lost > 0ns);
  CHECK(thread.lost < thread.time / 10);
}

TEST_CASE("one lost slice does not stop a thread from yielding") {
  PollingThread thread{.turn = among_yielders};
  for (int round = 0; round < 5; ++round) {
    thread.turn = beside_a_hog;
    thread.polls_until_a_yield();
    thread.turn = among_yielders;
    for (int yield = 0; yield < 20; ++yield) REQUIRE(thread.polls_until_a_yield() <= 32);
  }
}

TEST_CASE("threads that became wary at different times try again together") {
  PollingThread early{.turn = beside_a_hog}, late{.turn = beside_a_hog, .time = 50ms};
  for (PollingThread* thread : {&early, &late}) {
    thread->lose_two_slices();
    thread->polls_until_a_yield();
  }
  CHECK(early.time > 100ms);
  CHECK(std::chrono::abs(early.time - late.time) < 10us);
}

TEST_CASE("a wary thread goes on spinning only if that brings more than a trickle") {
  const int finds = GENERATE(1, 100);
  PollingThread thread{.turn = beside_a_hog};
  thread.lose_two_slices();
  thread.yields = 0;
  for (int stall = 0; stall < 5; ++stall) {
    for (int find = 0; find < finds; ++find) thread.spinner.found_work();
    thread.spin(3ms);
  }
  CHECK((thread.yields > 0) == (finds == 1));
}

}  // namespace
}  // namespace uroce::shim::provider
