// `run`, and `env`, which prints what it sets.
#include "cli/flags/commands.hpp"
#include "common/limits.hpp"

namespace uroce::cli {
namespace {

void add_view_flags(CLI::App& command, RunFlags& flags) {
  command
      .add_option("--devices", flags.devices,
                  "See this many devices, rxe0 and on, joined by a switch")
      ->check(CLI::Range(1U, limits::devices));
  command
      .add_option("--only", flags.only, "See just this device, and none of the host's; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_link_flags(command, flags.link);
}

}  // namespace

void add_run_commands(Commands& commands) {
  const auto flags = std::make_shared<RunFlags>();
  CLI::App& run = commands.add(
      commands.app, "run", "Run a verbs program on the device, starting a loopback one if need be",
      [&commands, flags] { commands.status = run_command(commands.common, *flags); }, false);
  run.prefix_command()->footer("Example: uroce run -- ibv_rc_pingpong -g 1");
  add_view_flags(run, *flags);
  for (const auto& [flag, kind] :
       {std::pair{"--loss", "drop"}, {"--duplicate", "duplicate"}, {"--reorder", "reorder"}}) {
    run.add_option_function<std::string>(
           flag,
           [flags, name = kind](const std::string& share) {
             flags->faults.push_back({{"action", name}, {"probability", share}});
           },
           std::string("The share of the command's frames to ") + kind + ", such as 2%")
        ->type_name("SHARE");
  }
  run.add_option_function<std::vector<std::string>>(
         "--fault",
         [flags](const std::vector<std::string>& faults) {
           for (const std::string& words : faults) flags->faults.push_back(fault_from_words(words));
         },
         "A fault for this command alone, such as \"drop psn=+3 try=1\"; repeatable")
      ->type_name("WORDS")
      ->allow_extra_args(false);
  run.add_option("--seed", flags->seed, "Repeats the choices of an earlier run's faults")
      ->type_name("N");
  run.add_option("--capture", flags->capture, "Write the command's frames there, as pcapng")
      ->type_name("FILE");
  run.parse_complete_callback([&commands, flags, &run] {
    flags->command = run.remaining();
    if (!flags->command.empty() && flags->command[0].starts_with('-'))
      throw CLI::ExtrasError({flags->command[0]});
    if (!flags->command.empty() && commands.has_dashes) flags->command.emplace_back("--");
    flags->command.insert(flags->command.end(), commands.rest.begin(), commands.rest.end());
  });
  const auto plain = std::make_shared<bool>();
  CLI::App& env = commands.add(
      commands.app, "env", "Print the variables that `run` sets: eval \"$(uroce env)\"",
      [&commands, flags, plain] { show_variables(commands.common, *flags, *plain); });
  env.add_flag("--plain", *plain, "NAME=value lines, for systemd's EnvironmentFile or a debugger");
  add_view_flags(env, *flags);
}

}  // namespace uroce::cli
