// `fault add`, `fault list` and `fault clear`, and the faults that `run` is given.
#include <sstream>

#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "cli/table.hpp"
#include "common/json.hpp"

namespace uroce::cli {
namespace {

void print_faults(const CommonFlags& common, const Json& faults) {
  if (common.json || faults.empty()) {
    std::puts(common.json ? json_text(faults, 2).c_str() : "No faults are set.");
    return;
  }
  Table table({"Fault", "Action", "Fields", "Scope", "Matched", "Applied"});
  for (const Json& fault : faults) {
    std::string fields;
    for (const auto& [key, value] : fault["fields"].items()) {
      if (key != "action") fields += key + "=" + value.get<std::string>() + " ";
    }
    const std::string scope = !fault["run"].is_null()   ? "run " + fault["run"].dump()
                              : !fault["uid"].is_null() ? "uid " + fault["uid"].dump()
                                                        : "all";
    table.add({fault["id"].dump(), fault["action"], fields, scope, fault["matched"].dump(),
               fault["applied"].dump()});
  }
  table.print(false);
}

}  // namespace

nic::FaultFields fault_from_words(const std::string& text) {
  nic::FaultFields fields;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    const bool is_action = equals == std::string::npos;
    if (!fields
             .emplace(is_action ? "action" : word.substr(0, equals),
                      is_action ? word : word.substr(equals + 1))
             .second) {
      throw std::invalid_argument(
          "a fault is one action and then field=value words, such as \"drop psn=+3 try=1\", not "
          "\"" +
          text + "\"");
    }
  }
  return fields;
}

void add_fault(const CommonFlags& common, const nic::FaultFields& fields) {
  print_faults(common,
               Client::require(common.socket)
                   .call({{"command", "fault add"}, {"faults", Json::array({Json(fields)})}}));
}

void show_faults(const CommonFlags& common) {
  print_faults(common, Client::require(common.socket).call(request_for(common, "fault list")));
}

void remove_faults(const CommonFlags& common, std::optional<uint32_t> id) {
  Json request = request_for(common, "fault clear");
  if (id) request["id"] = *id;
  const Json result = Client::require(common.socket).call(request);
  std::puts(
      (common.json ? json_text(result, 2) : "Faults removed: " + result["removed"].dump()).c_str());
}

}  // namespace uroce::cli
