// DCQCN's rate, as CNPs, sent bytes and the time move it.
#include "transport/congestion/dcqcn.hpp"

#include <cmath>

#include "tests/unit/catch.hpp"

namespace uroce::dcqcn_test {
namespace {

using namespace std::chrono_literals;

// It has just had its first CNP. Rates are in Gb/s.
struct Notified {
  explicit Notified(uint64_t bits = 100'000'000'000) : path{bits} { cnp_after(0us); }

  double cnp_after(Duration time) {
    dcqcn.on_cnp(now += time, path);
    return rate();
  }
  double wait(Duration time) {
    dcqcn.on_time(now += time);
    return rate();
  }
  double rate() const { return dcqcn.rate().value_or(INFINITY) / 1e9; }

  transport::PathFacts path;
  Time now{};
  transport::Dcqcn dcqcn;
};

bool is_near(double actual, double expected, double share = 0.005) {
  UNSCOPED_INFO(actual << " against " << expected);
  return std::abs(actual - expected) <= expected * share;
}

TEST_CASE("DCQCN has no rate before a CNP, and the first halves the line rate") {
  transport::Dcqcn fresh;
  fresh.on_sent(Time{1s}, 1 << 30);
  CHECK_FALSE(fresh.rate());
  CHECK(is_near(Notified().rate(), 50));
  CHECK(is_near(Notified(0).rate(), 12.5));
}

TEST_CASE_METHOD(Notified, "DCQCN cuts at most every 4 us, and to no less than 1 Mb/s") {
  const double first = rate();
  CHECK(cnp_after(3us) == first);
  CHECK(is_near(cnp_after(1us), 25, 0.02));
  for (int i = 0; i < 1000; ++i) cnp_after(4us);
  CHECK(is_near(rate(), 0.001));
}

TEST_CASE_METHOD(Notified, "DCQCN's alpha decays, so that a CNP after a quiet time cuts less") {
  const double before = rate();
  const double alpha = std::pow(1019.0 / 1024, 200) + 5.0 / 1024;
  CHECK(is_near(cnp_after(200us), before * (1 - alpha / 2)));
}

TEST_CASE_METHOD(Notified, "a run of cuts keeps DCQCN's target, and one after the timer does not") {
  for (int i = 0; i < 10; ++i) cnp_after(4us);
  const double low = rate();
  CHECK(wait(299us) == low);
  CHECK(is_near(wait(1us), (low + 100) / 2));
  const double target = rate();
  const double cut = cnp_after(1us);
  CHECK(is_near(wait(300us), (cut + target) / 2));
}

TEST_CASE_METHOD(Notified, "DCQCN's target stays, then rises by 5 Mb/s, then by 50 Mb/s a step") {
  const double target = wait(300us);
  double before = cnp_after(0us);
  for (const double rise : {0.0, 0.005, 0.055, 0.105}) {
    const double after = wait(300us);
    CHECK(is_near(2 * after - before, target + rise, 1e-6));
    before = after;
  }
}

TEST_CASE_METHOD(Notified, "2 MiB sent raise DCQCN's rate as its timer does") {
  const double before = rate();
  dcqcn.on_sent(now, 32767 * 64 - 1);
  CHECK(rate() == before);
  dcqcn.on_sent(now, 1);
  CHECK(is_near(rate(), 75));
}

TEST_CASE("DCQCN reaches the same rate whether it is told the time often or seldom") {
  Notified often;
  often.cnp_after(400us);
  Notified seldom = often;
  for (int i = 0; i < 5000; ++i) often.wait(1us);
  CHECK(seldom.wait(5ms) == often.rate());
  CHECK(seldom.cnp_after(1us) == often.cnp_after(1us));
  CHECK(often.rate() < 100);
}

TEST_CASE_METHOD(Notified, "DCQCN lets go at line rate, and starts afresh with the next CNP") {
  cnp_after(400us);
  wait(24h);
  CHECK_FALSE(dcqcn.rate());
  CHECK(is_near(cnp_after(1us), 50));
}

TEST_CASE("a round trip is long when it exceeds both DCQCN's timer and 2 ms") {
  using transport::Dcqcn;
  CHECK(Dcqcn::long_round_trip({0, 2ms}) == 0ms);
  CHECK(Dcqcn::long_round_trip({0, 3ms}) == 3ms);
  CHECK(Dcqcn::long_round_trip({1'000'000'000, 7ms}) == 0ms);
  CHECK(Dcqcn::long_round_trip({1'000'000'000, 8ms}) == 8ms);
}

TEST_CASE("DCQCN cuts once in a long round trip") {
  Notified slow(1'000'000'000);
  slow.path.round_trip = 8ms;
  const double before = slow.rate();
  CHECK(slow.cnp_after(1ms) == before);
  const double risen = slow.wait(6999us);
  CHECK(slow.cnp_after(0us) == risen);
  CHECK(slow.cnp_after(1us) < risen);
}

TEST_CASE("at 1 Gb/s DCQCN does what it does at 25 Gb/s, 25 times as slowly") {
  Notified fast(25'000'000'000);
  Notified slow(1'000'000'000);
  for (const Duration gap : {2us, 10us, 310us, 50us, 1000us, 4000us})
    CHECK(is_near(slow.cnp_after(gap * 25) * 25, fast.cnp_after(gap), 1e-4));
}

}  // namespace
}  // namespace uroce::dcqcn_test
