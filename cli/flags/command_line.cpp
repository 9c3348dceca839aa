// Parses the command line, and runs its command.
#include "cli/flags/commands.hpp"

namespace uroce::cli {
namespace {

class CommandLine : Commands {
 public:
  CommandLine() {
    app.set_version_flag("--version", "uroce " UROCE_VERSION);
    app.require_subcommand(0, 1);
    add_common(app, true);
    add_serve_command(*this);
    add_run_commands(*this);
    add_device_commands(*this);
    add_fault_commands(*this);
    add_report_commands(*this);
    add_target_commands(*this);
    add_conform_command(*this);
    add_doctor_command(*this);
  }

  int run(int argc, char** argv) {
    // What follows "--" belongs to EAL or to the program to run, whatever it looks like.
    char** const end = argv + argc;
    char** const dashes =
        passes_words_on(argv + 1, end) ? std::find(argv + 1, end, std::string_view("--")) : end;
    has_dashes = dashes != end;
    if (has_dashes) rest.assign(dashes + 1, end);
    try {
      app.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    if (!action) {
      std::fputs(app.help().c_str(), stderr);
      return 2;
    }
    action();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write the output");
    return status;
  }

 private:
  bool passes_words_on(char** word, char** end) {
    for (; word != end; ++word) {
      const std::string name = *word;
      if (!app.get_subcommands([&](CLI::App* known) { return known->check_name(name); }).empty())
        return name == "run" || name == "serve" || name == "doctor";
    }
    return false;
  }
};

}  // namespace

int run_command_line(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace uroce::cli
