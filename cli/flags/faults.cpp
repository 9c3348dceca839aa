// The commands that make devices and frames fail.
#include "cli/flags/commands.hpp"

namespace uroce::cli {
namespace {

struct FaultFlags {
  nic::FaultFields fields;
  std::vector<std::string> words;
  std::optional<uint32_t> id;
};

}  // namespace

void add_device_commands(Commands& commands) {
  CLI::App& device = *commands.app.add_subcommand("device", "Make devices fail, and come back")
                          ->require_subcommand(1);
  for (const auto& [change, help] : {std::pair{"down", "Take a device's link down"},
                                     {"up", "Bring it up again"},
                                     {"remove", "Take a device away from the programs that use it"},
                                     {"add", "Bring one back, or add a new one to the switch"}}) {
    commands
        .add(device, change, help,
             [&commands, name = change] { change_device(commands.common, name); })
        .add_option("name,--device", commands.common.device,
                    change == std::string_view("add") ? "Its name [the first that is free]"
                                                      : "Its name [the only device]");
  }
}

void add_fault_commands(Commands& commands) {
  const auto flags = std::make_shared<FaultFlags>();
  CLI::App& fault =
      *commands.app.add_subcommand("fault", "Script loss and errors")->require_subcommand(1);
  CLI::App& adding = commands.add(fault, "add", "Set a fault", [&commands, flags] {
    std::string words;
    for (const std::string& word : flags->words) words += word + " ";
    nic::FaultFields fields = fault_from_words(words);
    flags->fields.merge(fields);
    if (!fields.empty()) throw std::invalid_argument(fields.begin()->first + " is given twice");
    add_fault(commands.common, flags->fields);
  });
  adding
      .add_option("action", flags->words,
                  "drop, duplicate, delay, reorder, corrupt, ecn, rnr, nak, fail-qp, port-down "
                  "or fail-alloc")
      ->required();
  for (const nic::FaultField& field : nic::fault_fields()) {
    adding.add_option_function<std::string>(
        std::string("--") + field.name,
        [flags, &field](const std::string& value) { flags->fields[field.name] = value; },
        field.help);
  }
  adding.footer("Example: uroce fault add drop --qp 0x11 --psn +3 --try 1");
  commands.with_device(commands.add(fault, "list", "Show the faults, and how often each applied",
                                    [&commands] { show_faults(commands.common); }));
  commands
      .with_device(commands.add(fault, "clear", "Remove one fault, or all",
                                [&commands, flags] { remove_faults(commands.common, flags->id); }))
      .add_option("id", flags->id, "The fault's number [all]");
}

}  // namespace uroce::cli
