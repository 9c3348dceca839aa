// `uroce doctor`.
#include <fmt/format.h>

#include <csignal>

#include "cli/doctor/checks.hpp"
#include "cli/settings.hpp"
#include "cli/table.hpp"
#include "common/json.hpp"

namespace uroce::cli {
namespace {

using doctor::Check;
using doctor::Status;

const char* name_of(Status status) {
  return std::array{"ok", "warning", "fault"}[static_cast<size_t>(status)];
}

Json check_json(const Check& check) {
  const auto& [status, what] = check.finding;
  return {{"name", check.name},
          {"status", name_of(status)},
          {"message", what.cause},
          {"fix", what.fix.empty() ? Json() : Json(what.fix)},
          {"commands", what.commands}};
}

void print(const Check& check) {
  const auto& [status, what] = check.finding;
  fmt::print("{:9}{:12}{}\n", name_of(status), check.name, printable(what.cause));
  if (!what.fix.empty()) fmt::print("{:21}Fix: {}\n", "", printable(what.fix));
  for (const std::string& command : what.commands) fmt::print("{:23}{}\n", "", printable(command));
}

}  // namespace

int examine_machine(const CommonFlags& common, const ServeFlags& flags, const std::string& node) {
  if (!node.empty()) return doctor::open_node(node);
  std::signal(SIGCHLD, SIG_DFL);  // Checks need their children's statuses.
  const Config config = config_for(flags);
  std::optional<doctor::RunningDaemon> daemon;
  const doctor::Finding socket = doctor::check_socket(common.socket, daemon);
  const doctor::Finding shim = doctor::check_shim(daemon);
  std::vector<Check> checks{{"provider", doctor::check_provider()},
                            {"shim", shim},
                            {"ptrace", doctor::check_ptrace()},
                            {"seccomp", doctor::check_seccomp()},
                            {"namespaces", doctor::check_namespaces()},
                            {"socket", socket},
                            {"variables", doctor::check_variables(common.socket, daemon)}};
  if (daemon && shim.status == Status::ok)
    checks.push_back({"device", doctor::check_device(*daemon)});
  std::ranges::copy(doctor::check_port_needs(config, daemon), std::back_inserter(checks));
  const bool fine = std::ranges::none_of(
      checks, [](const Check& check) { return check.finding.status == Status::fault; });
  if (common.json) {
    Json list = Json::array();
    std::ranges::transform(checks, std::back_inserter(list), check_json);
    std::puts(json_text({{"ok", fine}, {"checks", list}}, 2).c_str());
  } else {
    std::ranges::for_each(checks, print);
  }
  return fine ? 0 : 1;
}

}  // namespace uroce::cli
