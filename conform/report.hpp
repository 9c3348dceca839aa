// What a conformance run found, as plain data, and its three written forms.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace uroce::conform {

enum class Result : uint8_t { pass, fail, skip };
const char* name(Result result);

// The messages of two kinds of skipped case.
constexpr const char* never_reached = "the run ended early";
constexpr const char* left_out = "it was left out";

struct CaseReport {
  std::string name{};
  std::vector<std::string> groups{};
  std::string rule{};  // The id of the rule that it tests: see common/rules.hpp.
  Result result = Result::skip;
  std::string message{};      // Why it failed or was skipped, or which way it passed.
  bool is_unchecked = false;  // It passed on its answers alone: the contents could not be read.

  // Of a failure.
  std::string broken_rule{};  // `rule`, or one that holds for every answer.
  std::vector<std::string> sent{};
  std::string due{};
  std::vector<std::string> came{};
};

struct Report {
  std::vector<CaseReport> cases{};  // It grows as the run goes on, and ends with every case.
  std::string ended_early{};        // Why, if it did. The cases that were left are skipped.
  uint64_t seed = 0;

  size_t count(Result result) const;
  bool has_failed() const { return count(Result::fail) != 0 || !ended_early.empty(); }
};

// The text only counts the cases that were left out or never reached.
inline bool is_worth_showing(const CaseReport& report) {
  return report.message != never_reached && report.message != left_out;
}

// Each ends in a newline. The text of a report is that of its cases, and then its summary.
std::string to_text(const CaseReport& report);
std::string summary(const Report& report);
std::string to_text(const Report& report);
std::string to_json(const Report& report);
std::string to_junit(const Report& report);

}  // namespace uroce::conform
