#include "tests/verbs/harness.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <ctime>

namespace check {
namespace {

constexpr unsigned case_seconds = 300;

std::string hang_report;
std::atomic<const char*> late_failure;
std::atomic<int> late_error;

// A verb that never returns has no deadline of its own.
void on_hang(int) {
  [[maybe_unused]] const auto written = write(1, hang_report.data(), hang_report.size());
  _exit(1);
}

std::string error_name(int error) { return error == 0 ? "success" : std::strerror(error); }

bool passes(const Case& test) {
  hang_report = "FAIL " + test.name + ": hung\n";
  late_failure = nullptr;
  alarm(case_seconds);
  try {
    test.run();
    if (const char* what = late_failure) must(late_error, what);
    say("ok %s", test.name.c_str());
  } catch (const Skip& skip) {
    say("skip %s: %s", test.name.c_str(), skip.what());
  } catch (const std::exception& error) {
    say("FAIL %s: %s", test.name.c_str(), error.what());
    return false;
  }
  return true;
}

}  // namespace

int run_program(int argc, char** argv, const char* usage,
                int (*run)(const std::vector<std::string>& arguments)) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "%s\n%s", error.what(), usage);
    return 2;
  } catch (const std::exception& error) {
    say("FAIL: %s", error.what());
    return 1;
  }
}

int run_cases(const Cases& cases, bool on_rxe) {
  std::signal(SIGALRM, on_hang);
  int status = 0;
  for (const Case& test : cases) {
    if (on_rxe && test.not_on_rxe != nullptr) {
      say("skip %s: %s", test.name.c_str(), test.not_on_rxe);
    } else if (!passes(test)) {
      status = 1;
    }
    alarm(0);
  }
  return status;
}

void say(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vprintf(format, arguments);
  va_end(arguments);
  std::putchar('\n');
  std::fflush(stdout);
}

void fail(const std::string& cause) { throw std::runtime_error(cause); }

void fail_later(const char* what, int error) {
  late_error = error;
  late_failure = what;
}

void expect(bool holds, const char* otherwise) {
  if (!holds) fail(otherwise);
}

void expect_eq(uint64_t actual, uint64_t expected, const char* what) {
  if (actual == expected) return;
  fail(what + (" is " + std::to_string(actual)) + ", expected " + std::to_string(expected));
}

void expect_at_least(uint64_t actual, uint64_t least, const char* what) {
  if (actual >= least) return;
  fail(what + (" is " + std::to_string(actual)) + ", expected at least " + std::to_string(least));
}

void expect_errno(int result, int expected, const char* what) {
  const int error = result < 0 ? errno : result;
  if (error == expected) return;
  fail(what + (": " + error_name(error)) + ", expected " + error_name(expected));
}

void within(const std::string& where, const std::function<void()>& body) {
  try {
    body();
  } catch (const std::runtime_error& error) {
    fail(where + ": " + error.what());
  }
}

uint64_t parse_number(const std::string& text) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) throw std::invalid_argument("not a number: " + text);
  return value;
}

double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

bool wait_until(const std::function<bool()>& done, double seconds) {
  const double deadline = now() + seconds;
  for (unsigned tries = 0; !done(); ++tries) {
    if (now() > deadline) return done();
    if (tries < 8) {
      sched_yield();
    } else {
      usleep(tries < 200 ? 50 : 1000);
    }
  }
  return true;
}

bool readable(int fd, double seconds) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, static_cast<int>(seconds * 1000)) == 1;
}

void set_nonblocking(int fd) {
  must(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "set O_NONBLOCK");
}

}  // namespace check
