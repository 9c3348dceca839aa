// The commands for static regions and QPs.
#include "cli/flags/commands.hpp"

namespace uroce::cli {
namespace {

// With an `example`, it takes keys.
void add_change(Commands& commands, CLI::App& parent, const char* name, const char* help,
                const char* example = nullptr) {
  const auto flags = std::make_shared<TargetFlags>();
  const std::string words = parent.get_name() + " " + name;
  CLI::App& command = commands.add(parent, name, help, [&commands, words, flags] {
    change_target(commands.common, words, *flags);
  });
  commands.with_device(command).add_option("name", flags->name, "Its name")->required();
  if (example == nullptr) return;
  command.add_option("keys", flags->keys,
                     "KEY=VALUE, as in [[" + parent.get_name() + "]] of a config");
  command.footer("Example: uroce " + words + " " + example);
}

void add_region_commands(Commands& commands) {
  const auto flags = std::make_shared<RegionFlags>();
  const CommonFlags& common = commands.common;
  CLI::App& mr = *commands.app.add_subcommand("mr", "Manage a static region, and its bytes")
                      ->require_subcommand(1);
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
  add_change(commands, mr, "add", "Make a region", "buffer size=1MiB rkey=0x1234");
  add_change(commands, mr, "remove", "Take a region away");
}

void add_qp_commands(Commands& commands) {
  CLI::App& qp = *commands.app.add_subcommand("qp", "Manage a static QP")->require_subcommand(1);
  add_change(commands, qp, "add", "Make a QP", "fpga qpn=0x11 peer_ip=10.0.0.2 peer_qpn=0x22");
  add_change(commands, qp, "set", "Change some keys of a QP", "fpga psn=100 recv=keep");
  add_change(commands, qp, "reset", "Bring a QP back to its configured state");
  add_change(commands, qp, "remove", "Take a QP away");
}

const CLI::Validator& above_zero() {
  static const CLI::Validator range = CLI::Range(int64_t{1}, INT64_MAX).description("");
  return range;
}

void add_post(Commands& commands) {
  const auto flags = std::make_shared<PostFlags>();
  CLI::App& post =
      commands.add(commands.app, "post", "Make a request from a static QP, and show its completion",
                   [&commands, flags] { commands.status = post_work(commands.common, *flags); });
  commands.with_device(post).add_option("qp", flags->qp, "The QP's name or number")->required();
  post.add_option("operation", flags->operation, "What to do")
      ->transform(
          CLI::IsMember({"write", "read", "send", "fetch-add", "compare-swap"}, CLI::ignore_case))
      ->required();
  for (const auto& [name, help] :
       {std::pair{"addr", "In the peer's region"},
        {"rkey", "Of that region"},
        {"length", "Bytes to read, or to send in a pattern that counts up"},
        {"value", "What an atomic adds [1], or swaps in"},
        {"compare", "What compare-swap expects"},
        {"imm", "An immediate for a write or a send"}}) {
    post.add_option_function<std::string>(
            std::string("--") + name,
            [flags, field = name](const std::string& text) { flags->numbers[field] = text; }, help)
        ->type_name("N");
  }
  post.add_option("--data", flags->hex, "Bytes to send")->type_name("HEX")->excludes("--length");
  post.add_option("--file", flags->file, "A file's bytes; - is standard input")
      ->type_name("FILE")
      ->excludes("--data", "--length");
  post.add_option("--count", flags->count, "Post it so many times [1]")->check(above_zero());
  post.add_flag("--raw", flags->raw, "Print only the bytes that are read")->excludes("--json");
  post.footer("Example: uroce post fpga read --addr 0x1000 --rkey 0x1234 --length 64");
}

void add_recv(Commands& commands) {
  const auto flags = std::make_shared<ReceiveFlags>();
  CLI::App& recv = commands.add(
      commands.app, "recv", "Show the Sends and immediates that a static QP has kept",
      [&commands, flags] { commands.status = receive_messages(commands.common, *flags); });
  commands.with_device(recv).add_option("qp", flags->qp, "The QP's name or number")->required();
  recv.add_option("--count", flags->count, "Stop after this many [at Ctrl-C]")->check(above_zero());
  recv.add_option("--timeout", flags->timeout, "Stop when none has come for this long, such as 2s")
      ->type_name("TIME");
  recv.add_flag("--raw", flags->raw, "Print only their bytes")->excludes("--json");
  recv.footer("The QP needs recv = \"keep\".");
}

}  // namespace

void add_target_commands(Commands& commands) {
  add_region_commands(commands);
  add_qp_commands(commands);
  add_post(commands);
  add_recv(commands);
}

}  // namespace uroce::cli
