#include "cli/flags/commands.hpp"

namespace uroce::cli {

void Commands::add_common(CLI::App& command, bool reports) {
  command
      .add_option("--socket", common.socket,
                  "The daemon's socket [$UROCE_SOCKET, else the user's own]")
      ->type_name("PATH");
  if (reports) command.add_flag("--json", common.json, "Print JSON");
}

CLI::App& Commands::add(CLI::App& parent, const char* name, const char* help,
                        const std::function<void()>& run, bool reports) {
  CLI::App& command = *parent.add_subcommand(name, help);
  add_common(command, reports);
  command.callback([this, run] { action = run; });
  return command;
}

CLI::App& Commands::with_device(CLI::App& command) {
  command.add_option("--device", common.device, "Only this device [all]")->type_name("NAME");
  return command;
}

void add_link_flags(CLI::App& command, LinkFlags& link) {
  command.add_option("--rate", link.rate, "Of each device's link to the switch, such as 1Gb/s")
      ->type_name("RATE");
  command.add_option("--delay", link.delay, "Of each such link, one way, such as 5us")
      ->type_name("TIME");
}

}  // namespace uroce::cli
