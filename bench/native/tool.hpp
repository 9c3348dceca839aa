// What every measuring tool needs: its arguments, a clock, and a line of JSON for its result.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace uroce::bench {

// The usage text is the grammar: "--name VALUE" there takes a value, and a bare "--name" does not.
class Arguments {
 public:
  Arguments(std::string_view usage, const std::vector<std::string>& words);

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name, const std::string& fallback = "") const;
  uint64_t number(const std::string& name, uint64_t fallback, uint64_t least = 0,
                  uint64_t most = UINT64_MAX) const;
  // Of an option that may be repeated.
  std::vector<uint64_t> numbers(const std::string& name, uint64_t least, uint64_t most) const;
  // --seconds: more than 0, and at most an hour.
  double seconds(double fallback) const;

 private:
  std::multimap<std::string, std::string> values_;
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

void print_result(std::initializer_list<std::pair<const char*, double>> fields);

// Returns the exit status: 0 fine, 1 failed, 2 bad usage.
int run_tool(int argc, char** argv, const char* usage, void (*body)(const Arguments&));

}  // namespace uroce::bench
