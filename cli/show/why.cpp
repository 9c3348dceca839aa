// `uroce why` and `uroce reasons`.
#include <ctime>

#include "cli/show/cells.hpp"
#include "common/reason.hpp"

namespace uroce::cli {
namespace {

std::string clock_time(double seconds) {
  const auto whole = static_cast<time_t>(seconds);
  tm local{};
  localtime_r(&whole, &local);
  return fmt::format("{:02}:{:02}:{:02}.{:03}", local.tm_hour, local.tm_min, local.tm_sec,
                     static_cast<int>((seconds - static_cast<double>(whole)) * 1000));
}

void print_entry(const Json& entry) {
  const std::string repeats = entry["count"] == 1
                                  ? ""
                                  : fmt::format(", {} times since {}", cell(entry["count"]),
                                                clock_time(entry["first_time"]));
  print_line(fmt::format("{}  {}  [{}{}]", clock_time(entry["time"]), cell(entry["summary"]),
                         cell(entry["reason"]), repeats));
  print_line("  " + cell(entry["explanation"]));
  if (!entry["fix"].is_null()) print_line("  Fix: " + cell(entry["fix"]));
}

}  // namespace

void show_why(const CommonFlags& common, bool all, bool clear) {
  constexpr size_t first_shown = 2;
  constexpr size_t latest_shown = 4;
  Json request = request_for(common, "why");
  request["clear"] = clear;
  const Json entries = Client::require(common.socket).call(request);
  if (printed_json(common, entries)) return;
  if (entries.empty()) std::puts("Nothing was refused or dropped.");
  std::map<std::string, size_t> seen;
  std::map<std::string, size_t> total;
  for (const Json& entry : entries) ++total[entry["reason"]];
  size_t hidden = 0;
  for (const Json& entry : entries) {
    const size_t place = seen[entry["reason"]]++;
    if (all || place < first_shown || place + latest_shown >= total[entry["reason"]]) {
      print_entry(entry);
    } else {
      ++hidden;
    }
  }
  if (hidden != 0) fmt::print("{} similar entries are left out; --all shows them.\n", hidden);
}

void show_reasons(const CommonFlags& common) {
  Json reasons = Json::array();
  for (const ReasonInfo& info : all_reasons()) {
    reasons.push_back({{"reason", info.id},
                       {"answer", name(info.answer)},
                       {"in_why", info.volume != Volume::counted},
                       {"message", info.message},
                       {"fix", info.fix}});
  }
  if (printed_json(common, reasons)) return;
  Table table({"Reason", "Answer", "Message"});
  for (const Json& reason : reasons)
    table.add({reason["reason"], reason["answer"], reason["message"]});
  table.print(false);
}

}  // namespace uroce::cli
