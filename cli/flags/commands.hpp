// What the files that declare commands and their flags share.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/actions.hpp"

namespace uroce::cli {

struct Commands {
  // `run` is called once the whole line is parsed. `reports` gives the command --json.
  CLI::App& add(CLI::App& parent, const char* name, const char* help,
                const std::function<void()>& run, bool reports = true);
  void add_common(CLI::App& command, bool reports);
  CLI::App& with_device(CLI::App& command);

  CLI::App app{"A RoCEv2 NIC in userspace.", "uroce"};
  CommonFlags common;
  bool has_dashes = false;
  std::vector<std::string> rest;  // The words after "--".
  std::function<void()> action;
  int status = 0;  // What the program exits with, unless the action throws.
};

void add_link_flags(CLI::App& command, LinkFlags& link);

void add_serve_command(Commands& commands);
void add_run_commands(Commands& commands);
void add_device_commands(Commands& commands);
void add_fault_commands(Commands& commands);
void add_report_commands(Commands& commands);
void add_target_commands(Commands& commands);
void add_conform_command(Commands& commands);
void add_doctor_command(Commands& commands);

}  // namespace uroce::cli
