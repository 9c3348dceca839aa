// The commands for static regions and QPs.
#include "cli/flags/commands.hpp"

namespace uroce::cli {
namespace {

void add_region_commands(Commands& commands) {
  const auto flags = std::make_shared<RegionFlags>();
  const CommonFlags& common = commands.common;
  CLI::App& mr =
      *commands.app.add_subcommand("mr", "Look at or set a static region")->require_subcommand(1);
  CLI::App& read = commands.add(mr, "read", "Print bytes of a region",
                                [&common, flags] { read_region(common, *flags); });
  CLI::App& write = commands.add(mr, "write", "Set bytes of a region",
                                 [&common, flags] { write_region(common, *flags); });
  for (CLI::App* command : {&read, &write}) {
    commands.with_device(*command).add_option("name", flags->name, "The region's name")->required();
    command->add_option("offset,--offset", flags->offset, "From the region's start [0]");
  }
  read.add_option("length,--length", flags->length, "How many bytes [256; with --raw, all]");
  read.add_flag("--u64", flags->as_words, "As 64-bit words in host order, as atomics see them");
  read.add_flag("--raw", flags->raw, "The bytes themselves")->excludes("--u64", "--json");
  write.add_option("hex,--hex", flags->hex, "Bytes in hexadecimal");
  write.add_option("--u64", flags->words, "64-bit words, stored in host order");
  write.add_option("--text", flags->text, "A string");
  write.add_option("--file", flags->file, "A file's bytes; - is standard input");
}

void add_qp_commands(Commands& commands) {
  const auto name = std::make_shared<std::string>();
  const CommonFlags& common = commands.common;
  CLI::App& qp = *commands.app.add_subcommand("qp", "Manage a static QP")->require_subcommand(1);
  commands
      .with_device(commands.add(qp, "reset", "Bring a QP back to its configured state",
                                [&common, name] { reset_qp(common, *name); }))
      .add_option("name", *name, "The QP's name or number")
      ->required();
}

}  // namespace

void add_target_commands(Commands& commands) {
  add_region_commands(commands);
  add_qp_commands(commands);
}

}  // namespace uroce::cli
