// Named cases, expectations and bounded waits for the programs that judge a verbs device.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace check {

struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Case {
  std::string name;
  std::function<void()> run;
  const char* not_on_rxe = nullptr;  // why Linux 6.1's rxe cannot pass it
};
using Cases = std::vector<Case>;

// The whole of main(). If `run` throws, std::invalid_argument gives the usage and status 2, and any
// other exception status 1.
int run_program(int argc, char** argv, const char* usage,
                int (*run)(const std::vector<std::string>& arguments));

// Prints a line for each case, and returns the program's exit status.
int run_cases(const Cases& cases, bool on_rxe);

// Prints one line at once, since another process may be waiting for it.
[[gnu::format(printf, 1, 2)]] void say(const char* format, ...);

[[noreturn]] void fail(const std::string& cause);
// For destructors, which cannot throw: fails the running case once it ends.
void fail_later(const char* what, int error);
void expect(bool holds, const char* otherwise);
void expect_eq(uint64_t actual, uint64_t expected, const char* what);
void expect_at_least(uint64_t actual, uint64_t least, const char* what);
// `result` is an error number, or negative with the error in errno. 0 is success.
void expect_errno(int result, int expected, const char* what);
inline void must(int result, const char* what) { expect_errno(result, 0, what); }
// Runs `body`, and puts `where` before the cause if it fails.
void within(const std::string& where, const std::function<void()>& body);

uint64_t parse_number(const std::string& text);

// Seconds. Patience is for what must happen, and quiet is how long to watch for what must not.
constexpr double patience = 20;
constexpr double quiet = 0.1;

double now();
// Polls without hogging a core. False if the time ran out.
bool wait_until(const std::function<bool()>& done, double seconds = patience);
bool readable(int fd, double seconds);
void set_nonblocking(int fd);

}  // namespace check
