// The lcores' clock, on a cycle counter that misbehaves.
#include <utility>

#include "common/interpolated_clock.hpp"
#include "tests/unit/catch.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

struct Machine {
  uint64_t cycles = 1'000'000;
  Time time{1s};
  int readings = 0;
  Duration pause_before{};  // Around the next reading.
  Duration pause_after{};

  void run_for(Duration span) {
    time += span;
    cycles += 2 * span.count();
  }
};

struct Counter {
  Machine* machine;

  static uint64_t ticks_per_second() { return 2'000'000'000; }
  uint64_t ticks() const { return machine->cycles; }
  Time now() const {
    ++machine->readings;
    machine->run_for(std::exchange(machine->pause_before, {}));
    const Time time = machine->time;
    machine->run_for(std::exchange(machine->pause_after, {}));
    return time;
  }
};

using Clock = InterpolatedClock<Counter>;

TEST_CASE("the clock keeps time, and seldom reads the system's") {
  Machine machine;
  Clock clock({&machine});
  for (int step = 0; step < 1000; ++step) {
    machine.run_for(1us);
    REQUIRE((clock.now() == machine.time));
  }
  CHECK(machine.readings == 3);
}

// An arm64 processor's counter has a rate of its own, often of 24 or 25 MHz.
TEST_CASE("on a slow counter the clock is right to within a tick") {
  struct SlowCounter : Counter {
    static uint64_t ticks_per_second() { return 24'000'000; }
    uint64_t ticks() const { return machine->cycles * 3 / 250; }
  };
  Machine machine;
  InterpolatedClock<SlowCounter> clock(SlowCounter{{&machine}});
  for (int step = 0; step < 1000; ++step) {
    machine.run_for(1013ns);
    REQUIRE((std::chrono::abs(clock.now() - machine.time) <= 43ns));
  }
  CHECK(machine.readings == 3);
}

TEST_CASE("a counter that jumps neither turns the clock back nor takes it far off") {
  Machine machine;
  Clock clock({&machine});
  machine.run_for(50us);
  Time before = clock.now();
  machine.cycles += GENERATE(-900'000, -60'000, 60'000, 800'000, 900'000'000);
  for (int step = 0; step < 1100; ++step) {
    machine.run_for(1us);
    const Time now = clock.now();
    REQUIRE((now >= before));
    REQUIRE((std::chrono::abs(now - machine.time) <= Clock::longest_estimate));
    before = now;
  }
  CHECK((before == machine.time));
}

TEST_CASE("an interruption while the clock reads the system's leaves no error") {
  Machine machine;
  (GENERATE(false, true) ? machine.pause_before : machine.pause_after) = 60us;
  Clock clock({&machine});
  machine.run_for(1us);
  CHECK((clock.now() == machine.time));
}

TEST_CASE("the clock catches up after a sleep in which the counter stood still") {
  Machine machine;
  Clock clock({&machine});
  machine.time += 10s;
  clock.synchronize();
  CHECK((clock.now() == machine.time));
}

}  // namespace
}  // namespace uroce
