#include "conform/report.hpp"

#include <fmt/format.h>

#include "common/json.hpp"
#include "common/rules.hpp"

namespace uroce::conform {
namespace {

const char* sentence_of(const std::string& id) {
  for (const RuleInfo& rule : responder_rules()) {
    if (id == rule.id) return rule.sentence;
  }
  return "";
}

std::string labelled(const char* label, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines)
    text += fmt::format("      {:<6}{}\n", text.empty() ? label : "", line);
  return text;
}

std::string details_of(const CaseReport& report) {
  const std::string rule =
      fmt::format("{} [{}]", sentence_of(report.broken_rule), report.broken_rule);
  return labelled("rule", {rule}) + labelled("sent", report.sent) + labelled("due", {report.due}) +
         labelled("came", report.came);
}

// XML has no way to write most control characters.
std::string as_xml(std::string_view text) {
  std::string out;
  for (const char letter : text) {
    if (letter == '&' || letter == '<' || letter == '>' || letter == '"') {
      out += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      out += letter == '\n' || (letter >= ' ' && letter <= '~') ? letter : '?';
    }
  }
  return out;
}

std::string junit_case(const CaseReport& report) {
  const std::string message = as_xml(report.message);
  std::string body = fmt::format("<properties><property name=\"rule\" value=\"{}\"/></properties>",
                                 as_xml(report.rule));
  if (report.result == Result::fail) {
    body += fmt::format("<failure type=\"{}\" message=\"{}\">{}</failure>",
                        as_xml(report.broken_rule), message, as_xml(details_of(report)));
  } else if (report.result == Result::skip) {
    body += fmt::format("<skipped message=\"{}\"/>", message);
  } else if (!message.empty()) {
    body += fmt::format("<system-out>{}</system-out>", message);
  }
  return fmt::format("    <testcase classname=\"conform.{}\" name=\"{}\">{}</testcase>\n",
                     as_xml(report.name.substr(0, report.name.find('.'))), as_xml(report.name),
                     body);
}

}  // namespace

const char* name(Result result) {
  return result == Result::pass ? "pass" : result == Result::fail ? "fail" : "skip";
}

size_t Report::count(Result result) const {
  return static_cast<size_t>(std::ranges::count(cases, result, &CaseReport::result));
}

std::string to_text(const CaseReport& report) {
  if (report.result == Result::fail) return "FAIL  " + report.name + "\n" + details_of(report);
  return fmt::format("{}  {:<32}[{}]{}{}\n", name(report.result), report.name, report.rule,
                     report.message.empty() ? "" : "  ", report.message);
}

std::string summary(const Report& report) {
  const auto unchecked = std::ranges::count(report.cases, true, &CaseReport::is_unchecked);
  std::string text =
      fmt::format("{} passed{}, {} failed, {} skipped. Seed {}.\n", report.count(Result::pass),
                  unchecked != 0 ? fmt::format(" ({} with contents unchecked)", unchecked) : "",
                  report.count(Result::fail), report.count(Result::skip), report.seed);
  if (!report.ended_early.empty()) text += "The run ended early: " + report.ended_early + ".\n";
  return text;
}

std::string to_text(const Report& report) {
  std::string text;
  for (const CaseReport& one : report.cases) {
    if (is_worth_showing(one)) text += to_text(one);
  }
  return text + summary(report);
}

std::string to_json(const Report& report) {
  Json cases = Json::array();
  for (const CaseReport& one : report.cases) {
    Json entry;
    entry["name"] = one.name;
    entry["result"] = name(one.result);
    entry["message"] = one.message;
    entry["rule"] = one.rule;
    entry["groups"] = one.groups;
    entry["unchecked"] = one.is_unchecked;
    if (one.result == Result::fail) {
      entry["broken_rule"] = one.broken_rule;
      entry["sent"] = one.sent;
      entry["due"] = one.due;
      entry["came"] = one.came;
    }
    cases.push_back(std::move(entry));
  }
  Json whole;
  whole["passed"] = report.count(Result::pass);
  whole["failed"] = report.count(Result::fail);
  whole["skipped"] = report.count(Result::skip);
  whole["seed"] = report.seed;
  whole["ended_early"] = report.ended_early.empty() ? Json() : Json(report.ended_early);
  whole["cases"] = std::move(cases);
  return json_text(whole, 2) + "\n";
}

// A run that ended early has an error of its own, since its last case may have passed.
std::string to_junit(const Report& report) {
  const size_t errors = report.ended_early.empty() ? 0 : 1;
  std::string text = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"uroce conform\" tests=\"{}\" failures=\"{}\" errors=\"{}\" "
      "skipped=\"{}\">\n",
      report.cases.size() + errors, report.count(Result::fail), errors, report.count(Result::skip));
  for (const CaseReport& one : report.cases) text += junit_case(one);
  if (errors != 0) {
    text += fmt::format(
        "    <testcase classname=\"conform\" name=\"run\"><error message=\"{}\"/></testcase>\n",
        as_xml(report.ended_early));
  }
  return text + "  </testsuite>\n</testsuites>\n";
}

}  // namespace uroce::conform
